import asyncio
import json
import re
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

import jitmem
from tests.support.helpers import ROOT
from tests.support.server import completion
from tests.support.serving import mcp_1_calls


@pytest.mark.slow
def test_a_real_client_records_and_recalls_with_the_documented_config(server):
    server.script = lambda body: completion('{"success": true}') if "response_format" in body else None
    documented = json.loads(re.search("```json\n(.*?)```", (ROOT / "docs/mcp.md").read_text(), re.DOTALL)[1])
    arguments = documented["mcpServers"]["jitmem"]["args"]
    arguments[arguments.index("--bank") + 1] = "bank.db"
    arguments += [f"curator.base_url={server.url}", "curator.retries=0", "--redact-pattern", r"\d{4}"]
    launch = StdioServerParameters(command=sys.executable, args=["-m", "jitmem", *arguments], cwd=Path.cwd())

    async def use():
        async with Client(launch) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["recall", "record"]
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
