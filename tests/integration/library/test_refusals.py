"""What the library and the bank commands do when a judge or a curator refuses, or gives no answer."""

import json
from pathlib import Path

import pytest

import jitmem
from jitmem.errors import Outage
from tests.support.helpers import cli
from tests.support.server import completion, prompt_of

STEPS = [("act", "seen")]
ADMITTED = completion('{"success": true}')
FILTERED = completion("", finish="content_filter")
REFUSALS = {
    "filter": FILTERED,
    "refusal": completion(None, refusal="I can't help with that."),
    "azure": (400, {"error": {"code": "content_filter", "message": "The response was filtered."}}, {}),
}
NO_VERDICTS = {**REFUSALS, "prose": completion("Hard to say.")}


def judging(reply):
    return lambda body: reply if "awkward" in prompt_of(body) else ADMITTED


def open_memory(server):
    config = jitmem.load_config("curator.retries=0")
    return jitmem.Memory("bank.db", curator="vllm:m", base_url=server.url, config=config)


@pytest.mark.slow
@pytest.mark.parametrize("kind", REFUSALS)
def test_one_refused_record_of_an_import_is_named_and_the_rest_are_judged(server, kind):
    server.script = judging(REFUSALS[kind])
    tasks = ["awkward order" if number == 2 else f"order {number}" for number in range(200)]
    Path("log.jsonl").write_text("\n".join(json.dumps({"task": task, "steps": STEPS}) for task in tasks))
    judge = ["--bank", "bank.db", "judge.model=vllm:m", f"judge.base_url={server.url}"]
    done = cli("bank", "import", "log.jsonl", *judge)
    [waiting] = [record for record in jitmem.Memory("bank.db").records() if record.success is None]
    assert (done.exit_code, waiting.task, len(server.requests)) == (3, "awkward order", 200)
    assert f"The record {waiting.id} got no verdict" in done.stderr
    assert "The judge refused 1," in done.stderr
    server.script = judging(ADMITTED)
    assert cli("bank", "judge", *judge).exit_code == 0
    assert len(jitmem.Memory("bank.db")) == 200


def test_many_records_with_no_verdict_are_summed_up(server):
    server.script = lambda body: completion("Hard to say.")
    rows = [json.dumps({"task": f"order {number}", "steps": STEPS}) for number in range(20)]
    Path("log.jsonl").write_text("\n".join(rows))
    judge = ["judge.model=vllm:m", f"judge.base_url={server.url}"]
    said = " ".join(cli("bank", "import", "log.jsonl", "--bank", "bank.db", *judge).stderr.split())
    assert said.count("The record ") == 3
    assert "17 more got no verdict: " in said
    assert sum(record.id in said for record in jitmem.Memory("bank.db").records()) == 13


@pytest.mark.parametrize("kind", NO_VERDICTS)
def test_a_record_with_no_verdict_waits_and_is_paid_for_again_only_on_request(server, warnings, kind):
    server.script = judging(NO_VERDICTS[kind])
    with open_memory(server) as memory:
        record = memory.record("awkward order", STEPS)
        assert record.success is None
        assert record.id in warnings[0]
    with open_memory(server) as memory:
        assert memory.get(record.id) == record
        for number in range(3):
            memory.record(f"order {number}", STEPS)
        assert len(server.requests) == 4
        assert memory.judge_waiting() == 0
        assert len(server.requests) == 5
        server.script = judging(completion('{"reason": "It worked.", "success": true}'))
        assert memory.judge_waiting() == 1
        assert (memory.get(record.id).success, memory.get(record.id).reason) == (True, "It worked.")


def test_a_record_that_waited_through_an_outage_is_asked_about_once_more(server):
    with open_memory(server) as memory:
        server.script = lambda body: (500, {}, {})
        record = memory.record("awkward order", STEPS)
        server.script = judging(NO_VERDICTS["prose"])
        server.requests.clear()
        for number in range(3):
            memory.record(f"order {number}", STEPS)
        assert sum("awkward" in prompt_of(body) for body in server.requests) == 1
        assert memory.get(record.id).success is None


@pytest.mark.parametrize("body", [{"choices": [{}]}, {"choices": [{"message": None}]}])
def test_an_empty_reply_from_the_judge_is_no_rejection(server, body):
    server.script = lambda _: (200, body, {})
    with open_memory(server) as memory:
        assert memory.record("order", STEPS).success is None


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (FILTERED, "The curator refused"),
        (completion("<think>Let me see", finish="length"), "Raise curator.max_tokens"),
        (completion("<think>Nothing to add.</think>"), "The curator wrote nothing"),
    ],
)
def test_a_curator_that_gives_no_briefing_is_warned_of(server, warnings, reply, words):
    server.script = lambda body: reply
    with open_memory(server) as memory:
        memory.record("order 1", STEPS, True)
        assert memory.recall("order 2").text == ""
    assert len(warnings) == 1
    assert words in warnings[0]


def test_an_agent_is_not_held_for_a_long_rate_limit(server):
    server.script = lambda body: (429, {"error": {"message": "Rate limit reached."}}, {"retry-after": "100"})
    with open_memory(server) as memory:
        memory.record("order 1", STEPS, True)
        with pytest.raises(Outage):
            memory.recall("order 2")
    assert len(server.requests) == 1


def test_an_empty_bank_and_a_good_briefing_give_no_warning(server, warnings):
    with open_memory(server) as memory:
        memory.recall("order 1")
        memory.record("order 1", STEPS, True)
        assert memory.recall("order 2").text
    assert warnings == []
