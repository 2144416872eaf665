"""When checkpoints are written, what they hold, and that they resume."""

import shutil
from pathlib import Path

import pytest
import torch

from jitmem.models.local.weights import Weights
from jitmem.train.trl.saving import SavingTrainer
from tests.support import tiny
from tests.support.training import FORKED_FSDP, same_weights, train, train_apart

QUICK = ["train.validation_tasks=0", "train.save_every=null", "out=out"]
SHARDED = "train.trl.fsdp_config.state_dict_type=SHARDED_STATE_DICT"


def saved_steps(pattern="checkpoint-*/curator.json"):
    found = Path("out/checkpoints").glob(pattern)
    return sorted(int(path.parent.name.rpartition("-")[2]) for path in found)


def go_back_to(step):
    """Keep the finished curator as `unbroken`, and leave the run as if it was killed after the step."""
    Path("out/model").rename("unbroken")
    shutil.rmtree(f"out/checkpoints/checkpoint-{step + 1}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "expected"),
    [("train.steps=6", [6]), ("train.save_minutes=1e-9", [1, 2, 3, 4]), ("train.save_every=3", [3, 4])],
)
def test_checkpoints_go_by_time_or_by_the_steps_asked_for(recipe, setting, expected):
    train(*recipe, *QUICK, "env.max_steps=1", "train.trl.save_total_limit=null", setting)
    assert saved_steps() == expected


def test_a_resume_follows_its_own_interval(recipe):
    settings = [*recipe, *QUICK, "env.max_steps=1", "train.trl.save_total_limit=null"]
    train(*settings, "train.save_every=1", "train.max_hours=1e-9")
    train(*settings)
    assert saved_steps() == [1, 4]


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "left"), [(1, [4]), (2, [3, 4])])
def test_one_whole_checkpoint_stands_beside_the_one_being_written(recipe, monkeypatch, limit, left):
    seen, save = [], SavingTrainer._save_rng_state

    def look(trainer, folder):
        seen.append((saved_steps(), saved_steps("checkpoint-*/model.safetensors")))
        save(trainer, folder)

    monkeypatch.setattr(SavingTrainer, "_save_rng_state", look)
    train(*recipe, *QUICK, "env.max_steps=1", "train.save_every=1", f"train.trl.save_total_limit={limit}")
    assert seen == [([], [1]), ([1], [1, 2]), ([2], [2, 3]), ([3], [3, 4])]
    assert saved_steps() == left


@pytest.mark.slow
def test_a_mixture_of_experts_resumes_with_its_trained_experts(recipe, tmp_path):
    experts = {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    model = tiny.make_model(tmp_path / "experts", tiny.PLACES, "Qwen3Moe", **experts)
    settings = [*recipe, *QUICK, f"curator.model=hf:{model}", "train.steps=2", "train.save_every=1"]
    train(*settings)
    go_back_to(1)
    train(*settings)
    assert same_weights("unbroken", "out/model")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [[], [SHARDED], [SHARDED, "train.lora_rank=4"]], ids=str)
def test_fsdp_holds_the_weights_once_as_a_plain_model_and_resumes_from_them(recipe, curator, kind):
    settings = [*recipe, "train.trl.fsdp=true", "train.steps=3", *kind, "out=out"]
    train_apart(FORKED_FSDP, *settings)
    assert not list(Path("out").rglob("pytorch_model*"))
    for folder in ("out/best", "out/model", "out/checkpoints/checkpoint-3"):
        assert Weights.find(folder).load("auto").dtype == torch.float32
    go_back_to(2)
    train_apart(FORKED_FSDP, *settings)
    assert same_weights("unbroken", "out/model")
    assert not same_weights(curator, "out/model")


@pytest.mark.slow
def test_an_older_fsdp_checkpoint_resumes(recipe):
    settings = [*recipe, "train.trl.fsdp=true", "train.steps=3", "out=out"]
    train_apart(FORKED_FSDP, *settings, probes=["stock_saving"])
    assert Path("out/checkpoints/checkpoint-2/pytorch_model_fsdp.bin").exists()
    go_back_to(2)
    train_apart(FORKED_FSDP, *settings)
    assert same_weights("unbroken", "out/model")


@pytest.mark.slow
def test_an_older_sharded_run_whose_export_is_empty_exports_again(recipe, curator):
    settings = [*recipe, "train.trl.fsdp=true", SHARDED, "train.steps=2", "out=out"]
    train_apart(FORKED_FSDP, *settings, probes=["stock_saving"])
    assert not list(Path("out").rglob("*.safetensors"))
    train_apart(FORKED_FSDP, *settings)
    assert not same_weights(curator, "out/model")
