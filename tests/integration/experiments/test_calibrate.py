"""Through the command, against scripted executors built to want some amount of memory."""

import json
import re
from pathlib import Path

import pytest

import jitmem
from tests.support import quiz
from tests.support.helpers import cli, rows
from tests.support.server import completion, prompt_of, role_of

SMALL = [
    "calibrate={k: 1, words: 5, margin: 15, selection_tasks: 20, fresh_tasks: 40, metric: score}",
    "out=out",
]


@pytest.fixture
def shopping(settings, shop):
    env = ["env.name=webshop", f"env.data={shop}"]
    jitmem.collect(jitmem.load_config(*env, "env.limit=12", "executor.model=scripted:shopper", "out=pool"))
    return [*settings, *env, "memory.init=pool", "env.max_steps=3", "executor.patience=1", *SMALL]


def wanting(likes):
    """An executor that shops while its briefing has a length that it likes, and otherwise gives up."""

    def script(body):
        prompt, role = prompt_of(body), role_of(body)
        notes = re.search(r"earlier tasks:(.*)This is step", prompt, re.DOTALL)
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": 5}
        if role == "curator":
            return completion("word " * 30, usage=usage)
        if role == "executor" and not likes(len(notes[1].split()) if notes else 0):
            return completion("I give up.", usage=usage)
        return None

    return script


def findings():
    return json.loads(Path("out/calibration.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("likes", "choice", "words", "said"),
    [
        (lambda words: words == 0, "none", 0, "Memory does not help"),
        (lambda words: 0 < words < 10, "curated-k1-5-words", 5, "Memory helps"),
        (lambda words: words > 50, "raw-k1", None, "Memory helps"),
    ],
)
def test_calibrate_picks_what_the_executor_wants_and_eval_takes_the_result(
    shopping, server, likes, choice, words, said
):
    server.script = wanting(likes)
    done = cli("calibrate", *shopping)
    assert done.exit_code == 0
    assert said in done.stdout
    assert f"Choose {choice}," in done.stdout
    played = {
        stage: {
            row["task_id"] for path in Path("out").glob(f"*/{stage}-*/episodes.jsonl") for row in rows(path)
        }
        for stage in ("selection", "fresh")
    }
    assert len(played["selection"]) == 20
    assert not played["selection"] & played["fresh"]
    assert min(map(int, played["selection"] | played["fresh"])) >= 1500
    server.requests.clear()
    assert cli("calibrate", *shopping).stdout == done.stdout
    assert not server.requests
    assert cli("eval", "out/calibrated.yaml", "env.limit=2", "seeds=0").exit_code == 0
    for row in rows("runs/eval/episodes.jsonl"):
        assert int(row["task_id"]) < 500
        assert likes(len(row["payload"].split()))
        assert words in (None, len(row["payload"].split()))


@pytest.mark.slow
def test_a_calibration_paused_by_its_budget_resumes_and_says_that_its_sample_is_too_small(shopping):
    few = [*shopping, "env.limit=8", "calibrate.margin=3"]
    stopped = cli("calibrate", *few, "budget_tokens=9000")
    assert stopped.exit_code == 3
    assert "is spent" in stopped.output
    assert not Path("out/calibrated.yaml").exists()
    done = cli("calibrate", *few)
    assert "too small to tell whether memory helps" in done.stdout
    assert "only the best guess" in done.stdout
    assert not findings()["shown"]
    assert "limit" not in Path("out/calibrated.yaml").read_text()


def test_with_no_pool_calibrate_collects_one_on_other_tasks(games):
    done = cli("calibrate", f"env.data={games}", "executor.model=scripted:searcher", "env.limit=24", *SMALL)
    assert done.exit_code == 0
    assert "only raw trajectories were tried" in done.stdout
    assert "a script" in done.stdout
    pooled = {row["task_id"] for row in rows("out/pool/episodes.jsonl")}
    tried = [row for path in Path("out").glob("raw-k1/*/episodes.jsonl") for row in rows(path)]
    assert len(pooled) == 8
    assert all(row["task_id"] not in pooled >= set(row["retrieved"]) for row in tried)


@pytest.mark.parametrize("choice", ["calibrate.split=test", "env.split=train", "env.split=all"])
def test_calibrate_stays_off_the_test_split(shopping, server, choice):
    done = cli("calibrate", *shopping, choice)
    assert done.exit_code == 2
    assert "test split" in done.output
    assert not server.requests


def test_a_task_whose_simulated_user_was_refused_is_left_out_for_every_setting(server):
    def script(body):
        prompt = prompt_of(body)
        is_spoiled = re.search(r"Your task: question \d*[05]\b", prompt) and "earlier tasks" in prompt
        action = "spoil" if is_spoiled else "yes"
        return None if role_of(body) == "check" else completion(f"<action>{action}</action>")

    server.script = script
    models = ["executor.model=vllm:m", f"executor.base_url={server.url}"]
    sizes = "calibrate={k: 1, pool_tasks: 2, selection_tasks: 12, fresh_tasks: 4}"
    done = cli("calibrate", f"env.name={quiz.HERE}:Quiz", *models, sizes, "out=out")
    assert done.exit_code == 0, done.output
    spoiled = sum(row["score"] is None for row in rows("out/raw-k1/selection-0-12/episodes.jsonl"))
    races = [setting["selection"] for setting in findings()["settings"].values()]
    assert spoiled > 0
    assert [(race["tasks"], race["result"]) for race in races] == [(12 - spoiled, 1)] * 2
    assert "left out for every setting" in done.stdout
