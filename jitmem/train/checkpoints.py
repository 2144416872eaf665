"""Checkpoints and models that are whole or absent, whenever the process is killed."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from jitmem.models.card import CARD_FILE, Card
from jitmem.train.ranks import on_first, together


def step_of(checkpoint: Path | None) -> int:
    return int(checkpoint.name.rpartition("-")[2]) if checkpoint else 0


def _is_whole(checkpoint: Path) -> bool:
    return (checkpoint / CARD_FILE).exists()


def latest_checkpoint(folder: Path) -> Path | None:
    return max(filter(_is_whole, folder.glob("checkpoint-[0-9]*")), key=step_of, default=None)


def repair(out: Path) -> None:
    """Undo what a kill left half done."""
    # Torn checkpoints would count towards the limit, and push a whole one out.
    for checkpoint in list(out.glob("*/checkpoint-[0-9]*")):
        if checkpoint.parent.name in ("checkpoints", "warm_start") and not _is_whole(checkpoint):
            shutil.rmtree(checkpoint)
    for old in out.glob(".*.old"):
        if (folder := out / old.stem[1:]).exists():
            shutil.rmtree(old)
        else:
            old.rename(folder)


class Seal(TrainerCallback):  # type: ignore[misc]
    """Writes the curator's card last, which marks a checkpoint as whole."""

    def __init__(self, card: Callable[[int], Card]) -> None:
        self._card = card

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        together(lambda: None)
        folder = Path(args.output_dir) / f"checkpoint-{state.global_step}"
        on_first(lambda: self._card(state.global_step).write(folder))


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Every rank enters. What they write inside takes the place of `folder` all at once."""
    partial, old = (folder.with_name(f".{folder.name}.{ending}") for ending in ("partial", "old"))

    def begin() -> None:
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()

    def swap() -> None:
        if folder.exists():
            folder.rename(old)
        partial.rename(folder)
        shutil.rmtree(old, ignore_errors=True)

    on_first(begin)
    yield partial
    together(lambda: None)
    on_first(swap)
