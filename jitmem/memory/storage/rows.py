"""One record as rows of a bank's tables: writing them, reading them back, and removing them."""

import json
import re
import sqlite3
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from pydantic import TypeAdapter

from jitmem.errors import InputError
from jitmem.memory.damage import BY_POSITION, DamagedRecord
from jitmem.memory.records import Record
from jitmem.memory.storage.store import Connection, Store
from jitmem.support.database import is_corruption
from jitmem.support.hashing import digest
from jitmem.types import Trajectory, Verdict

INDEXED = ("benchmark", "variant", "task_id", "description")
LATEST_TIME = 253_402_214_400.0
"""The end of the year 9999, past which Python has no date."""

_STORED = ("id", "namespace", "verdict", "provenance", "metadata", "lessons", "trajectory")
_TRAJECTORY, _VERDICT = TypeAdapter(Trajectory), TypeAdapter(Verdict)
_FIELDS, _LESSONS = TypeAdapter(dict[str, Any]), TypeAdapter(tuple[str, ...])
_NEW_HEADING = """INSERT INTO headings (
    id, namespace, success, benchmark, variant, task_id, description,
    created_at, expires_at, recall, hidden_tags, fingerprint
) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_OUTCOME = """UPDATE recalls SET answered_at = coalesce(answered_at, ?), success = ?, score = ?, steps = ?
              WHERE id = ? AND namespace = ?"""

Cell = bytes | str | None


def _number(*parts: object) -> int:
    """A hash that fits a column of signed integers."""
    return int(digest(*parts), 16) >> 1


def fingerprint(record: Record) -> int:
    """The same for trajectories in which the agent was asked, did and saw the same."""
    trajectory = record.trajectory
    steps = [(step.action, step.observation) for step in trajectory.steps]
    return _number(trajectory.task.description, trajectory.opening, steps)


def tag_number(namespace: str, tag: str) -> int:
    return _number(namespace, tag)


def texts(cells: Iterable[Cell]) -> list[str]:
    """Raises ValueError if a cell is missing or is not UTF-8."""
    found = []
    for cell in cells:
        if cell is None:
            raise ValueError("a cell is missing")
        found.append(cell if isinstance(cell, str) else cell.decode())
    return found


def typed_name(cell: Cell) -> str | None:
    """An id or a namespace, if it is still one that could be typed."""
    name = cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else cell
    return name if name and name.isprintable() else None


def stored_time(cell: object) -> float | None:
    """Raises ValueError if it is no time."""
    if cell is None or (isinstance(cell, float) and 0 <= cell <= LATEST_TIME):
        return cell
    raise ValueError("the time is not one")


def _without_nul(parts: Iterable[str]) -> list[str]:
    """PostgreSQL's text cannot hold that character. The contents keep it, escaped as JSON."""
    return [part.replace("\0", " ") for part in parts]


def _indexed(record: Record) -> list[str]:
    task = record.trajectory.task
    return _without_nul([*task.key, task.description or ""])


def _record(row: Sequence[Any]) -> Record:
    """Raises ValueError unless the row is as `Rows.insert` writes one."""
    success, created_at, expires_at, recall, hidden_tags, *cells = row
    id_, namespace, verdict, provenance, metadata, lessons, trajectory, *indexed = texts(cells)
    recall, hidden_tags = texts([recall or "", hidden_tags or ""])
    record = Record(
        _TRAJECTORY.validate_json(trajectory),
        _VERDICT.validate_json(verdict),
        _FIELDS.validate_python(json.loads(provenance)),
        _LESSONS.validate_python(json.loads(lessons)),
        _FIELDS.validate_python(json.loads(metadata)),
        namespace,
        id_,
        stored_time(created_at),
        stored_time(expires_at),
        recall or None,
        tuple(hidden_tags.split()),
    )
    if (success, _without_nul(indexed)) != (record.success, _indexed(record)):
        raise ValueError("the heading and the contents disagree")
    if not namespace.isprintable():
        raise ValueError("the namespace is not one")
    return record


def _fields_of(value: Any) -> dict[str, Any]:
    """Unlike `vars`, this leaves out a task's `data`, which holds its answer. `asdict` is slower."""
    return {part.name: getattr(value, part.name) for part in fields(value)}


