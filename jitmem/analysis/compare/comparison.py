"""`jitmem.compare`: a row of figures for each run, against its group's baseline."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jitmem.analysis.compare.figures import own_figures, paired_figures
from jitmem.analysis.compare.flags import check_pairable, differences, own_flags, pairing_flags, unknown_costs
from jitmem.analysis.compare.formats import render
from jitmem.analysis.compare.methods import Placed, memory_differences, method_names
from jitmem.analysis.compare.pooled_figures import pooled_figures, pooled_replies
from jitmem.analysis.compare.pooling import (
    Compared,
    NamedRuns,
    PooledRuns,
    check_names,
    pooled,
    pooled_flags,
    runs_of,
    training_seed,
    why_apart,
)
from jitmem.analysis.stored import Group, StoredRun, by_benchmark_and_executor, choose_baseline, find_runs
from jitmem.config import flatten
from jitmem.errors import InputError
from jitmem.runs.results import Result

RunLike = Result | str | os.PathLike[str]


class Comparison:
    """What `compare` returns. Printing it gives the tables."""

    def __init__(
        self, groups: Sequence[Group], *, pool_seeds: bool = False, pool_runs: NamedRuns | None = None
    ) -> None:
        self._groups = groups
        self.rows: list[dict[str, Any]] = []
        """One for each run or pooled row, as in the JSON. Rates run from 0 to 1, and None is unknown."""
        placed: list[Placed] = []
        for group in groups:
            members = pooled(group, pool_runs or {}, automatic=pool_seeds)
            for compared in members:
                row = _row(group.name, compared, members[0])
                if pool_seeds and isinstance(compared, StoredRun):
                    row["flags"] += why_apart(compared, members)
                self.rows.append(row)
                placed.append((group.name, compared))
        self._name_methods(placed)

    def _name_methods(self, placed: Sequence[Placed]) -> None:
        names, namesakes = method_names(placed), defaultdict(list)
        for name, (_, compared) in zip(names, placed, strict=True):
            namesakes[name].append(compared)
        unlike = {name: memory_differences(members) for name, members in namesakes.items()}
        for name, row in zip(names, self.rows, strict=True):
            row["method"], row["method_varies_in"] = name, unlike[name]

    @property
    def complete(self) -> bool:
        return all(row["complete"] for row in self.rows)

    @property
    def episodes(self) -> list[dict[str, Any]]:
        """Every run's episodes as flat rows, ready for `pandas.DataFrame`."""
        return [
            flatten({"group": group.name, "run": run.name, **row, "steps": len(row["steps"])})
            for group in self._groups
            for run in group.runs
            for row in run.episodes()
        ]

    def render(self, format: str = "table") -> str:
        """As table, markdown, csv, latex or json, or as paper: one LaTeX table of methods by executors."""
        return render(self.rows, format)

    def __str__(self) -> str:
        return self.render()


def _part_of(compared: Compared) -> dict[str, Any] | None:
    """For a grid's cell that plays one domain of a benchmark, the figures to average with the others."""
    run = runs_of(compared)[0]
    whole, kinds = run.manifest.get("benchmark", {}).get("part_of"), {row.get("kind") for row in run.rows}
    if not (whole and run.cell and compared.complete and len(kinds) == 1):
        return None
    name = f"{whole} {run.settings.get('env.split')}, {run.cell['group'].partition(', ')[2]}"
    if isinstance(compared, PooledRuns):
        seeds = [
            f"training {training_seed(member) if member.variant else member.name}" for member in compared.runs
        ]
        scores = compared.by_curator("success")
    else:
        seeds, scores = list(map(str, run.seeds)), run.scores("success")
    return {
        "name": name,
        "part": kinds.pop(),
        "by_seed": dict(zip(seeds, scores.mean(1).tolist(), strict=True)),
    }


