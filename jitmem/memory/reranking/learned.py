"""`memory.retriever=learned`: a linear score of each candidate, whose weights are fitted to rewards."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitmem.memory.bank import Record
from jitmem.memory.index import Index
from jitmem.memory.matching import Match
from jitmem.memory.reranking.features import CLOSENESS, Features, describe
from jitmem.types import Task

UNTRAINED = {CLOSENESS: 1.0}
"""These weights keep the shortlist's order."""
_FEWEST_CANDIDATES = 16


def best_first(shortlist: Sequence[Match], scores: NDArray[np.float64], k: int) -> list[Record]:
    """Ties keep the shortlist's order."""
    return [shortlist[place].record for place in np.argsort(-scores.round(9), kind="stable")[:k]]


def standardised(values: NDArray[np.float64]) -> NDArray[np.float64]:
    spread = values.std() if len(values) else 0
    return (values - values.mean()) / spread if spread > 1e-9 else np.zeros(len(values))


class LearnedIndex(Index):
    """Reranks the closest records. Training changes `weights` between its steps."""

    def __init__(self, weights: Mapping[str, float], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._weights = weights

    def search(self, task: Task, k: int) -> list[Record]:
        shortlist = self._shortlist(task, k)
        return best_first(shortlist, self._scores(task, shortlist), k)

    def search_with_noise(self, task: Task, k: int, seed: int) -> list[Record]:
        """Another plausible set, to compare with: logs of the best k alone cannot show what was missed."""
        shortlist = self._shortlist(task, k)
        noise = np.random.default_rng(seed).gumbel(size=len(shortlist))
        return best_first(shortlist, standardised(self._scores(task, shortlist)) + noise, k)

    def describe_set(self, task: Task, k: int, sources: Sequence[str]) -> Features:
        """The mean features of these records, in which the first count for more."""
        shortlist = self._shortlist(task, k)
        by_id = dict(zip((match.record.id for match in shortlist), describe(task, shortlist), strict=True))
        shares = [1 / math.log2(rank + 2) for rank in range(len(sources))]
        mean: Features = {}
        for source, share in zip(sources, shares, strict=True):
            for name, value in by_id[source].items():
                mean[name] = mean.get(name, 0) + value * share / sum(shares)
        return mean

    def _shortlist(self, task: Task, k: int) -> list[Match]:
        return self.matches(task, max(3 * k, _FEWEST_CANDIDATES) if k else 0)

    def _scores(self, task: Task, shortlist: Sequence[Match]) -> NDArray[np.float64]:
        weights = self._weights or UNTRAINED
        return np.array(
            [
                math.fsum(weights.get(name, 0) * value for name, value in features.items())
                for features in describe(task, shortlist)
            ]
        )
