"""The README.md that the hub shows for a curator."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from jitmem.config import Config, flatten
from jitmem.models.card import Card
from jitmem.train.local_paths import is_path, public_text, public_value

MODEL_CARD, TITLE = "README.md", "# A jitmem curator"
_PRIVATE = re.compile(r"(token|key|secret|password|url|host)$", re.IGNORECASE)
"""Names in train.trl whose values do not belong in a model card, which may be published."""

_USE = """\
It reads a task and retrieved trajectories, and writes a briefing for a frozen executor.
The base model's licence applies.

## Using it

    jitmem pull USER/NAME curator
    jitmem eval curator.model=hf:curator executor.model=MODEL

`curator.json` holds the prompts and the settings that it was trained with, and jitmem applies them.
It comes with no bank: the trajectories that it reads are your own.
"""
_LORA = (
    "In 16 bits, load the LoRA adapter (the folder `adapter` of a finished run's export). "
    "Weights that have it merged in keep it whole only in float32.\n"
)


@dataclass(frozen=True)
class History:
    """What only the training run knows of a curator."""

    config: Config
    base: str
    scores: Mapping[int, float] = field(default_factory=dict)
    """Of the validations, by step."""


def model_card(card: Card, history: History | None = None) -> str:
    header: dict[str, Any] = {
        "library_name": "transformers",
        "pipeline_tag": "text-generation",
        "tags": ["jitmem", "memory-curator"],
    }
    facts: dict[str, Any] = {"benchmarks": list(card.templates), "executor": card.executor}
    settings = card.settings
    if history:
        if not is_path(history.base):
            header["base_model"] = history.base
        facts |= {"base model": history.base, "teacher": history.config.teacher.model}
        settings = settings | {"train": _recipe(history.config)}
    facts |= {"GRPO steps": card.step, "notes": list(map(public_text, card.notes))}

    parts = [f"---\n{yaml.safe_dump(header)}---\n", f"{TITLE}\n", _USE]
    if history and history.config.train.lora_rank and card.step:
        parts.append(_LORA)
    parts += ["## Training\n", _block(facts)]
    if history and history.scores:
        rows = "".join(f"| {step} | {mean:.3f} |\n" for step, mean in history.scores.items())
        parts.append("On held-out training tasks, at temperature 1. This is not a test result.\n")
        parts.append(f"| step | score |\n|---|---|\n{rows}")
    return "\n".join([*parts, "## Settings\n", _block(flatten(settings))])


def _recipe(config: Config) -> dict[str, Any]:
    recipe = config.train.model_dump(mode="json", exclude={"bank", "mix"})
    recipe["trl"] = {
        name: value for name, value in flatten(recipe["trl"]).items() if not _PRIVATE.search(name)
    }
    return recipe


def _block(values: Mapping[str, Any]) -> str:
    """Indented, so that no name can end the block."""
    public = {name: public_value(value) for name, value in values.items()}
    return "".join(f"    {line}\n" for line in yaml.safe_dump(public, sort_keys=False).splitlines())
