"""A stream's book-keeping: what is done, what it cost, and whether more may start."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

from jitmem.agent.episode import Recall, describe_failure
from jitmem.eval.turns import NoTurn, Turns
from jitmem.models.counting import Traffic, add_usage, counted, metered
from jitmem.models.spending import Account, Cost
from jitmem.runs.journal import Batch, Bill, Journal, JournalEntry, Stage
from jitmem.runs.results import Attempt
from jitmem.runs.setup import Setup
from jitmem.support.hashing import digest
from jitmem.types import Episode, Experience, Payload, Task, Trajectory, Verdict

ERRORS_IN_A_ROW = 8
"""After this many, the cause is taken to be general, and no more episodes start."""


class LearningStopped(Exception):
    """Memory could not learn a batch, so its stream ends there. The run's problems say why."""


class RunLedger:
    """What the streams of one run keep together: the journal, the budget's account, and what went wrong."""

    def __init__(self, setup: Setup, journal: Journal, account: Account, turns: Turns) -> None:
        self.setup, self.journal, self.account, self.turns = setup, journal, account, turns
        self.provenance = setup.provenance()
        self.traffic = Traffic()
        self.errors_in_a_row = 0
        self.problems: list[str] = []

    def note_refusal(self, refusal: str) -> None:
        """The budget refuses all the work that is left, which is worth saying only once."""
        if not self.problems:
            self.problems.append(refusal)


