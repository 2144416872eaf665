"""The order of a run's steps: which tasks each gets, and how early it begins.

With `train.lag`, later steps are sampled and played while this one waits for its slowest episode, updates,
validates and saves. A step's briefings are written a fixed number of updates before its own, so nothing
depends on timing.
"""

from collections.abc import Sequence
from pathlib import Path

from jitmem.config import TrainSettings
from jitmem.config.settings import RERANKERS
from jitmem.train import ahead
from jitmem.train.choosing import TaskChooser
from jitmem.train.context import TrainingContext
from jitmem.train.data import Assignment, TrainingSet
from jitmem.train.later_groups import LaterGroups
from jitmem.train.protocols import Policy
from jitmem.train.ranking import RankingTrainer
from jitmem.train.step import Batch, BriefingStep, play_batch, sample_batch
from jitmem.train.unrecorded import calls_of_step


def last_to_begin(settings: TrainSettings, updates: int) -> int:
    """The last step that may be sampled once so many updates are done. None begins before its bank exists."""
    barriers = [step for step in (*settings.refresh_bank_at, settings.steps) if step > updates]
    return min(updates + settings.lag, min(barriers) - 1)


class Batches:
    """Begins each step when it is due, and hands the steps to the trainer in their order."""

    def __init__(self, training_sets: Sequence[TrainingSet], settings: TrainSettings) -> None:
        self._training_sets, self._settings = training_sets, settings
        self._chooser = TaskChooser(training_sets, settings)
        self._later, self._ranking = LaterGroups(settings), RankingTrainer(training_sets, settings)
        memory = training_sets[0].setup.config.memory
        self._has_state = (
            settings.lag or settings.candidates > 1 or memory.rebriefs or memory.retriever in RERANKERS
        )
        """Otherwise a step follows from the weights and the seed, and a checkpoint needs nothing more."""
        self._begun: dict[int, BriefingStep] = {}
        self._restored: dict[int, Batch] = {}
        """Sampled before the checkpoint, by weights that are gone."""

    def step(self, context: TrainingContext, number: int, policy: Policy) -> BriefingStep:
        """The step whose update is next. `number` counts from 0, and so is also the updates that are done."""
        self.retire_before(number)
        for later in range(number, last_to_begin(self._settings, number) + 1):
            if later not in self._begun:
                with calls_of_step(later):
                    batch = self._restored.get(later) or self._sample(context, later, number, policy)
                    self._begun[later] = play_batch(context, batch)
        return self._begun[number]

    def _sample(self, context: TrainingContext, number: int, updates: int, policy: Policy) -> Batch:
        assignments = [Assignment(*task) for task in self._chooser.tasks_of_step(number)]
        assignments = self._ranking.in_pairs(self._later.mixed_into(assignments), number)
        return sample_batch(context, assignments, number, updates, policy)

    def retire_before(self, number: int) -> None:
        """Learn from the steps whose updates are done. Every rank calls it."""
        for done in sorted(begun for begun in self._begun if begun < number):
            rollouts = self._begun.pop(done).rollouts()
            self._chooser.learn(rollouts)
            self._later.learn(done, rollouts)
            self._ranking.learn(done, rollouts)
            self._restored.pop(done, None)

    def save(self, checkpoint: Path, step: int) -> None:
        """Every rank calls it. A resume then plays the same briefings, and chooses the same tasks."""
        if self._has_state:
            self.retire_before(step)
            sampled = self._restored | {number: begun.batch for number, begun in self._begun.items()}
            ranking = self._ranking
            lessons = ahead.Lessons(
                self._chooser.history, self._later.waiting, ranking.comparisons, dict(ranking.ranking)
            )
            ahead.write(checkpoint, list(sampled.values()), lessons, self._settings)

    def load(self, checkpoint: Path) -> None:
        if self._has_state:
            batches, lessons = ahead.read(checkpoint, self._training_sets, self._settings)
            self._chooser.history, self._later.waiting = lessons.history, lessons.waiting
            self._ranking.comparisons = lessons.comparisons
            self._ranking.set_ranking(lessons.ranking)
            self._restored = {batch.number: batch for batch in batches}

    def abandon(self, context: TrainingContext) -> None:
        """Give up the episodes that are still in play."""
        playing = [begun.playing for begun in self._begun.values() if not begun.playing.done()]
        if playing:
            context.stop.abandon(*playing)
