"""Gemini CLI's sessions: one JSON object, or in later versions JSONL rows that amend each other."""

from typing import Any

from jitmem.library.importing.formats.messages import Turn
from jitmem.library.importing.formats.parts import text_of
from jitmem.library.importing.formats.tasks import first_request
from jitmem.library.importing.formats.transcript import (
    EPISODE_KEY,
    LogFormat,
    Row,
    RowLayout,
    Transcript,
    answered,
    called,
    objects,
    rows_of,
    rows_under,
    said,
    thought,
    with_asides,
)
from jitmem.library.importing.formats.values import as_text, keyed

_KEY = "gemini_row"
_CONTEXT = "<session_context>"


def _is_header(row: Row) -> bool:
    return row.keys() >= {"sessionId", "projectHash"} and not row.get("messages")


def _kept(row: Row) -> list[Row]:
    return [{EPISODE_KEY: row.get("sessionId"), _KEY: row}]


def _recognises(entry: Any) -> bool:
    has_replies = any(message.get("type") == "gemini" for message in rows_of(entry))
    return (has_replies and "session_id" in keyed(entry)) or bool(rows_under(_KEY, entry))


def _replayed(rows: list[Row]) -> list[Row]:
    """The messages that are left in the end. A message is written again whenever it changes."""
    messages: dict[str, Row] = {}
    for row in rows:
        if "messages" in keyed(row.get("$set")):
            listed = objects(keyed(row["$set"])["messages"])
            messages = {as_text(message.get("id")): message for message in listed}
        elif "$rewind_to" in row:
            while messages and messages.popitem()[0] != row["$rewind_to"]:
                pass
        elif "type" in row:
            messages[as_text(row.get("id"))] = row
    return list(messages.values())


def _parts(content: Any) -> list[Any]:
    """Calls and results are read from toolCalls, though the content may repeat them."""
    parts = content if isinstance(content, list) else [content]
    return [part for part in parts if keyed(part).keys().isdisjoint(("function_call", "function_response"))]


def _turns(message: Row) -> list[Turn]:
    parts = _parts(message.get("content"))
    if message.get("type") == "user" and not text_of(parts).startswith(_CONTEXT):
        return said("user", parts)
    if message.get("type") != "gemini":
        return []
    turns = thought([summary.get("description") for summary in objects(message.get("thoughts"))])
    turns += said("assistant", parts)
    for call in objects(message.get("tool_calls")):
        result = call.get("result")
        failed = call.get("status") in ("error", "cancelled")
        turns.append(called(call.get("name"), call.get("args")))
        turns.append(answered(result if isinstance(result, list) else [result], failed=failed))
    return with_asides(turns)


def _read(entry: Any) -> Transcript:
    rows = rows_under(_KEY, entry)
    messages = _replayed(rows) if rows else objects(keyed(entry).get("messages"))
    turns = [turn for message in messages for turn in _turns(message)]
    guesses = []
    if any("$patch" in row for row in rows):
        guesses.append("The session's $patch rows were not applied, so messages are as first written.")
    return Transcript(turns, first_request(turns), guesses=guesses)


FORMAT = LogFormat("a Gemini CLI session", _recognises, _read, RowLayout(_is_header, _kept))
