"""Which training run a curator came from, so that `compare` can pool those that differ only in the seed."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jitmem.config import Config, flatten
from jitmem.models.card import Card, TrainingOrigin
from jitmem.runs.manifest import read_manifest
from jitmem.support.hashing import digest

_SEED = "train.seed"
_VALIDATION = "validation.json"
"""Only the export of a run's best curator has it, wherever that is moved."""


def origin_in(folder: Path, held_values: Mapping[str, str | None] | None = None) -> TrainingOrigin | None:
    """That of the training run in this folder, if there is one.

    While it runs, its manifest does not yet know which held values are logs, and `held_values` does.
    """
    manifest = read_manifest(folder) or {}
    settings, hashes = manifest.get("settings", {}), manifest.get("hashes", {})
    if manifest.get("command") != "train" or _SEED not in settings:
        return None
    hashes = hashes | {"held_values": {**hashes.get("held_values", {}), **(held_values or {})}}
    # Defaults are left out, so that a setting which an upgrade adds changes no recipe.
    defaults = flatten(Config().model_dump(mode="json"))
    chosen = {key: value for key, value in settings.items() if key != _SEED and value != defaults.get(key)}
    known_hashes = {key: value for key, value in flatten(hashes).items() if value is not None}
    return TrainingOrigin(settings[_SEED], digest(chosen, known_hashes))


def curator_training(config: Config, card: Card | None) -> dict[str, Any] | None:
    """For summary.json: the curator's training seed, its recipe, and which checkpoint of that run it is."""
    if card is None:
        return None
    folder, origin = Path(config.curator.name).expanduser().resolve(), card.training
    if origin is None and folder.is_dir():
        # An older card does not say, but it may still lie in its run: in model/ or checkpoints/NAME/.
        origin = next(filter(None, map(origin_in, (folder, *folder.parents[:2]))), None)
    if origin is None:
        return None
    # Each seed's best curator is from another step, and yet they were all chosen by one rule.
    return asdict(origin) | {
        "checkpoint": "best" if (folder / _VALIDATION).is_file() else f"step {card.step}"
    }
