"""The hashes that are kept of metadata which redaction has changed, so that its records can be found."""

import json
from collections.abc import Mapping
from typing import Any

from jitmem.memory.records import tag
from jitmem.support.names import folded


def as_typed(value: Any) -> str:
    """The value as a flag would give it, so that 7, 7.0 and "7" are the same."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def members(value: Any) -> list[Any]:
    """All that a list or an object holds, at any depth. Any other value holds only itself."""
    if not isinstance(value, dict | list):
        return [value]
    inside = value.values() if isinstance(value, dict) else value
    return [member for part in inside for member in members(part)]


def rough_tags(key: str, value: Any) -> set[str]:
    """They are the same in any letter case, with spaces around the value, and within a list or an object."""
    texts = (as_typed(member).strip().casefold() for member in members(value))
    return {tag("\0rough", [folded(key), text]) for text in texts}


def key_tag(key: str) -> str:
    """It says that this key's value was hashed before redaction. In older records, none was."""
    return tag("\0key", key)


def hidden_tags(before: Mapping[str, Any], after: Mapping[str, Any]) -> set[str]:
    tags = set()
    for key, value in before.items():
        if key not in after or tag(key, value) != tag(key, after[key]):
            tags |= {tag(key, value), key_tag(key), *rough_tags(key, value)}
    return tags
