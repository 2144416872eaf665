"""Which tasks a step trains on. With `train.candidates`, those whose rewards are the least likely to tie.

A group teaches only as much as its rewards differ. So their spread is predicted from the earlier groups of
tasks that are alike, by a Gaussian process whose kernel counts the traits that two tasks share.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, islice
from statistics import fmean, pstdev

import numpy as np
from numpy.typing import NDArray

from jitmem.config import TrainSettings
from jitmem.config.settings import RERANKERS
from jitmem.memory.bank import Record
from jitmem.memory.terms import overlap
from jitmem.train.data import TrainingSet, TrainingTask, take_turns
from jitmem.train.ranks import on_first
from jitmem.train.reward import Rollout
from jitmem.types import Task, Trajectory

_GROUPS_REMEMBERED = 1024
_STEPS_TO_FADE = 50
"""The curator changes, so two groups this many steps apart count as 1/e as alike."""
_NOISE = 1.0
"""How much a group's spread varies by chance, against how much the traits explain."""
_OPTIMISM = 0.5
"""Standard deviations that are added to a prediction, so that tasks unlike any so far get played."""

Traits = dict[str, float]
"""What is known of a task, each fact with how much it counts."""


@dataclass(frozen=True)
class PlayedGroup:
    """How much one group had to teach."""

    set_name: str
    task: tuple[str, str, str]
    spread: float
    """The standard deviation of its rewards."""


class TaskChooser:
    """Gives each group of the run its task. Each training set offers its tasks in an order of the seed's."""

    def __init__(self, training_sets: Sequence[TrainingSet], settings: TrainSettings) -> None:
        self._settings = settings
        self._training_sets = {training_set.name: training_set for training_set in training_sets}
        tasks = {training_set: training_set.tasks_forever() for training_set in training_sets}
        turns = islice(take_turns(training_sets), settings.steps * settings.tasks_per_step)
        self._candidates = [(turn, list(islice(tasks[turn], settings.candidates))) for turn in turns]
        self._traits: dict[tuple[str, tuple[str, str, str]], Traits] = {}
        self.history: list[PlayedGroup] = []
        """The latest groups whose update is done, oldest first."""

    def tasks_of_step(self, number: int) -> list[TrainingTask]:
        """One for each of its groups, on all the ranks."""
        size = self._settings.tasks_per_step
        groups = self._candidates[number * size : (number + 1) * size]
        places = on_first(partial(self._choose, groups)) if self._settings.candidates > 1 else [0] * size
        return [(turn, tasks[place]) for (turn, tasks), place in zip(groups, places, strict=True)]

    def learn(self, rollouts: Sequence[Rollout]) -> None:
        """From a step's rollouts. A group that errors left with fewer than two rewards says nothing."""
        size = self._settings.group_size
        for start in range(0, len(rollouts), size):
            rewards = [
                rollout.reward
                for rollout in rollouts[start : start + size]
                if rollout.is_ordinary and rollout.reward is not None
            ]
            if len(rewards) > 1:
                self.history.append(
                    PlayedGroup(rollouts[start].set_name, rollouts[start].task.key, pstdev(rewards))
                )
        del self.history[:-_GROUPS_REMEMBERED]

    def _choose(self, groups: Sequence[tuple[TrainingSet, list[Task]]]) -> list[int]:
        """For each group, the place of its most promising candidate."""
        spreads = np.array([group.spread for group in self.history])
        if len(spreads) == 0 or spreads.std() == 0:
            return [0] * len(groups)
        played = [self._traits_of(group.set_name, group.task) for group in self.history]
        offered = [self._traits_of(turn.name, task.key) for turn, tasks in groups for task in tasks]
        ages = np.arange(len(played), 0, -1) / self._settings.tasks_per_step
        promise = predict_spreads(played, spreads, ages, offered).round(6).reshape(len(groups), -1)

        places, taken = [], set()
        for (turn, tasks), of_tasks in zip(groups, promise, strict=True):
            # With few tasks, one may be a candidate for several groups.
            is_new = [(turn.name, task.key) not in taken for task in tasks]
            place = int(np.argmax(np.where(is_new, of_tasks, -np.inf)))
            places.append(place)
            taken.add((turn.name, tasks[place].key))
        return places

    def _traits_of(self, set_name: str, key: tuple[str, str, str]) -> Traits:
        if (set_name, key) not in self._traits:
            training_set = self._training_sets[set_name]
            found = traits(training_set, training_set.task(key))
            self._traits[set_name, key] = {f"{set_name} {name}": weight for name, weight in found.items()}
        return self._traits[set_name, key]


