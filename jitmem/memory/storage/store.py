"""What a bank needs of its database. The SQL above this suits both SQLite and PostgreSQL."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from jitmem.errors import InputError

FORMAT = 2


class NoBank(InputError):
    """A database was to be read, and no bank has been made in it."""


class Cursor(Protocol):
    """The result of one statement."""

    @property
    def rowcount(self) -> int: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...

    def __iter__(self) -> Iterator[Any]: ...


class Connection(Protocol):
    """Runs statements whose parameters are written `?`."""

    def execute(self, statement: str, parameters: Sequence[Any] = ..., /) -> Cursor: ...

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> object: ...


class Store(Protocol):
    """A database with a bank's tables. Any thread may use it, and its failures are InputErrors."""

    name: str
    """For messages. It holds no password."""
    format: int
    all_headings: str
    """The table of headings, to be read without its indexes, since damage to one can hide rows."""
    tagged_headings: str
    """`tags` joined to `headings`, in a way that makes the database begin with the tags."""

    def reading(self) -> AbstractContextManager[Connection]: ...

    def snapshot(self) -> AbstractContextManager[Connection]:
        """Several reads that see no write between them."""

    def writing(self, namespaces: Iterable[str] | None) -> AbstractContextManager[Connection]:
        """One transaction, which is durable when the block ends. None is every namespace.

        It has these namespaces to itself, so within one, positions rise in the order of their commits. That
        lets a reader go on from the last position that it saw, and miss nothing.
        """

    def upgrade(self) -> None:
        """Bring the tables to today's format. `writing` does this too."""

    def raw(self, column: str) -> str:
        """How to read a column of text so that an invalid byte does not fail the whole query."""

    def in_namespace(self, db: Connection, namespace: str) -> tuple[str, Sequence[Any]]:
        """A condition and its parameters, which also holds for records whose namespace is damaged."""

    def insert_numbered(self, db: Connection, statement: str, parameters: Sequence[Any]) -> int:
        """Insert one row, and return the `position` that the database gave it."""

    def rebuild_indexes(self, db: Connection) -> None:
        """Before a damaged record is removed."""

    def check(self) -> None:
        """Raises InputError if the database's own structure is damaged."""

    def size(self) -> int:
        """In bytes."""

    def close(self) -> None: ...
