"""One run's figures, alone and against its baseline."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean, stdev
from typing import Any

from jitmem.analysis.compare.pooling import Compared, PooledRuns
from jitmem.analysis.statistics import difference, level_of, won_and_lost
from jitmem.analysis.stored import POOL, StoredRun
from jitmem.runs.own_metrics import metric_figures
from jitmem.runs.results import mean

MEASURES = {"success": "success_rate", "score": "score", "steps": "steps"}
COUNTS = ("calls", "input_tokens", "cached_tokens", "output_tokens", "dollars")


def total(values: Iterable[float | None]) -> float | None:
    """The sum, which is unknown if any value is."""
    listed = list(values)
    return None if None in listed else sum(filter(None, listed))


def _share(value: float | None, among: float | None) -> float | None:
    return value / among if value is not None and among else None


def own_figures(run: StoredRun) -> dict[str, Any]:
    rows = run.rows
    figures: dict[str, Any] = {
        "complete": run.complete,
        "planned": run.summary.get("planned"),
        "scored": len(rows),
        "seeds": len(run.seeds),
        "tasks": len(run.tasks),
    }
    for column, name in MEASURES.items():
        figures[name] = mean(row[column] for row in rows)
        repeated = run.complete and len(run.seeds) > 1
        figures[f"{name}_std"] = stdev(run.scores(column).mean(1).tolist()) if repeated else None
    interval = level_of(run.scores("success"), seeds_matter=run.seeds_matter) if run.complete else None
    figures["success_rate_low"] = interval.low if interval else None
    figures["success_rate_high"] = interval.high if interval else None
    figures["every_seed"] = float(run.scores("success").min(0).mean()) if run.complete else None
    kinds = defaultdict(list)
    for row in rows:
        kinds[row.get("kind", "")].append(row["success"])
    figures["by_kind"] = {kind: fmean(kinds[kind]) for kind in sorted(kinds)}
    figures["measures"] = run.summary.get("measures", {})
    reported = [(row["seed"], row.get("metrics") or {}) for row in rows]
    figures["metrics"] = metric_figures(reported, complete=run.complete)
    figures["pooled"] = []
    figures["per_task"] = _per_task(run)
    spent = total(used["dollars"] for used in figures["per_task"].values()) if run.complete else None
    figures["dollars_per_task"] = spent
    figures["dollars_per_success"] = _share(spent, figures["success_rate"])
    return figures


def _per_task(run: StoredRun) -> dict[str, dict[str, float | None]]:
    """A pool is collected once for all seeds, but each seed stands for a deployment that would pay for it."""
    if not run.complete:
        return {}
    usage: Mapping[str, Mapping[str, Any]] = run.summary.get("usage", {})
    tasks = len(run.tasks) + len(run.spoiled_tasks)
    figures = {
        role: {name: _share(used.get(name), tasks * len(run.seeds)) for name in COUNTS}
        for role, used in usage.items()
    }
    if run.agent:  # An agent that reports no usage did not play for free.
        figures.setdefault("executor", dict.fromkeys(COUNTS))
    pool = run.summary.get("starting_bank_usage", {})
    if pool is None:  # There was a pool, and its cost is unknown.
        figures[POOL] = dict.fromkeys(COUNTS)
    elif pool:
        figures[POOL] = {
            name: _share(total(used.get(name) for used in pool.values()), tasks) for name in COUNTS
        }
    return figures


def paired_figures(run: Compared, baseline: Compared) -> dict[str, float | None]:
    """None for an incomplete run: its episodes are the early ones, played with the smallest bank."""
    names = [f"{column}_difference{end}" for column in ("success", "score") for end in ("", "_low", "_high")]
    names += ["won", "lost", "net"]
    # The two runs' tasks differ only where a task was spoiled in one of them.
    theirs = set(baseline.tasks)
    tasks = [task for task in run.tasks if task in theirs]
    if run is baseline or not (run.complete and baseline.complete and tasks):
        return dict.fromkeys(names)
    same_seeds, seeds_matter = run.seeds == baseline.seeds, run.seeds_matter or baseline.seeds_matter
    values: list[float] = []
    for column in ("success", "score"):
        gain = difference(
            run.scores(column, tasks),
            baseline.scores(column, tasks),
            seeds_matter=seeds_matter,
            same_seeds=same_seeds,
            curators=[
                side.by_curator(column, tasks) for side in (run, baseline) if isinstance(side, PooledRuns)
            ],
        )
        values += [gain.mean, gain.low, gain.high]
    won, lost = won_and_lost(
        run.scores("success", tasks), baseline.scores("success", tasks), same_seeds=same_seeds
    )
    return dict(zip(names, [*values, won, lost, won - lost], strict=True))
