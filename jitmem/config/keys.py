"""Recognising a key that was typed into the settings, so that it is never saved or shown."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

HIDDEN = "[key]"

_KEY_FIELD = re.compile(
    r"(?:^|[._-])(?:api[_-]?key|(?:access|secret|subscription)[_-]?key|secret|password|authorization"
    r"|credentials|(?:access|ad|api|auth|bearer|session)[_-]?token)$|(?:^|\.)(?:key|token)$",
    re.IGNORECASE,
)
_LONG_WORD = re.compile(r"[A-Za-z0-9]{20,}")


def is_key_field(name: str) -> bool:
    return bool(_KEY_FIELD.search(name))


def looks_like_key(text: str) -> bool:
    """Whether the text holds a long run of letters and digits, as a key does and a name does not."""
    return any(not (word.isalpha() and len(word) < 32) for word in _LONG_WORD.findall(text))


def keys_in(fields: Mapping[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from keys_in(value)
        elif isinstance(value, str) and is_key_field(name):
            yield value


def without_keys(fields: Mapping[str, Any]) -> dict[str, Any]:
    hidden = dict(fields)
    for name, value in fields.items():
        if isinstance(value, Mapping):
            hidden[name] = without_keys(value)
        elif isinstance(value, str) and is_key_field(name):
            hidden[name] = HIDDEN
    return hidden


def without_environment_keys(text: str) -> str:
    """For the errors of the user's own code, which may quote a key that it read from the environment."""
    for name, value in os.environ.items():
        if len(value) >= 8 and (is_key_field(name) or name.upper().endswith(("_KEY", "_TOKEN"))):
            text = text.replace(value, HIDDEN)
    return text
