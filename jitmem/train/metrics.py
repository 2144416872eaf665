"""metrics.jsonl: a row for each step and each validation."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jitmem.eval.results import mean
from jitmem.models.counting import add_usage
from jitmem.support.files import write_text
from jitmem.train.rollouts import Rollout
from jitmem.types import Role, Usage


def describe(rollouts: Sequence[Rollout]) -> dict[str, Any]:
    scored = [(it, it.outcome) for it in rollouts if it.outcome]
    return {
        "scored": len(scored),
        "errored": len(rollouts) - len(scored),
        "score": mean(outcome.score for _, outcome in scored),
        "success_rate": mean(outcome.success for _, outcome in scored),
        "executor_steps": mean(it.steps for it, _ in scored),
        "sample_payload": rollouts[0].payload,
    }


def tied_share(rollouts: Sequence[Rollout], group_size: int) -> float:
    """The share of groups whose rewards are all equal, and so teach nothing."""
    groups = [rollouts[start : start + group_size] for start in range(0, len(rollouts), group_size)]
    return sum(len({it.outcome.score for it in group if it.outcome}) < 2 for group in groups) / len(groups)


class Metrics:
    """Every rank keeps the rows. Only the first writes them."""

    def __init__(self, path: Path, *, writes: bool) -> None:
        self._path, self._writes = path, writes
        self._rows: list[dict[str, Any]] = []
        for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else ():
            with suppress(ValueError):
                self._rows.append(json.loads(line))

    def rewind(self, step: int) -> None:
        """The steps after a checkpoint are repeated. What they cost the first time stays on record."""
        self._rows = [
            {"kind": "overhead", "step": row["step"], "usage": row["usage"]} if row["step"] > step else row
            for row in self._rows
        ]
        self._save()

    def add(self, kind: str, step: int, usage: Mapping[Role, Usage], **figures: Any) -> None:
        used = {role: asdict(it) for role, it in usage.items()}
        self._rows.append({"kind": kind, "step": step, **figures, "usage": used})
        self._save()

    def _save(self) -> None:
        if self._writes:
            write_text(self._path, "".join(json.dumps(row) + "\n" for row in self._rows))

    def rows(self, kind: str) -> list[dict[str, Any]]:
        return [row for row in self._rows if row["kind"] == kind]

    def usage(self, *kinds: str) -> dict[Role, Usage]:
        rows = (row for kind in kinds for row in self.rows(kind))
        return add_usage(*({role: Usage(**used) for role, used in row["usage"].items()} for row in rows))
