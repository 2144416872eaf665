"""Claude Code's session files, with a row for each part of a message."""

import re
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from jitmem.library.importing.formats.messages import Turn, read_turns
from jitmem.library.importing.formats.tasks import first_request
from jitmem.library.importing.formats.transcript import (
    LogFormat,
    Row,
    RowLayout,
    Transcript,
    rows_of,
    with_asides,
)
from jitmem.library.importing.formats.values import keyed

_NOT_THE_CONVERSATION = (
    "is_sidechain",
    "parent_tool_use_id",
    "is_meta",
    "is_compact_summary",
    "is_api_error_message",
)
_INJECTED = re.compile(
    r"<(system-reminder|local-command-\w+|command-message|ide_\w+|bash-\w+)>.*?(?:</\1>|\Z)", re.DOTALL
)
"""What the program adds to the user's messages."""
_COMMAND_TAG = re.compile(r"\s?</?command-(?:name|args)>")


def _is_message(row: Row) -> bool:
    fields = keyed(row)
    has_session = "session_id" in fields and "role" in keyed(fields.get("message"))
    return has_session and fields.get("type") in ("user", "assistant")


def _is_row(row: Row) -> bool:
    return _is_message(row) or "leafUuid" in row or row.get("type") == "file-history-snapshot"


def _kept(row: Row) -> list[Row]:
    fields = keyed(row)
    message = keyed(fields.get("message"))
    is_left_out = any(map(fields.get, _NOT_THE_CONVERSATION)) or message.get("model") == "<synthetic>"
    return [row] if "role" in message and not is_left_out else []


def _recognises(entry: Any) -> bool:
    return any(map(_is_message, rows_of(entry)[:1]))


def _as_typed(turn: Turn, following: Turn | None) -> str:
    """What the user typed. A command such as /clear, which the agent does not answer, is nothing."""
    text = _INJECTED.sub("", turn.text).strip()
    if not text.startswith("<command-name>"):
        return text
    is_answered = following is not None and following.role == "assistant"
    return " ".join(_COMMAND_TAG.sub(" ", text).split()) if is_answered else ""


def _read(entry: Any) -> Transcript:
    logged = read_turns([row.get("message") for row in rows_of(entry)])
    turns = []
    for turn, following in zip_longest(logged, logged[1:]):
        if turn.role != "user":
            turns.append(turn)
        elif text := _as_typed(turn, following):
            turns.append(replace(turn, text=text))
    return Transcript(with_asides(turns), first_request(turns))


FORMAT = LogFormat("a Claude Code session", _recognises, _read, RowLayout(_is_row, _kept))