def _other_models(run: StoredRun) -> dict[str, dict[str, str]]:
    """The roles whose replies named any model but the very one that was asked for."""
    models = {}
    for role, named in run.served_by.items():
        asked = str(run.settings.get(f"{role}.model") or "")
        if role == "executor" and run.agent:
            models[role] = {"asked": run.agent, "named": named}
        elif named != asked.partition(":")[2]:
            models[role] = {"asked": asked, "named": named}
    return models


def _differs(runs: Sequence[StoredRun], baselines: Sequence[StoredRun]) -> dict[str, str]:
    """The runs of a pooled row have a curator each, and all are listed."""
    changes = defaultdict(list)
    for run, baseline in itertools.product(runs, baselines):
        for key, values in differences(run, baseline).items():
            changes[key].append(values)
    differs = {}
    for key, pairs in changes.items():
        theirs, ours = (", ".join(dict.fromkeys(map(str, side))) for side in zip(*pairs, strict=True))
        differs[key] = f"{ours} (baseline: {theirs})"
    return differs


def _row(group: str, compared: Compared, baseline: Compared) -> dict[str, Any]:
    runs, baselines = runs_of(compared), runs_of(baseline)
    for run, other in itertools.product(runs, baselines):
        check_pairable(run, other)
    if isinstance(compared, PooledRuns):
        figures, replies, notes = (
            pooled_figures(compared),
            pooled_replies(compared),
            list(pooled_flags(compared)),
        )
        folder = None
    else:
        figures, replies, notes, folder = own_figures(compared), compared.replies, [], str(compared.folder)
    row = {
        "group": group,
        "run": compared.name,
        "folder": folder,
        "baseline": baseline.name,
        **figures,
        **paired_figures(compared, baseline),
        "replies": replies,
        "served_by": {role: model for run in runs for role, model in _other_models(run).items()},
        "part_of": _part_of(compared),
        "published": runs[0].cell.get("published")
        if all(run.cell.get("published") for run in runs)
        else None,
        "differs": {} if compared is baseline else _differs(runs, baselines),
        "benchmark": runs[0].benchmark,
        "executor": runs[0].executor,
        "agent": runs[0].agent,
    }
    about_costs = list(unknown_costs(row))
    for run in runs:
        notes += [*pairing_flags(run, baselines[0], baseline.name), *about_costs, *own_flags(run)]
    return row | {"flags": list(dict.fromkeys(notes))}


def compare(
    *runs: RunLike | Iterable[RunLike],
    baseline: str | None = None,
    pool_seeds: bool = False,
    pool_runs: NamedRuns | None = None,
    regroup: bool = False,
) -> Comparison:
    """Results, run folders, or folders of runs such as a grid's. The baseline is the first, unless named.

    `pool_seeds` makes one row of the runs that differ only in their curator's training seed. Where the runs
    do not record that, `pool_runs` names each such row and lists its runs. `regroup` compares each run only
    with those of its own benchmark and executor, whichever folder they lie in.
    """
    listed: list[RunLike] = []
    for given in runs:
        listed += [given] if isinstance(given, Result | str | os.PathLike) else given
    folders = [run.out if isinstance(run, Result) else Path(run).expanduser() for run in listed]
    groups = find_runs(folders, None).groups
    if not groups:
        raise InputError(
            "There is no evaluation to compare. For a training run's curves, use `jitmem report`."
        )
    groups = arranged(groups, baseline, pool_seeds=pool_seeds, pool_runs=pool_runs, regroup=regroup)
    return Comparison(groups, pool_seeds=pool_seeds, pool_runs=pool_runs)


def arranged(
    groups: list[Group], baseline: str | None, *, pool_seeds: bool, pool_runs: NamedRuns | None, regroup: bool
) -> list[Group]:
    """The groups as `compare`'s options ask for them, each with its baseline first."""
    if regroup:
        groups = by_benchmark_and_executor(groups)
    check_names(groups, pool_runs or {})
    if baseline is not None:
        rows = [row for group in groups for row in pooled(group, pool_runs or {}, automatic=pool_seeds)]
        # A pooled row stands where its first run does.
        choose_baseline(
            groups, baseline, [run for row in rows if row.name == baseline for run in runs_of(row)]
        )
    return groups
