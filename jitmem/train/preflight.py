"""Checks before the first step: will the lengths fit the models, and the models fit the machine?"""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import torch
from trl import GRPOConfig

from jitmem.config import Config
from jitmem.errors import ContextOverflow, InputError
from jitmem.models.counting import add_usage, counted
from jitmem.models.local.model import LocalModel
from jitmem.models.local.weights import pick_device
from jitmem.runs.setup import Setup
from jitmem.support.processes import world_size
from jitmem.support.terminal import log
from jitmem.train import shared_prompt
from jitmem.train.data import Assignment, Opening, TrainingSet
from jitmem.train.extension import is_finished
from jitmem.train.footprint import disk_needed, memory_at_rest, memory_needed, memory_to_serve
from jitmem.train.neighbours import share_of_trainers_card
from jitmem.train.protocols import TrainableMethod
from jitmem.train.recipe import is_sharded
from jitmem.train.reward import by_executor
from jitmem.train.step import build_example
from jitmem.types import Message, Request, Role, Usage

MEMORY_ADVICE = "Lower train.micro_batch or memory.budget, set train.lora_rank, or shard over more GPUs."
_GB = 2**30
_PROMPTS_SAMPLED = 32
_SHORT_BRIEFING = 256
_FOLDERS_OF_WEIGHTS = ("checkpoints", "warm_start", "start", "best", ".*.partial", ".*.old")


def check_driver(config: Config) -> None:
    """With too old a driver, PyTorch still counts the GPUs but offers none, and `auto` would mean the CPU."""
    if (
        config.curator.device in ("auto", "cuda")
        and torch.cuda.device_count()
        and not torch.cuda.is_available()
    ):
        raise InputError(
            f"This machine has a GPU, but PyTorch, built for CUDA {torch.version.cuda}, cannot use it. "
            "Usually the NVIDIA driver is too old: CUDA 13 needs version 580. Update it, or install "
            "builds for the CUDA version that nvidia-smi shows. To train on the CPU, set curator.device=cpu."
        )


def _memory_there(config: Config, processes: int, *, gpu: bool) -> float:
    """Bytes for one process: its card or its share of the RAM."""
    if gpu:
        return float(torch.cuda.get_device_properties(0).total_memory)
    if sys.platform == "win32":
        return float("inf")
    here = int(os.environ.get("LOCAL_WORLD_SIZE", processes))
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / here


def _samplers_share(config: Config) -> float:
    """The share of each training card that vLLM reserves while it samples there."""
    trl = config.train.trl
    if not trl.get("use_vllm") or trl.get("vllm_mode") == "server":
        return 0.0
    return float(str(trl.get("vllm_gpu_memory_utilization", GRPOConfig.vllm_gpu_memory_utilization)))


def _refuse(problem: str) -> NoReturn:
    raise InputError(f"{problem} To try anyway, set train.check_memory=false.")


def _check_sampler(config: Config, model: Any, reserved: float) -> None:
    """vLLM does not start unless it can cache the longest prompt with its briefing."""
    longest = config.memory.budget + config.curator.max_tokens
    tokens = min(longest, getattr(model, "max_position_embeddings", longest))
    cards = int(str(config.train.trl.get("vllm_tensor_parallel_size", 1)))
    needed = memory_to_serve(model, tokens) / cards
    if needed > reserved and config.train.check_memory:
        _refuse(
            f"vLLM needs at least {needed / _GB:.1f} GB to sample from the curator, and has "
            f"{reserved / _GB:.1f} GB. Raise train.trl.vllm_gpu_memory_utilization, or lower memory.budget."
        )


def check_memory(
    config: Config, model: Any, processes: int, prompt: int = 0, briefing: int = 0, *, sharded: bool = False
) -> None:
    """Refuse what cannot fit even with short briefings. Warn if the longest would not."""
    check_driver(config)
    gpu = pick_device(config.curator.device).type == "cuda"
    there = _memory_there(config, processes, gpu=gpu)
    shards = processes if sharded or is_sharded(config) else 1
    executor = there * share_of_trainers_card(config) if gpu else 0.0
    sampler = there * _samplers_share(config) if gpu else 0.0
    if sampler:
        _check_sampler(config, model, sampler)

    def peak(length: int) -> float:
        updating = memory_needed(config, model, gpu=gpu, shards=shards, prompt=prompt, briefing=length)
        if config.train.trl.get("vllm_enable_sleep_mode"):  # The sampler and the update take turns.
            return max(updating, sampler + memory_at_rest(config, model, gpu=gpu, shards=shards))
        return updating + sampler

    least, most, left = peak(min(briefing, _SHORT_BRIEFING)), peak(briefing), max(there - executor, 0)
    if least > left and config.train.check_memory:
        causes = [
            f"Training needs at least {least / _GB:.1f} GB in each process, and has {left / _GB:.1f} GB."
        ]
        if sampler:
            causes.append(f"vLLM reserves {sampler / _GB:.1f} GB of that to sample.")
        if executor:
            causes.append(
                f"The executor takes {executor / _GB:.1f} GB of the same card: lower that with "
                "--gpu-memory-utilization in launch.server, or change launch.executor_gpus."
            )
        _refuse(" ".join([*causes, MEMORY_ADVICE]))
    if prompt:
        log.info("Memory: at least %.1f GB in each process, of %.1f GB.", least / _GB, left / _GB)
    if prompt and most > left:
        log.warning("Briefings of %d tokens would need %.1f GB. %s", briefing, most / _GB, MEMORY_ADVICE)


