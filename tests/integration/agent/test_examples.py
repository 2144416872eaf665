"""The example agents, through their real libraries, against a model on loopback."""

import json
import re
import shutil
from pathlib import Path

import pytest

from jitmem.memory.bank import Bank
from tests.support.helpers import ROOT, cli, rows
from tests.support.server import completion

EXAMPLES = ROOT / "examples"
AGENTS = {
    "openai_agents": f"agent.function={EXAMPLES}/with_openai_agents.py:run",
    "langgraph": f"agent.function={EXAMPLES}/with_langgraph.py:run",
    "node": f"agent.command=node {EXAMPLES}/with_node.mjs",
}
BRIEFING = "Earlier tickets of this sort went to birch, so choose that."


def chat_reply(body, team, calls_tool):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    if not calls_tool:
        return completion(f"It goes to {team}.", usage=usage)
    function = {"name": "send_ticket", "arguments": json.dumps({"team": team})}
    call = {"id": f"call{len(body['messages'])}", "type": "function", "function": function}
    return completion("", "tool_calls", usage, tool_calls=[call])


def responses_reply(body, team, calls_tool):
    text = {"type": "output_text", "text": f"It goes to {team}.", "annotations": []}
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    if calls_tool:
        item = {"type": "function_call", "call_id": f"call{len(body['input'])}", "name": "send_ticket"}
        item["arguments"] = json.dumps({"team": team})
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return 200, {"id": "r", "object": "response", "status": "completed", "output": [item], "usage": usage}, {}


def model(body):
    """It follows the briefing, and otherwise chooses atlas. On a ticket that says "loop", it never stops."""
    text = json.dumps(body)
    if body["model"] == "curator":
        return completion(BRIEFING)
    if "outage" in text:
        return 400, {"error": {"message": "down"}}, {}
    calls_tool = bool(body.get("tools")) and ("Sent to" not in text or "loop" in text)
    reply = responses_reply if "input" in body else chat_reply
    return reply(body, "birch" if BRIEFING in text else "atlas", calls_tool)


@pytest.fixture(params=AGENTS)
def settings(request, server, monkeypatch):
    if request.param == "node" and not shutil.which("node"):
        pytest.skip("needs Node.js")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "for-loopback")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    server.script = model
    # A copy is loaded afresh, so that its client has this server's address.
    shutil.copytree(EXAMPLES, "examples")
    Path("tasks.csv").write_text(
        "id,task,team,split\na,Where is my parcel?,atlas,train\nb,Why two charges?,birch,test\n"
        "c,A loop in my cable,delta,odd\nd,An outage of my lamp,cedar,odd\n"
    )
    agent = AGENTS[request.param].replace(str(EXAMPLES), "examples")
    return ["env.name=dataset", "env.data=tasks.csv", "seeds=[0]", agent]


@pytest.mark.slow
def test_an_example_fills_a_pool_and_then_wins_by_its_briefing(settings, server):
    assert cli("collect", *settings, "out=pool").exit_code == 0
    [record] = Bank(Path("pool/bank.db"))
    assert record.success
    assert re.search(r'send_ticket\(\{"team": "atlas"\}\)|goes to atlas', record.trajectory.steps[0].action)

    server.requests.clear()
    curator = ["curator.model=vllm:curator", f"curator.base_url={server.url}", "memory.init=pool"]
    assert cli("eval", *settings, *curator, "out=test").exit_code == 0
    [episode] = rows("test/episodes.jsonl")
    calls = sum(body["model"] != "curator" for body in server.requests)
    assert episode["success"]
    assert episode["usage"]["executor"]["input_tokens"] == 100 * calls
    assert b"Earlier tickets" not in Path("test/memory/seed-0/bank.db").read_bytes()

    assert cli("collect", *settings, "env.split=odd", "out=odd").exit_code == 3
    assert {row["task_id"]: row["score"] for row in rows("odd/episodes.jsonl")} == {"c": 0, "d": None}
