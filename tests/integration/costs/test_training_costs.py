"""--dry-run's estimate for a training on a file of tasks, from a folder whose contents are known."""

from pathlib import Path

import pytest

from jitmem.models.card import Card
from tests.support.bills import calls_of, dry_run, episodes_in, priced
from tests.support.rollouts import store_training

GROUPS, GROUP_SIZE = 10, 8


@pytest.fixture
def training():
    Path("train.csv").write_text("task,answer,split\n" + "".join(f"task {n},yes,train\n" for n in range(30)))
    return [
        "train",
        *("env.name=dataset", "env.data=train.csv", "curator.model=hf:runs/start", "out=out"),
        *("executor.model=vllm:big", "executor.base_url=http://127.0.0.1:9/v1", *priced("executor")),
        *(f"train.tasks_per_step={GROUPS}", "train.steps=3", "train.validation_tasks=0"),
    ]


def store_steps(count, *, scored, played, saved):
    usage = {
        role: {"calls": calls, "input_tokens": 100 * calls, "output_tokens": calls}
        for role, calls in {"executor": played, "curator": GROUPS * GROUP_SIZE}.items()
    }
    row = {"kind": "step", "scored": scored, "errored": 0, "played": played, "usage": usage}
    store_training("out", [], [row | {"step": step} for step in range(1, count + 1)])
    store_curator(f"out/checkpoints/checkpoint-{saved}", saved)


def store_curator(folder, step):
    Path(folder).mkdir(parents=True)
    Card("hf:runs/start", step, {}, {}, []).write(Path(folder))


@pytest.mark.parametrize(
    ("settings", "fewest", "most"),
    [
        ([], 8, 8),
        (["train.stop_if_tied=3"], 3, 8),
        (["train.share_episodes=true"], 1, 8),
        (["train.stop_if_tied=3", "train.episodes_per_payload=2"], 6, 16),
    ],
)
def test_a_group_may_play_fewer_episodes_and_yet_writes_each_briefing_once(training, settings, fewest, most):
    estimate = dry_run(*training, *settings)
    assert episodes_in(estimate) == (3 * GROUPS * fewest, 3 * GROUPS * most)
    assert calls_of("executor", estimate) == episodes_in(estimate)
    assert calls_of("curator", estimate) == (3 * GROUPS * GROUP_SIZE,) * 2


@pytest.mark.parametrize(
    ("setting", "scored", "played"), [("train.stop_if_tied=2", 20, 20), ("train.share_episodes=true", 80, 10)]
)
def test_the_range_of_a_resume_holds_both_groups_that_stay_tied_and_groups_that_come_apart(
    training, setting, scored, played
):
    store_steps(2, scored=scored, played=played, saved=2)
    estimate = dry_run(*training, setting, "train.steps=102")
    assert f"the last {2 * played} episodes" in estimate
    fewest, most = calls_of("executor", estimate)
    assert fewest < 100 * played
    assert most > 100 * GROUPS * GROUP_SIZE
    fewest, most = calls_of("curator", estimate)
    assert fewest * most == pytest.approx((100 * GROUPS * GROUP_SIZE) ** 2, rel=0.02)


def test_an_extension_that_was_killed_before_its_last_checkpoint_is_not_finished(training):
    store_steps(3, scored=80, played=80, saved=1)
    store_curator("out/model", 1)
    assert episodes_in(dry_run(*training)) == (2 * 80,) * 2
