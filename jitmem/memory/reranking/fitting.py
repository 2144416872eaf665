"""Fitting the learned retriever's weights to pairs of retrieved sets, by Bayesian linear regression.

Both sets of a pair were tried on one task, so its difficulty cancels in the difference of their rewards.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from jitmem.memory.reranking.features import CLOSENESS, WORD, Features

_PRIOR_VARIANCES = (0.0, 0.3, 3.0, 30.0, 300.0)
"""Of a weight, against that of the rewards' noise. With 0, a kind of feature stays as it began."""
_EVIDENCE_NEEDED = 2.0
"""The log of the likelihood ratio that a kind of feature must bring before it is used at all."""

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Comparison:
    """One retrieved set less another, on the same task."""

    features: Features
    reward: float

    @classmethod
    def of(cls, first: Features, second: Features, reward: float) -> "Comparison":
        names = sorted(first.keys() | second.keys())
        differences = {name: round(first.get(name, 0) - second.get(name, 0), 6) for name in names}
        return cls({name: value for name, value in differences.items() if value}, reward)


def fit_weights(comparisons: Sequence[Comparison], start: Mapping[str, float]) -> dict[str, float]:
    """They move from `start`, or from the shortlist's order, only as far as the rewards give reason to."""
    rewards = np.array([comparison.reward for comparison in comparisons])
    if not rewards.any():
        return dict(start)
    start = start or {CLOSENESS: math.sqrt((rewards**2).mean())}
    names = sorted({*start, *(name for comparison in comparisons for name in comparison.features)})
    columns = {name: column for column, name in enumerate(names)}
    features = np.zeros((len(comparisons), len(names)))
    for row, comparison in enumerate(comparisons):
        features[row, [columns[name] for name in comparison.features]] = list(comparison.features.values())

    weights = np.array([start.get(name, 0.0) for name in names])
    unexplained = rewards - features @ weights
    is_word = np.array([name.startswith(WORD) for name in names])
    kinds = [features[:, ~is_word], features[:, is_word]]
    kernels = [kind @ kind.T for kind in kinds]

    def covariance(variances: Sequence[float]) -> Matrix:
        return np.eye(len(rewards)) + variances[0] * kernels[0] + variances[1] * kernels[1]

    def evidence(variances: Sequence[float]) -> float:
        kinds_used = sum(variance > 0 for variance in variances)
        return _log_likelihood(unexplained, covariance(variances)) - _EVIDENCE_NEEDED * kinds_used

    best = max(product(_PRIOR_VARIANCES, repeat=2), key=evidence)
    weights += np.where(is_word, best[1], best[0]) * (
        features.T @ np.linalg.solve(covariance(best), unexplained)
    )
    rounded = {name: float(f"{weight:.4g}") for name, weight in zip(names, weights, strict=True)}
    return {name: weight for name, weight in rounded.items() if weight}


def _log_likelihood(values: Matrix, covariance: Matrix) -> float:
    """Of a normal distribution whose covariance is any multiple of this one, up to a constant."""
    squares = float(values @ np.linalg.solve(covariance, values))
    return -(len(values) * math.log(squares + 1e-300) + float(np.linalg.slogdet(covariance)[1])) / 2
