"""The sessions that `opencode export` writes, in which one part holds both a call and its result."""

from typing import Any

from jitmem.library.importing.formats.messages import Turn
from jitmem.library.importing.formats.tasks import first_request
from jitmem.library.importing.formats.transcript import (
    LogFormat,
    Row,
    Transcript,
    answered,
    called,
    objects,
    rows_of,
    said,
    thought,
    with_asides,
)
from jitmem.library.importing.formats.values import first, keyed


def _recognises(entry: Any) -> bool:
    messages = rows_of(entry)[:1]
    return any("role" in keyed(message.get("info")) and "parts" in message for message in messages)


def _turns(role: Any, part: Row) -> list[Turn]:
    kind = part.get("type")
    if kind == "text" and not (part.get("synthetic") or part.get("ignored")):
        return said(role, part.get("text"))
    if kind == "reasoning":
        return thought(part.get("text"))
    if kind == "tool":
        state = keyed(part.get("state"))
        result = answered(first(state, ("output", "error")), failed=state.get("status") == "error")
        return [called(part.get("tool"), state.get("input")), result]
    return []


def _read(entry: Any) -> Transcript:
    turns = []
    for message in objects(keyed(entry).get("messages")):
        info = keyed(message.get("info"))
        # A summary stands for earlier messages, which are still there.
        if info.get("summary") is not True:
            for part in objects(message.get("parts")):
                turns += _turns(info.get("role"), part)
    return Transcript(with_asides(turns), first_request(turns))


FORMAT = LogFormat("an opencode session", _recognises, _read)
