"""Checkpoints and models that are whole or absent, whenever the process is killed."""

import shutil
import sys
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from jitmem.config import TrainSettings
from jitmem.models.card import CARD_FILE, Card
from jitmem.train.ranks import on_first, together


def step_of(checkpoint: Path | None) -> int:
    return int(checkpoint.name.rpartition("-")[2]) if checkpoint else 0


def _is_whole(checkpoint: Path) -> bool:
    return (checkpoint / CARD_FILE).exists()


def _newest_first(folder: Path) -> list[Path]:
    return sorted(filter(_is_whole, folder.glob("checkpoint-[0-9]*")), key=step_of, reverse=True)


def latest_checkpoint(folder: Path) -> Path | None:
    return next(iter(_newest_first(folder)), None)


def repair(out: Path) -> None:
    """Undo what a kill left half done."""
    for checkpoint in list(out.glob("*/checkpoint-[0-9]*")):
        if checkpoint.parent.name in ("checkpoints", "warm_start") and not _is_whole(checkpoint):
            shutil.rmtree(checkpoint)
    for old in out.glob(".*.old"):
        if (folder := out / old.stem[1:]).exists():
            shutil.rmtree(old)
        else:
            old.rename(folder)


class Checkpoints(TrainerCallback):  # type: ignore[misc]
    """A folder of checkpoints: when one is due, what marks it as whole, and which are kept."""

    def __init__(
        self,
        folder: Path,
        settings: TrainSettings,
        card: Callable[[int], Card],
        steps: Container[int] = (),
        publish: Callable[[Path], None] | None = None,
        add_to: Callable[[Path, int], None] | None = None,
    ) -> None:
        """One is saved after each of `steps`, whatever the time.

        Every rank calls `add_to` with its folder and step before it is whole. The first then calls `publish`.
        """
        self.folder = folder
        self._card, self._steps, self._publish, self._add_to = card, steps, publish, add_to
        self._seconds_between = 60 * settings.save_minutes
        self._saved_at = time.monotonic()
        self._most = _most_kept(settings)

    def latest(self) -> Path | None:
        return on_first(lambda: latest_checkpoint(self.folder))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # By one clock, since all the ranks have to save together.
        overdue = on_first(lambda: time.monotonic() - self._saved_at >= self._seconds_between)
        control.should_save = overdue or state.global_step in self._steps

    @contextmanager
    def writing(self, step: int) -> Iterator[None]:
        """Every rank enters, and writes its part of the step's checkpoint inside."""
        # Room is made first, which lowers the disk's peak, but never at the cost of the last whole one.
        on_first(lambda: self._keep_newest(max(self._most - 1, 1)))
        yield
        together(lambda: None)
        if self._add_to:
            self._add_to(self.folder / f"checkpoint-{step}", step)
        on_first(lambda: self._seal(step))
        self._saved_at = time.monotonic()

    def _seal(self, step: int) -> None:
        checkpoint = self.folder / f"checkpoint-{step}"
        self._card(step).write(checkpoint)  # Written last, it marks the checkpoint as whole.
        self._keep_newest(self._most)
        if self._publish:
            self._publish(checkpoint)

    def _keep_newest(self, count: int) -> None:
        for checkpoint in _newest_first(self.folder)[count:]:
            (checkpoint / CARD_FILE).unlink()  # So that a half-deleted one does not pass for whole.
            shutil.rmtree(checkpoint, ignore_errors=True)


def _most_kept(settings: TrainSettings) -> int:
    """As in transformers, a save_total_limit of null or 0 keeps them all."""
    limit = settings.trl.get("save_total_limit", 2)
    return limit if isinstance(limit, int) and limit > 0 else sys.maxsize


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
