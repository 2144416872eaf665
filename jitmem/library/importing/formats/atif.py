"""Harbor's Agent Trajectory Interchange Format (ATIF), version 1."""

from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.formats.messages import Turn
from jitmem.library.importing.formats.tasks import first_request
from jitmem.library.importing.formats.transcript import (
    LogFormat,
    Row,
    Transcript,
    answered,
    called,
    objects,
    said,
    thought,
    with_asides,
)
from jitmem.library.importing.formats.values import as_text, keyed


def _version(entry: Any) -> str:
    return as_text(keyed(entry).get("schema_version"))


def _recognises(entry: Any) -> bool:
    return _version(entry).startswith("ATIF-")


def _turns(step: Row) -> list[Turn]:
    turns = thought(step.get("reasoning_content")) + said(step.get("source"), step.get("message"))
    for call in objects(step.get("tool_calls")):
        turns.append(called(call.get("function_name"), call.get("arguments"), call.get("tool_call_id")))
    for result in objects(keyed(step.get("observation")).get("results")):
        turns.append(answered(result.get("content"), result.get("source_call_id")))
    return with_asides(turns)


def _read(entry: Any) -> Transcript:
    if not _version(entry).startswith("ATIF-v1."):
        raise InputError(
            f"It is {_version(entry)[:20]}, and this jitmem reads ATIF-v1. Save it as version 1."
        )
    fields = keyed(entry)
    turns = [turn for step in objects(fields.get("steps")) for turn in _turns(step)]
    guesses = []
    if fields.get("continued_trajectory_ref"):
        guesses.append("The episode goes on in another file, which is not joined to it.")
    return Transcript(turns, first_request(turns), guesses=guesses)


FORMAT = LogFormat("an ATIF trajectory", _recognises, _read)
