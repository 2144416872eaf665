"""The figures of a pooled row, from those of its runs. Each training seed weighs the same."""

from collections.abc import Mapping, Sequence
from statistics import fmean, mean, stdev
from typing import Any

from jitmem.analysis.compare.figures import MEASURES, own_figures, total
from jitmem.analysis.compare.pooling import PooledRuns, training_seed
from jitmem.analysis.statistics import level_of
from jitmem.runs.replies import Shares

Figures = Mapping[str, Any]

_SHARES = ("refused", "empty_briefings", "no_action", "rescued", "abstained", "briefed_again")


def pooled_figures(pool: PooledRuns) -> dict[str, Any]:
    """With the keys of `own_figures`. A standard deviation is between the training seeds."""
    each = [own_figures(run) for run in pool.runs]
    figures: dict[str, Any] = dict.fromkeys(each[0]) | {
        "complete": pool.complete,
        "planned": total(own["planned"] for own in each),
        "scored": sum(own["scored"] for own in each),
        "seeds": len(pool.seeds),
        "tasks": len(pool.tasks),
        "by_kind": {},
        "measures": {},
        "metrics": {},
        "per_task": {},
        "pooled": [
            {"run": run.name, "folder": str(run.folder), "training_seed": training_seed(run)}
            | {name: own[name] for name in ("complete", "success_rate", "score")}
            for run, own in zip(pool.runs, each, strict=True)
        ],
    }
    # A mean of the seeds that happen to have finished would pass for that of them all.
    return figures | _of_complete(pool, each) if pool.complete else figures


def _of_complete(pool: PooledRuns, each: Sequence[Figures]) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for column, name in MEASURES.items():
        means = pool.by_curator(column).mean(1).tolist()
        figures[name], figures[f"{name}_std"] = fmean(means), stdev(means)
    interval = level_of(
        pool.scores("success"), seeds_matter=pool.seeds_matter, curators=pool.by_curator("success")
    )
    dollars = _known_mean([own["dollars_per_task"] for own in each])
    success = figures["success_rate"]
    return figures | {
        "success_rate_low": interval.low,
        "success_rate_high": interval.high,
        "every_seed": fmean(run.scores("success", pool.tasks).min(0).mean() for run in pool.runs),
        "by_kind": {kind: fmean(rates) for kind, rates in _gathered(each, "by_kind").items()},
        "measures": {name: _between(values) for name, values in _gathered(each, "measures").items()},
        "metrics": {
            name: _between(values) | {"episodes": sum(value["episodes"] for value in values)}
            for name, values in _gathered(each, "metrics").items()
        },
        "per_task": {role: _usage(used, len(each)) for role, used in _gathered(each, "per_task").items()},
        "dollars_per_task": dollars,
        "dollars_per_success": dollars / success if dollars is not None and success else None,
    }


def _gathered(each: Sequence[Figures], key: str) -> dict[str, list[Any]]:
    """For each name under this key, the values of the runs that have it."""
    gathered: dict[str, list[Any]] = {}
    for own in each:
        for name, value in own[key].items():
            gathered.setdefault(name, []).append(value)
    return gathered


def _between(values: Sequence[Figures]) -> dict[str, float | None]:
    means = [value["mean"] for value in values]
    return {"mean": mean(means), "std": stdev(means) if len(means) > 1 else None}


def _known_mean(values: Sequence[float | None], among: int | None = None) -> float | None:
    summed = total(values)
    return None if summed is None else summed / (among or len(values))


def _usage(used: Sequence[Figures], runs: int) -> dict[str, float | None]:
    """A run that never called a role spent nothing on it."""
    return {name: _known_mean([own[name] for own in used], runs) for name in used[0]}


def pooled_replies(pool: PooledRuns) -> Shares:
    shares = {}
    for name in _SHARES:
        count, among = (total(run.replies[name][key] for run in pool.runs) for key in ("count", "of"))
        shares[name] = {
            "count": count,
            "of": among,
            "share": count / among if count is not None and among else None,
        }
    return shares
