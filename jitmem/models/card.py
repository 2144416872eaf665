"""The settings that a curator was trained with, kept beside its weights."""

import importlib.util
import re
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from jitmem.config import MemorySettings, ModelSettings
from jitmem.config.marks import CarriedByCurator, marked
from jitmem.config.settings import RERANKERS, RETRIEVERS
from jitmem.errors import InputError
from jitmem.support.files import read_versioned, write_json
from jitmem.support.hashing import digest
from jitmem.support.terminal import log

CARD_FILE, CARD_FORMAT = "curator.json", 2
TRAINED_MODEL = "model"
"""The folder, inside a training run, of the finished curator."""

CARRIED = {
    "memory": marked(MemorySettings, CarriedByCurator),
    "curator": marked(ModelSettings, CarriedByCurator),
}
"""A card may come from a stranger, so it sets nothing else: no address, no path and no command."""
_ADDED_IN_FORMAT_2 = {
    name: MemorySettings.model_fields[name].default
    for name in ("shortlist_by", "show_opening", "abstain", "rebriefs", "stuck_after")
}
MOST_CARD_BYTES = 2**24
_TRAINED_METHODS = ("jitmem", "skillos")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class PassedFunction:
    """A `retriever=` or `rewrite=` of the user's own. It is described, to be recognised, and never loaded."""

    fingerprint: str
    held_values: dict[str, str]

    def describe(self, beside: "PassedFunction") -> str:
        """Its name and a hash. Only the values that both hold count, since one may have left out a log."""
        shared = {path: value for path, value in self.held_values.items() if path in beside.held_values}
        return f"{self.fingerprint.partition(' ')[0]} (passed, {digest(self.fingerprint, shared)})"


@dataclass(frozen=True)
class TrainingOrigin:
    """The run that trained a curator."""

    seed: int
    recipe: str
    """A hash of all else that could affect the training: its settings, data, bank and base model."""


@dataclass(frozen=True)
class Card:
    """What a trained curator carries with it, in curator.json, so that it is used as it was trained."""

    executor: str
    step: int
    settings: dict[str, dict[str, Any]]
    """Nested as in a YAML file."""
    templates: dict[str, dict[str, str]]
    """For each benchmark that it was trained on."""
    notes: list[str]
    passed: dict[str, PassedFunction] = field(default_factory=dict)
    """The functions that it was trained with, by keyword."""
    variables: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each benchmark, the texts that its templates read as `benchmark.NAME`."""
    training: TrainingOrigin | None = None
    """None in the cards of the first release."""
    ranking: dict[str, FiniteFloat] = field(default_factory=dict)
    """What its reranker learnt: a weight for each feature, or a value for each record."""

    def write(self, folder: Path) -> None:
        write_json(folder / CARD_FILE, self.as_saved())

    def as_saved(self) -> dict[str, Any]:
        """In format 1 if it uses nothing beyond the paper, so that the first release can read it too."""
        saved = asdict(self)
        memory = saved["settings"].get("memory", {})
        is_off = all(memory.get(name, off) == off for name, off in _ADDED_IN_FORMAT_2.items())
        if not is_off or memory.get("retriever") in RERANKERS:
            return {"format": CARD_FORMAT, **saved}
        for name in _ADDED_IN_FORMAT_2:
            memory.pop(name, None)
        return {"format": 1, **saved}


def read_card(settings: ModelSettings, *, download: bool = True) -> Card | None:
    """The card of the model that these settings name, if it has one: in its folder, or on the hub.

    vLLM names a model after what it serves, so that name may lead to a card on this machine too.
    """
    if settings.provider not in ("hf", "vllm"):
        return None
    folder = Path(settings.name).expanduser()
    for path in (folder / CARD_FILE, folder / TRAINED_MODEL / CARD_FILE):
        if path.is_file():
            return _read(path)
    is_hub_name = _HUB_NAME.fullmatch(settings.name) and not settings.name.startswith("runs/")
    if folder.exists() or not is_hub_name or not importlib.util.find_spec("huggingface_hub"):
        return None
    from_hub = download and settings.provider == "hf"
    found = download_card(settings.name) if from_hub else _cached_card(settings.name)
    return _read(found) if found else None


def brought_ranking(
    card: Card | None, settings: MemorySettings, *, optional: bool = False
) -> dict[str, float]:
    """What the curator's reranker learnt, if these settings use the same kind."""
    if card and card.settings["memory"].get("retriever") == settings.retriever:
        return dict(card.ranking)
    if settings.retriever == "learned" and not optional:
        raise InputError(
            "memory.retriever=learned needs a curator that was trained with it. Set curator.model to one, "
            "or remove memory.retriever."
        )
    return {}


def _cached_card(name: str) -> Path | None:
    import huggingface_hub

    found = huggingface_hub.try_to_load_from_cache(name, CARD_FILE)
    return Path(found) if isinstance(found, str) else None


@cache
def download_card(name: str) -> Path | None:
    """Fetch a card into the hub's cache. That also notes if there is none, for later use offline."""
    import huggingface_hub
    from huggingface_hub import errors

    try:
        return Path(huggingface_hub.hf_hub_download(name, CARD_FILE))
    except (errors.RemoteEntryNotFoundError, errors.RepositoryNotFoundError, errors.HFValidationError):
        return None  # Loading the weights says what is wrong with a name.
    except OSError as error:
        # A mirror's plain 404 lacks the header by which the hub's client knows a missing file.
        cause = error.__cause__
        is_missing = isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code == 404
        if not is_missing and huggingface_hub.try_to_load_from_cache(name, CARD_FILE) is None:
            log.warning(
                "The hub is out of reach, so hf:%s is used with no %s. If it is a trained curator, its "
                "prompt and settings are lost: run this once with the internet, or name its folder.",
                name,
                CARD_FILE,
            )
        return None


def _read(path: Path) -> Card:
    try:
        card = TypeAdapter(Card).validate_python(read_versioned(path, CARD_FORMAT, MOST_CARD_BYTES))
    except ValidationError as error:
        raise InputError(f"{path} lacks a valid {error.errors()[0]['loc'][0]}. Restore the file.") from None
    settings = {
        section: {name: value for name, value in card.settings.get(section, {}).items() if name in names}
        for section, names in CARRIED.items()
    }
    settings["memory"] = _ADDED_IN_FORMAT_2 | settings["memory"]
    if settings["memory"].get("method", "jitmem") not in _TRAINED_METHODS:
        raise InputError(f"{path} names a memory method that has no curator to train. Restore the file.")
    if settings["memory"].get("retriever", RETRIEVERS[0]) not in RETRIEVERS:
        raise InputError(
            f"{path} names a retriever that is not ours. A card loads no code: restore the file."
        )
    return replace(card, settings=settings)
