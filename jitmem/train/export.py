"""What a run leaves for use: the finished curator and the best one, as plain models with a model card."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import peft
import torch

from jitmem.models.card import CARD_FILE, TRAINED_MODEL, Card
from jitmem.models.local.weights import Weights
from jitmem.runs.setup import Setup
from jitmem.support.files import write_json, write_text
from jitmem.train.checkpoints import staged
from jitmem.train.metrics import Metrics
from jitmem.train.model_card import MODEL_CARD, History, model_card
from jitmem.train.ranks import on_first

BEST = "best"
ADAPTER = "adapter"
"""The folder, inside the export of a LoRA run, that holds the adapter apart from its base."""
_VALIDATION = "validation.json"

Standing = Mapping[str, float]
"""How a curator did in a validation: its `score`, and its `reward` if the user added terms."""


def merged(weights: Weights) -> Any:
    """In float32, where merging loses nothing that matters."""
    model = weights.load(torch.float32)
    while isinstance(model, peft.PeftModel):
        model = model.merge_and_unload()
    return model.requires_grad_(True)


def best_validation(out: Path) -> dict[str, Any] | None:
    path = out / BEST / _VALIDATION
    return json.loads(path.read_text()) if path.exists() else None


def remove_empty_exports(out: Path) -> None:
    """An older run with a sharded state_dict_type exported no weights. Its checkpoint still has them."""
    if any(out.glob("checkpoints/*/pytorch_model_fsdp_0")):
        for folder in (out / TRAINED_MODEL, out / BEST):
            if folder.exists() and not any(folder.glob("*.safetensors")):
                shutil.rmtree(folder)


class Exporter:
    """Writes the folders that a curator is loaded from. Every rank calls each method."""

    def __init__(self, setups: Sequence[Setup], base: Weights, metrics: Metrics) -> None:
        self._setups, self._base, self._metrics, self._out = setups, base, metrics, setups[0].out

    def card(self, step: int = 0) -> Card:
        cards = [setup.card(step) for setup in self._setups]
        return replace(
            cards[0],
            executor=", ".join(dict.fromkeys(card.executor for card in cards)) if step else "none",
            templates={name: texts for card in cards for name, texts in card.templates.items()},
            notes=list(dict.fromkeys(note for card in cards for note in card.notes)),
        )

    def save(
        self, name: str, step: int, write: Callable[[str], object], standing: Standing | None = None
    ) -> None:
        with staged(self._out / name) as folder:
            write(str(folder))
            on_first(lambda: self._describe(folder, step, standing))

    def save_merged(self, name: str, weights: Weights) -> None:
        """Of weights that GRPO has not trained."""

        def write(folder: str) -> None:
            on_first(lambda: merged(weights).save_pretrained(folder))

        self.save(name, 0, write)

    def save_with_adapter(
        self,
        name: str,
        step: int,
        write: Callable[[str], object],
        base: Weights,
        standing: Standing | None = None,
    ) -> None:
        """A plain model, and inside it the adapter that `write` saves: 16 bits lose much of a merged one."""

        def merge(adapter: Path) -> None:
            self._describe(adapter, step, standing)
            merged(Weights(str(adapter), base)).save_pretrained(adapter.parent)

        def write_both(folder: str) -> None:
            adapter = Path(folder, ADAPTER)
            write(str(adapter))
            on_first(lambda: merge(adapter))

        self.save(name, step, write_both, standing)

    def keep_if_best(self, write: Callable[[str], object], step: int, standing: Standing) -> None:
        best = on_first(lambda: best_validation(self._out))
        measure = "reward" if "reward" in standing else "score"
        if best is None or standing[measure] > best[measure]:
            self.save(BEST, step, write, standing)

    def merge_best(self, start: Weights) -> None:
        best, folder = on_first(lambda: best_validation(self._out)), self._out / BEST

        def copy(adapter: str) -> None:
            on_first(lambda: shutil.copytree(folder, adapter))

        if best and on_first((folder / "adapter_config.json").exists):
            self.save_with_adapter(BEST, best["step"], copy, start, best)

    def renew_card_of_best(self) -> None:
        """It may date from before an extension, and `compare` pools seeds by the recipe in their cards."""

        def renew() -> None:
            if best := best_validation(self._out):
                for path in list((self._out / BEST).rglob(CARD_FILE)):
                    # Its reranker stays that of its own step.
                    ranking = json.loads(path.read_text()).get("ranking", {})
                    replace(self.card(best["step"]), ranking=ranking).write(path.parent)

        on_first(renew)

    def _describe(self, folder: Path, step: int, standing: Standing | None) -> None:
        self._base.tokenizer().save_pretrained(folder)
        write_text(
            folder / MODEL_CARD, self._model_card(self.card(step), standing["score"] if standing else None)
        )
        if standing:
            write_json(folder / _VALIDATION, {"step": step, **standing})
        self.card(step).write(folder)

    def _model_card(self, card: Card, score: float | None) -> str:
        validations = self._metrics.rows("validation")
        scores = {row["step"]: row["score"] for row in validations if row["step"] <= card.step}
        if score is not None:
            scores[card.step] = score
        return model_card(card, History(self._setups[0].config, self._base.source, scores))
