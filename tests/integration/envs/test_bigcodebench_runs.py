"""Made-up BigCodeBench tasks through every command, with a model on loopback and the tests in the sandbox."""

import json
from pathlib import Path

import pytest

import jitmem
from jitmem.envs.bigcodebench import grading
from jitmem.errors import InputError
from jitmem.memory.methods import _METHODS
from tests.support import tiny
from tests.support.coding import HARD, TRAIN, code_for, problem, programmer, write_problems
from tests.support.helpers import ROOT, cli, evaluate, rows, script
from tests.support.sandboxes import bare_python, needs_bubblewrap
from tests.support.server import completion, prompt_of

pytestmark = needs_bubblewrap

DATA = ["env.name=bigcodebench", "env.data=tasks.jsonl"]
BARE = "env.options.python=bare/bin/python"
ALONE = "memory.method=none"


@pytest.fixture(autouse=True)
def tasks(isolated, tmp_path):
    bare_python(tmp_path / "bare")
    write_problems("tasks.jsonl", map(problem, TRAIN + HARD))


@pytest.fixture
def models(server):
    server.script = programmer
    roles = ("executor", "curator")
    return [
        *(f"{role}.model=vllm:{role}" for role in roles),
        *(f"{role}.base_url={server.url}" for role in roles),
    ]


@pytest.fixture
def served(models):
    return [*DATA, BARE, *models, "seeds=0", "out=run"]


@pytest.fixture
def doctor(monkeypatch):
    """What it prints of this benchmark. Loading the others would take seconds."""
    monkeypatch.setattr(jitmem.envs, "_BENCHMARKS", {"bigcodebench": jitmem.envs._BENCHMARKS["bigcodebench"]})
    return lambda *settings: cli("doctor", *DATA, *settings).output


def scores(result):
    return {int(row["task_id"].partition("/")[2]): row["score"] for row in result.episodes}


def assert_nothing_hidden_got_out(server, *folders):
    stored = b"".join(path.read_bytes() for out in folders for path in Path(out).rglob("*") if path.is_file())
    for hidden in ("SECRET", "AssertionError", "Traceback"):
        assert hidden not in json.dumps(server.requests)
        assert hidden.encode() not in stored


def test_one_greedy_turn_is_scored_and_only_its_code_is_the_action(served, server):
    result = evaluate(*served, ALONE)
    assert scores(result) == {13: 1, 15: 0}
    [step] = next(row["steps"] for row in result.episodes if row["success"])
    assert (step["action"], step["observation"]) == (code_for(13), "")
    assert "Here you are" in step["reasoning"]
    asked = server.requests[-1]
    assert (asked["temperature"], asked["max_completion_tokens"]) == (0, 1280)
    assert [message["role"] for message in asked["messages"]] == ["user"]
    notes = " ".join(result.summary["notes"])
    assert "partial: it has 2 of the 148 tasks" in notes
    assert "not the pinned interpreter" in notes


def test_a_reply_that_was_cut_off_is_still_tested(served, server):
    server.script = lambda body: completion(f"```python\n{code_for(13)}\nprint(task_", finish="length")
    assert scores(evaluate(*served, ALONE)) == {13: 1, 15: 0}


def test_a_prefilled_reply_is_read_up_to_its_closing_fence(served, server):
    server.script = lambda body: completion(f"{code_for(13)}\n```\nimport os\na = 1\nb = 2\n")
    assert (
        scores(evaluate(*served, ALONE, "env.options.prefill=true", "env.options.prompt=complete"))[13] == 1
    )
    assert server.requests[-1]["messages"][-1]["content"].endswith("```python")


@pytest.mark.parametrize("method", _METHODS)
def test_no_method_is_shown_a_test_a_solution_or_a_traceback(method, served, server):
    result = evaluate(*served, f"memory.method={method}", "env.split=train", "env.limit=3", "batch_size=2")
    assert result.complete
    shown_code = [body for body in server.requests if "math.floor(x +" in prompt_of(body)]
    assert bool(shown_code) == (method != "none")
    assert_nothing_hidden_got_out(server, "run")


def test_a_pool_is_tested_frozen_with_the_tiny_prompts_and_reported(served, server):
    assert cli("collect", *served, "out=pool").exit_code == 0
    frozen = ["memory.init=pool", "memory.frozen=true", f"prompts={ROOT}/jitmem/prompts/tiny"]
    evaluate(*served, *frozen)
    evaluate(*served, ALONE, "out=none")
    assert any(
        code_for(2) in prompt and prompt.endswith("Hint:") for prompt in map(prompt_of, server.requests)
    )
    assert "The data is partial" in cli("compare", "none", "run").output
    assert cli("report", "none", "run", "--output", "run/report.html").exit_code == 0
    assert_nothing_hidden_got_out(server, "pool", "run")


def test_there_is_no_expert(served):
    with pytest.raises(InputError, match="no scripted:expert"):
        jitmem.collect(jitmem.load_config(*DATA, BARE, "executor.model=scripted:expert", "out=run"))
    assert not Path("run/bank.db").exists() or b"SECRET" not in Path("run/bank.db").read_bytes()


def test_a_task_that_cannot_run_is_refused_before_any_call_or_left_out(served, server):
    write_problems("tasks.jsonl", [problem(13), problem(17, imports="math, absent_package")])
    with pytest.raises(InputError, match=r"BigCodeBench/17 needs absent_package\..*only_runnable=true"):
        evaluate(*served, ALONE)
    assert server.requests == []
    result = evaluate(*served, ALONE, "env.options.only_runnable=true")
    assert scores(result) == {13: 1}
    assert "With env.options.only_runnable, 1 of 2 tasks are left out." in result.summary["notes"]


