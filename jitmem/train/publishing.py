"""A curator's files as the hub gets them: all that is needed to use it, and nothing of this machine."""

import json
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import TypeAdapter, ValidationError

from jitmem.config import ModelSettings
from jitmem.errors import InputError
from jitmem.models.card import CARD_FILE, TRAINED_MODEL, Card, read_card
from jitmem.runs.manifest import MANIFEST
from jitmem.runs.training_origin import origin_in
from jitmem.support.files import read_text
from jitmem.train.local_paths import is_path, public_text, public_value
from jitmem.train.model_card import MODEL_CARD, TITLE, model_card

ADAPTER_CONFIG, BASE_KEY = "adapter_config.json", "base_model_name_or_path"
BASE = "base"
"""The folder, inside an adapter's, for a base that has no name on the hub."""

_OF_A_MODEL = (
    "config.json",
    "generation_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
    "adapter_model.safetensors",
    ADAPTER_CONFIG,
    "tokenizer*.json",
    "tokenizer.model",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "chat_template.jinja",
    "LICENSE",
    "LICENSE.md",
    "LICENSE.txt",
)
"""Nothing else goes up or comes down: no code, no pickle, no optimiser and no bank."""
_OF_A_CURATOR = (*_OF_A_MODEL, CARD_FILE, MODEL_CARD, "validation.json")
_FOLDERS = (".", "adapter", BASE, f"adapter/{BASE}")
_CONFIGS = ("config.json", "tokenizer_config.json")


def is_curators_file(name: str) -> bool:
    """`name` is a path in a repository."""
    path = PurePosixPath(name)
    return str(path.parent) in _FOLDERS and any(fnmatchcase(path.name, kind) for kind in _OF_A_CURATOR)


def curator_folder(source: Path) -> Path:
    """`source` is a training run, or a folder of weights with a card."""
    for folder in (source / TRAINED_MODEL, source):
        if (folder / CARD_FILE).is_file():
            return folder
    if (source / MANIFEST).exists():
        raise InputError(
            f"{source} holds no finished curator. Finish its training, or name {source}/best or one of "
            "its checkpoints."
        )
    raise InputError(f"{source} holds no {CARD_FILE}. Name the out of `jitmem train`.")


def card_in(folder: Path) -> Card:
    """Checked, and cut down to what a card may set, as when the curator is used."""
    card = read_card(ModelSettings(model=f"hf:{folder.absolute()}"))
    if card is None:
        raise InputError(f"{folder} has lost its {CARD_FILE}.")
    return card


def files_to_publish(folder: Path) -> dict[str, Path | bytes]:
    """By their paths in the repository. Those that had to be rewritten are bytes."""
    card = _public_card(card_in(folder))
    if card.training is None:  # An older card's origin is known only while it lies in its run.
        origins = map(origin_in, folder.resolve().parents[:2])
        card = replace(card, training=next(filter(None, origins), None))
    files = dict(_model_files(folder))
    files[CARD_FILE] = _as_json(card.as_saved())
    written = read_text(folder / MODEL_CARD) if (folder / MODEL_CARD).exists() else ""
    # A checkpoint has no model card, or only the empty form that peft leaves.
    files[MODEL_CARD] = public_text(written if TITLE in written else model_card(card)).encode()
    if (folder / "validation.json").exists():
        files["validation.json"] = folder / "validation.json"
    if (folder / "adapter" / CARD_FILE).exists():
        files |= {f"adapter/{name}": file for name, file in files_to_publish(folder / "adapter").items()}
    return files


def _model_files(folder: Path) -> Iterator[tuple[str, Path | bytes]]:
    if not any(folder.glob("*.safetensors")):
        raise InputError(f"{folder} holds no weights in safetensors format. Restore them.")
    for path in sorted(folder.iterdir()):
        if path.name == ADAPTER_CONFIG:
            yield from _adapter_with_base(path)
        elif path.name in _CONFIGS:
            config = read_config(path)
            yield (
                path.name,
                _as_json({key: config[key] for key in config if not key.endswith("name_or_path")}),
            )
        elif any(fnmatchcase(path.name, kind) for kind in _OF_A_MODEL):
            yield path.name, path


def _adapter_with_base(path: Path) -> Iterator[tuple[str, Path | bytes]]:
    """An adapter is of no use without its base, so a base that is only on this machine goes with it."""
    config = read_config(path)
    base = config.get(BASE_KEY, "")
    if is_path(base):
        if not Path(base).is_dir():
            raise InputError(f"The adapter's base, {base}, is missing. Restore it, or correct {path}.")
        config[BASE_KEY] = f"./{BASE}"
        yield from ((f"{BASE}/{name}", file) for name, file in _model_files(Path(base)))
    yield path.name, _as_json(config)


def read_config(path: Path) -> dict[str, Any]:
    try:
        return TypeAdapter(dict[str, Any]).validate_json(read_text(path))
    except ValidationError:
        raise InputError(f"{path} is not a JSON object. Restore the file.") from None


def _public_card(card: Card) -> Card:
    settings = {
        section: {name: public_value(value) for name, value in values.items()}
        for section, values in card.settings.items()
    }
    executor = ", ".join(map(public_value, card.executor.split(", ")))
    return replace(card, executor=executor, settings=settings, notes=list(map(public_text, card.notes)))


def _as_json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode()
