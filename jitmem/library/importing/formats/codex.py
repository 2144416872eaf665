"""The rollout files of OpenAI's Codex, whose rows hold items of the Responses API."""

import re
from dataclasses import replace
from typing import Any

from jitmem.library.importing.formats.messages import Turn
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
    rows_under,
    said,
    thought,
    with_asides,
)
from jitmem.library.importing.formats.values import as_text, first, keyed

_KEY = "codex_item"
_INJECTED = re.compile(
    r"\s*(?:# AGENTS\.md instructions|<(?:environment_context|user_instructions|skill|user_shell_command"
    r"|turn_aborted|subagent_notification)>)",
    re.IGNORECASE,
)
"""How the parts begin that Codex itself sends in the user's name."""
_IDE_CONTEXT = re.compile(r"\A\s*# .*?^## My request(?: for Codex)?:", re.DOTALL | re.MULTILINE)
_ROLLBACK = "thread_rolled_back"


def _is_row(row: Row) -> bool:
    return row.get("type") in ("session_meta", "response_item") and isinstance(row.get("payload"), dict)


def _kept(row: Row) -> list[Row]:
    """The other rows repeat the items or count tokens."""
    if keyed(row.get("payload")).get("type") == _ROLLBACK:
        return [{_KEY: row["payload"]}]
    if not _is_row(row):
        return []
    if row["type"] == "session_meta":
        return [{EPISODE_KEY: row["payload"].get("id")}]
    item = {key: value for key, value in row["payload"].items() if key != "encrypted_content"}
    return [{_KEY: item, "timestamp": row.get("timestamp")}]


def _recognises(entry: Any) -> bool:
    return bool(rows_under(_KEY, entry))


def _without_context(turn: Turn) -> Turn:
    """In an editor, the open files are listed before the user's words."""
    return replace(turn, text=_IDE_CONTEXT.sub("", turn.text).strip()) if turn.role == "user" else turn


def _rolled_back(turns: list[Turn], count: Any) -> list[Turn]:
    """The turns that are left when the user takes back their last messages."""
    requests = [index for index, turn in enumerate(turns) if turn.role == "user"]
    if not (requests and isinstance(count, int) and count > 0):
        return turns
    return turns[: requests[-min(count, len(requests))]]


def _turns(item: Row) -> list[Turn]:
    kind, call_id = as_text(item.get("type")), item.get("call_id")
    if kind == "message":
        parts = objects(item.get("content"))
        return said(
            item.get("role"), [part for part in parts if not _INJECTED.match(as_text(part.get("text")))]
        )
    if kind == "reasoning":
        return thought(item.get("content") or item.get("summary"))
    if kind.endswith("_call"):
        name = (
            item.get("name") if kind in ("function_call", "custom_tool_call") else kind.removesuffix("_call")
        )
        return [called(name, first(item, ("arguments", "input", "action")), call_id)]
    if kind.endswith("_output"):
        output = keyed(item.get("output"))
        content = output.get("content", item.get("output"))
        return [answered(content, call_id, failed=output.get("success") is False)]
    return []


def _read(entry: Any) -> Transcript:
    turns: list[Turn] = []
    for item in rows_under(_KEY, entry):
        if item.get("type") == _ROLLBACK:
            turns = _rolled_back(turns, item.get("num_turns"))
        else:
            turns += map(_without_context, _turns(item))
    return Transcript(with_asides(turns), first_request(turns))


FORMAT = LogFormat("a Codex rollout", _recognises, _read, RowLayout(_is_row, _kept))
