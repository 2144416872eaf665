"""Real vLLM samples from the weights that the trainer holds. The plugin's sleep spoils any that it drops."""

import shutil
from pathlib import Path

import pytest

from tests.support.helpers import rows
from tests.support.training import FSDP_ON_CPU, ONE_RANK, same_weights, steps, summary, train_apart

ASLEEP = "train.trl.vllm_enable_sleep_mode=true"
LORA = "train.lora_rank=4"
ROUNDING = 0.01
"""vLLM computes in bfloat16, and the trainer in float32."""


@pytest.fixture
def settings(recipe):
    changes = "train={steps: 3, learning_rate: 0.03, validation_tasks: 0, trl: {use_vllm: true}}"
    return [*recipe, changes, "out=out"]


def gaps():
    return [row["sampler_gap"] for row in steps("out")]


def warned():
    return any("the sampler's log-probabilities" in warning for warning in summary("out")["warnings"])


def assert_in_step_with_a_policy_that_moved():
    assert steps("out")[-1]["kl"] > 1e-3
    assert max(gaps()) < ROUNDING
    assert not warned()


@pytest.mark.parametrize("kind", [[], [LORA]], ids=["full", "lora"])
def test_a_resume_stays_in_step_and_ends_with_the_weights_of_an_unbroken_run(settings, kind):
    train_apart(ONE_RANK, *settings, *kind, ASLEEP)
    assert_in_step_with_a_policy_that_moved()
    Path("out/model").rename("unbroken")
    shutil.rmtree("out/checkpoints/checkpoint-3")
    train_apart(ONE_RANK, *settings, *kind)  # Awake, it would otherwise keep the weights that it loaded.
    assert_in_step_with_a_policy_that_moved()
    assert same_weights("unbroken", "out/model")


def test_two_sharded_ranks_stay_in_step(settings):
    train_apart(FSDP_ON_CPU, *settings, ASLEEP, "train.trl.fsdp=true")
    assert_in_step_with_a_policy_that_moved()


def test_two_sharded_ranks_that_lag_resume_to_the_weights_of_an_unbroken_run(settings):
    lagging = [*settings, ASLEEP, "train={lag: 2, steps: 4, trl: {fsdp: true, save_total_limit: 0}}"]
    train_apart(FSDP_ON_CPU, *lagging)
    assert [row["lag"] for row in steps("out")] == [0, 1, 2, 2]
    assert gaps()[0] < ROUNDING < gaps()[2]
    assert steps("out")[2]["clipped"] > 0
    assert not warned()
    Path("out/model").rename("unbroken")
    for step in (2, 3, 4):
        shutil.rmtree(f"out/checkpoints/checkpoint-{step}")
    train_apart(FSDP_ON_CPU, *lagging)
    assert same_weights("unbroken", "out/model")


def test_each_version_of_a_sharded_adapter_has_a_new_name_and_leaves_the_base_alone(settings):
    train_apart(FSDP_ON_CPU, *settings, LORA, "train.trl.fsdp=true", probes=["adapters"])
    assert_in_step_with_a_policy_that_moved()
    calls = rows("probe.jsonl")
    assert len({call["adapter"] for call in calls}) == 3
    assert len({call["base"] for call in calls}) == 1
    assert not any(Path(call["path"]).exists() for call in calls)


@pytest.mark.parametrize("kind", [[], [LORA]], ids=["full", "lora"])
def test_without_the_sync_the_gap_shows_and_warns(settings, kind):
    train_apart(ONE_RANK, *settings, *kind, probes=["stale_vllm"])
    assert gaps()[0] < ROUNDING
    assert gaps()[-1] > 3 * ROUNDING
    assert warned()


def test_a_forced_silence_and_later_briefings_train_beside_vllms_samples(settings):
    parts = ["memory={abstain: true, rebriefs: 1}", "curator.max_tokens=4", "train.validation_tasks=5"]
    train_apart(ONE_RANK, *settings, *parts)
    assert_in_step_with_a_policy_that_moved()
    assert steps("out")[-1]["silence"]["briefings"] > 0
    assert steps("out")[-1]["later"]["briefings"] > 0
    assert steps("out", "validation")[-1]["replies"]["briefed_again"]["count"] > 0
