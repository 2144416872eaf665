"""One run of `eval` or `collect`: a stream for each seed, all at once, into a run folder."""

import asyncio
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from jitmem.errors import FatalModelError, InputError, Outage
from jitmem.eval.agreement import check_journal, require_journal
from jitmem.eval.ledger import RunLedger
from jitmem.eval.live import LiveLog
from jitmem.eval.stream import Stream
from jitmem.eval.summary import MemoryUse, build_summary
from jitmem.eval.turns import AnyTime, Turns
from jitmem.hooks import ChecksTask, offers
from jitmem.memory.methods import learns
from jitmem.models.counting import Traffic, add_usage, counted
from jitmem.models.spending import Cost, priced
from jitmem.runs.journal import JOURNAL, Journal, JournalEntry
from jitmem.runs.lifecycle import Lifecycle
from jitmem.runs.manifest import RUN_FORMAT
from jitmem.runs.pool import POOL_FILE, write_pool
from jitmem.runs.resources import close
from jitmem.runs.results import EPISODES, SUMMARY, Attempt, Result, as_line
from jitmem.runs.setup import Setup
from jitmem.support.aio import gather, in_thread_to_the_end
from jitmem.support.files import read_versioned, write_text
from jitmem.support.terminal import Bar, log
from jitmem.types import Experience, MemoryMethod, Role, Usage

_SECONDS_TO_DRAIN = 30
"""How long an interrupted run waits for the replies that it is already paying for."""


