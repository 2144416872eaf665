"""The session files of pi, and of OpenClaw, which is built on it. Their rows form a tree."""

from typing import Any

from jitmem.library.importing.formats.tasks import first_request
from jitmem.library.importing.formats.transcript import (
    EPISODE_KEY,
    LogFormat,
    Row,
    RowLayout,
    Transcript,
    answered,
    rows_under,
    said,
)
from jitmem.library.importing.formats.values import as_text, keyed

_KEY = "pi_entry"


def _is_header(row: Row) -> bool:
    return row.get("type") == "session" and row.keys() >= {"id", "cwd"}


def _kept(row: Row) -> list[Row]:
    if _is_header(row):
        return [{EPISODE_KEY: row["id"]}]
    # Rows with no message are links in the tree too.
    return [{_KEY: {key: row[key] for key in ("id", "parentId", "timestamp", "message") if key in row}}]


def _recognises(entry: Any) -> bool:
    return bool(rows_under(_KEY, entry))


def _last_branch(rows: list[Row]) -> list[Row]:
    """The rows that lead to the last one. The first version of the format has no branches."""
    by_id = {as_text(row.get("id")): row for row in rows if "parent_id" in row}
    if not by_id:
        return rows
    branch, id_ = [], next(reversed(by_id))
    while id_ in by_id:
        branch.append(by_id.pop(id_))
        id_ = as_text(branch[-1]["parent_id"])
    # With a damaged row, the way back ends early, and the file's order is all there is to go by.
    return rows if id_ else branch[::-1]


def _read(entry: Any) -> Transcript:
    turns = []
    for row in _last_branch(rows_under(_KEY, entry)):
        message = keyed(row.get("message"))
        role, content = message.get("role"), message.get("content")
        if role == "toolResult":
            turns.append(
                answered(content, message.get("tool_call_id"), failed=message.get("is_error") is True)
            )
        elif role in ("user", "assistant"):
            turns += said(role, content)
    return Transcript(turns, first_request(turns))


FORMAT = LogFormat("a pi or OpenClaw session", _recognises, _read, RowLayout(_is_header, _kept))
