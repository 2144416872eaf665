"""The user's own benchmark, method, retriever, rewrite, agent and reward, in grids and in calibration."""

import asyncio
import json
import re
import sys
from pathlib import Path

import pytest

import jitmem
from jitmem.errors import InputError
from jitmem.types import AgentResult, Reply, Step, Usage
from tests.support import quiz
from tests.support.helpers import ROOT, cli, rows
from tests.support.training import steps

QUIZ = f"env.name={quiz.HERE}:Quiz"
AGENT = f"agent.function={quiz.HERE}:needsBriefing"
SMALL = "calibrate={k: [1, 2], selection_tasks: 6, fresh_tasks: 6, pool_tasks: 4}"
GRID = {
    "out": "out",
    "env.limit": 6,
    "grid": {
        "pools": {"p": {"env.limit": 4}},
        "variants": {"none": {"memory.method": "none"}, "rag": {"memory.method": "rag", "pool": "p"}},
    },
}


class CountingAgent:
    """Wins where it has a briefing, and notes how it was called."""

    def __init__(self):
        self.played, self.loops, self.crowds = [], set(), [0]

    async def __call__(self, task, briefing):
        self.loops.add(asyncio.get_running_loop())
        self.crowds.append(self.crowds[-1] + 1)
        await asyncio.sleep(0.05)
        self.crowds.append(self.crowds[-1] - 1)
        self.played.append(task.id)
        won = bool(briefing) or task.id.startswith("train")
        return AgentResult([Step("answer", "heard")], float(won), usage=Usage(1, 100, 0))


def rates(result):
    return {row["run"]: row["success_rate"] for row in result.comparison.rows}


def test_a_passed_agent_plays_every_cell_on_the_callers_loop_within_the_strictest_limit():
    agent = CountingAgent()

    async def main():
        strict = "grid.variants.rag.agent.concurrency=2"
        return await jitmem.agrid(
            GRID, strict, benchmark=quiz.Quiz(), agent=agent
        ), asyncio.get_running_loop()

    result, loop = asyncio.run(main())
    assert result.complete
    assert rates(result) == {"none": 0, "rag": 1}
    assert list(result.runs) == [f"quiz/agent/{name}" for name in ("pools/p", "none", "rag")]
    assert max(agent.crowds) == 2
    assert agent.loops == {loop}
    assert "Against none" in str(result)


def test_a_budget_stops_an_agents_cells_at_the_same_task_and_a_resume_repeats_nothing():
    agent = CountingAgent()
    stopped = jitmem.grid(GRID, QUIZ, "budget_tokens=1000", agent=agent)
    assert not stopped.complete
    assert "budget_tokens=1000 is spent" in stopped.errors[0]
    assert [row["scored"] for row in stopped.comparison.rows] == [3, 3]
    assert jitmem.grid(GRID, QUIZ, agent=agent).complete
    assert len(agent.played) == 4 + 2 * 6


def test_a_passed_object_gives_way_to_a_variants_own_setting():
    class Curator:
        async def complete(self, request):
            return Reply("advice")

    variants = {"grid.variants": {"mine": {}, "curated": {"memory.method": "jitmem", "memory.k": 0}}}
    objects = {"method": quiz.Hint, "models": {"curator": Curator()}, "agent": quiz.needsBriefing}
    result = jitmem.grid(GRID, variants, QUIZ, "env.limit=1", only="none,mine,curated", **objects)
    briefings = {episode["run"]: episode["payload"] for episode in result.comparison.episodes}
    assert briefings == {"none": "", "mine": "hint for k=3", "curated": "advice"}


def test_settings_that_are_already_loaded_are_refused_with_what_to_pass():
    with pytest.raises(InputError, match="YAML files"):
        jitmem.grid(jitmem.load_config())


