"""Spans that real instrumentors make of the OpenAI client's calls to a scripted server."""

import json
from contextlib import nullcontext

import pytest

from tests.support.logs import gist, load, stored
from tests.support.server import completion

pytestmark = pytest.mark.slow
PORTS = ("Oban", "Wick")
DAYS = ("Monday", "Friday")
RIGHT = [
    (
        f"When is high tide on {day}?",
        [
            ('tides({"port": "Oban"})\ntides({"port": "Wick"})', "noon in Oban\nnoon in Wick"),
            ("At noon.", ""),
        ],
        None,
    )
    for day in DAYS
]


def reply(body):
    calls = [
        {
            "id": port,
            "type": "function",
            "function": {"name": "tides", "arguments": json.dumps({"port": port})},
        }
        for port in PORTS
    ]
    is_first = body["messages"][-1]["role"] == "user"
    status, response, headers = (
        completion(None, "tool_calls", tool_calls=calls) if is_first else completion("At noon.")
    )
    response["choices"][0]["index"] = 0
    return status, response, headers


def run_agent(client, day, rules):
    messages = [
        *[{"role": "system", "content": "You know the sea."}] * rules,
        {"role": "user", "content": f"When is high tide on {day}?"},
    ]
    message = client.chat.completions.create(model="m", messages=messages).choices[0].message
    messages.append(message.model_dump(exclude_none=True))
    for call in reversed(message.tool_calls):
        messages.append({"role": "tool", "tool_call_id": call.id, "content": f"noon in {call.id}"})
    client.chat.completions.create(model="m", messages=messages)


@pytest.fixture
def trace(server, monkeypatch):
    from openai import OpenAI
    from openinference.instrumentation import openai as openinference
    from opentelemetry.instrumentation import openai_v2
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    server.script = reply
    monkeypatch.setenv("OTEL_SEMCONV_STABILITY_OPT_IN", "gen_ai_latest_experimental")

    def spans(convention, *, in_a_span=True, capture="span_only", rules=1):
        monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", capture)
        exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        tracer = provider.get_tracer("agent")
        instrumentor = {"OpenInference": openinference, "OpenTelemetry": openai_v2}[
            convention
        ].OpenAIInstrumentor()
        instrumentor.instrument(tracer_provider=provider)
        try:
            with OpenAI(base_url=server.url, api_key="none") as client:
                tracer.start_span("start up").end()
                for day in DAYS:
                    with tracer.start_as_current_span("run") if in_a_span else nullcontext():
                        run_agent(client, day, rules)
        finally:
            instrumentor.uninstrument()
        return exporter.get_finished_spans()

    return spans


def from_the_console(spans):
    return "".join(span.to_json() + "\n" for span in spans)


def as_otlp(spans):
    """In batches that cut across the traces, one to a line."""
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    return [MessageToDict(encode_spans(spans[start : start + 2])) for start in range(0, len(spans), 2)]


@pytest.mark.parametrize("convention", ["OpenTelemetry", "OpenInference"])
@pytest.mark.parametrize("saved", [from_the_console, as_otlp])
@pytest.mark.parametrize("in_a_span", [True, False])
def test_each_run_is_one_episode(trace, convention, saved, in_a_span):
    said = load(saved(trace(convention, in_a_span=in_a_span)), name="spans.json").output
    assert list(map(gist, stored())) == RIGHT
    assert f"steps: {convention}" in said
    assert "Check" not in said


def test_spans_without_messages_name_the_setting(trace):
    said = load(as_otlp(trace("OpenTelemetry", capture="no_content"))).output
    assert "CAPTURE_MESSAGE_CONTENT" in said


@pytest.mark.parametrize("saved", [from_the_console, as_otlp])
def test_a_chat_too_long_for_its_span_names_the_limit(trace, saved):
    said = load(saved(trace("OpenInference", rules=58)), name="spans.json").output
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in said
