"""jitmem.Memory, as an agent uses it."""

import asyncio
import itertools
from pathlib import Path

import pytest

import jitmem
from jitmem.errors import InputError, Outage
from tests.support.server import completion, prompt_of

STEPS = [("act", "seen")]


def test_memory_records_judges_and_recalls_over_http(place, server):
    verdicts = ['{"success": true}', '{"success": false}']
    server.script = lambda body: completion(verdicts.pop(0)) if "response_format" in body else None
    with jitmem.Memory(place, curator="openai:m", base_url=server.url) as memory:
        assert memory.recall("refund order 7").text == ""
        assert not server.requests
        assert memory.record(
            "refund order 1'); DROP TABLE records; {{ 7*7 }}", [("look up", "found")]
        ).success
        assert not memory.record("refund order 2", [("give up", "")]).success
        payload = memory.recall("refund order 7")
        assert len(memory) == len(payload.sources) == 1
        assert payload.text.startswith("briefing")
    assert "DROP TABLE records; {{ 7*7 }}" in prompt_of(server.requests[-1])
    assert "give up" not in prompt_of(server.requests[-1])


def test_memory_reads_chat_messages_and_works_inside_a_running_loop(place):
    messages = [
        {"role": "system", "content": "Be good."},
        {"role": "user", "content": "find x"},
        {
            "role": "assistant",
            "content": "<think>hm</think>",
            "tool_calls": [{"function": {"name": "ls", "arguments": "{}"}}],
        },
        {"role": "tool", "content": [{"type": "text", "text": "x.txt"}]},
        {"role": "assistant", "content": "It is x.txt."},
    ]

    async def use():
        writer, reader = jitmem.Memory(place), jitmem.Memory(place)
        assert (await reader.arecall("find y")).text == ""
        await writer.arecord("find x", messages, success=True)
        return reader.recall("find y").text

    assert asyncio.run(use()) == "Task: find x\n> ls({})\nx.txt\n> It is x.txt."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("t", "text", True), "not a list"),
        (("t", [], True), "no action"),
        (("t", [1], True), "Step 1"),
        ((" ", [("a", "b")], True), "must be text"),
        (("t", [("a", "b")], "false"), "True"),
    ],
)
def test_memory_explains_bad_records_and_stores_none(arguments, message):
    memory = jitmem.Memory("bank.db")
    with pytest.raises(InputError, match=message):
        memory.record(*arguments)
    assert len(memory) == 0


def test_records_past_a_limit_are_refused():
    cycle, memory = {}, jitmem.Memory("bank.db")
    cycle["self"] = cycle
    for steps, metadata in (
        ([("act", "x" * 9_000_000)], None),
        (itertools.repeat("x" * 99), None),
        (STEPS, cycle),
    ):
        with pytest.raises(InputError, match="limit of"):
            memory.record("task", steps, True, metadata=metadata)
    assert memory
    assert len(memory) == 0


def test_a_setting_that_memory_would_ignore_is_refused():
    with pytest.raises(InputError, match=r"memory\.method has no meaning"):
        jitmem.Memory("bank.db", config=jitmem.load_config("memory.method=ace"))


def test_redaction_comes_before_the_bank_and_every_model(server):
    server.script = lambda body: completion('{"success": true}') if "response_format" in body else None
    call = {"function": {"name": "mail", "arguments": '{"to": "Zo\\u00eb"}'}}
    messages = [
        {"role": "user", "content": "I am Zoë"},
        {"role": "assistant", "content": "Zoë, then", "tool_calls": [call]},
        {"role": "tool", "content": "sent to Zoë"},
    ]
    memory = jitmem.Memory(
        "bank.db", curator="vllm:m", base_url=server.url, redact=lambda text: text.replace("Zoë", "X")
    )
    memory.record("mail Zoë", messages, metadata={"Zoë": ["Zoë"]})
    assert memory.recall("mail Zoë again").sources
    assert len(server.requests) == 2
    assert "Zo" not in str(server.requests)
    assert b"Zo" not in Path("bank.db").read_bytes()
    assert len(memory) == 1


@pytest.mark.parametrize("hook", [int, lambda text: None], ids=["raises", "returns no text"])
def test_a_failing_redaction_hook_stores_and_quotes_nothing(hook):
    memory = jitmem.Memory("bank.db", redact=hook)
    with pytest.raises(InputError, match="redaction hook") as error:
        memory.record("mail Zoë", STEPS, True)
    assert "Zo" not in str(error.value)
    assert len(memory) == 0


def test_an_outage_loses_no_record_and_recall_says_so(place, server):
    def opened(**named):
        config = jitmem.load_config("curator.retries=0")
        return jitmem.Memory(place, curator="vllm:m", base_url=server.url, config=config, **named)

    def working(body):
        return completion('{"success": true}') if "response_format" in body else None

    memory, reader = opened(), jitmem.Memory(place, k=9)
    memory.record("known", STEPS, True)
    server.script = lambda body: (500, {}, {})
    assert [memory.record(f"waits {number}", STEPS).success for number in range(6)] == [None] * 6
    for failing in (lambda: memory.recall("known"), memory.judge_waiting):
        with pytest.raises(Outage):
            failing()
    assert opened(on_outage="empty").recall("known").status == "outage"
    assert len(reader.recall("known waits next").sources) == 1
    server.script = working
    assert memory.record("next", STEPS).success
    assert len(memory) == 6
    assert opened().judge_waiting() == 2
    assert len(reader.recall("known waits next").sources) == 8


def test_a_passed_models_own_exception_is_an_outage(place):
    class Down:
        async def complete(self, request):
            raise ConnectionError("no route")

    memory = jitmem.Memory(place, curator=Down())
    assert memory.record("task", STEPS).success is None
    assert memory.record("task", STEPS, True).success
    with pytest.raises(Outage, match="no route"):
        memory.recall("task")


def test_a_passed_models_own_limit_and_token_count_decide_what_is_cut():
    class Small:
        prompt_limit = 3_000

        def count_tokens(self, messages):
            return sum(len(message.content) for message in messages)

        async def complete(self, request):
            return jitmem.types.Reply(str(self.count_tokens(request.messages)))

    memory = jitmem.Memory("bank.db", curator=Small())
    memory.record("task", [("act", "seen " * 20)] * 100, True)
    briefing = memory.recall("task")
    assert briefing.cuts
    assert 2_000 < int(briefing.text) <= 3_000
