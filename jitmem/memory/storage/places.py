"""Where a bank is: in a file, or in a PostgreSQL database."""

import os
import re
from pathlib import Path

from jitmem.errors import InputError
from jitmem.memory.storage.sqlite import SqliteStore
from jitmem.memory.storage.store import Store

Place = Path | str
"""Text is a PostgreSQL URL."""

_SCHEME = re.compile(r"\s*([A-Za-z][A-Za-z0-9+]+)://")
_URL_AS_PATH = re.compile(r"postgres(ql)?:/", re.IGNORECASE)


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
    if _URL_AS_PATH.match(text):
        raise InputError(
            "This PostgreSQL URL has lost a slash. Give it as text that begins with postgresql://."
        )
    return Path(text).expanduser()


def open_store(place: Place, *, create: bool, private: bool) -> Store:
    if isinstance(place, Path):
        return SqliteStore(place, create=create, private=private)
    raise InputError("PostgreSQL is not built yet.")
