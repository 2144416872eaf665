"""Langfuse's traces with their observations, and its lists of observations."""

from dataclasses import replace
from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.formats.outcomes import Label, find_label
from jitmem.library.importing.formats.traces import ModelCall, ToolRun, conversation, seconds, turns_in
from jitmem.library.importing.formats.transcript import (
    EPISODE_KEY,
    LogFormat,
    Row,
    RowLayout,
    Transcript,
    objects,
    rows_under,
)
from jitmem.library.importing.formats.values import as_text, first, keyed, unpacked

_KEY = "langfuse_observation"
_READ_TYPES = ("GENERATION", "TOOL")
_TYPES = (*_READ_TYPES, "SPAN", "EVENT", "AGENT", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")


def _type(observation: Row) -> str:
    return as_text(observation.get("type")).strip().upper()


def _is_observation(row: Row) -> bool:
    fields = keyed(row)
    return _type(fields) in _TYPES and fields.keys() >= {"trace_id", "start_time"}


def _kept(row: Row) -> list[Row]:
    fields = keyed(row)
    return [{EPISODE_KEY: fields.get("trace_id"), _KEY: row}] if _type(fields) in _READ_TYPES else []


def _observations(entry: Any) -> list[Row]:
    return objects(keyed(entry).get("observations")) or rows_under(_KEY, entry)


def _recognises(entry: Any) -> bool:
    return any(map(_is_observation, _observations(entry)))


def _without_definitions(sent: Any) -> Any:
    """The LangChain integration lists the tools among the messages."""
    if not isinstance(sent, list):
        return sent
    return [message for message in sent if "function" not in keyed(keyed(message).get("content"))]


def _event(observation: Row) -> ModelCall | ToolRun:
    start, sent, output = (
        seconds(observation.get("start_time")),
        observation.get("input"),
        observation.get("output"),
    )
    if _type(observation) == "GENERATION":
        messages = _without_definitions(unpacked(sent))
        return ModelCall(start, turns_in(messages, "user"), turns_in(output, "assistant"))
    return ToolRun(
        start=start,
        end=seconds(observation.get("end_time")),
        name=as_text(observation.get("name")),
        arguments=sent,
        call_id="",
        result=first(observation, ("output", "status_message")),
        failed=observation.get("level") == "ERROR",
    )


def _read(entry: Any) -> Transcript:
    observations = [observation for observation in _observations(entry) if _type(observation) in _READ_TYPES]
    transcript = conversation(list(map(_event, observations)))
    if not transcript.turns:
        raise InputError("It has no generation with an input and an output. Export the trace with those.")
    trace = keyed(keyed(entry).get("trace")) | keyed(entry)
    scores, outcomes = {}, []
    for score in objects(trace.get("scores")):
        name, value = as_text(score.get("name")), first(score, ("string_value", "value"))
        if not score.get("observation_id"):
            scores[f"scores.{name}"] = value
            # A name such as toxicity_score says nothing of success, so only the clearest count.
            if find_label({name: "true"}, None) == Label(True, name):
                outcomes.append(f"scores.{name}")
    return replace(transcript, scores=scores, outcomes=outcomes)


FORMAT = LogFormat("a Langfuse trace", _recognises, _read, RowLayout(_is_observation, _kept))
