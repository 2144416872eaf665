"""Spans with OpenInference's attributes, as Arize Phoenix's instrumentors write them."""

from typing import Any

from jitmem.library.importing.formats.messages import Turn, read_turns
from jitmem.library.importing.formats.spans import Span, checked, listed, spans_of
from jitmem.library.importing.formats.traces import ModelCall, ToolRun, conversation
from jitmem.library.importing.formats.transcript import LogFormat, Row, Transcript
from jitmem.library.importing.formats.values import as_text, first

_KIND = "openinference.span.kind"
_NO_MESSAGES = "Its spans hold no reply of a model. Trace again, with inputs and outputs not hidden."


def _is_model_call(span: Span) -> bool:
    """A span with too many attributes may have lost its kind."""
    has_messages = any(name.startswith("llm.") for name in span.attributes)
    return span.attributes.get(_KIND, "LLM" if has_messages else None) == "LLM"


def _recognises(entry: Any) -> bool:
    return any(map(_is_model_call, spans_of(entry)))


def _message(fields: Row) -> Row:
    parts = [
        {"type": part.get("message_content.type", "text"), "value": part.get("message_content.text")}
        for part in listed(fields, "message.contents")
        if part.get("message_content.type") != "tool_use"  # It is among the calls too.
    ]
    calls = [
        {
            "id": call.get("tool_call.id"),
            "name": call.get("tool_call.function.name"),
            "arguments": call.get("tool_call.function.arguments"),
        }
        for call in listed(fields, "message.tool_calls")
    ]
    if name := fields.get("message.function_call_name"):
        calls.append({"name": name, "arguments": fields.get("message.function_call_arguments_json")})
    answers = fields.get("message.tool_call_id")
    return {
        # Anthropic's results come in the user's name.
        "role": "tool" if answers and not calls else fields.get("message.role", "assistant"),
        "content": fields.get("message.content") or parts,
        "tool_calls": calls,
        "tool_call_id": answers,
    }


def _turns(span: Span, name: str) -> list[Turn]:
    return read_turns(list(map(_message, listed(span.attributes, name))))


def event_in(span: Span) -> ModelCall | ToolRun | None:
    attributes = span.attributes
    if _is_model_call(span):
        return ModelCall(span.start, _turns(span, "llm.input_messages"), _turns(span, "llm.output_messages"))
    if attributes.get(_KIND) != "TOOL":
        return None
    return ToolRun(
        start=span.start,
        end=span.end,
        name=as_text(attributes.get("tool.name")),
        arguments=attributes.get("input.value"),
        call_id=as_text(first(attributes, ("tool.id", "tool_call.id"))),
        result=attributes.get("output.value", span.error),
        failed=span.error is not None,
    )


def _read(entry: Any) -> Transcript:
    transcript = conversation(list(filter(None, map(event_in, spans_of(entry)))))
    return checked(transcript, entry, _NO_MESSAGES)


FORMAT = LogFormat("OpenInference spans", _recognises, _read)
"""Its files are those of the OpenTelemetry reader, which puts their spans into traces."""
