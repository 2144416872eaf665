"""Reading run folders, and sorting them into groups that share a baseline."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from jitmem.analysis.statistics import Scores
from jitmem.errors import InputError
from jitmem.runs.manifest import MANIFEST, RUN_FORMAT
from jitmem.runs.replies import EpisodeReplies, Shares, count_shares
from jitmem.runs.results import EPISODES, SUMMARY
from jitmem.support.files import read_versioned
from jitmem.types import StopReason

CELL = "cell.json"
"""A grid writes it into each run's folder: its baseline, its place in the table and its published figures."""

POOL = "pool"
"""Stands beside the roles, for the episodes that the starting bank was collected from."""

TaskKey = tuple[str, str, str]

_DEEPEST = 4
_NEEDED = ("task_id", "seed", "score", "success", "steps")
_BULKY = ("opening", "payload", "briefings")


def _nothing_fitted(summary: Mapping[str, Any]) -> bool:
    """Every episode overflowed on its first step. Older summaries call that a complete run that scored 0."""
    reasons = set(summary.get("stop_reasons", ())) - {StopReason.ERROR}
    return reasons == {StopReason.CONTEXT_OVERFLOW} and not summary.get("steps")


class StoredRun:
    """A run folder, read for comparing."""

    def __init__(self, folder: Path) -> None:
        def read(name: str) -> dict[str, Any]:
            return read_versioned(folder / name, RUN_FORMAT) if (folder / name).exists() else {}

        self.folder, self.name = folder, folder.resolve().name
        self.manifest, self.summary, self.cell = read(MANIFEST), read(SUMMARY), read(CELL)
        self.command: str = self.manifest.get("command", "eval")
        self.settings: dict[str, Any] = self.manifest.get("settings", {})
        self.nothing_fitted = _nothing_fitted(self.summary)
        self.complete = bool(self.summary.get("complete")) and not self.nothing_fitted
        self.seeds_matter = bool(self.summary.get("memory_depends_on_seed", True))
        self.agent: str | None = self.manifest.get("agent")
        """The name of the user's own agent, if one played in place of the built-in executor."""
        self.training: dict[str, Any] = self.summary.get("curator_training") or {}
        """Its curator's training `seed`, `recipe` and `checkpoint`, where they are known."""

    def is_called(self, name: str | os.PathLike[str]) -> bool:
        """Whether a user who gave this name or folder means this run."""
        return self.name == name or self.folder.resolve() == Path(name).expanduser().resolve()

    @property
    def variant(self) -> str | None:
        """For a grid's cell that evaluates one of several training seeds, the variant that they share."""
        variant: str | None = (self.cell.get("training") or {}).get("variant")
        return variant

    @cached_property
    def executor(self) -> str:
        """Who played: in a grid by the name that it has there, and otherwise the agent or the model."""
        if name := self.cell.get("group", "").partition(", ")[2]:
            return str(name)
        if self.agent:
            return self.agent
        passed = self.manifest.get("hashes", {}).get("passed", {}).get("executor", "")
        return str(self.settings.get("executor.model") or passed.partition(" ")[0] or "unknown")

    @cached_property
    def benchmark(self) -> str:
        """What was played: in a grid by the name that it has there, and otherwise with its split."""
        if name := self.cell.get("group", "").partition(", ")[0]:
            return str(name)
        names = sorted({benchmark for benchmark, _, _ in self.tasks}) or [self.settings.get("env.name", "")]
        variants = {variant for _, variant, _ in self.tasks}
        words = [*names, *(variants if len(variants) == 1 else ())]
        if names == ["dataset"]:
            words = [self.manifest.get("benchmark", {}).get("name", "dataset")]
        return " ".join(dict.fromkeys(filter(None, [*words, self.settings.get("env.split")])))

    @property
    def data_hash(self) -> str | None:
        """Of its tasks and their data. None until it has started."""
        data_hash: str | None = self.manifest.get("hashes", {}).get("data")
        return data_hash

    def episodes(self) -> Iterator[dict[str, Any]]:
        path = self.folder / EPISODES
        if not path.exists():
            return
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    row = json.loads(line)
                    row |= {name: row[name] for name in _NEEDED}
                except (ValueError, KeyError, TypeError):
                    # A kill can tear the last line of a run that is under way.
                    if line.strip() and (self.complete or line.endswith(b"\n")):
                        raise self._damaged(f"{path}, line {number}, is not an episode") from None
                else:
                    if self.nothing_fitted:
                        row |= {"score": None, "success": None}
                    yield row

    def training_rows(self) -> list[dict[str, Any]]:
        """Those of a training's metrics.jsonl. A torn line is skipped, as training itself skips it."""
        path, rows = self.folder / "metrics.jsonl", []
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError):
                rows.append(json.loads(line))
        return rows

    def _damaged(self, how: str) -> InputError:
        return InputError(f"{how}. Run its command again, which rewrites the file at no cost.")

    @cached_property
    def spoiled_tasks(self) -> set[TaskKey]:
        if self.summary and not self.replies["spoiled"]["count"]:
            return set()
        return {task_key(row) for row in self.episodes() if EpisodeReplies.from_row(row).spoiled}

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The scored episodes, without their text. As in the summary, spoiled tasks are left out."""
        rows = [
            {name: value for name, value in row.items() if name not in _BULKY} | {"steps": len(row["steps"])}
            for row in self.episodes()
            if row["score"] is not None and task_key(row) not in self.spoiled_tasks
        ]
        cells = {(row["seed"], task_key(row)) for row in rows}
        whole = len({seed for seed, _ in cells}) * len({task for _, task in cells})
        if self.complete and not 0 < len(rows) == len(cells) == whole == self.summary.get("scored"):
            raise self._damaged(
                f"{self.folder / EPISODES} does not hold the episodes that its summary counts"
            )
        return rows

    @cached_property
    def replies(self) -> Shares:
        """For an older run, or one that is under way, what its rows tell. The rest is unknown."""
        if shares := self.summary.get("replies"):
            # Those of the parts beyond the paper are 0 in a run from before them.
            return {**count_shares([], usage=None), **shares}
        episodes = ((row["score"], EpisodeReplies.from_row(row)) for row in self.episodes())
        played = [replies for score, replies in episodes if score is not None or replies.spoiled]
        return count_shares(played, usage=None)

    @cached_property
    def served_by(self) -> dict[str, str]:
        """For each role, the models that its replies named."""
        usage = self.summary.get("usage", {})
        return {role: ", ".join(used["served_by"]) for role, used in usage.items() if used.get("served_by")}

    @cached_property
    def seeds(self) -> list[int]:
        return sorted({row["seed"] for row in self.rows})

    @cached_property
    def tasks(self) -> dict[TaskKey, str | None]:
        return dict(sorted({task_key(row): row.get("task") for row in self.rows}.items()))

    def scores(self, name: str, tasks: Sequence[TaskKey] | None = None) -> Scores:
        """Seeds by tasks, for a complete run."""
        columns = self.tasks if tasks is None else tasks
        values = {(row["seed"], task_key(row)): row[name] for row in self.rows}
        return np.array([[values[seed, task] for task in columns] for seed in self.seeds], dtype=float)


def task_key(row: dict[str, Any]) -> TaskKey:
    return row.get("benchmark", ""), row.get("variant", ""), str(row["task_id"])


@dataclass
class Group:
    """Runs that are compared with one baseline."""

    name: str
    runs: list[StoredRun]
    """The baseline comes first."""


@dataclass
class Found:
    """What some folders hold: evaluations in their groups, and training runs."""

    groups: list[Group] = field(default_factory=list)
    trainings: list[StoredRun] = field(default_factory=list)


def _is_run(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() or (folder / CELL).is_file()


def _runs_below(folder: Path, depth: int = _DEEPEST) -> Iterator[StoredRun]:
    children = [child for child in folder.iterdir() if child.is_dir() and not child.name.startswith(".")]
    for child in sorted(children):
        if _is_run(child):
            yield StoredRun(child)
        elif depth > 1:
            yield from _runs_below(child, depth - 1)


def find_runs(paths: Sequence[Path], baseline: str | None) -> Found:
    """The run folders among `paths` are one group. In any other folder, runs that lie together are one."""
    named, found = Group("", []), Found()
    for path in {path.resolve(): path for path in paths}.values():
        if _is_run(path):
            run = StoredRun(path)
            (found.trainings if run.command == "train" else named.runs).append(run)
            continue
        below = list(_runs_below(path)) if path.is_dir() else []
        if not below:
            raise InputError(f"{path} holds no run. Give the `out` folder of `jitmem eval` or `jitmem grid`.")
        found.trainings += [run for run in below if run.command == "train"]
        found.groups += grouped([run for run in below if run.command == "eval"])
    _tell_apart(found.trainings)
    if named.runs:
        _tell_apart(named.runs)
        found.groups.insert(0, named)
    if len({group.name for group in found.groups}) < len(found.groups):
        for group in found.groups:
            if group is not named:
                group.name = group.runs[0].folder.parent.as_posix()
    if baseline is not None:
        choose_baseline(found.groups, baseline)
    return found


def by_benchmark_and_executor(groups: Sequence[Group]) -> list[Group]:
    """The runs in a group for each benchmark and executor, wherever they lie. A grid's are so already."""
    in_grids = [group for group in groups if group.name and group.runs[0].cell]
    loose = [run for group in groups if group not in in_grids for run in group.runs]
    # A benchmark is named by the episodes that were scored, and an unfinished run may have none yet.
    named = {run.data_hash: run.benchmark for run in loose if run.complete and run.data_hash}
    together: dict[str, list[StoredRun]] = {}
    for run in loose:
        if run.data_hash and not run.cell:
            run.benchmark = named.get(run.data_hash, run.benchmark)
        together.setdefault(f"{run.benchmark}, {run.executor}", []).append(run)
    for runs in together.values():
        _tell_apart(runs)
    taken = {group.name for group in in_grids}
    return [
        *(Group(f"{name} (named)" if name in taken else name, runs) for name, runs in together.items()),
        *in_grids,
    ]


