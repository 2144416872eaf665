"""What retrieval reads of a bank: each record's task, and none of its steps."""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from jitmem.memory.damage import DamagedRecord, OnDamage
from jitmem.memory.storage.rows import INDEXED, Rows, stored_time, tag_number, texts
from jitmem.memory.storage.store import Connection, Store

_MANY = 2000
"""A tag with so many records is a common one, and they are not counted further."""


class Heading(NamedTuple):
    """What a run's retrieval needs to know of a record."""

    position: int
    task_key: tuple[str, str, str]
    description: str


class DatedHeading(NamedTuple):
    """What `Memory`'s retrieval needs to know of a record."""

    position: int
    description: str
    fingerprint: int
    created_at: float | None
    expires_at: float | None


class Scope(NamedTuple):
    """The records that one recall may draw on: those of a namespace that have all of some tags."""

    namespace: str
    tags: frozenset[str] = frozenset()
    successes_only: bool = True


def _judged(successes_only: bool) -> str:
    return "success = 1" if successes_only else "success IN (0, 1)"


class Headings:
    """Lists a bank's records in the order of their positions, from where a reader left off."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def of_namespace(self, namespace: str, *, after: int, successes_only: bool) -> tuple[list[Heading], int]:
        """Those of the records after a position, and the position to go on from. Raises DamagedRecord."""
        headings = []
        with self._store.snapshot() as db:
            rows = Rows(self._store, db)
            query = f"""SELECT position, {rows.raw(INDEXED)} FROM {self._store.all_headings}
                        WHERE position > ? AND namespace = ? AND success >= ? ORDER BY position"""
            for position, *cells in db.execute(query, (after, namespace, int(successes_only))).fetchall():
                try:
                    benchmark, variant, task_id, description = texts(cells)
                except ValueError:
                    raise rows.damage(position) from None
                headings.append(Heading(position, (benchmark, variant, task_id), description))
        return headings, headings[-1].position if headings else after

    def of_scope(
        self, scope: Scope, *, after: int, most: int, on_damage: OnDamage
    ) -> tuple[list[DatedHeading], int]:
        """The same for up to `most` records of a scope. The work grows with the scope, and not the bank."""
        headings: list[DatedHeading] = []
        damaged: list[DamagedRecord] = []
        if scope.tags:
            self._store.upgrade()
        with self._store.reading() as db:
            rows = Rows(self._store, db)
            newer = ", ".join(map(rows.newer, ("fingerprint", "created_at", "expires_at")))
            source, parameters = _source(self._store, db, scope, after)
            query = f"SELECT headings.position, {rows.raw(['description'])}, {newer} FROM {source} LIMIT ?"
            for position, cell, alike, created, expires in db.execute(query, (*parameters, most)).fetchall():
                after = position
                try:
                    description = cell if isinstance(cell, str) else cell.decode()
                    times = stored_time(created), stored_time(expires)
                except ValueError:
                    damaged.append(rows.damage(position))
                else:
                    # With no fingerprint, it is like no other.
                    alike = alike if isinstance(alike, int) else -position
                    headings.append(DatedHeading(position, description, alike, *times))
        for damage in damaged:
            on_damage(damage)
        return headings, after

    def positions(self, scope: Scope) -> list[int]:
        with self._store.reading() as db:
            source, parameters = _source(self._store, db, scope, 0)
            return [
                position for (position,) in db.execute(f"SELECT headings.position FROM {source}", parameters)
            ]

    def count(self, namespace: str, *, successes_only: bool) -> int:
        """Of those that have not expired."""
        query = f"SELECT count(*) FROM headings WHERE namespace = ? AND {_judged(successes_only)}"
        with self._store.snapshot() as db:
            expiry = Rows(self._store, db).newer("expires_at")
            (stored,) = db.execute(query, (namespace,)).fetchone()
            (expired,) = db.execute(f"{query} AND {expiry} <= ?", (namespace, time.time())).fetchone()
        return int(stored - expired)


def _source(store: Store, db: Connection, scope: Scope, after: int) -> tuple[str, Sequence[Any]]:
    """What follows FROM in a query for the scope's headings, and its parameters."""
    wanted = f"namespace = ? AND {_judged(scope.successes_only)}"
    if not scope.tags:
        return f"headings WHERE {wanted} AND position > ? ORDER BY position", (scope.namespace, after)
    numbers = _rarest_first(db, [tag_number(scope.namespace, tag) for tag in scope.tags], after)
    # Not EXISTS, which PostgreSQL may turn into a join that begins with the commoner tag.
    also = " AND 1 = (SELECT 1 FROM tags other WHERE other.tag = ? AND other.position = tags.position)"
    source = f"""{store.tagged_headings} WHERE {wanted}
                 AND tags.position > ? AND tags.tag = ? {also * (len(numbers) - 1)} ORDER BY tags.position"""
    return source, (scope.namespace, after, *numbers)


def _rarest_first(db: Connection, numbers: Collection[int], after: int) -> list[int]:
    def frequency(number: int) -> int:
        query = f"SELECT count(*) FROM (SELECT 1 FROM tags WHERE tag = ? AND position > ? LIMIT {_MANY}) few"
        return int(db.execute(query, (number, after)).fetchone()[0])

    return sorted(numbers, key=frequency) if len(numbers) > 1 else list(numbers)
