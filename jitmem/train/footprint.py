"""The bytes that training takes, worked out from a model's transformers config without its weights.

Buffers and fragmentation are left out, so a real peak is higher.
"""

from dataclasses import dataclass
from typing import Any

import torch
import transformers

from jitmem.config import Config
from jitmem.support.building import MODEL_BUILDING
from jitmem.train import shared_prompt
from jitmem.train.recipe import micro_batch

_FLOAT32, _BFLOAT16 = 4, 2
_ADAM = 2 * _FLOAT32


@dataclass(frozen=True)
class Parameters:
    """How many a model has, in the units that FSDP gathers."""

    total: int
    largest_layer: int
    outside_layers: int
    """The embeddings and the head."""

    @classmethod
    def of(cls, model: Any) -> "Parameters":
        with MODEL_BUILDING, torch.device("meta"):
            empty = transformers.AutoModelForCausalLM.from_config(model)
        layers = [
            sum(weight.numel() for weight in module.parameters())
            for module in empty.modules()
            if type(module).__name__ in (empty._no_split_modules or ())
        ]
        total = int(empty.num_parameters())
        return cls(total, max(layers, default=0), total - sum(layers))


def _width(config: Config, gpu: bool) -> int:
    """Bytes for each activation, and for each weight that is frozen or gathered."""
    return _BFLOAT16 if gpu and config.curator.dtype != "float32" else _FLOAT32


def memory_at_rest(config: Config, model: Any, *, gpu: bool, shards: int) -> float:
    """What a process holds between updates: the weights, Adam's moments and the reference model."""
    parameters, width = Parameters.of(model), _width(config, gpu)
    shard = parameters.total / shards
    if config.train.lora_rank:  # The adapter is too small to count, and its base is the reference.
        return width * shard
    if config.train.trl.get("sync_ref_model"):  # A reference that moves stays in float32.
        width = _FLOAT32
    reference = width * shard
    if shards == 1:  # Without FSDP, its embeddings and head stay in float32.
        reference += (_FLOAT32 - width) * parameters.outside_layers
    return (_FLOAT32 + _ADAM) * shard + (reference if config.train.kl else 0)


def memory_needed(
    config: Config, model: Any, *, gpu: bool, shards: int, prompt: int = 0, briefing: int = 0
) -> float:
    """What a process holds during an update."""
    train, parameters, width = config.train, Parameters.of(model), _width(config, gpu)
    shard = parameters.total / shards
    gradient = 0 if train.lora_rank else _FLOAT32
    held = memory_at_rest(config, model, gpu=gpu, shards=shards) + gradient * shard
    if train.warm_start_examples:  # It trains every weight, even before LoRA.
        held = max(held, (2 * _FLOAT32 + _ADAM) * shard)
    if shards > 1:
        # FSDP gathers the embeddings and the head, the layer at work and the next, with their gradients.
        held += (width + gradient) * (parameters.outside_layers + 2 * parameters.largest_layer)
    return held + width * _activations(config, model, gpu, prompt, briefing)


def _activations(config: Config, model: Any, gpu: bool, prompt: int, briefing: int) -> int:
    rows = micro_batch(config, model)
    tokens = (rows if shared_prompt.obstacle(model) else 1) * prompt + rows * briefing
    hidden, layers = int(model.hidden_size), int(model.num_hidden_layers)
    one_layer = 10 * hidden + 3 * (getattr(model, "intermediate_size", None) or 4 * hidden)
    if config.train.trl.get("activation_checkpointing", gpu):
        # Each layer keeps only its input, and one at a time is recomputed.
        return tokens * (layers * hidden + one_layer)
    return tokens * layers * one_layer


def memory_to_serve(model: Any, tokens: int) -> int:
    """What vLLM needs, in bfloat16, for the weights and a cache of so many tokens."""
    heads = model.num_attention_heads
    head_size = getattr(model, "head_dim", None) or model.hidden_size // heads
    cached_heads = getattr(model, "num_key_value_heads", None) or heads
    # Layers with a window or a recurrent state cache far less.
    kinds = getattr(model, "layer_types", None)
    layers = kinds.count("full_attention") if kinds else model.num_hidden_layers
    return int(_BFLOAT16 * (Parameters.of(model).total + tokens * layers * 2 * cached_heads * head_size))


def disk_needed(config: Config, model: Any) -> int:
    """What a run's checkpoints and exports take at their peak. An adapter is too small to count."""
    train, parameters = config.train, Parameters.of(model).total
    # Even with a limit of 1, the last stays until the next is whole. With no limit, there may be more.
    limit = train.trl.get("save_total_limit")
    kept = max(limit, 2) if isinstance(limit, int) else 2
    export, checkpoints = _FLOAT32 * parameters, kept * (_FLOAT32 + _ADAM) * parameters
    start = export if train.warm_start_examples else 0
    warm_start = checkpoints if train.warm_start_examples else 0
    grpo = checkpoints if train.steps and not train.lora_rank else 0
    # best/ stands beside its successor while that is written, and in the end beside model/.
    exports = 2 * export if train.steps and train.validation_tasks else export
    return start + max(warm_start, grpo + exports)
