"""The paper's protocol. For each batch of tasks: recall, play and judge each one, and then learn from all."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from jitmem.agent.episode import play_episode
from jitmem.agent.recalling import recall_from
from jitmem.eval.ledger import LearningStopped, RunLedger, StreamLedger
from jitmem.hooks import FinishesStream, offers
from jitmem.memory.judge import Judge, label
from jitmem.memory.methods import learns
from jitmem.runs.journal import Batch
from jitmem.runs.pool import learn_pool
from jitmem.runs.results import Attempt
from jitmem.runs.tasks import shuffled
from jitmem.support.aio import gather
from jitmem.types import MemoryMethod


class Stream:
    """One seed's pass over the tasks, with its own memory. The tasks of a batch all see the same memory.

    Each piece of paid work goes through the ledger, which saves its result, and skips it on a resume.
    """

    def __init__(self, run: RunLedger, seed: int, method: MemoryMethod, judge: Judge | None) -> None:
        self._setup, self.seed, self._method, self._judge = run.setup, seed, method, judge
        config = run.setup.config
        self._tasks = shuffled(run.setup.tasks, seed)
        self._learns = learns(method) and not config.memory.frozen
        self._needs_verdicts = self._learns or run.setup.command == "collect"
        self._batches = _batches(len(self._tasks), config.batch_size if self._learns else len(self._tasks))
        self.ledger = StreamLedger(run, seed, self._tasks, needs_verdicts=self._needs_verdicts)

    async def run(self, report: Callable[[Attempt], None]) -> None:
        ledger, method, pool = self.ledger, self._method, self._setup.pool
        with ledger.taking_turns(), suppress(LearningStopped):
            if self.is_complete():
                return
            if pool:
                await learn_pool(method, pool.experiences, self._setup.config.batch_size, ledger.learning)
            for batch, positions in self._batches.items():
                waiting = ledger.unfinished(positions)
                await gather(ledger.in_turn(self._attempt, position, report) for position in waiting)
                if ledger.unfinished(positions):
                    return  # Every later batch would see another memory than it should.
                if self._learns:
                    async with ledger.learning(batch):
                        await method.learn(batch.id, ledger.experiences(positions))
                        if positions.stop == len(self._tasks) and offers(method, FinishesStream):
                            await method.finish_stream()

    async def _attempt(self, position: int) -> None:
        """Recall, play and judge. The episode asks for its briefing once it knows its task's words."""
        recall = partial(self.ledger.briefing, position, recall_from(self._method, self._setup.config.memory))
        play = partial(play_episode, self._setup.episode_setup, self._tasks[position], recall, seed=self.seed)
        episode = await self.ledger.episode(position, play)
        if episode.outcome and self._needs_verdicts:
            await self.ledger.verdict(position, partial(label, episode, self._judge))

    def first_unfinished_batch(self) -> Batch | None:
        """Memory cannot have learnt from this batch yet."""
        for batch, positions in self._batches.items():
            if self.ledger.unfinished(positions):
                return batch
        return None

    def is_complete(self) -> bool:
        if self.first_unfinished_batch():
            return False
        *_, last = self._batches
        return not self._learns or self.ledger.has_learnt(last)


def _batches(tasks: int, size: int) -> dict[Batch, range]:
    """Each batch, with the positions of its tasks in the stream."""
    return {
        Batch(f"batch-{number}", item=number): range(start, min(start + size, tasks))
        for number, start in enumerate(range(0, tasks, size))
    }
