"""A few connections to a database, shared by the threads of one process.

psycopg's own pool connects in the background, so it reports a wrong password or a stopped server only as a
timeout, and its threads do not survive a fork.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.pq import TransactionStatus

from jitmem.errors import BankUnavailable
from jitmem.memory.storage.postgres.address import Address

_READERS = _WRITERS = 4
_SECONDS_FOR_A_TURN, _SECONDS_TO_BEGIN, _SECONDS_TO_ANSWER = 30, 5, 70


class TimedConnection(psycopg.Connection[Any]):
    """Gives up on a server that has hung. Its kernel still answers, so TCP's timeouts would not notice."""

    seconds: float = _SECONDS_TO_ANSWER

    def wait(self, gen: PQGen[RV], interval: float = 0.1, timeout: float | None = None) -> RV:
        return super().wait(gen, interval, timeout or self.seconds)

    def begin(self, statements: str) -> None:
        self.seconds = _SECONDS_TO_BEGIN
        try:
            self.execute(statements)
        except BaseException:
            self.close()
            raise
        self.seconds = _SECONDS_TO_ANSWER


class _OfOneProcess:
    """Writers take turns apart from readers, so that those who wait for a lock hold no recall up."""

    def __init__(self) -> None:
        self.idle: list[TimedConnection] = []
        self.readers, self.writers = threading.Semaphore(_READERS), threading.Semaphore(_WRITERS)

    def take_idle(self) -> TimedConnection | None:
        try:
            return self.idle.pop()
        except IndexError:
            return None

    def close_idle(self) -> None:
        while connection := self.take_idle():
            connection.close()


class Pool:
    """Lends a connection for one transaction. A forked child leaves its parent's connections alone."""

    def __init__(self, address: Address) -> None:
        self._address, self._closed = address, False
        self._by_process: dict[int, _OfOneProcess] = {}

    def _own(self) -> _OfOneProcess:
        return self._by_process.get(os.getpid()) or self._by_process.setdefault(os.getpid(), _OfOneProcess())

    @contextmanager
    def transaction(self, begin: str, *, writes: bool) -> Iterator[TimedConnection]:
        """`begin` is the statements that open it. It is committed when the block ends."""
        own = self._own()
        turns = own.writers if writes else own.readers
        if not turns.acquire(timeout=_SECONDS_FOR_A_TURN):
            raise BankUnavailable(
                f"Every connection to the bank {self._address.name} is busy. Try again later."
            )
        try:
            connection = self._resumed(own, begin) or self._opened(begin)
            try:
                yield connection
                connection.commit()
            finally:
                self._take_back(own, connection)
        except psycopg.Error as error:
            raise self._address.failure(error) from None
        finally:
            turns.release()

    def _resumed(self, own: _OfOneProcess, begin: str) -> TimedConnection | None:
        connection = own.take_idle()
        try:
            if connection:
                connection.begin(begin)
        except psycopg.Error:  # The database has restarted, most likely, so the others are dead too.
            own.close_idle()
            return None
        return connection

    def _opened(self, begin: str) -> TimedConnection:
        parameters: dict[str, Any] = self._address.parameters
        try:
            # With nothing prepared, each plan suits its tenant's size, and a pooler may swap the session.
            connection = TimedConnection.connect(
                autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **parameters
            )
        except psycopg.Error as error:
            raise self._address.connection_failure(error) from None
        connection.begin(begin)
        return connection

    def _take_back(self, own: _OfOneProcess, connection: TimedConnection) -> None:
        if connection.info.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            with suppress(psycopg.Error):
                connection.rollback()
        if connection.info.transaction_status == TransactionStatus.IDLE:
            own.idle.append(connection)
        else:
            connection.close()
        if self._closed:
            own.close_idle()

    def close(self) -> None:
        """A connection that is in use is closed when it comes back."""
        self._closed = True
        self._own().close_idle()
