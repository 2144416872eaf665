"""What finished episodes say of those to come."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from jitmem.analysis.stored import StoredRun
from jitmem.config import Config, ModelSettings, flatten, load_config
from jitmem.costs.amounts import Range, TokenRange, Tokens
from jitmem.costs.stand_ins import count_tokens
from jitmem.errors import InputError
from jitmem.runs.manifest import MANIFEST
from jitmem.support.files import storable
from jitmem.types import Experience, Payload, Step, Task, Trajectory, Usage, Verdict

FEWEST = 5
"""Fewer episodes than this say too little of their spread."""

_ERRORS = 2.6
"""Standard errors on each side, which a normal mean passes once in a hundred times."""
_LEAST_VARIATION = 0.25
"""A few episodes may be alike by chance, as when all reach the step limit."""
_USUAL_VARIATION = 0.7
"""Between tasks, where only their sum is on record."""

_MAY_GROW = ("seeds", "train.steps")
_DECIDE_PLAY = (
    "env.name",
    "env.max_steps",
    "env.options.",
    "agent.",
    "user.model",
    *(
        f"executor.{name}"
        for name in ("model", "style", "history", "thinking", "reasoning_effort", "max_tokens")
    ),
)


def tokens_of(fields: Mapping[str, Any]) -> Tokens | None:
    """From a role's usage, as a run's files hold it."""
    return Tokens.of(Usage(**fields))


@dataclass(frozen=True)
class FinishedEpisode:
    """A row of episodes.jsonl that ended without an error."""

    seed: int
    position: int
    usage: Mapping[str, Tokens | None]
    briefing: int
    """In tokens."""
    experience: Experience

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "FinishedEpisode":
        task = Task(row["benchmark"], row["variant"], row["task_id"], row["task"])
        steps = tuple(Step(step["action"], step["observation"], step["reasoning"]) for step in row["steps"])
        verdict = Verdict(bool(row["success"]), "verifier")
        return cls(
            row["seed"],
            row["position"],
            {role: tokens_of(used) for role, used in row["usage"].items()},
            count_tokens(row["payload"]),
            Experience(Trajectory(task, row["opening"], steps), Payload(), verdict),
        )


def _place(path: Path | None) -> Path | None:
    return path.resolve() if path else None


class PastRun:
    """A run folder, which may be empty, read for what its work cost."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.stored = folder, StoredRun(folder)

    @cached_property
    def episodes(self) -> list[FinishedEpisode]:
        try:
            return [FinishedEpisode.of(row) for row in self.stored.episodes() if not row.get("error")]
        except (KeyError, TypeError):
            raise InputError(
                f"The episodes in {self.folder} are damaged. Run its command again, which rewrites them."
            ) from None

    @cached_property
    def fair_sample(self) -> list[FinishedEpisode]:
        """Each seed's episodes up to its first unfinished one. Those beyond ended early for being short."""
        sample = []
        for seed in {episode.seed for episode in self.episodes}:
            by_position = {episode.position: episode for episode in self.episodes if episode.seed == seed}
            position = 0
            while position in by_position:
                sample.append(by_position[position])
                position += 1
        return sample

    def differences(self, config: Config) -> list[str]:
        """The settings that it began with, and that are now otherwise."""
        now, then = flatten(config.model_dump(mode="json")), self.stored.settings
        return [key for key in then if key in now and then[key] != now[key] and key not in _MAY_GROW]

    def has_only(self, tasks: Sequence[Task]) -> bool:
        """Whether its episodes are all of these tasks. A data set's ids may be mere row numbers."""
        words = {task.key: task.description for task in tasks}
        played = (episode.experience.trajectory.task for episode in self.episodes)
        return all(
            task.key in words and storable(words[task.key] or "") in ("", task.description) for task in played
        )

    def plays_like(self, config: Config, tasks: Sequence[Task]) -> bool:
        """Whether the same executor played the same kind of tasks, with whatever memory."""
        if any(key.startswith(_DECIDE_PLAY) for key in self.differences(config)):
            return False
        # A run from before there were own agents has no setting to differ in.
        agent = {f"agent.{name}": getattr(config.agent, name) for name in ("function", "command")}
        if any(self.stored.settings.get(key) != value for key, value in agent.items()):
            return False
        # These two may change on a resume, so the manifest does not hold them.
        saved = load_config(self.folder / "config.yaml")
        if (_place(saved.env.data), _place(saved.prompts)) != (
            _place(config.env.data),
            _place(config.prompts),
        ):
            return False
        variants = {(task.benchmark, task.variant) for task in tasks}
        return any(episode.experience.trajectory.task.key[:2] in variants for episode in self.fair_sample)


class PastRuns:
    """Reads each run folder once."""

    def __init__(self) -> None:
        self._runs: dict[Path, PastRun] = {}

    def at(self, folder: Path) -> PastRun:
        if folder not in self._runs:
            self._runs[folder] = PastRun(folder)
        return self._runs[folder]

    def most_alike(self, config: Config, tasks: Sequence[Task], folders: Iterable[Path]) -> PastRun | None:
        """Of the runs in these folders that play like this one, that with the most episodes."""
        alike = []
        for folder in folders:
            with suppress(InputError, OSError):  # Another run's damage is no reason to give no estimate.
                if (folder / MANIFEST).is_file() and self.at(folder).plays_like(config, tasks):
                    alike.append(self.at(folder))
        return max(alike, key=lambda run: len(run.fair_sample), default=None)


def _margin(variation: float, seen: int, coming: float) -> Range:
    """The mean of the episodes to come, against that of those seen. Costs are skewed, so it is a ratio."""
    few = 1 + 2 / seen  # As Student's t does, it allows for a spread that is itself a guess.
    factor = math.exp(_ERRORS * few * variation * math.sqrt(1 / seen + 1 / max(coming, 1)))
    return Range(1 / factor, factor)


def forecast(samples: Sequence[Tokens | None], settings: ModelSettings, coming: float) -> TokenRange | None:
    """A mean episode of so many to come. None if there are too few samples, or one has no counts."""
    known = [sample for sample in samples if sample is not None]
    if len(known) < max(len(samples), FEWEST):
        return None
    sizes = [sample.dollars(settings) or 0 for sample in known]
    if not any(sizes):
        sizes = [sample.total for sample in known]
    variation = max(stdev(sizes) / fmean(sizes), _LEAST_VARIATION) if any(sizes) else 0
    mean = sum(known, Tokens()) * (1 / len(known))
    return TokenRange(mean, mean).times(_margin(variation, len(known), coming))


def forecast_from_mean(mean: Tokens, seen: int, coming: float) -> TokenRange:
    """The same, where only the mean over so many tasks is on record."""
    return TokenRange(mean, mean).times(_margin(_USUAL_VARIATION, seen, coming))