class Run:
    """An evaluation or a collection. Making one checks its settings, and `check` its models.

    `finish` then plays whatever the journal lacks, and writes the results.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup, config = setup, setup.config
        self.planned = len(setup.tasks) * len(config.seeds)
        memory = setup.passed.memory_folder or setup.out / "memory"
        self._methods = {seed: setup.method(memory / f"seed-{seed}", seed) for seed in config.seeds}
        method = self._methods[config.seeds[0]]
        _check_method(method, setup)
        self._learns_from_pool = learns(method) and setup.pool is not None
        self._learns_from_episodes = learns(method) and not config.memory.frozen
        self._judge = setup.judge() if self._learns_from_episodes or setup.command == "collect" else None
        self._overlap = setup.pool.overlap(setup.tasks) if setup.pool and learns(method) else 0

        self._lifecycle = Lifecycle(setup)
        if self._lifecycle.resuming:
            require_journal(setup.out)
        wallet = setup.resources.wallet
        wallet.allowance.check(setup.settings_in_use())
        self._journal: Journal | None = None
        self._checks: dict[Role, Usage] = {}
        self._spent_before: dict[Role, Usage] = {}
        if self._lifecycle.resuming and wallet.allowance:
            with self._lifecycle.claimed(), closing(Journal(setup.out / JOURNAL)) as journal:
                self._spent_before = journal.spent
        self._account = wallet.open_account(self._spent)

    def _spent(self) -> Cost:
        usage = self._journal.spent if self._journal else add_usage(self._spent_before, self._checks)
        return Cost.of(usage, self.setup.settings)

    def is_finished(self) -> bool:
        path = self.setup.out / SUMMARY
        if not (self._lifecycle.resuming and path.exists()):
            return False
        summary = read_versioned(path, RUN_FORMAT)
        return bool(summary.get("complete")) and summary.get("planned") == self.planned

    async def check(self) -> None:
        """Try a new run's models. Those of a resume are tried by `finish`, if there is work left."""
        if self._lifecycle.resuming:
            return
        with self._lifecycle.checking():
            await self._call_each_model()
        if not self._spent().is_known and (refusal := self.setup.resources.wallet.refusal()):
            raise InputError(refusal)

    async def _call_each_model(self) -> None:
        if not self.setup.resources.wallet.refusal():
            with counted() as self._checks:
                await self.setup.models.check()

    async def finish(self, bar: Bar, turns: Turns | None = None) -> Result:
        setup = self.setup
        with (
            self._lifecycle.claimed(),
            closing(await asyncio.to_thread(Journal, setup.out / JOURNAL)) as journal,
        ):
            self._journal = journal
            ledger = RunLedger(setup, journal, self._account, turns or AnyTime())
            streams = [Stream(ledger, seed, method, self._judge) for seed, method in self._methods.items()]
            await asyncio.to_thread(check_journal, setup.out, streams)
            try:
                if self._lifecycle.resuming and not all(stream.is_complete() for stream in streams):
                    await self._call_each_model()
                if self._checks:
                    await journal.commit("overhead", 0, 0, JournalEntry(self._checks))
                await self._play(streams, ledger.traffic, bar)
            except (Outage, FatalModelError) as error:
                ledger.problems.insert(0, str(error))
            finally:
                result = await in_thread_to_the_end(partial(self._write, ledger, streams))
        return result

    async def _play(self, streams: Sequence[Stream], traffic: Traffic, bar: Bar) -> None:
        setup = self.setup
        for warning in self._overlap_warnings():
            log.warning(warning)
        done = [attempt for attempt in _attempts(streams) if not attempt.error]
        self._lifecycle.begin()
        live = await asyncio.to_thread(LiveLog, setup.out / EPISODES, done, bar)
        bar.skip(len(done))
        with closing(live):
            playing = asyncio.ensure_future(gather(stream.run(live.add) for stream in streams))
            try:
                await asyncio.shield(playing)
            except asyncio.CancelledError:
                await _drain(traffic)
                raise
            finally:
                playing.cancel()
                await asyncio.gather(playing, return_exceptions=True)

    def _overlap_warnings(self) -> list[str]:
        if not self._overlap:
            return []
        return [
            f"The starting bank holds {self._overlap} of these {len(self.setup.tasks)} tasks. "
            "None retrieves its own trajectory, but this is not a held-out test."
        ]

    def _write(self, ledger: RunLedger, streams: Sequence[Stream]) -> Result:
        """Rewrite the files that people read, from the journal and in the order of the streams."""
        setup, journal, attempts = self.setup, ledger.journal, _attempts(streams)
        complete = all(stream.is_complete() for stream in streams) and not ledger.problems
        memory = MemoryUse(
            self._learns_from_pool, self._overlap, self._learns_from_episodes, journal.usage("learning")
        )
        warnings = self._overlap_warnings()
        if journal.usage("relearning"):
            warnings.append(
                "A resume did not find the memory that was learnt before, and paid to learn it again. "
                "Later episodes may have seen another memory than an unbroken run would have."
            )
        summary = build_summary(setup, attempts, memory, warnings, ledger.problems, complete=complete)
        if setup.command == "collect":
            self._write_pool(streams, summary)
        write_text(setup.out / EPISODES, "".join(map(as_line, attempts)))
        return self._lifecycle.end(summary, priced(journal.overhead(), setup.settings))

    def _write_pool(self, streams: Sequence[Stream], summary: dict[str, Any]) -> None:
        experiences = [experience for stream in streams for experience in stream.ledger.experiences()]
        if not summary["complete"]:
            note = f"Its collection stopped at {len(experiences)} of {summary['planned']} episodes."
            experiences = [_with_note(experience, note) for experience in experiences]
        if not any(experience.verdict.success for experience in experiences):
            summary["warnings"].append("The pool holds no success, so memory would have nothing to retrieve.")
        write_pool(self.setup.out / POOL_FILE, experiences)

    def close(self) -> None:
        for method in self._methods.values():
            close(method)


def _check_method(method: MemoryMethod, setup: Setup) -> None:
    settings = setup.config.memory
    lacks_pool = setup.pool is None and not setup.passed.awaits_pool
    if learns(method) and settings.frozen and lacks_pool and settings.k:
        raise InputError("With memory.frozen, the bank would stay empty. Set memory.init to a pool.")
    if offers(method, ChecksTask):
        method.check(max(setup.tasks, key=lambda task: len(task.description or "")))


def _attempts(streams: Sequence[Stream]) -> list[Attempt]:
    return [attempt for stream in streams for attempt in stream.ledger.attempts()]


def _with_note(experience: Experience, note: str) -> Experience:
    notes = [*experience.provenance["notes"], note]
    return replace(experience, provenance={**experience.provenance, "notes": notes})


async def _drain(traffic: Traffic) -> None:
    """Wait for the calls in flight. A server bills a dropped call too, and only its reply says how much."""
    if traffic.in_flight:
        log.warning(
            "Stopping. Waiting up to %d seconds for %d calls, to count them. Ctrl-C again drops them.",
            _SECONDS_TO_DRAIN,
            traffic.in_flight,
        )
    with suppress(TimeoutError):
        await asyncio.wait_for(traffic.drain(), _SECONDS_TO_DRAIN)
