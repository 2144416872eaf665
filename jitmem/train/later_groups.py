"""Which of a step's groups train a later briefing, and from where."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from jitmem.config import TrainSettings
from jitmem.support.hashing import derive_seed
from jitmem.train.data import Assignment
from jitmem.train.replay import StuckPoint
from jitmem.train.reward import Rollout


@dataclass(frozen=True)
class WaitingPoint:
    """A point where an episode of this training set got stuck, which no group has begun from yet."""

    set_name: str
    point: StuckPoint


class LaterGroups:
    """Up to half of each training set's groups begin where an episode of a recent step got stuck."""

    def __init__(self, settings: TrainSettings) -> None:
        self._settings = settings
        self.waiting: list[WaitingPoint] = []
        """The newest are last. They are used first, since they are most like what the curator now meets."""

    def learn(self, number: int, rollouts: Sequence[Rollout]) -> None:
        """Each group gives one point at most, drawn by lot and not by how its episode ended."""
        size, lots = (
            self._settings.group_size,
            random.Random(derive_seed(self._settings.seed, "stuck", number)),
        )
        for start in range(0, len(rollouts), size):
            group = [rollout for rollout in rollouts[start : start + size] if not rollout.is_forced]
            points = [WaitingPoint(rollout.set_name, rollout.stuck) for rollout in group if rollout.stuck]
            if points:
                self.waiting.append(lots.choice(points))
        del self.waiting[: -2 * self._settings.tasks_per_step]

    def mixed_into(self, assignments: Sequence[Assignment]) -> list[Assignment]:
        mixed, seen = [], Counter[str]()
        for assignment in assignments:
            training_set = assignment.training_set
            seen[training_set.name] += 1
            point = self._take(training_set.name) if seen[training_set.name] % 2 == 0 else None
            if point:
                mixed.append(Assignment(training_set, training_set.task(point.so_far.task.key), start=point))
            else:
                mixed.append(assignment)
        return mixed

    def _take(self, set_name: str) -> StuckPoint | None:
        places = [place for place, waiting in enumerate(self.waiting) if waiting.set_name == set_name]
        return self.waiting.pop(places[-1]).point if places else None
