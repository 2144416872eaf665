"""Telling a whole episode from a part of one, by its shape alone."""

from typing import Any

from jitmem.library.importing.formats.messages import is_message, is_step
from jitmem.library.importing.formats.react import ACTION_LINE
from jitmem.library.importing.formats.values import keyed

TURNS_KEYS = (
    "messages",
    "conversations",
    "conversation",
    "steps",
    "trajectory",
    "traj",
    "transcript",
    "turns",
)


def is_part(value: Any) -> bool:
    """Whether this is a part of an episode, such as a message, and not a whole one."""
    if isinstance(value, list):
        return not any(isinstance(item, dict | list) for item in value)
    if not isinstance(value, dict):
        return True
    lists = [field for field in value.values() if isinstance(field, list) and field]
    holds_turns = any(is_message(items[0]) for items in lists)
    return (is_message(value) or is_step(value)) and not holds_turns


def is_episode(value: Any) -> bool:
    """Whether this is plainly a whole episode. Many episodes are not plainly so."""
    fields = keyed(value)
    is_chat = isinstance(value, list) and _are_turns(value)
    return is_chat or any(_are_turns(fields.get(key)) for key in TURNS_KEYS)


def _are_turns(value: Any) -> bool:
    if isinstance(value, str):
        return bool(ACTION_LINE.search(value))
    return isinstance(value, list) and any(is_message(item) or is_step(item) for item in value[:2])
