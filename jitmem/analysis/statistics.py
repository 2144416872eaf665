"""Intervals for scores laid out as seeds by tasks. docs/comparing.md gives the method and its coverage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A mean, with the ends of its confidence interval."""

    mean: float
    low: float
    high: float


@cache
def student_t(level: float, freedom: int) -> float:
    """The t for which P(|T| < t) = level. It spares the core install SciPy."""

    def mass(angle: float) -> float:  # Abramowitz and Stegun, 26.7.3 and 26.7.4.
        odd, cosine = freedom % 2, math.cos(angle)
        total, term = 0.0, cosine if odd else 1.0
        for power in range(odd, freedom - 1, 2):
            total, term = total + term, term * cosine**2 * (power + 1) / (power + 2)
        return 2 / math.pi * (angle + math.sin(angle) * total) if odd else math.sin(angle) * total

    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if mass(middle) < level else (low, middle)
    return math.sqrt(freedom) * math.tan(low)


def _between_tasks(means: Scores, level: float) -> float:
    """The squared half-width from tasks. The added 1 keeps a few tasks that all tie from looking certain."""
    count = len(means)
    if count < 2:
        return math.inf
    variance = (float(((means - means.mean()) ** 2).sum()) + 1) / (count - 1)
    return student_t(level, count - 1) ** 2 * variance / count


def _between_seeds(scores: Scores, level: float) -> float:
    """What seeds add to that square. Each mean square has its own t, as pooling undercovers at 3 seeds."""
    seeds, tasks = scores.shape
    if min(seeds, tasks) < 2:
        return 0
    residuals = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
    counted_already = float((residuals**2).sum()) / ((seeds - 1) * (tasks - 1)) / scores.size
    of_seeds = float(scores.mean(1).var(ddof=1)) / seeds
    return max(
        student_t(level, seeds - 1) ** 2 * of_seeds - student_t(level, tasks - 1) ** 2 * counted_already, 0
    )


def _around(mean: float, squared: float, lowest: float, highest: float) -> Estimate:
    return Estimate(mean, max(mean - math.sqrt(squared), lowest), min(mean + math.sqrt(squared), highest))


def level_of(scores: Scores, *, seeds_matter: bool, curators: Scores | None = None) -> Estimate:
    """One run's mean score, with a 95% interval.

    Where `scores` is a mean over training seeds, `curators` holds the same episodes as curators by tasks.
    """
    squared = _between_tasks(scores.mean(0), 0.95)
    if seeds_matter:
        squared += _between_seeds(scores, 0.95)
    if curators is not None:
        squared += _between_seeds(curators, 0.95)
    return _around(float(scores.mean()), squared, min(0, scores.min()), max(1, scores.max()))


def difference(
    ours: Scores,
    baseline: Scores,
    *,
    seeds_matter: bool,
    same_seeds: bool = True,
    level: float = 0.95,
    curators: Sequence[Scores] = (),
) -> Estimate:
    """Paired by task, and also by seed where both have the same ones.

    `curators` is as for `level_of`, for each side that pools training seeds. Those seeds are never paired.
    """
    gains = ours.mean(0) - baseline.mean(0)
    squared = _between_tasks(gains, level)
    if seeds_matter:
        varying = [ours - baseline] if same_seeds else [ours, baseline]
        squared += sum(_between_seeds(scores, level) for scores in varying)
    squared += sum(_between_seeds(scores, level) for scores in curators)
    widest = max(1, float(np.abs(gains).max()))
    return _around(float(gains.mean()), squared, -widest, widest)


def won_and_lost(ours: Scores, baseline: Scores, *, same_seeds: bool) -> tuple[float, float]:
    """Tasks that only one side solves, averaged over seeds."""
    if not same_seeds:
        ours, baseline = ours.mean(0, keepdims=True), baseline.mean(0, keepdims=True)
    return float((ours * (1 - baseline)).sum(1).mean()), float((baseline * (1 - ours)).sum(1).mean())
