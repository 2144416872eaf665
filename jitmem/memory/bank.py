"""The bank: whole trajectories in SQLite, each with its label and where it came from."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter

from jitmem.errors import InputError
from jitmem.support.database import Database, Schema
from jitmem.support.hashing import digest
from jitmem.types import Trajectory, Verdict

DEFAULT_NAMESPACE = "default"
WAITING = Verdict(False, "none", "It has no verdict yet.")

_SCHEMA = Schema(
    name="bank",
    application_id=0x4A49544D,
    version=1,
    statements=(
        "CREATE TABLE batches (id TEXT PRIMARY KEY)",
        # Apart from the contents, so that indexing reads no trajectory. success is NULL until it is judged.
        """CREATE TABLE headings (
            position INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE, namespace TEXT NOT NULL, success INTEGER,
            benchmark TEXT NOT NULL, variant TEXT NOT NULL, task_id TEXT NOT NULL, description TEXT NOT NULL
        )""",
        "CREATE INDEX outcomes ON headings (namespace, success)",
        """CREATE TABLE contents (
            position INTEGER PRIMARY KEY,
            verdict TEXT NOT NULL, provenance TEXT NOT NULL, metadata TEXT NOT NULL, lessons TEXT NOT NULL,
            trajectory TEXT NOT NULL
        )""",
    ),
)
_TRAJECTORY, _VERDICT = TypeAdapter(Trajectory), TypeAdapter(Verdict)
_RECORDS = """SELECT trajectory, verdict, provenance, lessons, metadata, namespace, id, position
              FROM headings {} JOIN contents USING (position) WHERE"""
_PAGE = 50

Put = Literal["added", "present", "labelled", "replaced", "differs"]


@dataclass(frozen=True)
class Record:
    trajectory: Trajectory
    verdict: Verdict
    provenance: Mapping[str, Any] = field(default_factory=dict)
    lessons: tuple[str, ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    namespace: str = DEFAULT_NAMESPACE
    id: str = ""

    @property
    def success(self) -> bool | None:
        return None if self.verdict == WAITING else self.verdict.success


class Counts(NamedTuple):
    successes: int
    failures: int
    waiting: int


def checked_namespace(name: object) -> str:
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 200):
        raise InputError("A namespace is 1 to 200 printable characters. Choose another.")
    return name


def _record(row: Sequence[Any]) -> Record:
    trajectory, verdict = _TRAJECTORY.validate_json(row[0]), _VERDICT.validate_json(row[1])
    provenance, lessons, metadata = map(json.loads, row[2:5])
    return Record(trajectory, verdict, provenance, tuple(lessons), metadata, row[5], row[6])


def _find(db: sqlite3.Connection, column: str, value: object) -> Record | None:
    row = db.execute(f"{_RECORDS.format('')} {column} = ?", (value,)).fetchone()
    return _record(row) if row else None


def _insert(db: sqlite3.Connection, record: Record) -> None:
    task = record.trajectory.task
    heading = (record.id, record.namespace, record.success, *task.key, task.description or "")
    position = db.execute("INSERT INTO headings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", heading).lastrowid
    parts = (asdict(record.verdict), dict(record.provenance), dict(record.metadata), record.lessons)
    texts = (*map(json.dumps, parts), json.dumps(record.trajectory, default=vars))
    db.execute("INSERT INTO contents VALUES (?, ?, ?, ?, ?, ?)", (position, *texts))


def _remove(db: sqlite3.Connection, record_id: str) -> int:
    db.execute(
        "DELETE FROM contents WHERE position = (SELECT position FROM headings WHERE id = ?)", (record_id,)
    )
    return db.execute("DELETE FROM headings WHERE id = ?", (record_id,)).rowcount


def _rewrite(db: sqlite3.Connection, record: Record) -> None:
    """A changed record takes a new position, which is how other processes come to see it."""
    _remove(db, record.id)
    _insert(db, record)


def _put(db: sqlite3.Connection, new: Record, overwrite: bool) -> Put:
    old = _find(db, "id", new.id)
    if old is None:
        _insert(db, new)
        return "added"
    same = (old.trajectory, old.metadata) == (new.trajectory, new.metadata)
    if same and new.success in (None, old.success):
        return "present"
    if same and old.success is None:
        _rewrite(db, new)
        return "labelled"
    if overwrite:
        _rewrite(db, new if new.success is not None else replace(new, verdict=old.verdict))
    return "replaced" if overwrite else "differs"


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
                    _insert(db, replace(record, id=id_))
        return ids

    def put(self, records: Sequence[Record], *, overwrite: bool = False) -> list[Put]:
        """Store records under their own ids, all or none. A record that was waiting takes the new verdict."""
        with self._database.writing() as db:
            return [_put(db, record, overwrite) for record in records]

    def label(self, record_id: str, verdict: Verdict) -> None:
        """Only if it is still there, and still waiting."""
        with self._database.writing() as db:
            if (old := _find(db, "id", record_id)) and old.success is None:
                _rewrite(db, replace(old, verdict=verdict))

    def delete(self, ids: Iterable[str]) -> int:
        with self._database.writing() as db:
            return sum(_remove(db, it) for it in ids)

    def headings(
        self, namespace: str, *, after: int, successes_only: bool
    ) -> tuple[list[tuple[int, str, str, str, str]], int]:
        """The position, task key and description of later records; and the position to go on from."""
        query = """SELECT position, benchmark, variant, task_id, description FROM headings NOT INDEXED
                   WHERE position > ? AND position <= ? AND namespace = ? AND success >= ?"""
        with self._database.reading() as db:
            last = db.execute("SELECT max(position) FROM headings").fetchone()[0] or 0
            rows = db.execute(query + " ORDER BY position", (after, last, namespace, successes_only))
            return rows.fetchall(), max(last, after)

    def positions(self, namespace: str) -> list[int]:
        with self._database.reading() as db:
            return [
                it for (it,) in db.execute("SELECT position FROM headings WHERE namespace = ?", (namespace,))
            ]

    def find(self, record_id: str) -> Record | None:
        with self._database.reading() as db:
            return _find(db, "id", record_id)

    def at(self, position: int) -> Record | None:
        with self._database.reading() as db:
            return _find(db, "position", position)

    def records(
        self, namespace: str | None = None, *, waiting: bool = False, newest_first: bool = False
    ) -> Iterator[Record]:
        """A page at a time, so that a slow reader holds no writer up."""
        beyond, order, after = ("<", "DESC", 2**62) if newest_first else (">", "ASC", 0)
        where = [f"position {beyond} :after", *["namespace = :namespace"] * (namespace is not None)]
        where += ["success IS NULL"] * waiting
        query = f"{_RECORDS.format('' if waiting and namespace else 'NOT INDEXED')} {' AND '.join(where)}"
        while True:
            with self._database.reading() as db:
                values = {"after": after, "namespace": namespace}
                rows = db.execute(f"{query} ORDER BY position {order} LIMIT {_PAGE}", values).fetchall()
            if not rows:
                return
            after = rows[-1][-1]
            yield from map(_record, rows)

    def __iter__(self) -> Iterator[Record]:
        return self.records()

    def counts(self) -> dict[str, Counts]:
        query = """SELECT namespace, sum(success IS 1), sum(success IS 0), sum(success IS NULL)
                   FROM headings GROUP BY namespace"""
        with self._database.reading() as db:
            return {row[0]: Counts(*row[1:]) for row in db.execute(query)}

    def count(self, namespace: str, *, successes_only: bool) -> int:
        query = "SELECT count(*) FROM headings WHERE namespace = ? AND success >= ?"
        with self._database.reading() as db:
            return int(db.execute(query, (namespace, successes_only)).fetchone()[0])

    def close(self) -> None:
        self._database.close()
