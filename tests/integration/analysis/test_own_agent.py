"""Comparing runs that a user's own agent played."""

import json
from pathlib import Path

import pytest

import jitmem
from tests.support.helpers import cli

AGENT = """
from jitmem.types import AgentResult

def run(task, briefing):
    metrics = {"words": len(task.description.split())} if "card" in task.description else {}
    return AgentResult([("answer", "done")], float("lost" in task.description), metrics=metrics)
"""
TASKS = ["I lost my card", "my card broke", "a refund", "lost it"]


@pytest.fixture
def evaluate():
    Path("agent.py").write_text(AGENT)
    Path("tasks.jsonl").write_text(
        "".join(json.dumps({"task": task, "split": "test"}) + "\n" for task in TASKS)
    )
    common = ["env.name=dataset", "env.data=tasks.jsonl", "agent.function=agent.py:run", "seeds=0"]

    def run(out, *settings):
        done = cli("eval", *common, "executor.prices={input: 1, output: 1}", f"out={out}", *settings)
        assert done.exit_code == 0, done.output
        return done

    return run


def test_the_agent_names_the_executor_and_its_unknown_cost_stays_unknown(evaluate):
    assert "words 3.5 2 of 4" in " ".join(evaluate("none", "memory.method=none").output.split())
    evaluate("rag", "memory.method=rag")
    comparison = jitmem.compare("none", "rag")
    row = comparison.rows[1]
    assert (row["executor"], row["success_rate"], row["dollars_per_task"]) == ("agent:run", 0.5, None)
    assert row["metrics"] == {"words": {"mean": 3.5, "std": None, "episodes": 2}}
    assert "did not return its usage" in " ".join(row["flags"])
    assert "Not like for like" not in " ".join(row["flags"])
    assert r"\multicolumn{1}{c}{agent:run}" in comparison.render("paper")


def test_an_agent_that_was_edited_between_two_runs_is_flagged(evaluate):
    evaluate("before", "memory.method=none")
    Path("agent.py").write_text(f"{AGENT}\nMODEL = 'another'\n")
    evaluate("after", "memory.method=none")
    assert "Not like for like" in jitmem.compare("before", "after").rows[1]["flags"][0]
