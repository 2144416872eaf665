"""The sessions of Google's Agent Development Kit (ADK), whose events hold Gemini's parts."""

from typing import Any

from jitmem.library.importing.formats.tasks import first_request
from jitmem.library.importing.formats.transcript import LogFormat, Transcript, objects, said
from jitmem.library.importing.formats.values import keyed


def _recognises(entry: Any) -> bool:
    events = objects(keyed(entry).get("events"))
    return any("author" in event and "parts" in keyed(event.get("content")) for event in events)


def _read(entry: Any) -> Transcript:
    turns = []
    for event in objects(keyed(entry)["events"]):
        # The pieces of a streamed reply are followed by the whole of it.
        if event.get("partial"):
            continue
        parts = objects(keyed(event.get("content")).get("parts"))
        results = [part for part in parts if part.get("function_response")]
        others = [part for part in parts if not part.get("function_response")]
        turns += said("user" if event.get("author") == "user" else "assistant", others)
        turns += said("tool", results)
    return Transcript(turns, first_request(turns))


FORMAT = LogFormat("an ADK session", _recognises, _read)
