"""Rarer ways to lay an episode out, which belong to no one tool."""

import re
from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.formats.messages import ROLES, is_message, read_turns
from jitmem.library.importing.formats.values import keyed

_ROLE_LINE = re.compile(rf"^({'|'.join(ROLES)}):[ \t]?", re.IGNORECASE | re.MULTILINE)


def from_parallel_lists(value: Any) -> list[dict[str, Any]]:
    """The steps in lists of actions and of observations. With one more observation, the first opens."""
    lists = {key: items for key, items in keyed(value).items() if isinstance(items, list)}
    actions, observations = lists.get("actions", []), lists.get("observations", [])
    extra = len(observations) - len(actions)
    if not actions or extra not in (0, 1):
        return []
    columns = {"action": actions, "observation": observations[extra:]}
    for name in ("thought", "reward"):
        if len(lists.get(f"{name}s", [])) == len(actions):
            columns[name] = lists[f"{name}s"]
    steps = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [{"observation": observations[0]}, *steps] if extra else steps


def from_role_lines(value: Any) -> list[dict[str, str]]:
    """The messages in a text whose lines begin with "user:" and "assistant:"."""
    if not isinstance(value, str) or not _ROLE_LINE.match(value.lstrip()):
        return []
    _, *pieces = _ROLE_LINE.split(value.lstrip())
    roles, texts = pieces[::2], pieces[1::2]
    if not {"user", "assistant"} <= {ROLES.get(role.lower()) for role in roles}:
        return []
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]


def unfinished_chats(value: Any) -> set[int]:
    """In a list of chats, those that the next or the longest one continues. They are no episodes."""
    if not isinstance(value, list):
        return set()
    chats = {
        index: chat
        for index, chat in enumerate(value)
        if isinstance(chat, list) and chat and is_message(chat[0])
    }
    if len(chats) < 2:
        return set()
    # As turns, since a log may repeat a message with other bookkeeping, such as cache_control.
    turns = {index: _turns_or_messages(chat) for index, chat in chats.items()}
    longest = max(turns.values(), key=len)
    return {
        index
        for index, chat in turns.items()
        for other in (turns.get(index + 1, []), longest)
        if len(other) > len(chat) and other[: len(chat)] == chat
    }


def _turns_or_messages(chat: list[Any]) -> list[Any]:
    """What is wrong with a chat is reported later, with its record."""
    try:
        return read_turns(chat) or chat
    except InputError:
        return chat
