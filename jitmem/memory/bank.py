"""The bank: whole trajectories in SQLite, each with its label and where it came from."""

import json
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter

from jitmem.errors import InputError
from jitmem.memory.damage import BY_POSITION, DamagedRecord, stop
from jitmem.support.database import Database, Schema, is_corruption
from jitmem.support.hashing import digest
from jitmem.types import MemoryRecord, Trajectory, Verdict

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
_FIELDS, _LESSONS = TypeAdapter(dict[str, Any]), TypeAdapter(tuple[str, ...])
_PAGE = 50
_NO_VERDICT = "no_verdict"
"""In a waiting record's provenance: why the judge that was asked gave none."""


def _as_bytes(columns: str) -> str:
    """Read as text, one invalid byte would fail the whole query."""
    return ", ".join(f"CAST({column} AS BLOB)" for column in columns.split())


_INDEXED = _as_bytes("benchmark variant task_id description")
_STORED = _as_bytes("id namespace verdict provenance metadata lessons trajectory")
_RECORD = f"""SELECT success, {_STORED}, {_INDEXED}
              FROM headings LEFT JOIN contents USING (position) WHERE position = ?"""

Put = Literal["added", "present", "labelled", "replaced", "differs", "restored"]
OnDamage = Callable[[DamagedRecord], None]


@dataclass(frozen=True)
class Record:
    """A trajectory with its label, as a bank holds it."""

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

    @property
    def why_no_verdict(self) -> str | None:
        """Set if a judge was asked, and refused or could not be understood."""
        return self.provenance.get(_NO_VERDICT)

    def public(self) -> MemoryRecord:
        """As the user's own code sees it."""
        return MemoryRecord(
            id=self.id,
            task=self.trajectory.task.description or "",
            opening=self.trajectory.opening,
            steps=self.trajectory.steps,
            success=self.success,
            reason=self.why_no_verdict or self.verdict.reason,
            metadata=self.metadata,
        )

    def judged(self, verdict: Verdict) -> "Record":
        """With this verdict. One that could not be read leaves the record waiting, and is noted."""
        provenance = {key: value for key, value in self.provenance.items() if key != _NO_VERDICT}
        if verdict.parsed:
            return replace(self, verdict=verdict, provenance=provenance)
        return replace(self, provenance=provenance | {_NO_VERDICT: verdict.reason})


class Heading(NamedTuple):
    """What retrieval needs to know of a record."""

    position: int
    task_key: tuple[str, str, str]
    description: str


class Counts(NamedTuple):
    """A namespace's records, by outcome."""

    successes: int
    failures: int
    waiting: int


def checked_namespace(name: object) -> str:
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 200):
        raise InputError("A namespace is 1 to 200 printable characters. Choose another.")
    return name


def _texts(cells: Iterable[bytes | None]) -> list[str]:
    """Raises ValueError if a cell is missing or is not UTF-8."""
    texts = []
    for cell in cells:
        if cell is None:
            raise ValueError("a cell is missing")
        texts.append(cell.decode())
    return texts


def _name(cell: bytes | None) -> str | None:
    """An id or a namespace, if it is still one that could be typed."""
    name = (cell or b"").decode(errors="surrogateescape")
    return name if name and name.isprintable() else None


def _record(row: Sequence[Any]) -> Record:
    """Raises ValueError unless the row is as `_insert` writes one."""
    success, *cells = row
    id_, namespace, verdict, provenance, metadata, lessons, trajectory, *indexed = _texts(cells)
    record = Record(
        _TRAJECTORY.validate_json(trajectory),
        _VERDICT.validate_json(verdict),
        _FIELDS.validate_python(json.loads(provenance)),
        _LESSONS.validate_python(json.loads(lessons)),
        _FIELDS.validate_python(json.loads(metadata)),
        namespace,
        id_,
    )
    task = record.trajectory.task
    if [success, *indexed] != [record.success, *task.key, task.description or ""]:
        raise ValueError("the heading and the contents disagree")
    if not namespace.isprintable():
        raise ValueError("the namespace is not one")
    return record


def _whole(found: Record | DamagedRecord | None, on_damage: OnDamage) -> Record | None:
    if isinstance(found, DamagedRecord):
        on_damage(found)
        return None
    return found


def _position(db: sqlite3.Connection, record_id: str) -> int | None:
    row = db.execute("SELECT position FROM headings WHERE id = ?", (record_id,)).fetchone()
    return row[0] if row else None


