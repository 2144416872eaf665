"""JSON values from other people: their limits, and their keys in any letter case."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from jitmem.errors import InputError
from jitmem.support.names import folded
from jitmem.types import Step

MAX_CHARACTERS, MAX_DEPTH = 8_000_000, 64
TOO_LARGE = f"It is over the limit of {MAX_CHARACTERS:,} characters for one record. Shorten it."
TOO_DEEP = f"It is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."


@dataclass(frozen=True)
class Reading:
    """An episode's task and steps as they were read, with what had to be guessed."""

    task: str
    opening: str
    steps: tuple[Step, ...]
    found: str = ""
    """Where the task was found."""
    guesses: tuple[str, ...] = ()


def plain(value: Any) -> Any:
    """A copy in JSON's own types. It gives up at a limit, so a cycle or an endless iterator is no danger."""
    room = MAX_CHARACTERS

    def copy(part: Any, depth: int) -> Any:
        nonlocal room
        room -= len(part) + 2 if isinstance(part, str) else 8
        if room < 0 or depth > MAX_DEPTH:
            raise InputError(TOO_LARGE if room < 0 else TOO_DEEP)
        if part is None or isinstance(part, str | int | float):
            return part
        if isinstance(part, Mapping):
            return {copy(str(key), depth): copy(item, depth + 1) for key, item in part.items()}
        if hasattr(part, "model_dump"):  # The OpenAI and Anthropic SDKs hand out pydantic models.
            return copy(part.model_dump(), depth + 1)
        if hasattr(part, "__dataclass_fields__") and not isinstance(part, type):
            return copy({name: getattr(part, name) for name in part.__dataclass_fields__}, depth)
        if hasattr(part, "tolist"):  # NumPy's and torch's arrays and numbers.
            return copy(part.tolist(), depth + 1)
        if isinstance(part, Iterable) and not isinstance(part, bytes):
            return [copy(item, depth + 1) for item in part]
        return copy(part.decode(errors="replace") if isinstance(part, bytes) else str(part), depth)

    return copy(value, 0)


def keyed(value: Any) -> dict[str, Any]:
    """An object's fields under their folded names. Any other value has none."""
    return {folded(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def first(fields: Mapping[str, Any], names: Iterable[str]) -> Any:
    """The first of these fields that is filled in, or None."""
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def unpacked(value: Any) -> Any:
    """The JSON that a string holds, as strings in logs often do. Any other value stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return plain(json.loads(value))
        except (ValueError, RecursionError, InputError):
            pass
    return value
