"""`agent.command`: an agent in any language."""

import json
from pathlib import Path

import psutil
import pytest

from tests.support.helpers import cli, evaluate
from tests.support.own_agents import episodes_by_id, sums

RESULT = {"steps": [["add", "done"]], "score": 1}


@pytest.fixture
def one_task():
    return [*sums(4), "memory.method=none", "out=out"]


def with_script(settings, text, *more):
    Path("agent.sh").write_text(text)
    summary = evaluate(*settings, "agent.command=sh agent.sh", *more).summary
    return summary, episodes_by_id("out")["t1"]


def test_the_program_reads_the_task_and_its_result_is_kept(one_task):
    result = RESULT | {"score": 0.5, "success": True, "usage": {"input_tokens": 7, "output_tokens": 3}}
    summary, row = with_script(one_task, f"cat > request.json; echo '{json.dumps(result)}'")
    request = json.loads(Path("request.json").read_text())
    assert request["briefing"] == ""
    assert (request["task"]["id"], request["task"]["description"]) == ("t1", "Add 1 and 2")
    assert request["task"]["data"]["numbers"] == [1, 2]
    assert (row["score"], row["success"], row["steps"][0]["action"]) == (0.5, True, "add")
    used = summary["usage"]["executor"]
    assert (used["calls"], used["input_tokens"], used["cached_tokens"]) == (1, 7, None)


@pytest.mark.parametrize(
    "output",
    [
        json.dumps(RESULT, indent=2).replace("\n", "\r\n"),
        "\ufeff" + json.dumps(RESULT),
        f'starting\n{{"score": 0, "steps": []}}\n{json.dumps(RESULT)}\n{{"level": "info"}}\n{{bye\n\n',
        json.dumps({"steps": [{"action": "add"}], "score": 1, "metrics": None, "usage": None}, indent=0),
    ],
)
def test_the_result_is_found_among_logs_and_in_any_layout(one_task, output):
    Path("output").write_bytes(output.encode())
    assert with_script(one_task, "cat output")[1]["score"] == 1


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            f"echo '{json.dumps(RESULT)}'; echo out of disk >&2; exit 4",
            "status 4. It last printed: out of disk",
        ),
        ("kill -9 $$", "status -9"),
        ("echo hello", "printed no result"),
        ("""echo '{"steps": [], "score": NaN}'""", "score is 'nan'"),
        ("""echo '{"steps": [], "score": 1, "sucess": false}'""", "unknown field 'sucess'"),
        ("yes", "printed over"),
    ],
)
def test_a_failure_is_an_error_and_no_loss(one_task, script, message):
    row = with_script(one_task, script)[1]
    assert row["score"] is None
    assert message in row["error"]


def test_a_program_that_hangs_is_ended_with_its_children(one_task):
    row = with_script(one_task, "sleep 600 & echo $! > child; wait", "agent.timeout=0.5")[1]
    assert "no result in 0.5 seconds" in row["error"]
    child = int(Path("child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_a_resume_refuses_an_edited_script(one_task):
    with_script(one_task, f"echo '{json.dumps(RESULT)}'")
    Path("agent.sh").write_text("echo another")
    refused = cli("eval", *one_task, "agent.command=sh agent.sh")
    assert "file of agent.command" in " ".join(refused.output.split())
