"""Training with terms in the reward, and the rollouts that it keeps."""

import gzip
import json
import os
import shutil
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from statistics import fmean, stdev

import pytest

import jitmem
from jitmem.errors import InputError
from jitmem.types import AgentResult, Usage
from tests.support.helpers import cli
from tests.support.training import steps, summary, train

SECRET = "only-for-the-grader"
TERMS = """
def terms(briefing, episodes):
    if briefing.startswith("drawer"):
        raise KeyError("drawer")
    return {"opens_with_it": 0.25} if briefing.startswith(episodes[0].trajectory.task.data["answer"]) else {}
"""


def look(task, briefing):
    """Looks in the places that the briefing names, and with no briefing at all, in the right one."""
    places = briefing.split() if task.data["briefed"] else [task.data["answer"]]
    taken = [(f"look in the {place}", "Done.") for place in places] or [("give up", "Done.")]
    metrics = {"score": 7, "loss": len(places)}
    return AgentResult(taken, task.data["answer"] in places, metrics=metrics, usage=Usage(1, 90, 10))


def write_tasks(path, briefed):
    tasks = [
        {"task": f"Find the milk of day {day}.", "split": "train", "answer": "fridge", "briefed": briefed}
        for day in range(40)
    ]
    path.write_text("".join(json.dumps(task | {"note": SECRET}) + "\n" for task in tasks))
    return ["env.name=dataset", f"env.data={path}"]


@pytest.fixture(scope="module")
def own(tmp_path_factory, curator):
    """The settings of a run with the agent `look`, on a file of tasks."""
    folder = tmp_path_factory.mktemp("own")
    jitmem.collect(
        jitmem.load_config(*write_tasks(folder / "past.jsonl", False), f"out={folder}/pool"), agent=look
    )
    return [
        *write_tasks(folder / "tasks.jsonl", True),
        f"train.bank={folder}/pool",
        "memory.k=1",
        f"curator={{model: 'hf:{curator}', device: cpu, max_tokens: 6}}",
        "train={steps: 2, tasks_per_step: 4, group_size: 4, warmup_steps: 0, validation_tasks: 8}",
    ]


@pytest.fixture(scope="module")
def shaped(own, tmp_path_factory):
    """The folder of a finished run with every kind of term, some failures, and scaled advantages."""
    folder = tmp_path_factory.mktemp("shaped")
    (folder / "terms.py").write_text(TERMS)
    reward = {"payload_tokens": -0.3, "executor_tokens": -0.001, "steps": -0.02}
    result = train(
        *own,
        {"train.reward": reward | {"function": f"{folder}/terms.py:terms"}},
        "train={steps: 4, validate_every: 1, episodes_per_payload: 2, max_errors: 0.9, learning_rate: 0.01}",
        "train.trl.scale_rewards=group",
        f"out={folder}/out",
        agent=look,
    )
    assert result.complete
    return result.out


def kept(out, phase="step"):
    return [row for row in jitmem.read_rollouts(out) if row.phase == phase]


def test_every_briefing_is_kept_with_its_task_sources_and_episodes(shaped):
    rows = kept(shaped)
    assert [(row.step, row.group) for row in rows] == [
        (step, group) for step in range(1, 5) for group in range(4) for _ in range(4)
    ]
    for row in rows:
        assert row.task.startswith("Find the milk")
        assert len(row.sources) == len(row.retrieved) == 1
        assert [episode.trajectory.task.id for episode in row.episodes] == [row.task_id] * 2
        assert row.score == ("fridge" in row.briefing)
        assert row.briefing == "" or row.briefing.split()[0] in row.episodes[0].trajectory.steps[0].action
    for file in (shaped / "rollouts").iterdir():
        assert SECRET.encode() not in gzip.decompress(file.read_bytes())


def test_each_validation_keeps_the_same_tasks_in_the_same_order(shaped):
    rows = kept(shaped, "validation")
    assert [row.step for row in rows] == sorted([0, 1, 2, 3, 4] * 8)
    assert len({(row.group, row.task_id) for row in rows}) == 8
    assert {row.advantage for row in rows} == {None}


def test_the_terms_add_up_to_the_reward(shaped):
    rewarded = [row for row in jitmem.read_rollouts(shaped) if row.reward is not None]
    for row in rewarded:
        expected = {
            "score": row.score,
            "payload_tokens": -0.3 * row.payload_tokens,
            "executor_tokens": -0.1,
            "steps": -0.02 * max(len(row.briefing.split()), 1),
        }
        if row.briefing.startswith("fridge"):
            expected["opens_with_it"] = 0.25
        assert row.terms == pytest.approx(expected)
        assert row.reward == pytest.approx(sum(expected.values()))
    assert any("opens_with_it" in row.terms for row in rewarded)


def test_a_crash_leaves_its_briefing_unscored_and_its_episodes_scored(shaped):
    crashed = [row for row in kept(shaped) if row.briefing.startswith("drawer")]
    assert crashed == [row for row in kept(shaped) if row.reward is None]
    assert {row.advantage for row in crashed} == {None}
    assert {row.error for row in crashed} == {
        "The reward function raised KeyError: 'drawer' (terms.py, line 4)"
    }
    assert sum(row["unscored_briefings"] for row in steps(shaped)) == len(crashed)
    assert {row["scored"] for row in steps(shaped)} == {32}


def test_the_advantage_is_the_scaled_one_that_the_update_used(shaped):
    for _, group in groupby(kept(shaped), attrgetter("step", "group")):
        scored = [row for row in group if row.reward is not None]
        rewards = [row.reward for row in scored]
        spread = stdev(rewards) + 1e-4 if len(rewards) > 1 else 1
        expected = [(reward - fmean(rewards)) / spread for reward in rewards]
        assert [row.advantage for row in scored] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("phase", ["step", "validation"])