def _damaged_namespaces(db: sqlite3.Connection) -> list[bytes]:
    rows = db.execute("SELECT DISTINCT CAST(namespace AS BLOB) FROM headings NOT INDEXED")
    return [cell for (cell,) in rows if _name(cell) is None]


def _fields_of(value: Any) -> dict[str, Any]:
    """Unlike `vars`, this leaves out a task's `data`, which holds its answer. `asdict` is slower."""
    return {part.name: getattr(value, part.name) for part in fields(value)}


def _insert(db: sqlite3.Connection, record: Record) -> None:
    task = record.trajectory.task
    heading = (record.id, record.namespace, record.success, *task.key, task.description or "")
    position = db.execute("INSERT INTO headings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", heading).lastrowid
    parts = (asdict(record.verdict), dict(record.provenance), dict(record.metadata), record.lessons)
    texts = (*map(json.dumps, parts), json.dumps(record.trajectory, default=_fields_of))
    db.execute("INSERT INTO contents VALUES (?, ?, ?, ?, ?, ?)", (position, *texts))


def _remove(db: sqlite3.Connection, position: int, *, damaged: bool = False) -> None:
    if damaged:  # SQLite cannot delete a row that its indexes remember otherwise.
        db.execute("REINDEX headings")
    db.execute("DELETE FROM contents WHERE position = ?", (position,))
    db.execute("DELETE FROM headings WHERE position = ?", (position,))


def _rewrite(db: sqlite3.Connection, position: int, record: Record) -> None:
    """A changed record takes a new position, which is how other processes come to see it."""
    _remove(db, position)
    _insert(db, record)


