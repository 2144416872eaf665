"""The settings that a curator was trained with, kept beside its weights."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jitmem.config import ModelSettings
from jitmem.errors import InputError
from jitmem.support.files import read_versioned, write_json

CARD_FILE, CARD_FORMAT = "curator.json", 1
TRAINED_MODEL = "model"
"""The folder, inside a training run, of the finished curator."""


@dataclass(frozen=True)
class Card:
    executor: str
    step: int
    settings: dict[str, Any]
    """Nested as in a YAML file."""
    templates: dict[str, dict[str, str]]
    """For each benchmark that it was trained on."""
    notes: list[str]

    def write(self, folder: Path) -> None:
        write_json(folder / CARD_FILE, {"format": CARD_FORMAT, **asdict(self)})


def read_card(settings: ModelSettings) -> Card | None:
    """vLLM names a model after the folder that it serves, so that name may lead to a card too."""
    if settings.provider not in ("hf", "vllm"):
        return None
    folder = Path(settings.name).expanduser()
    for path in (folder / CARD_FILE, folder / TRAINED_MODEL / CARD_FILE):
        if path.is_file():
            fields = read_versioned(path, CARD_FORMAT)
            try:
                return Card(**{name: fields[name] for name in Card.__dataclass_fields__})
            except KeyError as error:
                raise InputError(f"{path} lacks {error}. Restore the file.") from None
    return None
