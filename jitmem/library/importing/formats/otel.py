"""Spans with OpenTelemetry's GenAI attributes, and putting a file's spans into traces."""

from typing import Any

from jitmem.library.importing.formats import openinference, spans
from jitmem.library.importing.formats.messages import Turn, read_turns
from jitmem.library.importing.formats.spans import Span, listed, spans_of
from jitmem.library.importing.formats.traces import ModelCall, ToolRun, conversation, turns_in
from jitmem.library.importing.formats.transcript import (
    EPISODE_KEY,
    LogFormat,
    Row,
    RowLayout,
    Transcript,
    called,
    objects,
    said,
)
from jitmem.library.importing.formats.values import as_text, first, keyed, plain, unpacked
from jitmem.support.hashing import digest

_NO_MESSAGES = (
    "Its spans hold no reply of a model. Trace again with "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental "
    "and OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only."
)


def _flattened(span: Span, name: str) -> list[Turn]:
    """The messages of the earlier convention, in attributes such as gen_ai.prompt.0.content."""
    return read_turns(
        [
            {"role": "assistant", **fields, "tool_calls": listed(fields, "tool_calls")}
            for fields in listed(span.attributes, name)
        ]
    )


def _reply(span: Span) -> list[Turn]:
    if messages := span.attributes.get("gen_ai.output.messages"):
        return turns_in(messages, "assistant")
    if output := span.attributes.get("gen_ai.output"):  # any-agent's own attribute.
        calls = [call for call in objects(unpacked(output)) if "tool.name" in call]
        return [called(call["tool.name"], call.get("tool.args")) for call in calls] or said(
            "assistant", output
        )
    return _flattened(span, "gen_ai.completion")


def _event_in(span: Span) -> ModelCall | ToolRun:
    attributes = span.attributes
    if attributes.get("gen_ai.operation.name") != "execute_tool":
        sent = turns_in(attributes.get("gen_ai.input.messages"), "user") or _flattened(span, "gen_ai.prompt")
        return ModelCall(span.start, sent, _reply(span))
    result = first(attributes, ("gen_ai.tool.call.result", "gen_ai.output"))
    return ToolRun(
        start=span.start,
        end=span.end,
        name=as_text(attributes.get("gen_ai.tool.name")),
        arguments=first(attributes, ("gen_ai.tool.call.arguments", "gen_ai.tool.args")),
        call_id=as_text(attributes.get("gen_ai.tool.call.id")),
        result=span.error if result is None else result,
        failed=span.error is not None,
    )


def _episode_of(span: Row) -> str:
    """With no span around a run, each call is a trace. The chat up to its first tool call ties them."""
    if span["is_root"]:
        read = spans.as_span(span)
        event = openinference.event_in(read) or _event_in(read)
        turns = [*event.sent, *event.reply] if isinstance(event, ModelCall) else []
        is_one_call = read.attributes.get("gen_ai.operation.name") not in ("invoke_agent", "invoke_workflow")
        requests = []
        for turn in turns if is_one_call else []:
            if turn.role == "user":
                requests.append(turn.text)
            if turn.calls:
                return digest(requests, turn.calls[0])
    return as_text(span["trace_id"])


def _kept(row: Row) -> list[Row]:
    agent_spans = spans.agent_spans(row)
    # What stands beside a list of spans, such as the final output or the outcome, is the episode's.
    beside = {key: value for key, value in row.items() if not isinstance(value, dict | list)}
    if "spans" not in row:
        beside = {}
    episodes = [_episode_of(plain(span)) for span in agent_spans]
    whole_row = "" if all(episodes) else digest(row)
    return [
        {spans.KEY: span, **beside, EPISODE_KEY: episode or whole_row}
        for span, episode in zip(agent_spans, episodes, strict=True)
    ]


def _recognises(entry: Any) -> bool:
    return bool(spans_of(entry))


def _read(entry: Any) -> Transcript:
    transcript = conversation(list(map(_event_in, spans_of(entry))), keyed(entry).get("final_output"))
    return spans.checked(transcript, entry, _NO_MESSAGES)


FORMAT = LogFormat("OpenTelemetry GenAI spans", _recognises, _read, RowLayout(spans.is_row, _kept))