class StreamLedger:
    """Seeds, bills and saves each piece of one stream's work, so that a resume pays for none of it twice."""

    def __init__(self, run: RunLedger, seed: int, tasks: Sequence[Task], *, needs_verdicts: bool) -> None:
        self._run, self._journal, self._seed = run, run.journal, seed
        self._tasks, self._needs_verdicts = tasks, needs_verdicts
        self._judge_errors: dict[int, str] = {}
        self._rebriefings: dict[int, set[int]] = {}

    @contextmanager
    def taking_turns(self) -> Iterator[None]:
        """Around the stream's work, so that other runs wait for no episode that it will not play."""
        turns, positions = self._run.turns, range(len(self._tasks))
        turns.pass_on(self._seed, filter(self._is_finished, positions))
        try:
            with suppress(NoTurn):
                yield
        finally:
            turns.pass_on(self._seed, positions)

    async def in_turn(
        self, work: Callable[[int], Awaitable[None]], position: int, report: Callable[[Attempt], None]
    ) -> None:
        """Work on a task once the executor has room for it, unless the budget is spent or errors pile up."""
        run, setup = self._run, self._run.setup
        await run.turns.wait(self._seed, position)
        async with (
            setup.executor_limits().episodes,
            setup.resources.wallet.admission(run.account) as refusal,
        ):
            run.turns.pass_on(self._seed, [position])
            if refusal:
                run.note_refusal(refusal)
            if refusal or run.errors_in_a_row >= ERRORS_IN_A_ROW:
                return
            await work(position)
            attempt = self._attempt(position)
            assert attempt is not None
            if not attempt.error:
                run.account.note(Cost.of(attempt.usage, setup.settings))
        run.errors_in_a_row = run.errors_in_a_row + 1 if attempt.error else 0
        report(attempt)

    async def briefing(self, position: int, recall: Recall, so_far: Trajectory) -> Payload | None:
        """The saved briefing, or else a new one. One that cost no call is not worth saving."""
        stage: Stage = "payload"
        key: list[object] = [self._tasks[position].key]
        item = position
        if so_far.steps:
            stage, item = "rebriefing", _item_of_later_briefing(position, so_far)
            key.append(len(so_far.steps))
            self._rebriefings[position].add(item)
        if saved := self._journal.get(stage, self._seed, item):
            return saved.payload
        with self._billing(stage, item) as bill, counted(self._seed, "recall", *key):
            briefing = await recall(so_far)
            if bill.usage:
                await self._commit(bill, JournalEntry(bill.usage, payload=briefing))
        return briefing

    async def episode(self, position: int, play: Callable[[], Awaitable[Episode]]) -> Episode:
        """The saved episode if it was scored, or else a new one. The calls of an errored one are overhead."""
        if saved := self._scored_episode(position):
            return saved
        self._rebriefings[position] = set()
        with self._billing("episode", position) as bill:
            episode = await play()
            entry = JournalEntry(episode=episode, rebriefings=tuple(sorted(self._rebriefings[position])))
            await self._journal.commit(
                "episode", self._seed, position, entry, None if episode.error else bill
            )
        return episode

    async def verdict(self, position: int, label: Callable[[], Awaitable[Verdict]]) -> None:
        """If labelling fails, the task stays unfinished, and a resume labels the saved episode."""
        key = self._tasks[position].key
        with self._billing("verdict", position) as bill, counted(self._seed, "verdict", key):
            try:
                verdict = await label()
            except Exception as failure:
                self._judge_errors[position] = describe_failure(failure)
            else:
                await self._commit(bill, JournalEntry(bill.usage, verdict=verdict))

    @asynccontextmanager
    async def learning(self, batch: Batch) -> AsyncIterator[None]:
        """Around a method's learning of one batch. Raises LearningStopped if that is refused, or fails.

        No batch is skipped here. A method skips those that it has, and so one with no files is rebuilt.
        """
        run = self._run
        if self._journal.usage("learning") and (refusal := run.setup.resources.wallet.refusal()):
            run.note_refusal(refusal)
            raise LearningStopped
        is_new = not self.has_learnt(batch)
        stage: Stage = "learning" if is_new else "relearning"
        with self._billing(stage, batch.item) as bill, counted(self._seed, "learning", batch.id):
            try:
                yield
            except Exception as failure:
                run.problems.append(f"Learning from {batch.id} failed: {describe_failure(failure)}")
                raise LearningStopped from failure
            paid = bill
            if not bill.usage:
                # An earlier command may have stored the batch, and died before it could say so.
                paid = self._journal.abandoned_bill(stage, self._seed, batch.item) or bill
            if paid.usage or is_new:
                await self._commit(paid, JournalEntry(paid.usage))

    @contextmanager
    def _billing(self, stage: Stage, item: int) -> Iterator[Bill]:
        with (
            self._journal.billing(stage, self._seed, item) as bill,
            metered(self._run.traffic, partial(self._journal.charge, bill)),
        ):
            yield bill

    async def _commit(self, bill: Bill, entry: JournalEntry) -> None:
        await self._journal.commit(bill.stage, bill.seed, bill.item, entry, bill)

    def has_learnt(self, batch: Batch) -> bool:
        return self._journal.get("learning", self._seed, batch.item) is not None

    def unfinished(self, positions: Sequence[int]) -> list[int]:
        return [position for position in positions if not self._is_finished(position)]

    def attempts(self, positions: Sequence[int] | None = None) -> list[Attempt]:
        """The tasks that have been played, among these positions or among all."""
        if positions is None:
            positions = range(len(self._tasks))
        return [attempt for position in positions if (attempt := self._attempt(position))]

    def experiences(self, positions: Sequence[int] | None = None) -> list[Experience]:
        """The labelled episodes, as memory is given them."""
        provenance = {**self._run.provenance, "seed": self._seed}
        return [
            Experience(attempt.episode.trajectory, attempt.episode.payload, attempt.verdict, provenance)
            for attempt in self.attempts(positions)
            if attempt.verdict
        ]

    def _attempt(self, position: int) -> Attempt | None:
        episode = self._entry("episode", position).episode
        if episode is None:
            return None
        recalling, labelling = self._entry("payload", position), self._entry("verdict", position)
        later = [
            self._entry("rebriefing", item).usage for item in self._entry("episode", position).rebriefings
        ]
        usage = add_usage(recalling.usage, *later, {} if episode.error else episode.usage, labelling.usage)
        error = episode.error
        if not error and not self._is_finished(position):
            error = self._judge_errors.get(position, "It has no verdict yet.")
        return Attempt(self._seed, position, episode, labelling.verdict, usage, error)

    def _is_finished(self, position: int) -> bool:
        if self._scored_episode(position) is None:
            return False
        return not self._needs_verdicts or self._entry("verdict", position).verdict is not None

    def _scored_episode(self, position: int) -> Episode | None:
        episode = self._entry("episode", position).episode
        return episode if episode and episode.outcome else None

    def _entry(self, stage: Stage, position: int) -> JournalEntry:
        return self._journal.get(stage, self._seed, position) or JournalEntry()


def _item_of_later_briefing(position: int, so_far: Trajectory) -> int:
    """A resumed episode gets its saved briefing only if it has gone the same way."""
    played = [(step.action, step.observation) for step in so_far.steps]
    return int(digest(position, so_far.opening, played), 16) >> 1  # SQLite's integers have a sign.
