"""What a run has paid for, committed piece by piece so that nothing is paid for twice."""

import asyncio
import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from jitmem.errors import InputError
from jitmem.models.counting import add_usage
from jitmem.runs.manifest import RUN_FORMAT
from jitmem.support.database import Database, Schema
from jitmem.types import Episode, Payload, Role, Usage, Verdict

JOURNAL = "journal.db"

Stage = Literal["payload", "rebriefing", "episode", "verdict", "learning", "relearning", "overhead"]
"""`relearning` rebuilt a memory that was lost. `overhead` gave no result, like a run's checks."""

_SCHEMA = Schema(
    name="run journal",
    application_id=0x4A49544A,
    version=RUN_FORMAT,
    statements=("CREATE TABLE entries (stage TEXT, seed INTEGER, item INTEGER, entry TEXT NOT NULL)",),
)


@dataclass(frozen=True)
class JournalEntry:
    """The result of one stage, and what it cost."""

    usage: Mapping[Role, Usage] = field(default_factory=dict)
    payload: Payload | None = None
    episode: Episode | None = None
    verdict: Verdict | None = None
    rebriefings: tuple[int, ...] = ()
    """Of an episode: the items of the later briefings that it was given."""


@dataclass(frozen=True)
class Batch:
    """Names what memory learns in one go."""

    id: str
    item: int
    """Its place in the journal. A stream's batches count up from 0, and a pool's down from -2."""


@dataclass(eq=False)
class Bill:
    """The calls of work that has no result yet. It is saved call by call, so that a kill does not lose it."""

    stage: Stage
    seed: int
    item: int
    usage: Mapping[Role, Usage] = field(default_factory=dict)
    row: int | None = None
    is_settled: bool = False
    """Its calls are now counted in a committed entry."""


_BILL = "bill for "
"""In the table, a bill's stage starts with this."""
_ENTRY, _PLACE = TypeAdapter(JournalEntry), TypeAdapter(tuple[Stage, int, int])