def _bytes_held(out: Path) -> int:
    files = (path for folder in _FOLDERS_OF_WEIGHTS for path in out.glob(f"{folder}/**/*"))
    return sum(path.stat().st_size for path in files if path.is_file())


def check_disk(config: Config, model: Any) -> None:
    """Refuse a run whose checkpoints would fill the disk. `model` is the curator's transformers config."""
    assert config.out
    out = config.out.resolve()
    if not config.train.check_memory or is_finished(out, config.train):
        return
    needed = disk_needed(config, model) - _bytes_held(out)
    free = shutil.disk_usage(next(folder for folder in (out, *out.parents) if folder.exists())).free
    if needed > free:
        _refuse(
            f"Checkpoints and exports need {needed / _GB:.1f} GB more in {config.out}, and its disk has "
            f"{free / _GB:.1f} GB free. Make room, choose an out on another disk, or set train.lora_rank."
        )


def check_sizes(training_sets: Sequence[TrainingSet], arguments: Any) -> None:
    """Build some of the prompts, say how large a step is, and check that it fits."""
    config, curator = training_sets[0].setup.config, training_sets[0].curator
    train, model = config.train, curator.engine.weights.config()
    examples = []
    for training_set in training_sets:
        stride = max(len(training_set.training) // _PROMPTS_SAMPLED, 1)
        examples += [
            build_example(Assignment(training_set, task), 0, Opening())
            for task in training_set.training[::stride]
        ]
    longest = max(len(example.prompt) for example in examples)
    log.info(
        "A step has %d tasks of %d briefings. Each of %d processes makes %d passes of %d. "
        "Sampled prompts have up to %d tokens, and briefings may have %d.",
        train.tasks_per_step,
        train.group_size,
        world_size(),
        arguments.gradient_accumulation_steps,
        arguments.per_device_train_batch_size,
        longest,
        curator.output_limit,
    )
    if obstacle := shared_prompt.obstacle(model, arguments.model_init_kwargs.get("attn_implementation")):
        log.warning("Each briefing's prompt is computed anew, which is slower, since %s.", obstacle)
    if curator.output_limit < config.curator.max_tokens:
        log.warning("Briefings are held to a quarter of the curator's context, below curator.max_tokens.")
    if cut := [example for example in examples if example.retrieved.cuts]:
        if not any(example.retrieved.sources for example in examples):
            raise InputError("No memory fits in the curator's prompt. Raise memory.budget.")
        log.warning(
            "Memories were cut to fit the budget in %d of %d sampled prompts.", len(cut), len(examples)
        )
    check_memory(config, model, world_size(), longest, curator.output_limit)


async def check_models(method: TrainableMethod, *, asks_teacher: bool, is_first: bool) -> dict[str, Usage]:
    """Call each model but the one to be trained, and return what that used. Every rank does this."""
    config = method.setups[""].config
    skip: list[Role] = ["curator"]
    if config.writer.model == config.curator.model:
        skip.append("writer")
    if not asks_teacher:
        skip.append("teacher")
    used = []
    for name, setup in method.setups.items():
        with counted() as usage:
            await setup.models.check(skip=tuple(skip))
            if config.train.steps and is_first:
                await _check_executor_context(setup, method.curator.output_limit)
        used.append(by_executor(usage, name))
    return add_usage(*used)


async def _check_executor_context(setup: Setup, length: int) -> None:
    """An overflow is scored as a loss, so it would pass for a bad briefing."""
    executor = setup.models.in_use.get("executor")
    try:
        if executor and isinstance(executor.model, LocalModel):
            fits = length < executor.model.engine.context
        elif executor and setup.config.executor.provider in ("vllm", "llamacpp"):
            text = "Reply with the word OK." + " the" * length
            # Given no choices, a model may end its turn at once, and an empty reply counts as an outage.
            await executor.complete(Request((Message("user", text),), choices=("OK",), seed=0, max_tokens=1))
            fits = True
        else:
            return
    except ContextOverflow:
        fits = False
    if not fits:
        log.warning(
            "A briefing of %d tokens overflows the executor's context, and would score 0. "
            "Lower curator.max_tokens, or serve the executor with a longer context.",
            length,
        )
