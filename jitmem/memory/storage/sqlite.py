"""A bank in a SQLite file, and the migration of older files."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, cast

from jitmem.memory.records import Record
from jitmem.memory.storage.rows import Rows, fingerprint, typed_name
from jitmem.memory.storage.store import FORMAT, Connection
from jitmem.support.database import Database, Schema, file_format
from jitmem.support.files import check_format

# Apart from the contents, so that indexing reads no trajectory. success is NULL until it is judged.
_HEADINGS = """(
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL, namespace TEXT NOT NULL, success INTEGER,
    benchmark TEXT NOT NULL, variant TEXT NOT NULL, task_id TEXT NOT NULL, description TEXT NOT NULL,
    created_at REAL, expires_at REAL, recall TEXT, hidden_tags TEXT, fingerprint INTEGER,
    UNIQUE (id, namespace)
)"""
_SINCE_FORMAT_1 = (
    "CREATE TABLE batches (id TEXT PRIMARY KEY)",
    """CREATE TABLE contents (
        position INTEGER PRIMARY KEY,
        verdict TEXT NOT NULL, provenance TEXT NOT NULL, metadata TEXT NOT NULL, lessons TEXT NOT NULL,
        trajectory TEXT NOT NULL
    )""",
)
_SINCE_FORMAT_2 = (
    "CREATE INDEX outcomes ON headings (namespace, success)",
    "CREATE INDEX expiries ON headings (namespace, expires_at) WHERE expires_at IS NOT NULL",
    "CREATE TABLE tags (tag INTEGER, position INTEGER, PRIMARY KEY (tag, position)) WITHOUT ROWID",
    "CREATE INDEX tagged ON tags (position)",
    "CREATE TABLE embeddings (position INTEGER, model TEXT, vector BLOB NOT NULL, UNIQUE (position, model))",
    "CREATE TABLE erased (mark TEXT PRIMARY KEY) WITHOUT ROWID",
    """CREATE TABLE recalls (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE, namespace TEXT NOT NULL, at REAL NOT NULL,
        holdout REAL NOT NULL, held_out INTEGER NOT NULL,
        status TEXT, seconds REAL, curator_calls INTEGER, input_tokens INTEGER, output_tokens INTEGER,
        dollars REAL, briefing_tokens INTEGER,
        answered_at REAL, success INTEGER, score REAL, steps INTEGER
    )""",
)
_SCHEMA = Schema(
    name="bank",
    application_id=0x4A49544D,
    version=FORMAT,
    statements=(*_SINCE_FORMAT_1, f"CREATE TABLE headings {_HEADINGS}", *_SINCE_FORMAT_2),
)
_FORMAT_1_COLUMNS = "position, id, namespace, success, benchmark, variant, task_id, description"


class SqliteStore:
    """One file. An older format is read as it is, and is migrated by the first write."""

    all_headings = "headings NOT INDEXED"
    tagged_headings = "tags CROSS JOIN headings ON headings.position = tags.position"

    def __init__(self, path: Path, *, create: bool, private: bool) -> None:
        self._database = Database(path, _SCHEMA, writable=create, private=private)
        self.name, self.format = str(path), self._database.format

    def reading(self) -> AbstractContextManager[Connection]:
        return self._database.reading()

    def snapshot(self) -> AbstractContextManager[Connection]:
        return self._database.snapshot()

    @contextmanager
    def writing(self, namespaces: Iterable[str] | None) -> Iterator[Connection]:
        self.upgrade()
        with self._database.writing() as db:
            yield db

    def upgrade(self) -> None:
        """In one transaction, so that a kill leaves the file as it was."""
        if self.format == FORMAT:
            return
        with self._database.writing() as db:
            found = file_format(db)  # Another process may have got there first.
            check_format(self._database.path, found, FORMAT)
            if found < FORMAT:
                self._migrate_format_1(db)
        self.format = FORMAT

    def _migrate_format_1(self, db: sqlite3.Connection) -> None:
        # An id was unique in the whole file, and SQLite changes that only by copying the table.
        db.execute("ALTER TABLE headings RENAME TO former")
        db.execute(f"CREATE TABLE headings {_HEADINGS}")
        db.execute(
            "INSERT INTO sqlite_sequence SELECT 'headings', seq FROM sqlite_sequence WHERE name = 'former'"
        )
        db.execute(f"INSERT INTO headings ({_FORMAT_1_COLUMNS}) SELECT * FROM former NOT INDEXED")
        db.execute("DROP TABLE former")
        for statement in _SINCE_FORMAT_2:
            db.execute(statement)
        rows = Rows(self, db)
        for (position,) in db.execute("SELECT position FROM headings").fetchall():
            record = rows.read(position)
            if isinstance(record, Record):  # A damaged one stays as it is.
                change = "UPDATE headings SET fingerprint = ? WHERE position = ?"
                db.execute(change, (fingerprint(record), position))
                rows.add_tags(position, record)
        db.execute(f"PRAGMA user_version = {FORMAT}")

    def raw(self, column: str) -> str:
        return f"CAST({column} AS BLOB)"

    def in_namespace(self, db: Connection, namespace: str) -> tuple[str, Sequence[Any]]:
        cells = db.execute(f"SELECT DISTINCT {self.raw('namespace')} FROM {self.all_headings}")
        names = [namespace.encode(), *(cell for (cell,) in cells if typed_name(cell) is None)]
        return f"{self.raw('namespace')} IN ({', '.join('?' * len(names))})", names

    def insert_numbered(self, db: Connection, statement: str, parameters: Sequence[Any]) -> int:
        return cast(sqlite3.Cursor, db.execute(statement, parameters)).lastrowid or 0

    def rebuild_indexes(self, db: Connection) -> None:
        """SQLite cannot delete a row that its indexes remember otherwise."""
        db.execute("REINDEX headings")

    def check(self) -> None:
        self._database.check()

    def size(self) -> int:
        return self._database.path.stat().st_size

    def close(self) -> None:
        self._database.close()
