"""From the log of recalls to each arm's figures, and the difference between the arms."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from jitmem.analysis.effect.intervals import Flags, Floats, Interval, Trial
from jitmem.memory.storage.recall_log import LoggedRecall

Finding = Literal["helps", "hurts", "helps_among_known", "hurts_among_known", "not_shown"]

_COSTS = ("curator_calls", "input_tokens", "output_tokens", "dollars", "briefing_tokens", "seconds")
# Fields of LoggedRecall. As a number, None becomes NaN.
_FLAGS, _NUMBERS = ("held_out",), ("at", "holdout", "success", "score", "steps", *_COSTS)
_COLUMNS = np.dtype([(name, bool) for name in _FLAGS] + [(name, float) for name in _NUMBERS])


@dataclass(frozen=True)
class Outcomes:
    """One arm's successes, or its scores."""

    known: int
    missing: int
    mean: float | None


@dataclass(frozen=True)
class Cost:
    """One kind of cost, over an arm's recalls that ended."""

    mean: float | None
    unknown: int
    """The recalls that the mean leaves out, such as outages."""


@dataclass(frozen=True)
class Arm:
    """The recalls that were given memory, or those that were held out."""

    recalls: int
    empty: int
    outages: int
    unfinished: int
    success: Outcomes
    score: Outcomes
    steps: float | None
    cost: dict[str, Cost]


@dataclass(frozen=True)
class Difference:
    """With memory, less held out."""

    estimate: float | None
    interval: tuple[float, float] | None
    """Like the estimate, it is among known outcomes, and None when those cannot be compared."""
    whatever_is_missing: tuple[float, float]
    unevenly_missing: bool
    finding: Finding


@dataclass(frozen=True)
class Effect:
    """All that `jitmem bank effect` reports."""

    first_at: float
    last_at: float
    holdout: tuple[float, float]
    """The least and the greatest share that was in force."""
    with_memory: Arm
    held_out: Arm
    success: Difference
    score: Difference | None
    """None if the scores say no more than success does."""


def measure(recalls: Iterable[LoggedRecall]) -> Effect | None:
    """The recalls come oldest first. None if there are none."""
    statuses: list[str | None] = []
    fields = attrgetter(*_FLAGS, *_NUMBERS)

    def row(recall: LoggedRecall) -> tuple[object, ...]:
        statuses.append(recall.status)
        return tuple(fields(recall))

    log = np.fromiter(map(row, recalls), _COLUMNS)
    if not len(log):
        return None
    trial = Trial(log["held_out"], log["holdout"], looks=(len(log),))
    scored = ~np.isnan(log["score"])
    is_graded = (log["score"] != log["success"])[scored].any()
    status = np.array(statuses, dtype=object)
    return Effect(
        first_at=float(log["at"].min()),
        last_at=float(log["at"].max()),
        holdout=(float(trial.share.min()), float(trial.share.max())),
        with_memory=_arm(log, status, trial, ~trial.held_out),
        held_out=_arm(log, status, trial, trial.held_out),
        success=difference(trial, log["success"]),
        score=difference(trial, log["score"]) if is_graded else None,
    )


def difference(trial: Trial, outcomes: Floats) -> Difference:
    """At the trial's last look."""
    with_memory, held_out = (_mean(outcomes, trial, arm) for arm in (~trial.held_out, trial.held_out))
    some_missing = bool(np.isnan(outcomes).any())
    uneven = some_missing and bool(trial.unevenly_missing(outcomes)[-1])

    estimate = interval = None
    if with_memory is not None and held_out is not None and not uneven:
        estimate = with_memory - held_out
        interval = _last(trial.among_known(outcomes), estimate)
    if interval is None or some_missing:
        widest = _last(trial.whatever_is_missing(outcomes), *interval or ())
    else:
        widest = interval
    return Difference(estimate, interval, widest, uneven, _finding(interval, widest))


def _last(interval: Interval, *included: float) -> tuple[float, float]:
    """Stretching an interval over the figures that are shown inside it can only add to its coverage."""
    points = [float(interval.low[-1]), float(interval.high[-1]), *included]
    return min(points), max(points)


def _finding(among_known: tuple[float, float] | None, whatever_is_missing: tuple[float, float]) -> Finding:
    if whatever_is_missing[0] > 0:
        return "helps"
    if whatever_is_missing[1] < 0:
        return "hurts"
    if among_known and among_known[0] > 0:
        return "helps_among_known"
    if among_known and among_known[1] < 0:
        return "hurts_among_known"
    return "not_shown"


def _arm(log: NDArray[np.void], status: NDArray[np.object_], trial: Trial, arm: Flags) -> Arm:
    ended = arm & status.astype(bool)
    return Arm(
        recalls=int(arm.sum()),
        empty=int((status[arm] == "empty").sum()),
        outages=int((status[arm] == "outage").sum()),
        unfinished=int((arm & ~ended).sum()),
        success=_outcomes(log["success"], trial, arm),
        score=_outcomes(log["score"], trial, arm),
        steps=_mean(log["steps"], trial, arm),
        cost={name: _cost(log[name][ended]) for name in _COSTS},
    )


def _outcomes(outcomes: Floats, trial: Trial, arm: Flags) -> Outcomes:
    missing = int(np.isnan(outcomes[arm]).sum())
    return Outcomes(int(arm.sum()) - missing, missing, _mean(outcomes, trial, arm))


def _mean(values: Floats, trial: Trial, arm: Flags) -> float | None:
    counted = arm & ~np.isnan(values)
    weights = trial.weight_in_arm[counted]
    return float(np.average(values[counted], weights=weights)) if weights.any() else None


def _cost(values: Floats) -> Cost:
    known = values[~np.isnan(values)]
    unknown = len(values) - len(known)
    # With no price, the only known costs are the zeros of recalls that called no model.
    if not len(known) or (unknown and not known.any()):
        return Cost(None, unknown)
    return Cost(float(known.mean()), unknown)
