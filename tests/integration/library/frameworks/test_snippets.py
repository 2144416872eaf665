"""Each snippet of docs/frameworks.md, as the page has it."""

import asyncio
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import jitmem
from tests.support.helpers import ROOT
from tests.support.server import completion
from tests.support.tool_model import KEY, calls, in_turn

PAGE = (ROOT / "docs/frameworks.md").read_text()
SNIPPETS = dict(re.findall(r"^## (.*)\n\n```python\n((?s:.*?))```", PAGE, re.MULTILINE))
BRIEFING = "Call refund at once."


@pytest.fixture
def event_loop_of_a_new_program():
    """`run_sync` uses the thread's loop, which other tests may have closed."""
    with asyncio.Runner() as runner:
        runner.get_loop()
        yield


@pytest.mark.slow
@pytest.mark.usefixtures("event_loop_of_a_new_program")
@pytest.mark.parametrize(
    "name", ["OpenAI Agents SDK", "LangChain and LangGraph", "pydantic-ai", "smolagents"]
)
def test_a_snippet_records_its_run_and_is_briefed_the_next_time(name, server):
    answer = calls(("final_answer", {"answer": "Done."})) if name == "smolagents" else "Done."
    agent = in_turn(*[calls(("refund", {"order": 1042})), answer] * 2)

    def model(body):
        if body.get("tools"):
            return agent(body)
        is_judge = "Decide whether" in json.dumps(body)
        return completion('{"reason": "Refunded.", "success": true}' if is_judge else BRIEFING)

    server.script = model
    beginning = re.search("```python\n(.*?)```", PAGE, re.DOTALL)[1]
    Path("snippet.py").write_text(f"{beginning}\n{SNIPPETS[name]}")
    for _ in range(2):
        runpy.run_path("snippet.py")["memory"].close()

    briefed = [BRIEFING in json.dumps(body) for body in server.requests if body.get("tools")]
    assert briefed == [False, False, True, True]
    first, second = jitmem.Memory("bank.db").records()
    assert second.success
    assert second.steps == first.steps
    assert (second.opening, len(second.steps)) == ("", 2)
    assert second.steps[0].action == 'refund({"order": 1042})'
    assert second.steps[0].observation == "Order 1042 is refunded."
    assert "Done." in second.steps[1].action
    bank = b"".join(path.read_bytes() for path in Path().glob("bank.db*"))
    assert BRIEFING.encode() not in bank
    assert KEY.encode() not in bank


def test_recording_imports_no_framework():
    program = """
import sys, jitmem
jitmem.Memory("bank.db").record("Wave", {"messages": [("user", "Wave"), ("ai", "Hello")]}, True)
print({"agents", "langchain_core", "langgraph", "openai", "pydantic_ai", "smolagents"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
