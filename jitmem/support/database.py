"""SQLite files that say what they are, and which format they have."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from jitmem.errors import BankUnavailable, BrokenDatabase, InputError
from jitmem.support.files import check_format


def is_corruption(error: BaseException) -> bool:
    """Whether the file's bytes are at fault, and not the disk or a lock."""
    if isinstance(error, UnicodeDecodeError):  # SQLite's own message quotes the damaged bytes.
        return True
    return _code(error) == sqlite3.SQLITE_CORRUPT


def _code(error: BaseException) -> int:
    # Errors that Python's module raises by itself carry no code.
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def file_format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _make_private(path: Path) -> None:
    """An existing file is not even opened: closing it would drop the locks that SQLite holds on it."""
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)


@dataclass(frozen=True)
class Schema:
    """A kind of file: how to recognise one, and how to make one."""

    name: str
    application_id: int
    version: int
    statements: Sequence[str]


class Database:
    """A SQLite file of a known schema, behind one connection that any thread may use.

    It keeps SQLite's rollback journal: WAL fails on the network file systems of GPU clusters, and
    leaves part of the data in a second file that people forget to copy.
    """

    def __init__(self, path: Path, schema: Schema, *, writable: bool, private: bool = False) -> None:
        """A new file that is `private` can be read only by its owner."""
        self.path, self._schema = path, schema
        self._lock = threading.Lock()
        if not writable and not path.is_file():
            raise InputError(f"There is no {schema.name} at {path}. Check the path.")
        # SQLite would take a file of one byte for an empty one, and write over it.
        if path.is_file() and path.stat().st_size == 1:
            raise InputError(f"{path} is not a jitmem {schema.name}. Check the path.")
        # Readers open read-write too, so that they can roll back what a killed writer left.
        uri = f"{path.absolute().as_uri()}?mode={'rwc' if writable else 'rw'}"
        with self._explained():
            if writable:
                path.parent.mkdir(parents=True, exist_ok=True)
            if writable and private:
                _make_private(path)
            self._connection = sqlite3.connect(
                uri, uri=True, timeout=60, isolation_level=None, check_same_thread=False
            )
        _open.add(self)
        try:
            self._prepare(writable)
        except BaseException:
            self.close()
            raise

    def _prepare(self, writable: bool) -> None:
        with self.reading() as db:
            blank = _is_blank(db)
            db.execute("PRAGMA secure_delete = ON")
        if blank and writable:
            with self.writing() as db:
                if _is_blank(db):
                    for statement in self._schema.statements:
                        db.execute(statement)
                    db.execute(f"PRAGMA application_id = {self._schema.application_id}")
                    db.execute(f"PRAGMA user_version = {self._schema.version}")
        with self.reading() as db:
            if db.execute("PRAGMA application_id").fetchone()[0] != self._schema.application_id:
                raise InputError(f"{self.path} is not a jitmem {self._schema.name}. Check the path.")
            self.format = file_format(db)
            check_format(self.path, self.format, self._schema.version)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError, UnicodeDecodeError) as error:
            if is_corruption(error):
                raise self._damaged() from error
            if _code(error) == sqlite3.SQLITE_BUSY:
                raise BankUnavailable(
                    f"Another process has kept {self.path} locked for a minute. Try again when it is done."
                ) from error
            raise BrokenDatabase(
                f"Cannot use {self.path} as a {self._schema.name}: {error}. "
                "Check the path, its permissions and the free space."
            ) from error

    def _damaged(self) -> BrokenDatabase:
        return BrokenDatabase(
            f"The {self._schema.name} {self.path} is damaged. Restore it from a copy, or save what is left "
            f"with `sqlite3 {self.path} .recover`."
        )

    def check(self) -> None:
        """Read every page, since damage to one can hide rows with no error."""
        with self.reading() as db:
            (finding,) = db.execute(
                "SELECT CAST(integrity_check AS BLOB) FROM pragma_integrity_check"
            ).fetchone()
        if finding != b"ok":
            raise self._damaged()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            yield self._connection

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """Several reads under one lock of the file, with no write between them."""
        with self.reading() as db:
            db.execute("BEGIN")
            try:
                yield db
            finally:
                db.rollback()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, which is on disk when the block ends."""
        with self.reading() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def close(self) -> None:
        with self._lock:
            self._connection.close()


_open: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    """Wait for transactions to end. A child that inherited one would find its file locked for ever."""
    _forking.locks = sorted((database._lock for database in list(_open)), key=id)
    for lock in _forking.locks:
        lock.acquire()


def _after_fork() -> None:
    for lock in _forking.locks:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


def _is_blank(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master").fetchone() is None
