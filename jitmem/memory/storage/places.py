"""Where a bank is: in a file, or in a PostgreSQL database."""

import os
import re
from pathlib import Path

from jitmem.errors import InputError
from jitmem.memory.storage.sqlite import SqliteStore
from jitmem.memory.storage.store import Store
from jitmem.support.database_urls import names_a_database
from jitmem.support.extras import require

Place = Path | str
"""Text is a PostgreSQL URL."""

_SCHEME = re.compile(r"\s*([A-Za-z][A-Za-z0-9+]+)://")


def bank_place(given: str | os.PathLike[str]) -> Place:
    if not isinstance(given, str | os.PathLike):
        raise InputError("A bank is the path of a file, or a postgresql:// URL.")
    text = os.fspath(given)
    if scheme := _SCHEME.match(text):
        if scheme[1].lower() not in ("postgresql", "postgres"):
            raise InputError(
                f"A bank cannot be a {scheme[1]}:// URL. Give a file's path, or a postgresql:// URL."
            )
        return f"postgresql://{text[scheme.end() :].strip()}"
    if names_a_database(text):
        raise InputError("Give a PostgreSQL bank as text that begins with postgresql://, and not as a Path.")
    return Path(text).expanduser()


def open_store(place: Place, *, create: bool, private: bool) -> Store:
    if isinstance(place, Path):
        return SqliteStore(place, create=create, private=private)
    require("postgres", "psycopg", purpose="A bank in PostgreSQL")
    from jitmem.memory.storage.postgres.store import PostgresStore

    return PostgresStore(place, create=create)
