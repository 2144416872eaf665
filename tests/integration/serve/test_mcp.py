import asyncio
import json
import re
import sys
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

import jitmem
from jitmem.serve.mcp import build_server
from jitmem.serve.tokens import Tokens
from tests.support.helpers import ROOT
from tests.support.server import completion
from tests.support.serving import (
    ACME,
    BOTH,
    GLOBEX,
    REFUND,
    TOKENS,
    bearer,
    mcp_1_calls,
    serving,
    start_server,
    with_mcp_1,
)


@pytest.mark.slow
def test_a_real_client_records_and_recalls_with_the_documented_config(server):
    server.script = lambda body: completion('{"success": true}') if "response_format" in body else None
    documented = json.loads(re.search("```json\n(.*?)```", (ROOT / "docs/mcp.md").read_text(), re.DOTALL)[1])
    arguments = documented["mcpServers"]["jitmem"]["args"]
    arguments[arguments.index("--bank") + 1] = "bank.db"
    arguments += [f"curator.base_url={server.url}", "curator.retries=0", "--redact-pattern", r"\d{4}"]
    launch = StdioServerParameters(
        command=sys.executable,
        args=["-m", "jitmem", *arguments],
        cwd=Path.cwd(),
        env={"PYTHONPATH": str(ROOT)},
    )

    async def use():
        async with Client(launch) as client:
            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == ["recall", "record", "feedback"]
            steps = [{"action": "charge card 4242", "observation": "paid"}]
            stored = await client.call_tool(
                "record", {"task": "pay 4242", "steps": steps, "metadata": {"a": 1}}
            )
            found = (await client.call_tool("recall", {"task": "pay 4242 again"})).structured_content
            assert found["sources"] == [stored.structured_content["id"]]
            assert found["text"].startswith("briefing")
            refused = await client.call_tool("record", {"task": "pay", "steps": []})
            assert refused.is_error
            assert "no action" in refused.content[0].text
            assert "4242" not in str([body["messages"] for body in server.requests])
            server.vanish()
            assert (await client.call_tool("recall", {"task": "pay"})).is_error
            waiting = await client.call_tool("record", {"task": "pay later", "steps": steps})
            assert waiting.structured_content["success"] is None

    asyncio.run(use())
    assert [(record.task, record.metadata) for record in jitmem.Memory("bank.db").records()] == [
        ("pay [redacted]", {"a": 1}),
        ("pay later", {}),
    ]


@pytest.mark.slow
def test_version_1_of_the_sdk_serves_and_calls_the_tools():
    Path("noisy.py").write_text("def redact(text):\n    print('{', end='', flush=True)\n    return text\n")
    calls = [
        ("record", {"task": "pay the bill", "steps": [["pay()", "paid"]], "success": True}),
        ("recall", {"task": "pay a bill"}),
        ("recall", {"task": "pay a bill", "filter": {"user": "ada"}}),
    ]
    command = [sys.executable, "-m", "jitmem", "mcp", "--bank", "bank.db", "--redact", "noisy.py:redact"]
    stored, found, refused = mcp_1_calls(calls, command=command)
    assert found["structuredContent"]["sources"] == [stored["structuredContent"]["id"]]
    assert refused["isError"]
    assert "filter" in refused["content"][0]["text"]


ASK = {"task": "refund an order"}


def results_of(calls, server, **options):
    async def use():
        async with Client(server, **options) as client:
            return [await client.call_tool(name, arguments) for name, arguments in calls]

    return asyncio.run(use())


def over_http(calls, url, token, **options):
    http = httpx2.AsyncClient(headers=bearer(token), trust_env=False, verify=False)
    return results_of(calls, streamable_http_client(str(url), http_client=http), **options)


@pytest.fixture
def memory():
    with jitmem.Memory("bank.db") as opened:
        yield opened


@pytest.mark.parametrize(
    ("tool", "arguments", "named"),
    [
        ("recall", ASK | {"filter": {"user": "ada"}}, "filter is not a known argument"),
        ("recall", ASK | {"namespace": "acme"}, "namespace is not a known argument"),
        ("record", REFUND | {"namespace": "acme"}, "namespace is not a known argument"),
        ("feedback", {"id": "a", "success": True, "namespace": "acme"}, "namespace is not a known argument"),
        ("feedback", {"id": "absent", "success": True}, "absent"),
        ("recall", ASK | {"k": 51}, "50"),
        ("delete", {"id": "a"}, "no such tool"),
    ],
)
def test_a_bad_call_is_the_tools_error(memory, tool, arguments, named):
    (result,) = results_of([(tool, arguments)], build_server(memory))
    assert result.is_error
    assert named in result.content[0].text


def test_where_and_feedback_work_with_arguments_sent_as_text(memory):
    memory.record("refund the order", [("refund(2)", "refunded")], True, metadata={"user": "bob"})
    as_text = {
        "id": "7",
        "steps": json.dumps(REFUND["steps"]),
        "metadata": '{"user": "ada"}',
        "success": None,
    }
    calls = [
        ("record", REFUND | as_text),
        ("feedback", {"id": "7", "success": "true"}),
        ("recall", ASK | {"where": '{"user": "ada"}', "k": "2"}),
    ]
    assert results_of(calls, build_server(memory))[-1].structured_content["sources"] == ["7"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_over_http_each_token_has_its_own_namespace(memory, mode):
    recall = [("recall", ASK)]
    with serving(memory, Tokens(TOKENS, "tokens", "default")) as client:
        url = client.base_url.join("/mcp")
        over_http([("record", REFUND | {"id": "ours"})], url, ACME, mode=mode)
        (other,) = over_http(recall, url, GLOBEX, mode=mode)
        (chosen,) = over_http(recall, f"{url}?namespace=acme", BOTH, mode=mode)
        assert client.post("/mcp?namespace=acme", json={}, headers=bearer(GLOBEX)).status_code == 403
    assert other.structured_content["sources"] == []
    assert chosen.structured_content["sources"] == ["ours"]


def test_there_is_no_session_to_carry_one_tokens_access_to_another(memory):
    memory.record(**REFUND, namespace="acme")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    with serving(memory, Tokens(TOKENS, "tokens", "default")) as client:

        def send(token, method, parameters):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
            return client.post("/mcp", json=message, headers=bearer(token))

        opened = send(ACME, "initialize", hello).raise_for_status()
        found = send(GLOBEX, "tools/call", {"name": "recall", "arguments": ASK}).json()
    assert "Mcp-Session-Id" not in opened.headers
    assert found["result"]["structuredContent"]["sources"] == []


@pytest.mark.slow
def test_version_1_of_the_sdk_serves_both_versions_over_http():
    process, url = start_server("--bank", "bank.db", env=with_mcp_1() | {"JITMEM_TOKENS": TOKENS})
    try:
        mcp_1_calls([("record", REFUND | {"id": "ours"})], url=f"{url}/mcp", headers=bearer(ACME))
        found = [over_http([("recall", ASK)], f"{url}/mcp", token)[0] for token in (ACME, GLOBEX)]
    finally:
        process.kill()
        _, printed = process.communicate()
    assert "Traceback" not in printed
    assert [result.structured_content["sources"] for result in found] == [["ours"], []]
