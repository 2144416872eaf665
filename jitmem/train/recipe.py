"""The paper's recipe as TRL arguments, and the settings that would quietly break it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trl import GRPOConfig

from jitmem.config import Config, merge
from jitmem.errors import InputError
from jitmem.models.local.weights import pick_device
from jitmem.support.extras import require
from jitmem.support.processes import world_size
from jitmem.train import shared_prompt
from jitmem.train.variants import variant_problems

_LEAST_MERGED_RATE = 5e-6
_OF_THE_MACHINE = ("fsdp", "fsdp_config", "deepspeed", "activation_checkpointing")

# Checkpoints and Hub read these. TRL would also write the token into every folder that it saves.
_DONE_BY_US = ("save_total_limit", "push_to_hub", "hub_token")


def is_sharded(config: Config) -> bool:
    return any(
        config.train.trl.get(kind) or os.environ.get(f"ACCELERATE_USE_{kind.upper()}", "").lower() == "true"
        for kind in ("fsdp", "deepspeed")
    )


def merges_adapter(config: Config) -> bool:
    """Only a vLLM in the trainer's own process can be given the adapter apart from its base."""
    train = config.train
    return bool(train.lora_rank and train.trl.get("use_vllm") and train.trl.get("vllm_mode") == "server")


def micro_batch(config: Config, model: Any) -> int:
    """`model` is the curator's transformers config."""
    return config.train.micro_batch or (1 if shared_prompt.obstacle(model) else config.train.group_size)


def _loads_in_16_bits(config: Config) -> bool:
    loading = config.train.trl.get("model_init_kwargs")
    asked_of_trl = [str(value) for value in loading.values()] if isinstance(loading, dict) else []
    dtypes = [config.curator.dtype, *asked_of_trl]
    return "auto" in asked_of_trl or any(dtype.endswith("float16") for dtype in dtypes)


def _groups_needed(config: Config) -> int:
    """With fewer, a step might leave no group for a later briefing, or no pair for the retriever."""
    halvings = bool(config.memory.rebriefs) + (config.memory.retriever == "learned")
    return (1 + len(config.train.mix)) << halvings if halvings else 1


def _problems(config: Config, processes: int) -> Iterator[str]:
    curator, train = config.curator, config.train
    if config.memory.words:
        yield "In training, limit the briefing with curator.max_tokens. Remove memory.words."
    if not config.memory.frozen:
        yield "The training bank is frozen. Remove memory.frozen."
    if curator.provider != "hf":
        yield "Training needs the weights. Set curator.model to hf:NAME."
    if curator.temperature != 1 or curator.top_p not in (None, 1) or curator.top_k is not None:
        yield (
            "Training samples at temperature 1 with no top-p or top-k, or its gradient would be biased. "
            "Remove curator.temperature, curator.top_p and curator.top_k."
        )
    if _loads_in_16_bits(config) and not train.lora_rank:
        yield (
            "Full fine-tuning needs float32 weights: 16 bits round small updates away. Remove curator.dtype "
            "and train.trl.model_init_kwargs.dtype, or set train.lora_rank."
        )
    if merges_adapter(config) and train.learning_rate < _LEAST_MERGED_RATE:
        yield (
            "A vLLM server samples from the adapter merged into bfloat16, which rounds updates this small "
            "away. Remove train.trl.vllm_mode, or raise train.learning_rate to 1e-4."
        )
    if train.steps == 1 and train.warmup_steps:
        yield "The only step would have a learning rate of 0. Set train.warmup_steps=0."
    if any(step >= train.steps for step in train.refresh_bank_at):
        yield "Each step in train.refresh_bank_at must be below train.steps, or no step would use its bank."
    if train.lag and is_sharded(config) and not train.trl.get("use_vllm"):
        yield (
            "train.lag needs the sampler's log-probabilities, which sharded weights give only through vLLM. "
            "Set train.trl.use_vllm=true, or remove train.lag."
        )
    if train.lag and train.trl.get("vllm_importance_sampling_correction"):
        yield "train.lag corrects for the sampler. Remove train.trl.vllm_importance_sampling_correction."
    if train.stop_if_tied and train.stop_if_tied >= train.group_size:
        yield "train.stop_if_tied must be below train.group_size, or no episode would be left to spare."
    if config.memory.abstain and train.group_size < 3:
        yield "With memory.abstain, one briefing of each group is silence. Raise train.group_size to 3."
    if config.memory.abstain and train.trl.get("scale_rewards") not in (None, False, "none"):
        yield "memory.abstain works out the advantages itself. Remove train.trl.scale_rewards."
    if train.tasks_per_step < (needed := _groups_needed(config)):
        yield (
            "memory.rebriefs and memory.retriever=learned each take every second group of a training set. "
            f"Raise train.tasks_per_step to {needed}."
        )
    if ":" in curator.device:
        yield (
            "Training picks each process's GPU itself. Set curator.device=cuda, and choose with "
            "CUDA_VISIBLE_DEVICES."
        )
    if train.tasks_per_step % processes:
        yield f"train.tasks_per_step must divide among the {processes} processes."
    rows, at_once = train.tasks_per_step * train.group_size, (train.micro_batch or 1) * processes
    if rows % at_once:
        yield f"A step's {rows} briefings do not divide into passes of {at_once}. Change train.micro_batch."
    if not (train.steps or train.warm_start_examples):
        yield "There is nothing to train. Raise train.steps."


