"""Checkpoints and models that are whole or absent, whenever the process is killed."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from jitmem.models.card import CARD_FILE, Card


def step_of(checkpoint: Path | None) -> int:
    return int(checkpoint.name.rpartition("-")[2]) if checkpoint else 0


def _is_whole(checkpoint: Path) -> bool:
    return (checkpoint / CARD_FILE).exists()


def latest_checkpoint(folder: Path) -> Path | None:
    return max(filter(_is_whole, folder.glob("checkpoint-[0-9]*")), key=step_of, default=None)


def remove_torn_checkpoints(folder: Path) -> None:
    """Otherwise they would count towards the limit, and push a whole one out."""
    for checkpoint in folder.glob("checkpoint-[0-9]*"):
        if not _is_whole(checkpoint):
            shutil.rmtree(checkpoint)


class Seal(TrainerCallback):  # type: ignore[misc]
    """Writes the curator's card last, which marks a checkpoint as whole."""

    def __init__(self, card: Callable[[int], Card], barrier: Callable[[], None]) -> None:
        self._card, self._barrier = card, barrier

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._barrier()
        if state.is_world_process_zero:
            self._card(state.global_step).write(Path(args.output_dir) / f"checkpoint-{state.global_step}")


@contextmanager
def staged(folder: Path, ranks: Any) -> Iterator[Path]:
    """Every rank enters. What they write inside appears as `folder` all at once."""
    partial = folder.with_name(f".{folder.name}.partial")
    if ranks.is_main_process:
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
    ranks.wait_for_everyone()
    yield partial
    ranks.wait_for_everyone()
    if ranks.is_main_process:
        partial.rename(folder)
    ranks.wait_for_everyone()