def test_jitmems_own_packages_do_not_stand_in_for_the_pinned_ones(models):
    write_problems("tasks.jsonl", [problem(13, imports="math, numpy")])
    with pytest.raises(InputError, match=r"needs numpy\. Build .* `jitmem data get bigcodebench"):
        evaluate(*DATA, *models, ALONE)


def test_a_loss_that_even_the_canonical_solution_has_is_marked(served):
    write_problems("tasks.jsonl", [problem(1), problem(15) | {"canonical_solution": "    return 0"}])
    result = evaluate(*served, ALONE, "env.split=full")
    marks = {row["task_id"]: row["metrics"]["lost_as_unsolvable"] for row in result.episodes}
    assert marks == {"BigCodeBench/1": 0, "BigCodeBench/15": 1}
    assert result.success_rate == 0


def test_known_unsolvable_tasks_are_named_or_left_out(served):
    write_problems("tasks.jsonl", [problem(13), problem(101)])
    assert "these tasks of the split: 101." in " ".join(evaluate(*served, ALONE).summary["notes"])
    assert scores(evaluate(*served, ALONE, "env.options.only_solvable=true", "out=other")) == {13: 1}


def test_another_environment_stops_a_resume_and_is_flagged_in_a_comparison(served, monkeypatch):
    evaluate(*served, ALONE)
    evaluate(*served, ALONE, "env.options.workers=1")
    monkeypatch.setattr(grading.Grader, "software", {"python": "3.10.1", "packages": {}})
    with pytest.raises(InputError, match=r"environment: Python 3\..* then, Python 3\.10\.1 "):
        evaluate(*served, ALONE)
    evaluate(*served, ALONE, "out=other")
    assert "differs from run: environment" in " ".join(cli("compare", "run", "other").output.split())


def test_a_changed_test_stops_a_resume(served):
    evaluate(*served, ALONE)
    Path("tasks.jsonl").write_text(Path("tasks.jsonl").read_text().replace("1.5", "1.25"))
    with pytest.raises(InputError, match="hash of data"):
        evaluate(*served, ALONE)


def test_without_a_sandbox_the_run_is_refused_unless_the_user_says_so(served, server, doctor, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=r"env\.options\.sandbox=none"):
        evaluate(*served, ALONE)
    assert server.requests == []
    assert "PROBLEM bigcodebench sandbox" in doctor(BARE)
    result = evaluate(*served, ALONE, "env.options.sandbox=none")
    assert scores(result) == {13: 1, 15: 0}
    assert "The model's code ran with no sandbox." in result.summary["notes"]


def test_doctor_says_that_the_interpreter_is_not_built(doctor):
    printed = doctor()
    assert "PROBLEM bigcodebench interpreter: The pinned one is not built" in printed
    assert "ok      bigcodebench sandbox" in printed


def test_a_dry_run_assumes_replies_as_long_as_programs(served, server):
    done = cli("eval", *served, ALONE, "executor.prices={input: 1, output: 1}", "--dry-run")
    assert "300 to 1,400" in done.output
    assert server.requests == []


def test_recorded_answers_become_a_pool():
    write_problems(
        "samples.jsonl", [{"task_id": f"BigCodeBench/{n}", "raw_solution": code_for(n)} for n in (0, 1)]
    )
    script("replay_bigcodebench.py", "samples.jsonl", *DATA, BARE, "out=pool")
    assert {row["task_id"]: row["score"] for row in rows("pool/episodes.jsonl")} == {
        "BigCodeBench/0": 1,
        "BigCodeBench/1": 0,
    }


@pytest.mark.slow
def test_calibrate_finds_that_memory_does_not_help_an_executor_that_ignores_it(served):
    write_problems("tasks.jsonl", map(problem, range(13)))
    small = "calibrate={k: 1, words: 5, pool_tasks: 3, selection_tasks: 4, fresh_tasks: 6}"
    done = cli("calibrate", *served, small)
    assert json.loads(Path("run/calibration.json").read_text())["choice"] == "none", done.output


@pytest.mark.slow
def test_a_curator_trains_on_the_tests_verdicts(served, server, tmp_path):
    jitmem.collect(jitmem.load_config(*served, "out=pool"))
    curator = tiny.make_model(tmp_path / "tiny", ["add", "round"])
    executor = ["executor.model=vllm:executor", f"executor.base_url={server.url}"]
    training = [
        f"curator.model=hf:{curator}",
        "curator.max_tokens=3",
        "curator.device=cpu",
        "train.bank=pool",
    ]
    one_step = ["train.steps=1", "train.tasks_per_step=4", "train.group_size=2", "train.warmup_steps=0"]
    recipe = ROOT / "train/bigcodebench.yaml"
    jitmem.train_curator(
        jitmem.load_config(recipe, *DATA, BARE, *executor, *training, *one_step, "out=trained")
    )
    rollouts = list(jitmem.read_rollouts("trained"))
    assert {row.task_id for row in rollouts if row.reward == 0} == {"BigCodeBench/1"}
    assert {row.reward for row in rollouts} == {0, 1}
    assert "SECRET" not in repr(rollouts)
    assert_nothing_hidden_got_out(server, "trained")