def check_settings(config: Config, processes: int) -> None:
    train = config.train
    if problems := [*_problems(config, processes), *variant_problems(train)]:
        raise InputError("\n".join(problems))
    if train.trl.get("use_vllm"):
        require("vllm", "vllm", purpose="train.trl.use_vllm")


def hardware(config: Config) -> dict[str, Any]:
    """What the warm start and GRPO have in common."""
    device = pick_device(config.curator.device).type
    arguments: dict[str, Any] = {
        "use_cpu": device == "cpu",
        "bf16": device == "cuda" and config.curator.dtype != "float32",
        # transformers reads the older name only if the newer is unset.
        "activation_checkpointing": config.train.trl.get("gradient_checkpointing", device == "cuda"),
        "dataloader_pin_memory": False,
        # Ranks wait for each other's slowest episode, which can far outlast the default half hour.
        "ddp_timeout": 6 * 3600,
        "report_to": "none",
        "disable_tqdm": True,
    }
    if is_sharded(config):  # Otherwise each rank would hold the whole gradient between passes.
        arguments["accelerator_config"] = {"gradient_accumulation_kwargs": {"sync_each_batch": True}}
    arguments |= {name: value for name, value in config.train.trl.items() if name in _OF_THE_MACHINE}
    if device == "cpu" and world_size() > 1:
        arguments["ddp_backend"] = "gloo"
    return arguments


def _derived(
    config: Config, checkpoints: Path, at_once: int, briefing_tokens: int, turns: int = 1
) -> dict[str, Any]:
    train = config.train
    rows = train.tasks_per_step * train.group_size * turns
    return {
        "output_dir": str(checkpoints),
        "seed": train.seed,
        "max_steps": max(train.steps, 1),
        "learning_rate": train.learning_rate,
        "warmup_steps": train.warmup_steps,
        "num_generations": train.group_size,
        "per_device_train_batch_size": at_once,
        "gradient_accumulation_steps": rows // (at_once * world_size()),
        "beta": train.kl,
        "epsilon": train.clip,
        "temperature": 1.0,
        "top_p": 1.0,
        "top_k": 0,
        "max_completion_length": briefing_tokens,
        "shuffle_dataset": False,
        "logging_steps": 1,
        "save_strategy": "steps",
        "save_steps": train.save_every or max(train.steps, 1),
    }


def grpo_config(
    config: Config,
    checkpoints: Path,
    model: Any,
    prompt_tokens: int,
    briefing_tokens: int,
    turns: int | None = None,
) -> Any:
    """With `turns`, a rollout has that many rows, and no two rows share a prompt."""
    train, machine = config.train, hardware(config)
    at_once = (train.micro_batch or 1) if turns else micro_batch(config, model)
    ours = _derived(config, checkpoints, at_once, briefing_tokens, turns or 1)
    half = train.lora_rank is not None and machine["bf16"]
    changeable = {
        "lr_scheduler_type": "constant_with_warmup",
        "weight_decay": 0.0,
        "scale_rewards": "none",
        "loss_type": "dapo",  # The mean over all the step's tokens.
        # For cispo this is a cap on the ratio itself, and not on its distance from 1. TRL knows its value.
        "epsilon_high": None if train.trl.get("loss_type") == "cispo" else train.clip,
        "use_bias_correction_kl": False,
        "vllm_importance_sampling_correction": False,
        "vllm_max_model_length": prompt_tokens + briefing_tokens,
        "disable_dropout": True,
        "model_init_kwargs": {"dtype": "bfloat16" if half else "float32", "device_map": None},
    }
    passed_on = {name: value for name, value in train.trl.items() if name not in _DONE_BY_US}
    try:
        return GRPOConfig(**merge(machine, changeable, passed_on, ours))
    except (ValueError, TypeError, ImportError) as error:
        raise InputError(f"TRL refused the training settings: {error}") from error
