"""`train.trl`: which changes to GRPO work, which are refused, and which get a warning."""

import dataclasses
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveFloat, StrictBool, ValidationError
from trl import GRPOConfig

from jitmem.config import TrainSettings
from jitmem.config.trl_options import CLIPPING_LOSSES, RESERVED, misleading
from jitmem.support.names import nearest

_DEFAULTS = {field.name: field.default for field in dataclasses.fields(GRPOConfig) if field.init}


class _Loss(BaseModel, strict=True):
    """What shapes the loss. TRL would find a bad value only once the first step's episodes are paid for."""

    loss_type: Literal["dapo", "grpo", "dr_grpo", "bnpo", "luspo", "cispo", "sapo", "vespo"] = "dapo"
    num_iterations: Annotated[int, Field(ge=1, le=100)] = 1
    epsilon_high: PositiveFloat | None = None
    delta: PositiveFloat | None = None
    mask_truncated_completions: StrictBool = False
    scale_rewards: Literal["none", "group", "batch", True, False] = "none"
    importance_sampling_level: Literal["token", "sequence"] = "token"
    multi_objective_aggregation: Literal["sum_then_normalize", "normalize_then_sum"] = "sum_then_normalize"


def _asks_for_something(name: str, value: object) -> bool:
    if name == "vllm_importance_sampling_correction":  # Ours is off by default, and TRL's is on.
        return bool(value)
    return value not in (None, _DEFAULTS[name]) and bool(value or _DEFAULTS[name])


def variant_problems(train: TrainSettings) -> Iterator[str]:
    try:
        loss = _Loss.model_validate(train.trl)
    except ValidationError as error:
        for mistake in error.errors():
            yield f"train.trl.{mistake['loc'][0]} cannot be {mistake['input']!r}. {mistake['msg']}."
        return
    reasons = RESERVED | misleading(train.trl)
    for name, value in train.trl.items():
        if name not in _DEFAULTS:
            meant = nearest(name, list(_DEFAULTS))
            yield f"train.trl.{name} is not a setting. Did you mean train.trl.{meant}?"
        elif name in RESERVED or (name in reasons and _asks_for_something(name, value)):
            yield f"train.trl.{name} cannot be set: {reasons[name]}."
    if loss.loss_type == "cispo" and loss.epsilon_high is not None and loss.epsilon_high < 1:
        yield (
            "For cispo, train.trl.epsilon_high caps the ratio itself, and not its distance from 1, so "
            f"{loss.epsilon_high} would cap every token. Set it to {1 + loss.epsilon_high:g}, or remove it."
        )
    if loss.num_iterations > 1 and train.trl.get("deepspeed"):
        yield "DeepSpeed makes one update in each step. Remove train.trl.num_iterations, or use fsdp."


def variant_warnings(train: TrainSettings) -> Iterator[str]:
    """For settings that `variant_problems` has passed."""
    loss = _Loss.model_validate(train.trl)
    bounds = [f"train.trl.{name}" for name in ("epsilon_high", "delta") if train.trl.get(name)]
    if train.clip != TrainSettings().clip:
        if loss.loss_type in CLIPPING_LOSSES:
            bounds.insert(0, "train.clip")
        else:
            yield f"train.clip does nothing with train.trl.loss_type={loss.loss_type}."
    if loss.num_iterations == 1 and not train.lag:
        for name in bounds:
            yield (
                f"{name} does nothing with one update for each step, since the probability ratio is then "
                "always 1. Set train.trl.num_iterations=2 or more, or train.lag."
            )
    if train.trl.get("sync_ref_model"):
        yield (
            "Checkpoints do not hold the reference model that train.trl.sync_ref_model moves. A run that is "
            "resumed or extended takes the starting weights as its reference again."
        )
