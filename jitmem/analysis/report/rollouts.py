"""What the report keeps of a training run's rollouts, for browser/groups.js and browser/validation.js.

A run's rollouts take hundreds of megabytes. Of each group the report keeps every briefing's figures, and the
text of the best and the worst. If that is still too much, it keeps evenly spaced steps.
"""

import itertools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import Any

from jitmem.analysis.report.memories import Memories, open_bank
from jitmem.analysis.report.packing import pack
from jitmem.analysis.stored import StoredRun
from jitmem.memory.bank import Bank
from jitmem.runs.rollouts import KeptEpisode, KeptRollout, RolloutFile, rollout_files

STEP_BYTES, VALIDATION_BYTES = 20_000_000, 10_000_000
"""How much of the page the steps and the validations of all its training runs may take."""


@dataclass(frozen=True)
class KeptSteps:
    """The packed text of some steps, out of all that a run's folder has."""

    chunks: dict[int, str]
    among: int


def _within(budget: int, files: Sequence[RolloutFile], packed: Callable[[RolloutFile], str]) -> KeptSteps:
    """The first file, the last, and as many evenly spaced ones as fit. The others are mostly never read."""
    kept: dict[int, str] = {}
    stride, last = 1, len(files) - 1
    for number, file in enumerate(files):
        if number % stride == 0 or number == last:
            kept[number] = packed(file)
        while sum(map(len, kept.values())) > budget and stride < last:
            stride *= 2
            kept = {place: chunk for place, chunk in kept.items() if place % stride == 0 or place == last}
    return KeptSteps({files[number].step: chunk for number, chunk in kept.items()}, len(files))


def _episode(episode: KeptEpisode) -> dict[str, Any]:
    trajectory, outcome = episode.trajectory, episode.outcome
    return {
        "task": trajectory.task.description,
        "opening": trajectory.opening,
        "steps": [
            {"action": step.action, "observation": step.observation, "reasoning": step.reasoning}
            for step in trajectory.steps
        ],
        "success": outcome.success if outcome else None,
        "score": outcome.score if outcome else None,
        "metrics": dict(outcome.metrics) if outcome else {},
        "stop_reason": episode.stop_reason,
        "error": episode.error,
        "briefing": episode.briefing,
        "later": [asdict(briefing) for briefing in episode.briefings if briefing.step],
    }


def _figures(rollout: KeptRollout) -> dict[str, Any]:
    return {
        "reward": rollout.reward,
        "score": rollout.score,
        "terms": dict(rollout.terms),
        "advantage": rollout.advantage,
        "tokens": rollout.payload_tokens,
        "played": bool(rollout.episodes),
        "shared": rollout.shared,
        "abstained": rollout.abstained,
        "forced": rollout.forced,
        "given_at": rollout.given_at,
    }


def _task(rollout: KeptRollout) -> dict[str, str]:
    return {"id": rollout.task_id, "text": rollout.task, "kind": rollout.kind, "mix": rollout.mix}


def _best_first(rollout: KeptRollout) -> tuple[bool, bool, float]:
    """Then those that ended in errors, and last those that were never played."""
    return not rollout.episodes, rollout.reward is None, -(rollout.reward or 0)


def _ends(ranked: Sequence[KeptRollout]) -> Sequence[KeptRollout]:
    """The best and the worst. A copy that borrowed its episodes counts only for a reward of its own."""
    seen = {(rollout.briefing, rollout.reward) for rollout in ranked if not rollout.shared}
    distinct = [row for row in ranked if not (row.shared and (row.briefing, row.reward) in seen)]
    scored = [rollout for rollout in distinct if rollout.reward is not None]
    return [scored[0], scored[-1]] if len(scored) > 1 else distinct[:2]


class TrainingRollouts:
    """Reads one training run's rollouts, and packs what the report shows of them."""

    def __init__(self, run: StoredRun, memories: Memories, *, runs: int) -> None:
        """`runs` is how many training runs share the page."""
        self._memories = memories
        self._refreshes: Sequence[int] = run.settings.get("train.refresh_bank_at") or ()
        self._task_numbers: dict[tuple[str, ...], int] = {}
        self._tasks: list[dict[str, Any]] = []
        files = rollout_files(run.folder)
        with ExitStack() as stack:
            self._banks = {path.name: open_bank(path, stack) for path in run.folder.glob("memory/*")}
            steps = [file for file in files if file.phase == "step"]
            validations = [file for file in files if file.phase == "validation"]
            self.steps = _within(STEP_BYTES // runs, steps, self._packed_step)
            self.validations = _within(VALIDATION_BYTES // runs, validations, self._packed_validation)

    def _banks_of(self, rollout: KeptRollout) -> list[Bank | None]:
        """The bank that was last rebuilt before its step, or else the run's copies of its pools."""
        rebuilt = max((step for step in self._refreshes if step < rollout.step), default=0)
        if rebuilt:
            return [self._banks.get(f"{rollout.mix or 'bank'}-step-{rebuilt}")]
        return [bank for name, bank in self._banks.items() if name.startswith("pool-")]

    def _whole(self, rollout: KeptRollout) -> dict[str, Any]:
        return _figures(rollout) | {
            "briefing": rollout.briefing,
            "retrieved": self._memories.retrieved(
                self._banks_of(rollout), rollout.retrieved, rollout.sources
            ),
            "cuts": rollout.cuts,
            "error": rollout.error,
            "episodes": [_episode(episode) for episode in rollout.episodes],
        }

    def _packed_step(self, file: RolloutFile) -> str:
        groups = []
        for number, members in itertools.groupby(file.read(), key=attrgetter("group")):
            ranked = sorted(members, key=_best_first)
            groups.append(
                {
                    "number": number + 1,
                    "task": _task(ranked[0]),
                    "briefings": [_figures(rollout) for rollout in ranked],
                    "ends": [self._whole(rollout) for rollout in _ends(ranked)],
                }
            )
        return pack(groups)

    def _packed_validation(self, file: RolloutFile) -> str:
        by_task = {}
        for rollout in file.read():
            key = (rollout.mix, rollout.benchmark, rollout.variant, rollout.task_id)
            if key not in self._task_numbers:
                self._task_numbers[key] = len(self._tasks)
                self._tasks.append(_task(rollout) | {"rewards": {}})
            number = self._task_numbers[key]
            self._tasks[number]["rewards"][file.step] = rollout.reward
            by_task[number] = self._whole(rollout)
        return pack(by_task)

    def data(self) -> dict[str, Any]:
        return {
            "steps": list(self.steps.chunks),
            "validations": list(self.validations.chunks),
            "tasks": self._tasks,
        }

    def chunks(self, name: str) -> dict[str, str]:
        """By their ids in the page."""
        phases = {"step": self.steps, "validation": self.validations}
        return {
            f"{name}-{phase}-{step}": chunk
            for phase, kept in phases.items()
            for step, chunk in kept.chunks.items()
        }
