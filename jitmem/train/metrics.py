"""metrics.jsonl: a row for each step and each validation."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from jitmem.config import TrainSettings
from jitmem.models.counting import add_usage, counted
from jitmem.runs.own_metrics import metric_figures
from jitmem.runs.results import mean
from jitmem.support.files import write_text
from jitmem.train.reward import Rollout
from jitmem.train.shares import shares_of
from jitmem.train.unrecorded import UnrecordedCalls
from jitmem.types import Outcome, Usage

_COUNTS = ("scored", "errored", "stop_reasons", "unscored_briefings", "played")


def describe(rollouts: Sequence[Rollout]) -> dict[str, Any]:
    episodes = [episode for rollout in rollouts for episode in rollout.episodes]
    outcomes = [episode.outcome for episode in episodes if episode.outcome]
    return {
        "scored": len(outcomes),
        "errored": len(episodes) - len(outcomes),
        "score": mean(outcome.score for outcome in outcomes),
        "success_rate": mean(outcome.success for outcome in outcomes),
        "executor_steps": mean(len(episode.trajectory.steps) for episode in episodes if episode.outcome),
        "stop_reasons": dict(Counter(episode.stop_reason.value for episode in episodes)),
        "replies": shares_of(rollouts),
        "sample_payload": rollouts[0].briefing,
        "metrics": _mean_metrics(outcomes),
    }


def _mean_metrics(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """The benchmark's own figures, each over the episodes that gave a number for it."""
    figures = metric_figures(((0, outcome.metrics) for outcome in outcomes), complete=False)
    return {name: of_metric["mean"] for name, of_metric in figures.items()}


def describe_rewarded(rollouts: Sequence[Rollout]) -> dict[str, Any]:
    """The figures of a step or a validation. Counts are of all its rollouts, and means of the ordinary."""
    figures, ordinary = _describe_all(rollouts), [rollout for rollout in rollouts if rollout.is_ordinary]
    if len(ordinary) == len(rollouts):
        return figures
    figures |= {name: value for name, value in _describe_all(ordinary).items() if name not in _COUNTS}
    figures["payload_tokens"] = mean(rollout.tokens for rollout in ordinary)
    apart = {
        "silence": [rollout for rollout in rollouts if rollout.is_forced and not rollout.given_at],
        "later": [rollout for rollout in rollouts if rollout.given_at and not rollout.is_forced],
    }
    return figures | {name: _describe_briefly(some) for name, some in apart.items() if some}


def _describe_briefly(rollouts: Sequence[Rollout]) -> dict[str, Any]:
    return {
        "briefings": len(rollouts),
        "score": mean(rollout.score for rollout in rollouts if rollout.score is not None),
        "reward": mean(rollout.reward for rollout in rollouts if rollout.reward is not None),
    }


def _describe_all(rollouts: Sequence[Rollout]) -> dict[str, Any]:
    rewarded = [rollout for rollout in rollouts if rollout.reward is not None]
    figures = describe(rollouts) | {
        "reward": mean(rollout.reward for rollout in rollouts if rollout.reward is not None),
        "unscored_briefings": sum(rollout.reward is None and not rollout.is_skipped for rollout in rollouts),
        "played": sum(len(rollout.episodes) for rollout in rollouts if not rollout.is_shared),
    }
    if names := dict.fromkeys(name for rollout in rewarded for name in rollout.terms):
        # A term that a briefing lacks added nothing to its reward.
        figures["terms"] = {name: mean(rollout.terms.get(name, 0) for rollout in rewarded) for name in names}
    return figures


def describe_mix(rollouts: Sequence[Rollout], settings: TrainSettings) -> dict[str, Any]:
    """Each training set apart, if there is a mix. The run's own benchmark and executor are `main`."""
    if not settings.mix:
        return {}
    by_set: dict[str, list[Rollout]] = {}
    for rollout in rollouts:
        by_set.setdefault(rollout.set_name, []).append(rollout)
    return {"mix": {name or "main": describe_rewarded(played) for name, played in by_set.items()}}


def usage_of(rollouts: Sequence[Rollout]) -> dict[str, Usage]:
    return add_usage(*(rollout.usage for rollout in rollouts))


def tied_share(rollouts: Sequence[Rollout], group_size: int) -> float:
    """The share of groups whose rewards are all equal, and so teach nothing."""
    rewards = [rollout.reward for rollout in rollouts]
    groups = [rewards[start : start + group_size] for start in range(0, len(rewards), group_size)]
    return sum(len(set(group) - {None}) < 2 for group in groups) / len(groups)


def _usage_from(fields: dict[str, Any]) -> Usage:
    return replace(Usage(**fields), served_by=tuple(fields.get("served_by", ())))


class Metrics:
    """The rows of metrics.jsonl. Every rank keeps them, and only the first writes them."""

    def __init__(self, path: Path, unrecorded: UnrecordedCalls, *, writes: bool) -> None:
        self._path, self._unrecorded, self._writes = path, unrecorded, writes
        self._rows: list[dict[str, Any]] = []
        if path.exists():
            for line in path.read_text(encoding="utf-8").splitlines():
                with suppress(ValueError):
                    self._rows.append(json.loads(line))

    def rewind(self, step: int) -> None:
        """The steps after a checkpoint are repeated. What they cost the first time stays on record."""
        self._rows = [
            {"kind": "overhead", "step": row["step"], "usage": row["usage"]} if row["step"] > step else row
            for row in self._rows
        ]
        self._save()

    def add(self, kind: str, step: int, usage: Mapping[Any, Usage], **figures: Any) -> None:
        """`usage` holds all the calls since the row before, but for those of steps that are still in play."""
        self._unrecorded.take()
        by_role = {role: asdict(used) for role, used in usage.items()}
        self._rows.append({"kind": kind, "step": step, **figures, "usage": by_role})
        self._save()

    def expect_step(self, number: int) -> None:
        """The next row will hold the calls of this step, counted from 0."""
        self._unrecorded.release(number)

    @contextmanager
    def counting(self, kind: str, step: int, *key: object) -> Iterator[None]:
        """A row for the calls inside, if there are any."""
        with counted(*key) as usage:
            yield
        if usage:
            self.add(kind, step, usage)

    def _save(self) -> None:
        if self._writes:
            write_text(self._path, "".join(json.dumps(row) + "\n" for row in self._rows))

    def rows(self, kind: str) -> list[dict[str, Any]]:
        return [row for row in self._rows if row["kind"] == kind]

    def seconds(self) -> dict[str, float]:
        total: Counter[str] = Counter()
        for row in self.rows("step"):
            total.update(row["seconds"])
        return {name: round(value, 1) for name, value in total.items()}

    def usage(self, *kinds: str) -> dict[str, Usage]:
        rows = (row for kind in kinds for row in self.rows(kind))
        return add_usage(*({role: _usage_from(used) for role, used in row["usage"].items()} for row in rows))
