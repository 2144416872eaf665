"""The bank: whole trajectories in SQLite, each with its label and where it came from."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from jitmem.support.database import Database, Schema
from jitmem.support.hashing import digest
from jitmem.types import Task, Trajectory, Verdict

_SCHEMA = Schema(
    name="bank",
    application_id=0x4A49544D,
    version=1,
    statements=(
        "CREATE TABLE batches (id TEXT PRIMARY KEY)",
        # The small columns come first, so that a scan of them skips the trajectories.
        """CREATE TABLE records (
            position INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            benchmark TEXT NOT NULL, variant TEXT NOT NULL, task_id TEXT NOT NULL, description TEXT NOT NULL,
            success INTEGER NOT NULL,
            batch TEXT NOT NULL REFERENCES batches,
            verdict TEXT NOT NULL, provenance TEXT NOT NULL, lessons TEXT NOT NULL, trajectory TEXT NOT NULL
        )""",
    ),
)
_TRAJECTORY, _VERDICT = TypeAdapter(Trajectory), TypeAdapter(Verdict)
_RECORD = "SELECT trajectory, verdict, provenance, lessons FROM records"


@dataclass(frozen=True)
class Record:
    trajectory: Trajectory
    verdict: Verdict
    provenance: Mapping[str, Any] = field(default_factory=dict)
    lessons: tuple[str, ...] = ()


class Heading(NamedTuple):
    """As much of a record as retrieval needs."""

    position: int
    id: str
    task: Task


def _record(row: Sequence[str]) -> Record:
    trajectory, verdict = _TRAJECTORY.validate_json(row[0]), _VERDICT.validate_json(row[1])
    return Record(trajectory, verdict, json.loads(row[2]), tuple(json.loads(row[3])))


class Bank:
    def __init__(self, path: Path, *, writable: bool = True) -> None:
        self._database = Database(path, _SCHEMA, writable=writable)

    def has_batch(self, batch_id: str) -> bool:
        with self._database.reading() as db:
            return db.execute("SELECT 1 FROM batches WHERE id = ?", (batch_id,)).fetchone() is not None

    def add(self, batch_id: str, records: Sequence[Record]) -> list[str]:
        """Store all the records or none, and return their ids. A batch id is stored only once."""
        ids = [digest(batch_id, index) for index in range(len(records))]
        with self._database.writing() as db:
            if db.execute("INSERT OR IGNORE INTO batches VALUES (?)", (batch_id,)).rowcount:
                for id_, record in zip(ids, records, strict=True):
                    task = record.trajectory.task
                    heading = (id_, *task.key, task.description or "", record.verdict.success, batch_id)
                    rest = (
                        asdict(record.verdict),
                        dict(record.provenance),
                        record.lessons,
                        asdict(record.trajectory),
                    )
                    db.execute(
                        "INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        (*heading, *map(json.dumps, rest)),
                    )
        return ids

    def headings(self, *, after: int, successes_only: bool) -> list[Heading]:
        query = """SELECT position, id, benchmark, variant, task_id, description FROM records
                   WHERE position > ? AND success >= ? ORDER BY position"""
        with self._database.reading() as db:
            rows = db.execute(query, (after, successes_only)).fetchall()
        return [Heading(row[0], row[1], Task(*row[2:])) for row in rows]

    def find(self, record_id: str) -> Record | None:
        with self._database.reading() as db:
            row = db.execute(f"{_RECORD} WHERE id = ?", (record_id,)).fetchone()
        return _record(row) if row else None

    def __iter__(self) -> Iterator[Record]:
        with self._database.reading() as db:
            rows = db.execute(f"{_RECORD} ORDER BY position").fetchall()
        return map(_record, rows)

    def count(self, *, successes_only: bool) -> int:
        with self._database.reading() as db:
            return int(
                db.execute("SELECT count(*) FROM records WHERE success >= ?", (successes_only,)).fetchone()[0]
            )

    def close(self) -> None:
        self._database.close()