class Bank:
    """One file of records. Reading a damaged record raises DamagedRecord, unless `on_damage` takes it."""

    def __init__(self, path: Path, *, writable: bool = True) -> None:
        self._database = Database(path, _SCHEMA, writable=writable)

    def _read(self, db: sqlite3.Connection, position: int | None) -> Record | DamagedRecord | None:
        if position is None:
            return None
        try:
            row = db.execute(_RECORD, (position,)).fetchone()
            return _record(row) if row else None
        except (ValueError, RecursionError):
            return self._damage(db, position)
        except sqlite3.DatabaseError as error:
            if not is_corruption(error):
                raise
            return self._damage(db, position)

    def _damage(self, db: sqlite3.Connection, position: int) -> DamagedRecord:
        query = f"SELECT {_as_bytes('id namespace')} FROM headings WHERE position = ?"
        id_, namespace = db.execute(query, (position,)).fetchone() or (None, None)
        return DamagedRecord(self._database.path, position, _name(id_), _name(namespace))

    def _locate(self, db: sqlite3.Connection, name: str) -> int | None:
        """By id, or by the name that a damaged record was given."""
        position = _position(db, name)
        if position is None and (numbered := re.fullmatch(f"{BY_POSITION}([0-9]{{1,18}})", name)):
            found = self._read(db, int(numbered[1]))
            return found.position if isinstance(found, DamagedRecord) else None
        return position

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
            return [self._put(db, record, overwrite) for record in records]

    def _put(self, db: sqlite3.Connection, new: Record, overwrite: bool) -> Put:
        position = _position(db, new.id)
        old = self._read(db, position)
        if position is None or old is None:
            _insert(db, new)
            return "added"
        if isinstance(old, DamagedRecord):
            _remove(db, position, damaged=True)
            _insert(db, new)
            return "restored"
        same = (old.trajectory, old.metadata) == (new.trajectory, new.metadata)
        if same and new.success in (None, old.success):
            return "present"
        if same and old.success is None:
            _rewrite(db, position, new)
            return "labelled"
        if overwrite:
            _rewrite(db, position, new if new.success is not None else replace(new, verdict=old.verdict))
        return "replaced" if overwrite else "differs"

    def label(self, record_id: str, verdict: Verdict) -> None:
        """Only if it is still there, and still waiting."""
        with self._database.writing() as db:
            position = _position(db, record_id)
            old = self._read(db, position)
            if position is None or not isinstance(old, Record) or old.success is not None:
                return
            new = old.judged(verdict)
            if new.success is None:
                # It keeps its position, so that a pass over the waiting records meets it once.
                query = "UPDATE contents SET provenance = ? WHERE position = ?"
                db.execute(query, (json.dumps(new.provenance), position))
            else:
                _rewrite(db, position, new)

    def delete(self, ids: Iterable[str]) -> int:
        """Damaged records too. Returns how many there were."""
        deleted = 0
        with self._database.writing() as db:
            for record_id in ids:
                if (position := self._locate(db, record_id)) is not None:
                    _remove(db, position, damaged=isinstance(self._read(db, position), DamagedRecord))
                    deleted += 1
        return deleted

    def headings(
        self, namespace: str, *, after: int, successes_only: bool, on_damage: OnDamage = stop
    ) -> tuple[list[Heading], int]:
        """Those of the records after a position, and the position to go on from."""
        query = f"""SELECT position, {_INDEXED} FROM headings NOT INDEXED
                    WHERE position > ? AND namespace = ? AND success >= ? ORDER BY position"""
        headings, damaged = [], []
        with self._database.snapshot() as db:
            last = db.execute("SELECT max(position) FROM headings").fetchone()[0] or 0
            for position, *cells in db.execute(query, (after, namespace, successes_only)).fetchall():
                try:
                    benchmark, variant, task_id, description = _texts(cells)
                except ValueError:
                    damaged.append(self._damage(db, position))
                else:
                    headings.append(Heading(position, (benchmark, variant, task_id), description))
        for damage in damaged:
            on_damage(damage)
        return headings, max(last, after)

    def positions(self, namespace: str) -> list[int]:
        with self._database.reading() as db:
            rows = db.execute("SELECT position FROM headings WHERE namespace = ?", (namespace,))
            return [position for (position,) in rows]

    def find(self, record_id: str, on_damage: OnDamage = stop) -> Record | None:
        with self._database.snapshot() as db:
            found = self._read(db, self._locate(db, record_id))
        return _whole(found, on_damage)

    def at(self, position: int, on_damage: OnDamage = stop) -> Record | None:
        with self._database.reading() as db:
            found = self._read(db, position)
        return _whole(found, on_damage)

    def holds(self, record_id: str, namespace: str | None) -> bool:
        """Whole or damaged. A namespace of None is any, and so is one that a record has lost."""
        with self._database.snapshot() as db:
            found = self._read(db, self._locate(db, record_id))
        return found is not None and (None in (namespace, found.namespace) or namespace == found.namespace)

    def records(
        self,
        namespace: str | None = None,
        *,
        waiting: bool = False,
        newest_first: bool = False,
        on_damage: OnDamage = stop,
    ) -> Iterator[Record]:
        """A page at a time, so that a slow reader holds no writer up."""
        beyond, order, after = ("<", "DESC", 2**62) if newest_first else (">", "ASC", 0)
        table, conditions = "headings NOT INDEXED", [f"position {beyond} ?"]
        names: Sequence[str | bytes] = []
        if waiting:
            conditions.append("success IS NULL")
        if namespace is not None and waiting:
            table, names = "headings", [namespace]
            conditions.append("namespace = ?")
        elif namespace is not None:
            with self._database.reading() as db:
                # A record that has lost its namespace may be one of these.
                names = [namespace.encode(), *_damaged_namespaces(db)]
            conditions.append(f"CAST(namespace AS BLOB) IN ({', '.join('?' * len(names))})")
        where = " AND ".join(conditions)
        query = f"SELECT position FROM {table} WHERE {where} ORDER BY position {order} LIMIT {_PAGE}"
        seen: set[int] = set()
        while True:
            with self._database.snapshot() as db:
                # A damaged page can list its rows out of order, and so lead back to earlier ones.
                positions = [row[0] for row in db.execute(query, (after, *names)) if row[0] not in seen]
                page = [self._read(db, position) for position in positions]
            if not positions:
                return
            seen.update(positions)
            after = positions[-1]
            for found in page:
                if record := _whole(found, on_damage):
                    yield record

    def __iter__(self) -> Iterator[Record]:
        """Every record, or else an error."""
        yield from self.records()
        self.check_pages()

    def check_pages(self) -> None:
        """Raises InputError if SQLite's own structure is damaged, which can hide records."""
        self._database.check()

    def counts(self) -> dict[str, Counts]:
        query = """SELECT CAST(namespace AS BLOB), sum(success IS 1), sum(success IS 0), sum(success IS NULL)
                   FROM headings GROUP BY namespace"""
        with self._database.reading() as db:
            return {name: Counts(*row[1:]) for row in db.execute(query) if (name := _name(row[0]))}

    def count(self, namespace: str, *, successes_only: bool) -> int:
        query = "SELECT count(*) FROM headings WHERE namespace = ? AND success >= ?"
        with self._database.reading() as db:
            return int(db.execute(query, (namespace, successes_only)).fetchone()[0])

    def close(self) -> None:
        self._database.close()