def test_named_code_works_as_a_grids_values_with_no_executor_model():
    Path("grid.yaml").write_text(json.dumps(GRID))
    own = f"{{like: rag, memory.retriever: '{quiz.HERE}:lastFirst', memory.rewrite: '{quiz.HERE}:onlyOne'}}"
    settings = ["grid.yaml", QUIZ, AGENT, f"grid.variants.own={own}", "memory.frozen=false"]
    settings.append(f"grid.variants.hint.memory.method={quiz.HERE}:Hint")
    planned = cli("grid", *settings, "--dry-run")
    assert planned.exit_code == 0, planned.output
    done = cli("grid", *settings)
    assert done.exit_code == 0, done.output
    (group,) = Path("out").glob("quiz-*/needsbriefing-*")
    last = rows(group / "pools/p/episodes.jsonl")[-1]["task_id"]
    assert [row["retrieved"] for row in rows(group / "own/episodes.jsonl")] == [[last]] * 6
    assert {row["payload"] for row in rows(group / "hint/episodes.jsonl")} == {"hint for k=3"}


@pytest.mark.slow
def test_programs_are_compared_as_a_grids_executors():
    Path("agent.py").write_text(
        "import json, sys\njson.load(sys.stdin)\n"
        "print(json.dumps({'steps': [{'action': 'a', 'observation': 'b'}], 'score': int(sys.argv[1])}))"
    )
    programs = {
        f"scores-{score}": {"agent.command": f"{sys.executable} agent.py {score}"} for score in (0, 1)
    }
    result = jitmem.grid(GRID, QUIZ, {"grid.executors": programs}, "env.limit=2", only=["none"])
    assert [row["success_rate"] for row in result.comparison.rows] == [0, 1]


@pytest.mark.slow
def test_a_grid_trains_for_a_passed_agent_with_a_passed_reward(curator):
    def brevity(briefing, episodes):
        return {"brevity": -len(briefing) / 100}

    training = {
        "curator": {"model": f"hf:{curator}", "max_tokens": 3, "device": "cpu"},
        "prompts": ROOT / "jitmem/prompts/tiny",
        "train": {"steps": 1, "tasks_per_step": 2, "group_size": 2, "warmup_steps": 0},
        "grid.curators.c.pool": "p",
        "grid.variants.trained": {"curator.model": "trained:c", "pool": "p"},
    }
    result = jitmem.grid(GRID, training, QUIZ, only="trained", agent=CountingAgent(), reward=brevity)
    assert result.complete
    (trained,) = Path("out").glob("*/agent/curators/c@seed0")
    assert steps(trained)[0]["terms"]["brevity"] < 0


def findings():
    return json.loads(Path("out/calibration.json").read_text())


@pytest.mark.slow
def test_calibration_tries_the_users_own_method_with_their_agent_and_resumes_after_its_budget():
    settings = [QUIZ, AGENT, f"memory.method={quiz.HERE}:Hint", SMALL, "out=out"]
    assert cli("calibrate", *settings, "--dry-run").exit_code == 0
    assert cli("calibrate", *settings, "budget_tokens=900").exit_code == 3
    done = cli("calibrate", *settings)
    assert done.exit_code == 0, done.output
    assert re.fullmatch(r"none hint-\w{6}-k1 hint-\w{6}-k2", " ".join(findings()["settings"]))
    assert cli("eval", "out/calibrated.yaml", "env.limit=1").exit_code == 0
    assert rows("runs/eval/episodes.jsonl")[0]["payload"].startswith("hint for k=")


@pytest.mark.slow
def test_calibration_retrieves_and_rewrites_with_the_users_code():
    own = [f"memory.retriever={quiz.HERE}:lastFirst", f"memory.rewrite={quiz.HERE}:onlyOne"]
    done = cli("calibrate", QUIZ, AGENT, *own, SMALL, "out=out")
    assert done.exit_code == 0, done.output
    last = rows("out/pool/episodes.jsonl")
    last = [row["task_id"] for row in last if row["success"]][-1]
    assert [row["retrieved"] for row in rows("out/raw-k2/selection-0-6/episodes.jsonl")] == [[last]] * 6