def test_rows_of_metrics_keep_the_score_the_reward_and_the_agents_metrics_apart(shaped, phase):
    for figures in steps(shaped, phase):
        rows = [row for row in kept(shaped, phase) if row.step == figures["step"]]
        assert figures["score"] == pytest.approx(fmean(row.score for row in rows))
        assert figures["reward"] == pytest.approx(fmean(row.reward for row in rows if row.reward is not None))
        assert sum(figures["terms"].values()) == pytest.approx(figures["reward"])
        assert figures["payload_tokens"] == pytest.approx(fmean(row.payload_tokens for row in rows))
        places = fmean(len(row.briefing.split()) for row in rows)
        assert figures["metrics"] == pytest.approx({"score": 7, "loss": places})


def test_the_summary_has_the_last_validation(shaped):
    validations = steps(shaped, "validation")
    for name in ("score", "reward"):
        assert summary(shaped)[name] == validations[-1][name]
    assert summary(shaped)["metrics"]["loss"]["mean"] == validations[-1]["metrics"]["loss"]


def test_the_best_goes_by_reward_and_a_masked_briefing_has_no_advantage(own):
    def steps_done():
        return len(list(Path("out/rollouts").glob("step-*")))

    def worse_and_worse(task, briefing):
        return AgentResult([("look", "Done.")], 1 / (1 + steps_done()))

    settings = ["train.validate_every=1", "train.trl.mask_truncated_completions=true", "out=out"]
    result = train(*own, *settings, agent=worse_and_worse, reward=lambda briefing, episodes: steps_done())
    assert result.summary["best"] == pytest.approx({"step": 2, "score": 1 / 3, "reward": 2 + 1 / 3})
    assert {row.payload_tokens for row in kept("out") if row.advantage is None} == {6}
    assert {row.advantage for row in kept("out") if row.payload_tokens < 6} == {0}


def test_a_resume_refuses_another_reward_but_not_another_timeout(shaped):
    same, function = shaped / "config.yaml", shaped.parent / "terms.py"
    assert train(same, "train.reward.timeout=5", agent=look).complete
    with pytest.raises(InputError, match=r"train\.reward\.steps: -0\.02 then, -0\.5 now"):
        train(same, "train.reward.steps=-0.5", agent=look)
    function.write_text(TERMS.replace("0.25", "0.5"))
    try:
        with pytest.raises(InputError, match="differs from this one"):
            train(same, agent=look)
    finally:
        function.write_text(TERMS)


def test_failures_of_the_function_count_toward_max_errors_and_show_no_key(own, shaped, monkeypatch):
    monkeypatch.setenv("GRADER_API_KEY", "sk-0123456789abcdef")

    async def grade(briefing, episodes):
        raise PermissionError(f"bad key {os.environ['GRADER_API_KEY']}")

    result = train(*own, "out=out", agent=look, reward=grade)
    assert result.summary["stopped"] == "errors"
    assert "raised PermissionError: bad key [key]" in result.summary["errors"][0]
    assert steps("out", "validation") == []

    # As if a job had been killed with steps done and no checkpoint, and its resume got less far.
    shutil.copytree(shaped / "rollouts", "out/rollouts")
    assert not train(*own, "out=out", agent=look, reward=grade).complete
    assert kept("out") == []


def test_an_agent_that_gives_no_usage_stops_a_cost_on_its_tokens(own):
    def silent(task, briefing):
        return AgentResult([("look", "Done.")], 1)

    with pytest.raises(InputError, match=r"usage=Usage\(calls"):
        train(*own, "train.reward.executor_tokens=-0.001", agent=silent)


def test_usage_that_goes_missing_later_leaves_only_its_briefing_unscored(own):
    def forgetful(task, briefing):
        result = look(task, briefing)
        is_late = Path("out/rollouts/step-00001.jsonl.gz").exists()
        return AgentResult(result.steps, result.score) if is_late and "drawer" in briefing else result

    settings = ["train={validation_tasks: 0, max_errors: 0.9}", "train.reward.executor_tokens=-0.001"]
    assert train(*own, *settings, "out=out", agent=forgetful).complete
    unscored = [row for row in kept("out") if row.reward is None]
    assert unscored == [row for row in kept("out") if row.step == 2 and "drawer" in row.briefing]
    assert "has no count" in unscored[0].error


@pytest.mark.parametrize("command", ["train", "launch"])
def test_a_function_that_cannot_load_is_refused_before_any_call(recipe, server, command):
    Path("terms.py").write_text("import absent_library")
    served = ["executor.model=vllm:m", f"executor.base_url={server.url}"]
    done = cli(command, *recipe, *served, "train.reward.function=terms.py:terms", "out=out")
    assert done.exit_code == 2
    assert "terms.py could not be loaded" in done.output
    assert server.requests == []
    assert not Path("out").exists()


@pytest.mark.slow
def test_the_reward_rises_for_an_own_agent_and_a_cost_on_tokens_shortens_its_briefings(own):
    settings = [
        *own,
        "curator.max_tokens=16",
        "train={steps: 18, tasks_per_step: 2, group_size: 16, learning_rate: 0.005, validation_tasks: 0}",
    ]
    train(*settings, "out=free", agent=look)
    train(*settings, "train.reward.payload_tokens=-0.06", "out=costly", agent=look)

    def at_the_end(out, name):
        return fmean(row[name] for row in steps(out)[-3:])

    for out in ("free", "costly"):
        assert at_the_end(out, "reward") > fmean(row["reward"] for row in steps(out)[:2]) + 0.2
    assert at_the_end("costly", "payload_tokens") < 0.75 * at_the_end("free", "payload_tokens")
    assert at_the_end("costly", "score") > 0.5
