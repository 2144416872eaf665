"""What train.trl refuses, and what it warns of."""

import dataclasses

import pytest
from trl import GRPOConfig

import jitmem
from jitmem.config.trl_options import RESERVED, misleading
from jitmem.train.recipe import _derived
from jitmem.train.variants import variant_problems, variant_warnings


def settings(*changes):
    return jitmem.load_config(*changes).train


@pytest.mark.parametrize(
    ("trl", "reason"),
    [
        ("steps_per_generation: 4", "train.trl.num_iterations for several updates"),
        ("epsilon: 0.1", "train.clip decides it"),
        ("logging_strategy: epoch", "a row for every step"),
        ("logging_strategy: false", "a row for every step"),
        ("router_aux_loss_coef: 0.01", "no term for balancing"),
        ("load_best_model_at_end: true", "OUT/best"),
        ("use_vllm: true, vllm_structured_outputs_regex: a+", "bias the gradient"),
        ("vllm_importance_sampling_correction: true", "without train.trl.use_vllm=true"),
        ("use_transformers_continuous_batching: true", "TRL's own sampler"),
        ("loss_type: sapo, epsilon_high: 0.28", "without a loss_type that bounds the ratio"),
        ("sapo_temperature_neg: 2", "without train.trl.loss_type=sapo"),
        ("loss_type: cispo, epsilon_high: 0.28", "Set it to 1.28"),
        ("loss_type: drgrpo", "'dr_grpo'"),
        ("loss_type: [dapo]", "'dr_grpo'"),
        ("scale_rewards: std", "'group'"),
        ("num_iterations: 0", "greater than or equal to 1"),
        ("num_iterations: 1.5", "valid integer"),
        ("epsilon_high: -1", "greater than 0"),
        ("num_iterations: 2, deepspeed: zero.json", "or use fsdp"),
        ("num_iteration: 2", "Did you mean train.trl.num_iterations?"),
    ],
)
def test_it_is_refused_with_its_reason(trl, reason):
    [problem] = variant_problems(settings(f"train.trl={{{trl}}}"))
    assert reason in problem


@pytest.mark.parametrize(
    "trl",
    [
        "do_eval: false, router_aux_loss_coef: 0, pad_to_multiple_of: null, logging_strategy: steps",
        "vllm_importance_sampling_correction: false, scale_rewards: false",
        "scale_rewards: none",
        "fsdp: true, cache_implementation: static",
        "loss_type: cispo, epsilon_high: 5",
    ],
)
def test_what_does_as_it_says_is_taken(trl):
    assert list(variant_problems(settings(f"train.trl={{{trl}}}"))) == []


def test_every_refused_name_is_trls_and_nothing_that_we_derive_can_be_set(tmp_path):
    assert {*RESERVED, *misleading({"loss_type": "sapo"})} <= {f.name for f in dataclasses.fields(GRPOConfig)}
    assert _derived(jitmem.load_config(), tmp_path, 1, 1).keys() <= RESERVED.keys()


@pytest.mark.parametrize(
    ("changes", "beginnings"),
    [
        ([], []),
        (["train.clip=0.1"], ["train.clip does nothing with one update"]),
        (["train.trl.epsilon_high=0.28"], ["train.trl.epsilon_high does nothing with one update"]),
        (["train.clip=0.1", "train.trl={num_iterations: 2, epsilon_high: 0.28}"], []),
        (["train.clip=0.1", "train.trl={num_iterations: 2, loss_type: cispo}"], ["train.clip does nothing"]),
    ],
)
def test_a_bound_that_nothing_can_reach_gets_a_warning(changes, beginnings):
    for warning, beginning in zip(variant_warnings(settings(*changes)), beginnings, strict=True):
        assert warning.startswith(beginning)
