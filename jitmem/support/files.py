"""Reading text as people save it, and writing files that are whole or absent."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from jitmem.errors import InputError
from jitmem.support.text import decode_file

MAX_TEXT_BYTES = 2**20


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """The text of a small file. Damaged text is an error."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > limit:
        raise InputError(f"{path} is over the limit of {limit:,} bytes. Check that it is the right file.")
    return "".join(decode_file(path, [data]))


def storable(text: str) -> str:
    """Replace any half of a surrogate pair: JSON can carry one, but SQLite and HTTP cannot."""
    return text.encode(errors="replace").decode()


@contextmanager
def writing(path: Path, *, private: bool = False) -> Iterator[TextIO]:
    """The file appears under its name only once it is whole and on disk. `private` keeps others out."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        if private:
            partial.unlink(missing_ok=True)
            partial.touch(mode=0o600, exist_ok=False)
        with partial.open("w", encoding="utf-8", newline="\n") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_bytes(path: Path, data: bytes) -> None:
    with writing(path) as file:
        file.buffer.write(data)


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text)


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def check_format(path: Path | str, found: int, known: int) -> None:
    if found > known:
        raise InputError(
            f"{path} has format {found}, and this jitmem reads up to {known}. Upgrade jitmem to open it."
        )


def read_versioned(path: Path, known_format: int, limit: int = MAX_TEXT_BYTES) -> dict[str, Any]:
    """A JSON object that jitmem wrote, with its `format` checked."""
    try:
        value = json.loads(read_text(path, limit))
    except ValueError:
        value = None
    if not isinstance(value, dict) or not isinstance(value.get("format"), int):
        raise InputError(f"{path} is damaged, or is not jitmem's. Restore it, or use another folder.")
    check_format(path, value["format"], known_format)
    return value
