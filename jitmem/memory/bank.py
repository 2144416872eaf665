"""The bank: whole trajectories in a database, each with its label and where it came from."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from jitmem.errors import RecordConflict, UnknownRecord
from jitmem.memory.damage import DamagedRecord, OnDamage, stop
from jitmem.memory.records import DEFAULT_NAMESPACE, WAITING, Record, checked_namespace
from jitmem.memory.storage.embeddings import Embeddings
from jitmem.memory.storage.headings import Headings
from jitmem.memory.storage.places import Place, open_store
from jitmem.memory.storage.recall_log import RecallLog
from jitmem.memory.storage.rows import Rows, typed_name
from jitmem.support.hashing import digest
from jitmem.types import Verdict

__all__ = ["DEFAULT_NAMESPACE", "WAITING", "Bank", "Counts", "Put", "Record", "checked_namespace"]

_PAGE = 50
_EXPIRED_FOR_EACH_RECORD, _EXPIRED_AT_ONCE = 20, 1000

Put = Literal["added", "present", "completed", "labelled", "replaced", "differs", "restored", "erased"]


class Counts(NamedTuple):
    """A namespace's records, by outcome."""

    successes: int
    failures: int
    waiting: int


def _usable(
    found: Record | DamagedRecord | None, on_damage: OnDamage, *, expired: bool = False
) -> Record | None:
    if isinstance(found, DamagedRecord):
        on_damage(found)
        return None
    return found if found and (expired or not found.has_expired(time.time())) else None


def _is_retry(new: Record, old: Record) -> bool:
    return (old.trajectory, old.tags) == (new.trajectory, new.tags)


def _content(record: Record) -> tuple[object, ...]:
    return record.trajectory, record.metadata, record.hidden_tags, record.created_at


def _conflict(record: Record) -> RecordConflict:
    return RecordConflict(
        f"The id {record.id} belongs to a record with other steps, task or metadata. Give this one a new id."
    )


