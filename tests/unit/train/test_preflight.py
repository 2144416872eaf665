"""What is checked before a run begins: the driver, memory and the disk. The GPUs here are stand-ins."""

from pathlib import Path

import pytest
import transformers

import jitmem
from jitmem.errors import InputError
from jitmem.train import footprint, preflight
from tests.support.machines import (
    QWEN3_1_7B,
    QWEN3_8B,
    QWEN3_14B,
    give_cards,
    give_free_bytes,
    give_old_driver,
    shipped,
)


def test_the_cpu_can_still_be_chosen_beside_an_old_driver(monkeypatch):
    give_old_driver(monkeypatch)
    preflight.check_driver(jitmem.load_config("curator.device=cpu"))


def test_the_node_recipe_fits_its_cards_with_the_longest_prompt(monkeypatch):
    give_cards(monkeypatch)
    preflight.check_memory(shipped("node"), QWEN3_8B, 4, prompt=32768, briefing=8192)


def test_the_one_gpu_recipe_fits_its_card_with_the_longest_prompt_and_briefings(monkeypatch, caplog):
    give_cards(monkeypatch)
    preflight.check_memory(shipped("one-gpu"), QWEN3_1_7B, 1, prompt=16384, briefing=1024)
    assert "would need" not in caplog.text


def test_a_sampler_too_small_for_the_curators_weights_and_longest_prompt_is_refused(monkeypatch):
    give_cards(monkeypatch)
    with pytest.raises(InputError, match=r"vLLM needs at least 33\.8 GB .* has 27\.9 GB"):
        preflight.check_memory(shipped("node"), QWEN3_14B, 4)


def test_a_sampler_that_sleeps_must_still_fit_beside_the_weights_when_awake(monkeypatch):
    give_cards(monkeypatch)
    config = shipped("node", "train.trl.vllm_gpu_memory_utilization=0.45")
    with pytest.raises(InputError, match=r"Training needs at least 84\.0 GB"):
        preflight.check_memory(config, QWEN3_14B, 4)


@pytest.mark.parametrize(
    ("flag", "taken"),
    [("--gpu-memory-utilization 0.85", "67.7"), ("--gpu_memory_utilization=0.85", "67.7"), ("", "79.6")],
)
def test_an_executor_on_the_trainers_card_counts(monkeypatch, flag, taken):
    give_cards(monkeypatch)
    config = shipped("one-gpu", f"launch.server=vllm serve {{model}} --port {{port}} {flag}")
    with pytest.raises(InputError, match=f"The executor takes {taken} GB"):
        preflight.check_memory(config, QWEN3_1_7B, 1)


@pytest.mark.parametrize("setting", ["launch.executor_gpus=1", "executor.base_url=http://node7.test:8000/v1"])
def test_an_executor_elsewhere_does_not_count(setting):
    assert preflight.share_of_trainers_card(shipped("one-gpu", setting)) == 0


def test_a_resumed_run_needs_only_what_it_does_not_hold(curator, monkeypatch):
    config, model = jitmem.load_config("out=out"), transformers.AutoConfig.from_pretrained(curator)
    give_free_bytes(monkeypatch, footprint.disk_needed(config, model) - 5000)
    checkpoint = Path("out/checkpoints/checkpoint-3")
    checkpoint.mkdir(parents=True)
    (checkpoint / "optimizer.pt").write_bytes(bytes(4999))
    with pytest.raises(InputError, match="Make room"):
        preflight.check_disk(config, model)
    (checkpoint / "optimizer.pt").write_bytes(bytes(5000))
    preflight.check_disk(config, model)


def test_a_finished_run_needs_no_room(monkeypatch):
    give_free_bytes(monkeypatch, 0)
    Path("out/model").mkdir(parents=True)
    Path("out/model/curator.json").write_text('{"format": 1, "step": 100}')
    preflight.check_disk(jitmem.load_config("out=out", "train.steps=100"), QWEN3_8B)
    with pytest.raises(InputError, match="Make room"):
        preflight.check_disk(jitmem.load_config("out=out", "train.steps=101"), QWEN3_8B)
