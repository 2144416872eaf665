"""The shipped variants of GRPO, against stock GRPOTrainer on the same briefings."""

import importlib

import pytest

from jitmem.models.local.weights import Weights
from tests.support.helpers import ROOT
from tests.support.training import steps, train

pytestmark = pytest.mark.slow

VARIANTS = ROOT / "train/variants"
TIGHT = "train.clip=0.02"  # So that a tiny model's second update is clipped.
GSPO = "train.trl={num_iterations: 2, loss_type: grpo, importance_sampling_level: sequence}"
CASES = {
    "several updates": [VARIANTS / "several-updates.yaml", TIGHT],
    "three updates of Adam, with a clipped gradient": [
        "train.trl={num_iterations: 3, optim: adamw_torch, max_grad_norm: 0.01, adam_epsilon: 1e-4}",
        "train={learning_rate: 0.003, clip: 0.02, lora_rank: 4}",
    ],
    "dapo": [VARIANTS / "dapo.yaml", TIGHT, "train.trl.epsilon_high=0.04"],
    "dr-grpo": [VARIANTS / "dr-grpo.yaml"],
    "dr-grpo, masked": [VARIANTS / "dr-grpo.yaml", "train.trl.mask_truncated_completions=true"],
    "cispo": [VARIANTS / "cispo.yaml", "train.trl.epsilon_high=1.02"],
    "gspo": [GSPO, "train.clip=0.002"],
}


@pytest.fixture
def pair(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module("grpo_pair")


@pytest.mark.parametrize("case", CASES)
def test_the_last_gradient_is_stocks_on_the_scored_briefings(pair, tmp_path, case):
    """It depends on all earlier updates. Stock has one pass, so its figures are means over all tokens."""
    work = pair.Work(prompt=12, briefing=8, briefings=4, groups=2, uneven=True, some_end=True, unscored=True)
    model, settings = pair.write_model(tmp_path / "model", "tiny"), ["curator.device=cpu", *CASES[case]]
    stock = pair.train("stock", model, work, *settings, "train.micro_batch=6")
    ours = pair.train("ours", model, work, *settings)

    assert (ours.gradient - stock.gradient).norm() < 1e-4 * stock.gradient.norm()
    assert len(ours.logs) == work.steps
    updates = len(stock.logs) // work.steps
    first, last, step = stock.logs[-updates], stock.logs[-1], ours.logs[-1]
    clipped = last.get("cispo_clip_ratio") or last["clip_ratio/region_mean"]
    assert (clipped > 0) == (updates > 1)
    assert step["clipped"] == pytest.approx(clipped)
    assert step["loss"] == pytest.approx(first["loss"], abs=1e-5)
    assert (step["kl"] or 0) == pytest.approx(first.get("kl", 0), rel=1e-3)
    assert 0 < step["truncated"] < 1


def test_a_skipped_group_adds_nothing_to_the_share_of_clipped_briefings(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(pair, "reward", lambda completion_ids, **_: [0, 1, 0.5, 0, 1, 1, 1, 1])
    work = pair.Work(prompt=12, briefing=8, briefings=4, groups=2, steps=1)
    model = pair.write_model(tmp_path / "model", "tiny")
    settings = ["curator.device=cpu", *CASES["gspo"], "train.kl=0"]
    stock = pair.train("stock", model, work, *settings, "train.micro_batch=8")
    ours = pair.train("ours", model, work, *settings)
    assert ours.logs[-1]["clipped"] > 0
    assert ours.logs[-1]["clipped"] == pytest.approx(stock.logs[-1]["clip_ratio/region_mean"])


def test_groups_that_tie_at_a_fraction_give_no_gradient(pair, tmp_path, monkeypatch):
    """In 32 bits, the mean of equal rewards is often not that reward."""
    rewards = [tenths / 10 for tenths in (1, 3, 7, 9) for _ in range(8)]
    monkeypatch.setattr(pair, "reward", lambda completion_ids, **_: rewards)
    work, model = pair.Work(prompt=4, briefing=2, groups=4, steps=1), pair.write_model(tmp_path, "tiny")
    ours = pair.train(
        "ours", model, work, "curator.device=cpu", "train.kl=0", "train.trl.scale_rewards=group"
    )
    assert not ours.gradient.any()


def test_only_the_briefings_that_our_sampler_cut_off_count_as_truncated(recipe, curator, played):
    changes = "train={steps: 1, validation_tasks: 0, tasks_per_step: 2, group_size: 8}"
    train(*recipe, VARIANTS / "dapo.yaml", changes, "env.max_steps=1", "out=out")
    end = Weights.find(str(curator)).tokenizer().eos_token_id
    cut_off = [sample.tokens[-1] != end for sample in played[0][0]]
    assert 0 < sum(cut_off) < len(cut_off)
    assert steps("out")[0]["truncated"] == sum(cut_off) / len(cut_off)