class Bank:
    """One database of records. Reading a damaged record raises DamagedRecord, unless `on_damage` takes it.

    An id is unique within its namespace. Where no namespace is named, it must be unique in the bank.
    """

    def __init__(self, place: Place, *, writable: bool = True, private: bool = False) -> None:
        """`writable` makes the bank if there is none, and `private` then keeps other accounts out."""
        self.store = open_store(place, create=writable, private=private)
        self.headings = Headings(self.store)
        self.embeddings = Embeddings(self.store)
        self.recalls = RecallLog(self.store)

    @contextmanager
    def _reading(self) -> Iterator[Rows]:
        with self.store.snapshot() as db:
            yield Rows(self.store, db)

    @contextmanager
    def _writing(self, namespaces: Iterable[str] | None) -> Iterator[Rows]:
        with self.store.writing(namespaces) as db:
            yield Rows(self.store, db)

    def has_batch(self, batch_id: str) -> bool:
        with self.store.reading() as db:
            return db.execute("SELECT 1 FROM batches WHERE id = ?", (batch_id,)).fetchone() is not None

    def add(self, batch_id: str, records: Sequence[Record]) -> list[str]:
        """Store all the records or none, and return their ids. A batch id is stored only once."""
        ids = [digest(batch_id, index) for index in range(len(records))]
        with self._writing({record.namespace for record in records}) as rows:
            if rows.db.execute("INSERT INTO batches VALUES (?) ON CONFLICT DO NOTHING", (batch_id,)).rowcount:
                for id_, record in zip(ids, records, strict=True):
                    rows.insert(replace(record, id=id_))
        return ids

    def put(
        self, records: Sequence[Record], *, overwrite: bool = False, restore_erased: bool = False
    ) -> list[Put]:
        """Store records under their own ids, all or none. A record that was waiting takes the new verdict."""
        with self._writing({record.namespace for record in records}) as rows:
            if restore_erased:
                for record in records:
                    rows.unmark_erased(record)
            return [self._put(rows, record, overwrite) for record in records]

    def _put(self, rows: Rows, new: Record, overwrite: bool) -> Put:
        position = rows.position(new.id, new.namespace)
        old = rows.read(position)
        if position is None or old is None:
            if rows.was_erased(new):
                return "erased"
            rows.insert(new)
            return "added"
        if isinstance(old, DamagedRecord):
            rows.remove(position, damaged=True)
            rows.insert(new)
            return "restored"
        # Earlier versions kept no user and no time, in their banks or in their exports.
        completed, new = old.completed_by(new), new.completed_by(old)
        same = _content(completed) == _content(new)
        if same and new.success in (None, old.success):
            if completed == old:
                return "present"
            rows.rewrite(position, completed)
            return "completed"
        if same and old.success is None:
            rows.rewrite(position, new)
            return "labelled"
        if overwrite:
            rows.rewrite(position, new if new.success is not None else replace(new, verdict=old.verdict))
        return "replaced" if overwrite else "differs"

    def earlier_try(self, new: Record) -> Record | None:
        """What `put_once` has stored for this record, if anything. Raises RecordConflict as it would."""
        old = self.find(new.id, namespace=new.namespace)
        if old and not _is_retry(new, old):
            raise _conflict(new)
        return old

    def put_once(self, new: Record) -> Record:
        """Store a record, and return it as it is stored. A retry changes no verdict: feedback may have."""
        with self._writing([new.namespace]) as rows:
            rows.remove_expired(new.namespace, _EXPIRED_FOR_EACH_RECORD)
            position = rows.position(new.id, new.namespace)
            old = _usable(rows.read(position), stop)
            if old is None and rows.was_erased(new):
                raise RecordConflict(f"The record {new.id} was erased. Give this one a new id.")
            if old and not _is_retry(new, old):
                raise _conflict(new)
            if old and (old.success is not None or new.success is None):
                return old
            stored = old.judged(new.verdict) if old else new
            if position is not None:
                rows.remove(position)
            rows.insert(stored)
            return stored

    def label(self, record: Record, verdict: Verdict) -> None:
        """Only if it is still there, and still waiting."""
        with self._writing([record.namespace]) as rows:
            position = rows.position(record.id, record.namespace)
            old = rows.read(position)
            if position is None or not isinstance(old, Record) or old.success is not None:
                return
            new = old.judged(verdict)
            if new.success is None:
                # It keeps its position, so that a pass over the waiting records meets it once.
                query = "UPDATE contents SET provenance = ? WHERE position = ?"
                rows.db.execute(query, (json.dumps(new.provenance), position))
            else:
                rows.rewrite(position, new)

    def correct(self, record_id: str, namespace: str, verdict_for: Callable[[Record], Verdict]) -> Record:
        """Change a record's verdict, whatever it was."""
        with self._writing([namespace]) as rows:
            position = rows.position(record_id, namespace)
            old = _usable(rows.read(position), stop)
            if position is None or old is None:
                raise UnknownRecord(
                    f"The namespace {namespace} has no record {record_id[:200]}. Check the id and the "
                    "namespace. It may have expired, or been erased."
                )
            new = old.judged(verdict_for(old))
            if new != old:
                rows.rewrite(position, new)
            return new

    def delete(self, ids: Iterable[str], namespace: str | None = None) -> int:
        """Erase records for good, and return how many there were. Only a damaged one may be stored again."""
        deleted = 0
        with self._writing(None if namespace is None else [namespace]) as rows:
            for record_id in ids:
                position = rows.locate(record_id, namespace)
                if position is None:
                    continue
                found = rows.read(position)
                rows.remove(position, damaged=isinstance(found, DamagedRecord))
                if isinstance(found, Record):
                    rows.mark_erased(found)
                deleted += 1
        return deleted

    def delete_expired(self, namespace: str | None = None) -> int:
        deleted = 0
        for name in self.counts() if namespace is None else [namespace]:
            removed = _EXPIRED_AT_ONCE
            while removed == _EXPIRED_AT_ONCE:
                with self._writing([name]) as rows:
                    removed = rows.remove_expired(name, _EXPIRED_AT_ONCE)
                deleted += removed
        return deleted

    def find(
        self, record_id: str, on_damage: OnDamage = stop, *, namespace: str | None = None
    ) -> Record | None:
        with self._reading() as rows:
            found = rows.read(rows.locate(record_id, namespace))
        return _usable(found, on_damage)

    def at(self, position: int, on_damage: OnDamage = stop) -> Record | None:
        with self.store.reading() as db:
            found = Rows(self.store, db).read(position)
        return _usable(found, on_damage)

    def holds(self, record_id: str, namespace: str | None) -> bool:
        """Whole, damaged or expired."""
        with self._reading() as rows:
            return rows.locate(record_id, namespace) is not None

    def records(
        self,
        namespace: str | None = None,
        *,
        waiting: bool = False,
        newest_first: bool = False,
        expired: bool = False,
        on_damage: OnDamage = stop,
    ) -> Iterator[Record]:
        """A page at a time, so that a slow reader holds no writer up. `expired` lists those too."""
        beyond, order, after = ("<", "DESC", 2**62) if newest_first else (">", "ASC", 0)
        table, conditions = self.store.all_headings, [f"position {beyond} ?"]
        names: Sequence[Any] = []
        if waiting:
            conditions.append("success IS NULL")
        if namespace is not None and waiting:
            table, names = "headings", [namespace]
            conditions.append("namespace = ?")
        elif namespace is not None:
            with self.store.reading() as db:
                condition, names = self.store.in_namespace(db, namespace)
            conditions.append(condition)
        where = " AND ".join(conditions)
        query = f"SELECT position FROM {table} WHERE {where} ORDER BY position {order} LIMIT {_PAGE}"
        seen: set[int] = set()
        while True:
            with self._reading() as rows:
                # A damaged page can list its rows out of order, and so lead back to earlier ones.
                positions = [row[0] for row in rows.db.execute(query, (after, *names)) if row[0] not in seen]
                page = [rows.read(position) for position in positions]
            if not positions:
                return
            seen.update(positions)
            after = positions[-1]
            for found in page:
                if record := _usable(found, on_damage, expired=expired):
                    yield record

    def __iter__(self) -> Iterator[Record]:
        """Every record, or else an error."""
        yield from self.records()
        self.check_pages()

    def check_pages(self) -> None:
        """Raises InputError if the database's own structure is damaged, which can hide records."""
        self.store.check()

    def counts(self) -> dict[str, Counts]:
        """Expired records count until they are deleted."""
        outcomes = ("success = 1", "success = 0", "success IS NULL")
        sums = ", ".join(f"count(CASE WHEN {outcome} THEN 1 END)" for outcome in outcomes)
        query = f"""SELECT {self.store.raw("namespace")}, {sums} FROM headings
                    GROUP BY namespace ORDER BY namespace"""
        with self.store.reading() as db:
            return {name: Counts(*row[1:]) for row in db.execute(query) if (name := typed_name(row[0]))}

    def close(self) -> None:
        self.store.close()