def traits(training_set: TrainingSet, task: Task) -> Traits:
    """The task itself, its kind and its words; how it went in the pool; and what it retrieves."""
    words = set(re.findall(r"\w+", (task.description or "").lower()))
    found = {f"task {task.key}": 0.2, f"kind {task.kind}": 0.2}
    found |= {f"word {word}": 0.3 / len(words) for word in words}
    retrieved = [_action_words(record.trajectory) for record in _closest_records(training_set, task)]
    if len(retrieved) > 1:
        # Where the memories all did the same, there is little for briefings to differ in.
        found |= _level("agreement", fmean(overlap(*pair) for pair in combinations(retrieved, 2)))
    if own := training_set.pooled(task):
        length = len(own.trajectory.steps) / training_set.setup.config.env.max_steps
        found |= {f"pool {own.verdict.success}": 0.2} | _level("length", min(length, 1.5))
        if retrieved:
            overlaps = [overlap(_action_words(own.trajectory), words) for words in retrieved]
            found |= _level("closest", overlaps[0]) | _level("best", max(overlaps))
    return found


def _closest_records(training_set: TrainingSet, task: Task) -> list[Record]:
    method = training_set.method(0)
    if not task.description:
        return []
    if training_set.setup.config.memory.retriever in RERANKERS:  # It changes, and a task's traits must not.
        return [match.record for match in method.index.matches(task, method.k)]
    return method.index.search(task, method.k)


def _action_words(trajectory: Trajectory) -> set[str]:
    return {word for step in trajectory.steps for word in step.action.lower().split()}


def _level(name: str, value: float) -> Traits:
    """A number as traits, at two grains, so that close values share more than distant ones."""
    return {f"{name} {int(value * grain)} of {grain}": 0.1 for grain in (3, 8)}


def predict_spreads(
    played: Sequence[Traits],
    spreads: NDArray[np.float64],
    ages: NDArray[np.float64],
    offered: Sequence[Traits],
) -> NDArray[np.float64]:
    """An optimistic guess for each offered task, in standard deviations of `spreads`. `ages` are in steps."""
    count = len(played)
    times = np.concatenate([ages, np.zeros(len(offered))])
    kernel = _shared_weight([*played, *offered]) * np.exp(-abs(times[:, None] - times) / _STEPS_TO_FADE)
    known, across = kernel[:count, :count] + _NOISE * np.eye(count), kernel[:count, count:]
    weights = np.linalg.solve(known, across)
    mean = weights.T @ ((spreads - spreads.mean()) / spreads.std())
    variance = kernel.diagonal()[count:] - (weights * across).sum(0)
    guess: NDArray[np.float64] = mean + _OPTIMISM * np.sqrt(variance.clip(0))
    return guess


def _shared_weight(tasks: Sequence[Traits]) -> NDArray[np.float64]:
    holders: dict[str, list[int]] = defaultdict(list)
    for row, of_task in enumerate(tasks):
        for name in of_task:
            holders[name].append(row)
    kernel = np.zeros((len(tasks), len(tasks)))
    for name, rows in sorted(holders.items()):
        roots = np.sqrt([tasks[row][name] for row in rows])
        kernel[np.ix_(rows, rows)] += np.outer(roots, roots)
    return kernel
