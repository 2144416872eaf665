"""Training a reranker beside the curator, from the rewards of the same episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

from jitmem.config import TrainSettings
from jitmem.memory.reranking.fitting import Comparison, fit_weights
from jitmem.memory.reranking.learned import LearnedIndex
from jitmem.memory.reranking.valued import ValuedIndex, update_values
from jitmem.support.hashing import derive_seed
from jitmem.train.data import Assignment, TrainingSet
from jitmem.train.ranks import on_first
from jitmem.train.reward import Rollout

_COMPARISONS_REMEMBERED = 1024


class _TriedSet(NamedTuple):
    """One rollout of a group, for its task and its sources, and the mean reward of the group."""

    rollout: Rollout
    reward: float


class RankingTrainer:
    """Keeps each training set's `ranking` up to date. Without a reranker, it does nothing."""

    def __init__(self, training_sets: Sequence[TrainingSet], settings: TrainSettings) -> None:
        self._training_sets = {training_set.name: training_set for training_set in training_sets}
        self._settings, self._main = settings, training_sets[0]
        self._start = dict(self.ranking)
        self.comparisons: list[Comparison] = []

    @property
    def ranking(self) -> Mapping[str, float]:
        return self._main.setup.ranking

    def set_ranking(self, ranking: Mapping[str, float]) -> None:
        for training_set in self._training_sets.values():
            training_set.setup.ranking.clear()
            training_set.setup.ranking.update(ranking)

    def in_pairs(self, assignments: Sequence[Assignment], number: int) -> list[Assignment]:
        """For `learned`, every second group repeats the task before it, with another retrieved set."""
        paired = list(assignments)
        if not isinstance(self._main.method(0).index, LearnedIndex):
            return paired
        unpaired: dict[TrainingSet, Assignment] = {}
        for place, assignment in enumerate(assignments):
            if assignment.start:
                continue
            if first := unpaired.pop(assignment.training_set, None):
                paired[place] = replace(
                    first, noise=derive_seed(self._settings.seed, "retrieval", number, place)
                )
            else:
                unpaired[assignment.training_set] = assignment
        return paired

    def learn(self, number: int, rollouts: Sequence[Rollout]) -> None:
        index, tried = self._main.method(0).index, self._tried_sets(rollouts)
        if isinstance(index, LearnedIndex):
            self.comparisons += on_first(partial(self._compare, number, tried))
            del self.comparisons[:-_COMPARISONS_REMEMBERED]
            self.set_ranking(on_first(partial(fit_weights, self.comparisons, self._start)))
        elif isinstance(index, ValuedIndex):
            self.set_ranking(self._updated_values(number, tried))

    def _tried_sets(self, rollouts: Sequence[Rollout]) -> list[_TriedSet]:
        tried, size = [], self._settings.group_size
        for start in range(0, len(rollouts), size):
            group = [rollout for rollout in rollouts[start : start + size] if rollout.is_ordinary]
            if rewards := [rollout.reward for rollout in group if rollout.reward is not None]:
                tried.append(_TriedSet(group[0], fmean(rewards)))
        return tried

    def _compare(self, number: int, tried: Sequence[_TriedSet]) -> list[Comparison]:
        comparisons = []
        unpaired: dict[object, _TriedSet] = {}
        for second in tried:
            set_name, task = second.rollout.set_name, second.rollout.task
            first = unpaired.pop((set_name, task), None)
            if first is None:
                unpaired[set_name, task] = second
                continue
            method = self._training_sets[set_name].method(number)
            assert isinstance(method.index, LearnedIndex)
            describe = partial(method.index.describe_set, task, method.k)
            features = [describe(side.rollout.retrieved.sources) for side in (first, second)]
            comparisons.append(Comparison.of(features[0], features[1], first.reward - second.reward))
        return comparisons

    def _updated_values(self, number: int, tried: Sequence[_TriedSet]) -> dict[str, float]:
        values = dict(self.ranking)
        for rollout, reward in tried:
            index = self._training_sets[rollout.set_name].method(number).index
            assert isinstance(index, ValuedIndex)
            update_values(values, index.keys_of(rollout.retrieved.sources), reward)
        return values
