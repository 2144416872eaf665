"""OpenTelemetry spans, as OTLP's JSON and the Python SDK write them, whatever their attributes mean."""

from dataclasses import dataclass, replace
from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.formats.traces import seconds
from jitmem.library.importing.formats.transcript import Row, Transcript, objects, rows_under
from jitmem.library.importing.formats.values import as_text, first, keyed

KEY = "otel_span"
_NAMESPACES = ("gen_ai.", "openinference.", "llm.input_messages.", "llm.output_messages.")
USER_ATTRIBUTES = ("user.id", "enduser.id", "langfuse.user.id", "traceloop.association.properties.user_id")
_USED = (*_NAMESPACES, *USER_ATTRIBUTES, "tool.", "tool_call.")
_ERROR_CODES = (2, "ERROR", "error", "STATUS_CODE_ERROR")
_USUAL_LIMIT = 128
"""The SDKs drop a span's attributes past this many. Only OTLP says that they did."""
_INCOMPLETE = (
    "A span may have lost attributes, and so messages. Trace again with a higher "
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT."
)


@dataclass(frozen=True)
class Span:
    """The fields of a span that say what an agent did."""

    attributes: dict[str, Any]
    start: float
    end: float
    error: str | None
    """Set if it failed, though perhaps empty."""


def _value(typed: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    fields = keyed(typed)
    if "array_value" in fields:
        return list(map(_value, objects(keyed(fields["array_value"]).get("values"))))
    if "kvlist_value" in fields:
        return _attributes(keyed(fields["kvlist_value"]).get("values"))
    return next(iter(fields.values()), None)


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {as_text(pair.get("key")): _value(pair.get("value")) for pair in objects(value)}


def _trace_id(span: Row) -> str:
    return as_text(span.get("trace_id") or keyed(span.get("context")).get("trace_id"))


def _is_of_an_agent(span: Row) -> bool:
    return any(name.startswith(_NAMESPACES) for name in _attributes(span.get("attributes")))


def _spans_in(row: Row) -> list[Row]:
    fields = keyed(row)
    scopes = [
        scope
        for resource in objects(fields.get("resource_spans"))
        for scope in objects(resource.get("scope_spans"))
    ]
    batch = [span for holder in (fields, *scopes) for span in objects(holder.get("spans"))]
    return batch or [fields]


def is_row(row: Row) -> bool:
    """A file may begin with spans that have nothing to do with the agent."""
    fields = keyed(row)
    is_sdk_span = fields.keys() >= {"attributes", "context", "resource"}
    if "resource_spans" in fields or is_sdk_span:
        return True
    # A chat that only carries its spans along is read as a chat.
    return "messages" not in fields and any(map(_is_of_an_agent, _spans_in(row)))


def agent_spans(row: Row) -> list[Row]:
    """The row's spans that are about an agent, each in one layout and with only what is read of it."""
    spans = []
    for span in filter(_is_of_an_agent, _spans_in(row)):
        attributes, status = _attributes(span.get("attributes")), keyed(span.get("status"))
        # A model's raw request repeats its messages, and would double a trace's size.
        is_tool = attributes.get("openinference.span.kind") == "TOOL"
        used = (*_USED, "input.value", "output.value") if is_tool else _USED
        failed = first(status | span, ("status_code", "code")) in _ERROR_CODES or "error.type" in attributes
        parent = first(span, ("parent_span_id", "parent_id", "parent"))
        is_cut = bool(span.get("dropped_attributes_count")) or len(attributes) == _USUAL_LIMIT
        spans.append(
            {
                "trace_id": _trace_id(span),
                "is_root": bool(_trace_id(span)) and parent is None,
                "is_cut": is_cut,
                "start": first(span, ("start_time_unix_nano", "start_time")),
                "end": first(span, ("end_time_unix_nano", "end_time")),
                "error": as_text(first(status, ("message", "description"))) if failed else None,
                "attributes": {name: value for name, value in attributes.items() if name.startswith(used)},
            }
        )
    return spans


def as_span(row: Row) -> Span:
    error = None if row.get("error") is None else as_text(row["error"])
    return Span(_attributes(row.get("attributes")), seconds(row.get("start")), seconds(row.get("end")), error)


def spans_of(entry: Any) -> list[Span]:
    return list(map(as_span, rows_under(KEY, entry)))


def checked(transcript: Transcript, entry: Any, no_messages: str) -> Transcript:
    """The transcript of these spans, with a warning or an error if one of them was cut short."""
    is_cut = any(row.get("is_cut") for row in rows_under(KEY, entry))
    if not any(turn.role == "assistant" for turn in transcript.turns):
        raise InputError(_INCOMPLETE if is_cut else no_messages)
    return replace(transcript, guesses=(*transcript.guesses, _INCOMPLETE)) if is_cut else transcript


def listed(attributes: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """The items of a list that was flattened into NAME.0.FIELD, NAME.1.FIELD and so on."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        index, _, field = key.removeprefix(f"{name}.").partition(".")
        if key.startswith(f"{name}.") and index.isdecimal() and len(index) < 10:
            items.setdefault(int(index), {})[field] = value
    return [items[index] for index in sorted(items)]