@dataclass(frozen=True)
class Rows:
    """The records of a store, within one of its transactions."""

    store: Store
    db: Connection

    def newer(self, column: str) -> str:
        """A column that format 1 lacks."""
        return column if self.store.format > 1 else "NULL"

    def raw(self, columns: Iterable[str]) -> str:
        return ", ".join(map(self.store.raw, columns))

    def read(self, position: int | None) -> Record | DamagedRecord | None:
        if position is None:
            return None
        times = ", ".join(map(self.newer, ("created_at", "expires_at")))
        cells = self.raw([self.newer("recall"), self.newer("hidden_tags"), *_STORED, *INDEXED])
        query = f"""SELECT success, {times}, {cells}
                    FROM headings LEFT JOIN contents USING (position) WHERE position = ?"""
        try:
            row = self.db.execute(query, (position,)).fetchone()
            return _record(row) if row else None
        except (ValueError, RecursionError):
            return self.damage(position)
        except sqlite3.DatabaseError as error:
            if not is_corruption(error):
                raise
            return self.damage(position)

    def damage(self, position: int) -> DamagedRecord:
        query = f"SELECT {self.raw(('id', 'namespace'))} FROM headings WHERE position = ?"
        id_, namespace = self.db.execute(query, (position,)).fetchone() or (None, None)
        return DamagedRecord(self.store.name, position, typed_name(id_), typed_name(namespace))

    def position(self, record_id: str, namespace: str | None) -> int | None:
        """A namespace of None is any, and so is one that a record has lost."""
        if "\0" in record_id:
            return None
        query = f"SELECT {self.store.raw('namespace')}, position FROM headings WHERE id = ?"
        positions = {typed_name(cell): position for cell, position in self.db.execute(query, (record_id,))}
        if namespace is not None:
            return positions.get(namespace, positions.get(None))
        if len(positions) > 1:
            raise InputError(f"{len(positions)} namespaces have a record {record_id}. Name the namespace.")
        return next(iter(positions.values()), None)

    def locate(self, name: str, namespace: str | None) -> int | None:
        """By id, or by the name that a damaged record was given."""
        position = self.position(name, namespace)
        if position is None and (numbered := re.fullmatch(f"{BY_POSITION}([0-9]{{1,18}})", name)):
            found = self.read(int(numbered[1]))
            if isinstance(found, DamagedRecord) and (found.namespace in (None, namespace) or not namespace):
                return found.position
        return position

    def insert(self, record: Record) -> None:
        success = None if record.success is None else int(record.success)
        newer = (record.created_at, record.expires_at, record.recall, " ".join(record.hidden_tags))
        heading = (record.id, record.namespace, success, *_indexed(record), *newer, fingerprint(record))
        position = self.store.insert_numbered(self.db, _NEW_HEADING, heading)
        parts = (asdict(record.verdict), dict(record.provenance), dict(record.metadata), record.lessons)
        contents = (*map(json.dumps, parts), json.dumps(record.trajectory, default=_fields_of))
        self.db.execute("INSERT INTO contents VALUES (?, ?, ?, ?, ?, ?)", (position, *contents))
        self.add_tags(position, record)
        if record.recall:
            # Kept with the recall, so that it still counts once the record has expired or was erased.
            outcome = (time.time(), success, record.verdict.score, len(record.trajectory.steps))
            self.db.execute(_OUTCOME, (*outcome, record.recall, record.namespace))

    def add_tags(self, position: int, record: Record) -> None:
        if numbers := sorted({tag_number(record.namespace, tag) for tag in record.tags}):
            self.db.executemany("INSERT INTO tags VALUES (?, ?)", [(number, position) for number in numbers])

    def remove(self, position: int, *, damaged: bool = False) -> None:
        if damaged:
            self.store.rebuild_indexes(self.db)
        for table in ("tags", "embeddings", "contents", "headings"):
            self.db.execute(f"DELETE FROM {table} WHERE position = ?", (position,))

    def rewrite(self, position: int, record: Record) -> None:
        """A changed record takes a new position, which is how other processes come to see it."""
        self.remove(position)
        self.insert(record)

    def remove_expired(self, namespace: str, most: int) -> int:
        query = """SELECT position FROM headings WHERE namespace = ? AND expires_at <= ?
                   ORDER BY expires_at LIMIT ?"""
        expired = self.db.execute(query, (namespace, time.time(), most)).fetchall()
        for (position,) in expired:
            self.remove(position)
        return len(expired)

    def mark_erased(self, record: Record) -> None:
        self.db.execute("INSERT INTO erased VALUES (?) ON CONFLICT DO NOTHING", (_mark(record),))

    def was_erased(self, record: Record) -> bool:
        return self.db.execute("SELECT 1 FROM erased WHERE mark = ?", (_mark(record),)).fetchone() is not None

    def unmark_erased(self, record: Record) -> None:
        self.db.execute("DELETE FROM erased WHERE mark = ?", (_mark(record),))


def _mark(record: Record) -> str:
    """Hashed, since a caller's id may name a person."""
    return digest(record.namespace, record.id)