def grouped(runs: Sequence[StoredRun]) -> list[Group]:
    groups = []
    for parent in dict.fromkeys(run.folder.parent for run in runs):
        together = sorted((run for run in runs if run.folder.parent == parent), key=_usual_order)
        groups.append(Group(together[0].cell.get("group") or parent.as_posix(), together))
    return groups


def _usual_order(run: StoredRun) -> tuple[bool, int, bool]:
    is_baseline = run.cell.get("baseline") in (run.name, run.variant or run.name)
    return not is_baseline, run.cell.get("order", 0), run.settings.get("memory.method") != "none"


def _tell_apart(runs: Sequence[StoredRun]) -> None:
    if len({run.name for run in runs}) < len(runs):
        common = os.path.commonpath([run.folder.resolve() for run in runs])
        for run in runs:
            run.name = run.folder.resolve().relative_to(common).as_posix()


def choose_baseline(groups: Sequence[Group], baseline: str, pooled: Sequence[StoredRun] = ()) -> None:
    """Put it first in each group. `pooled` holds the runs of the pooled rows that have this name."""

    def is_other(run: StoredRun) -> bool:
        return not (run.is_called(baseline) or run.variant == baseline or run in pooled)

    runs = [run for group in groups for run in group.runs]
    if all(map(is_other, runs)):
        names = ", ".join(dict.fromkeys(run.name for run in runs))
        raise InputError(f"The baseline {baseline} is not among these runs. Choose from: {names}.")
    for group in groups:
        group.runs.sort(key=is_other)