class Journal:
    """Keeps the result and the cost of each stage of a run's work, in SQLite, for a resume to go on from.

    An entry's place is its stage, its seed and its item: a task's position in the stream, or a batch's item.
    A later briefing's item is a hash of its task's position and its episode so far.
    """

    def __init__(self, path: Path) -> None:
        self._database = Database(path, _SCHEMA, writable=True)
        self._writer = ThreadPoolExecutor(1, "jitmem-journal")
        self._entries: dict[tuple[Stage, int, int], JournalEntry] = {}
        self._usage: dict[Stage, dict[Role, Usage]] = {}
        self._unsaved: set[Bill] = set()
        self._unsaved_lock = threading.Lock()
        self._abandoned: list[Bill] = []
        self.spent: dict[Role, Usage] = {}
        """All that is on record, overhead included, but not the work that is still in play."""
        try:
            self._read(path)
        except BaseException:
            self.close()
            raise

    def _read(self, path: Path) -> None:
        with self._database.reading() as db:
            rows = db.execute("SELECT rowid, stage, seed, item, CAST(entry AS BLOB) FROM entries ORDER BY 1")
            for row, stage, seed, item, text in rows:
                try:
                    place = _PLACE.validate_python((str(stage).removeprefix(_BILL), seed, item))
                    entry = _ENTRY.validate_json(text)
                except ValidationError:
                    raise InputError(
                        f"Entry {row} of {path} is damaged, so the run cannot be resumed. Restore the file "
                        "from a copy, or choose another out. The run's other files are as they were."
                    ) from None
                if stage.startswith(_BILL):
                    self._abandon(Bill(*place, entry.usage, row))
                else:
                    self._remember(*place, entry)

    def _remember(
        self, stage: Stage, seed: int, item: int, entry: JournalEntry, *, is_spent: bool = False
    ) -> None:
        self._entries[stage, seed, item] = entry
        self._usage[stage] = add_usage(self.usage(stage), entry.usage)
        played = entry.episode.usage if entry.episode and not entry.episode.error else {}
        if not is_spent:
            self.spent = add_usage(self.spent, entry.usage, played)

    def _abandon(self, bill: Bill) -> None:
        self._abandoned.append(bill)
        self.spent = add_usage(self.spent, bill.usage)

    def get(self, stage: Stage, seed: int, item: int) -> JournalEntry | None:
        return self._entries.get((stage, seed, item))

    def usage(self, stage: Stage) -> dict[Role, Usage]:
        return self._usage.get(stage, {})

    def overhead(self) -> dict[Role, Usage]:
        """All that was paid for and is in no result."""
        abandoned = (bill.usage for bill in self._abandoned)
        return add_usage(self.usage("overhead"), self.usage("relearning"), *abandoned, *self._unused())

    def _unused(self) -> Iterator[Mapping[Role, Usage]]:
        """What the later briefings cost whose episodes were broken off, and then went another way."""
        used = {(seed, item) for (_, seed, _), entry in self._entries.items() for item in entry.rebriefings}
        for (stage, seed, item), entry in self._entries.items():
            if stage == "rebriefing" and (seed, item) not in used:
                yield entry.usage

    @contextmanager
    def billing(self, stage: Stage, seed: int, item: int) -> Iterator[Bill]:
        """Open a bill. Unless a commit inside settles it, its calls are overhead."""
        bill = Bill(stage, seed, item)
        try:
            yield bill
        finally:
            if bill.usage and not bill.is_settled:
                self._abandon(bill)

    def abandoned_bill(self, stage: Stage, seed: int, item: int) -> Bill | None:
        """The unsettled bill of the latest attempt at this work, if there is one."""
        bills = [
            bill for bill in self._abandoned if (bill.stage, bill.seed, bill.item) == (stage, seed, item)
        ]
        return bills[-1] if bills else None

    def charge(self, bill: Bill, role: Role, usage: Usage) -> None:
        """Nothing waits for the write, and the calls that end during one write share the next."""
        with self._unsaved_lock:
            bill.usage = add_usage(bill.usage, {role: usage})
            if not self._unsaved:
                self._writer.submit(self._save_bills)
            self._unsaved.add(bill)

    def _save_bills(self) -> None:
        with self._unsaved_lock:
            bills, self._unsaved = self._unsaved, set()
        unsettled = [bill for bill in bills if not bill.is_settled]
        if not unsettled:
            return
        with self._database.writing() as db:
            rows = [_save_bill(db, bill) for bill in unsettled]
        # Only now, since SQLite would give the rows of a failed transaction to other entries.
        for bill, row in zip(unsettled, rows, strict=True):
            bill.row = row

    async def commit(
        self, stage: Stage, seed: int, item: int, entry: JournalEntry, settling: Bill | None = None
    ) -> JournalEntry:
        """The entry takes the place of the bill in one transaction, so that each call is counted once."""

        def write() -> None:
            with self._database.writing() as db:
                if settling:
                    db.execute("DELETE FROM entries WHERE rowid = ?", (settling.row,))
                db.execute(
                    "INSERT INTO entries VALUES (?, ?, ?, ?)", (stage, seed, item, json.dumps(asdict(entry)))
                )

        was_abandoned = settling in self._abandoned
        if settling:
            settling.is_settled = True
            if was_abandoned:
                self._abandoned.remove(settling)
        self._remember(stage, seed, item, entry, is_spent=was_abandoned)
        # Shielded: a run that is stopping still keeps what it has already paid for.
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._writer, write))
        return entry

    def close(self) -> None:
        self._writer.shutdown()
        self._entries.clear()
        self._database.close()


def _save_bill(db: sqlite3.Connection, bill: Bill) -> int | None:
    text = json.dumps(asdict(JournalEntry(bill.usage)))
    return db.execute(
        "INSERT OR REPLACE INTO entries (rowid, stage, seed, item, entry) VALUES (?, ?, ?, ?, ?)",
        (bill.row, _BILL + bill.stage, bill.seed, bill.item, text),
    ).lastrowid
