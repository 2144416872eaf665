"""The paper's recipe and the shipped ones, as TRL arguments."""

import tomllib

import pytest
import transformers
from packaging.requirements import Requirement

import jitmem
from jitmem.envs.alfworld.benchmark import ALFWorld
from jitmem.runs.resolve import resolve
from jitmem.train import recipe as recipes
from jitmem.train.methods import trainable_method
from jitmem.train.mix import all_configs
from jitmem.train.recipe import grpo_config
from tests.support.helpers import ROOT

HERE = ROOT / "train"
WHOLE = ("alfworld", "webshop", "bigcodebench", "mind2web", "mind2web-cpu")
"""These name their own benchmark, so they go on top of no other recipe."""
LAYERS = [path for path in sorted(HERE.rglob("*.yaml")) if path.stem not in WHOLE]


def test_defaults_are_the_papers_recipe(games, tmp_path):
    config = resolve(jitmem.load_config("curator.device=cpu"), "train", ALFWorld(games))
    expected = {
        "max_steps": 100,
        "generation_batch_size": 256,
        "num_generations": 8,
        "learning_rate": 1e-6,
        "warmup_steps": 5,
        "lr_scheduler_type": "constant_with_warmup",
        "scale_rewards": "none",
        "loss_type": "dapo",
        "beta": 0.001,
        "epsilon": 0.2,
        "epsilon_high": 0.2,
        "num_iterations": 1,
        "use_bias_correction_kl": False,
        "temperature": 1,
        "top_p": 1,
        "top_k": 0,
        "min_p": None,
        "per_device_train_batch_size": 8,
        "vllm_importance_sampling_correction": False,
    }
    arguments = grpo_config(config, tmp_path, transformers.Qwen3Config(), 32768, 8192)
    assert {name: getattr(arguments, name) for name in expected} == expected


@pytest.mark.parametrize("layer", LAYERS, ids=lambda path: path.stem)
@pytest.mark.parametrize("benchmark", ["alfworld", "webshop"])
def test_every_recipe_loads_and_passes_the_checks(benchmark, layer, monkeypatch, tmp_path):
    monkeypatch.setattr(recipes, "require", lambda *_, **__: None)
    base = [] if layer.stem in ("laptop", "vllm-on-cpu") else [HERE / f"{benchmark}.yaml"]
    config = all_configs(jitmem.load_config(*base, layer, "curator.device=cpu"))[""]
    recipes.check_settings(config, len(config.launch.trainer_gpus))
    trainable_method(config).check(config, taught=bool(config.teacher.model))
    arguments = recipes.grpo_config(config, tmp_path, transformers.Qwen3Config(), 100, 100)
    assert arguments.generation_batch_size == config.train.tasks_per_step * config.train.group_size
    assert bool(arguments.fsdp_plugin_args) == (layer.stem == "node")


def test_the_vllm_extra_asks_for_the_version_that_is_tested():
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["vllm"]
    [versions] = [need.specifier for need in map(Requirement, extra) if need.name == "vllm"]
    assert list(versions.filter(["0.34.0", "0.35.0"])) == ["0.35.0"]
