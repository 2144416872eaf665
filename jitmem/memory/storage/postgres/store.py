"""The `Store` over a PostgreSQL database."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any

import psycopg

from jitmem.memory.storage.postgres.address import Address
from jitmem.memory.storage.postgres.locks import end_frozen_writers, lock
from jitmem.memory.storage.postgres.pool import Pool
from jitmem.memory.storage.postgres.tables import SCHEMA, SIZE, create_tables, holds_a_bank
from jitmem.memory.storage.store import FORMAT, Connection, Cursor, NoBank

_SECONDS_FROZEN = 20
"""A process that is silent for so long in mid-transaction loses its connection, and so its locks."""
# Set for each transaction, so that they outlast none, whoever has the session next.
_SETTINGS = f"SET LOCAL search_path = {SCHEMA}; SET LOCAL statement_timeout = '60s'; SET LOCAL jit = off"
# Any other choice of the server's waits for the disk too, and may wait for a standby as well.
_DURABLE = """SELECT set_config('synchronous_commit', 'on', true)
              WHERE current_setting('synchronous_commit') = 'off'"""


@lru_cache(maxsize=256)
def _numbered(statement: str) -> str:
    """With $1, $2 and so on in the place of each `?`."""
    first, *rest = statement.split("?")
    return first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1))


class _Statements:
    """A psycopg connection that takes the SQL of the layers above."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection

    def execute(self, statement: str, parameters: Sequence[Any] = (), /) -> Cursor:
        return self._connection.execute(_numbered(statement), parameters or None)

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> None:
        # psycopg's own uses a pipeline, in which the server never times a silent client out.
        for row in rows:
            self.execute(statement, row)


class PostgresStore:
    """A schema in a database that processes on many machines may share."""

    all_headings = "headings"
    # OFFSET keeps the planner from turning the join round, as it does while its statistics are stale.
    tagged_headings = """tags CROSS JOIN LATERAL
        (SELECT * FROM headings WHERE position = tags.position OFFSET 0) headings"""
    format = FORMAT

    def __init__(self, url: str, *, create: bool) -> None:
        address = Address(url)
        self.name, self._pool = address.name, Pool(address)
        try:
            self._prepare(create)
        except BaseException:
            self.close()
            raise

    def _prepare(self, create: bool) -> None:
        with self.reading() as db:
            if holds_a_bank(db, self.name):
                return
        if not create:
            raise NoBank(f"There is no bank in {self.name}. Check the database's name.")
        with self.writing(None) as db:
            if not holds_a_bank(db, self.name):  # Another process may have got there first.
                create_tables(db, self.name)

    @contextmanager
    def _transaction(self, isolation: str, *settings: str, writes: bool = False) -> Iterator[Connection]:
        frozen = f"SET LOCAL idle_in_transaction_session_timeout = '{_SECONDS_FROZEN}s'"
        begin = "; ".join((f"BEGIN ISOLATION LEVEL {isolation}", _SETTINGS, frozen, *settings))
        with self._pool.transaction(begin, writes=writes) as connection:
            yield _Statements(connection)

    def reading(self) -> AbstractContextManager[Connection]:
        return self._transaction("READ COMMITTED")

    def snapshot(self) -> AbstractContextManager[Connection]:
        return self._transaction("REPEATABLE READ")

    @contextmanager
    def writing(self, namespaces: Iterable[str] | None) -> Iterator[Connection]:
        patience = f"SET LOCAL lock_timeout = '{1.5 * _SECONDS_FROZEN}s'"
        # At a stricter level, it would not see what was committed while it waited for its locks.
        with self._transaction("READ COMMITTED", _DURABLE, patience, writes=True) as db:
            try:
                lock(db, namespaces)
                yield db
            except psycopg.errors.LockNotAvailable:
                with self.reading() as other:
                    end_frozen_writers(other, _SECONDS_FROZEN)
                raise

    def upgrade(self) -> None:
        """No older format was ever kept in PostgreSQL."""

    def raw(self, column: str) -> str:
        return column

    def in_namespace(self, db: Connection, namespace: str) -> tuple[str, Sequence[Any]]:
        return "namespace = ?", [namespace]

    def insert_numbered(self, db: Connection, statement: str, parameters: Sequence[Any]) -> int:
        return int(db.execute(f"{statement} RETURNING position", parameters).fetchone()[0])

    def rebuild_indexes(self, db: Connection) -> None:
        """PostgreSQL deletes a row without consulting its indexes."""

    def check(self) -> None:
        """The server itself reports a damaged page, to the query that reads it."""

    def size(self) -> int:
        with self.reading() as db:
            return int(db.execute(SIZE).fetchone()[0])

    def close(self) -> None:
        self._pool.close()
