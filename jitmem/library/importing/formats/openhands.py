"""OpenHands' events, in an evaluation's `history` or as a file's rows. Version 0 and the SDK differ."""

from typing import Any

from jitmem.library.importing.formats.issues import issue_in
from jitmem.library.importing.formats.messages import Turn
from jitmem.library.importing.formats.tasks import first_request
from jitmem.library.importing.formats.transcript import (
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
)
from jitmem.library.importing.formats.values import as_text, first, keyed

_KEY = "openhands_event"
_SDK_KINDS = ("SystemPromptEvent", "MessageEvent", "ActionEvent", "ObservationEvent")
_SILENT_ACTIONS = ("system", "recall", "change_agent_state", "condensation", "condensation_request", "null")
_SILENT_OBSERVATIONS = ("recall", "agent_state_changed", "think", "null")
_NOT_ARGUMENTS = ("thought", "reasoning_content", "confirmation_state", "security_risk", "impl_source")


def _is_event(row: Row) -> bool:
    if row.get("source") not in ("user", "agent", "environment"):
        return False
    return row.get("kind") in _SDK_KINDS or row.keys() >= {"id", "action", "args", "message"}


def _kept(row: Row) -> list[Row]:
    return [{_KEY: row}]


def _events(entry: Any) -> list[Row]:
    return objects(keyed(entry).get("history")) or rows_under(_KEY, entry)


def _recognises(entry: Any) -> bool:
    return any(map(_is_event, _events(entry)[:5]))


def _action(event: Row) -> list[Turn]:
    action, arguments = event["action"], keyed(event.get("args"))
    if action in _SILENT_ACTIONS:
        return []
    if action == "message":
        return said("assistant" if event.get("source") == "agent" else "user", arguments.get("content"))
    turns = thought(arguments.get("reasoning_content")) + thought(arguments.get("thought"))
    if action == "think":
        return turns
    if action == "finish":
        return turns + said("assistant", arguments.get("final_thought") or event.get("message"))
    given = {
        name: value
        for name, value in arguments.items()
        if name not in _NOT_ARGUMENTS and value is not None and value is not False
    }
    return [*turns, called(action, given, event.get("id"))]


def _observation(event: Row) -> list[Turn]:
    if event["observation"] in _SILENT_OBSERVATIONS:
        return []
    # A command that is still running has the exit code -1.
    exit_code = keyed(keyed(event.get("extras")).get("metadata")).get("exit_code")
    failed = event["observation"] == "error" or (isinstance(exit_code, int) and exit_code > 0)
    return [answered(event.get("content"), event.get("cause"), failed=failed)]


def _of_the_sdk(event: Row) -> list[Turn]:
    kind, call_id = event["kind"], event.get("tool_call_id")
    if kind == "MessageEvent":
        message = keyed(event.get("llm_message"))
        return said(message.get("role"), message.get("content"))
    if kind == "ActionEvent":
        call = called(event.get("tool_name"), keyed(event.get("tool_call")).get("arguments"), call_id)
        return [*thought(event.get("reasoning_content")), *thought(event.get("thought")), call]
    if kind == "ObservationEvent":
        observation = keyed(event.get("observation"))
        content = observation.get("content", as_text(observation))
        return [answered(content, call_id, failed=observation.get("is_error") is True)]
    if kind in ("AgentErrorEvent", "UserRejectObservation"):
        return [answered(first(event, ("error", "rejection_reason")), call_id, failed=True)]
    return []


def _read(entry: Any) -> Transcript:
    turns = []
    for event in _events(entry):
        if "kind" in event:
            turns += _of_the_sdk(event)
        elif "action" in event:
            turns += _action(event)
        elif "observation" in event:
            turns += _observation(event)
    return Transcript(turns, issue_in(first_request(turns)))


FORMAT = LogFormat("OpenHands events", _recognises, _read, RowLayout(_is_event, _kept))
