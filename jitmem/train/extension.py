"""Changing `train.steps` in a run that has begun: a finished run goes on from its last checkpoint."""

from pathlib import Path

from jitmem.config import TrainSettings
from jitmem.errors import InputError
from jitmem.models.card import CARD_FILE, CARD_FORMAT, MOST_CARD_BYTES, TRAINED_MODEL
from jitmem.runs.manifest import read_manifest
from jitmem.support.files import read_versioned
from jitmem.support.terminal import log
from jitmem.train.checkpoints import latest_checkpoint, step_of
from jitmem.train.export import best_validation

_SCHEDULES_OF_ANY_LENGTH = ("constant", "constant_with_warmup", "inverse_sqrt")


def _exported_step(out: Path) -> int | None:
    card = out / TRAINED_MODEL / CARD_FILE
    return int(read_versioned(card, CARD_FORMAT, MOST_CARD_BYTES)["step"]) if card.exists() else None


def is_finished(out: Path, settings: TrainSettings) -> bool:
    """The export of a shorter run stays in place until the longer one replaces it."""
    return _exported_step(out) == settings.steps


def check_steps(out: Path, settings: TrainSettings) -> None:
    """Refuse a `train.steps` that the run in `out` cannot end at."""
    exported, saved = _exported_step(out) or 0, step_of(latest_checkpoint(out / "checkpoints"))
    best = best_validation(out)
    done = max(exported, saved, best["step"] if best else 0)
    if settings.steps < done:
        raise InputError(
            f"{out} has already trained for {done} steps, and train.steps is {settings.steps}. "
            f"Set train.steps to {done} or more, or choose another out."
        )
    if saved < exported < settings.steps:
        raise InputError(
            f"{out} cannot be extended: checkpoints/checkpoint-{exported}, with the optimiser's state, "
            f"is missing. Restore it, or begin a new run in another out with curator.model=hf:{out}."
        )


def announce_change(out: Path, settings: TrainSettings) -> None:
    """Call it before the folder is claimed, which records the new `train.steps`."""
    planned = (read_manifest(out) or {}).get("settings", {}).get("train.steps", settings.steps)
    if planned == settings.steps:
        return
    log.info("This run now ends at step %d, and not at step %d.", settings.steps, planned)
    schedule = settings.trl.get("lr_scheduler_type", "constant")
    if planned and schedule not in _SCHEDULES_OF_ANY_LENGTH:
        log.warning(
            "From here, the learning rate follows the %s schedule of %d steps. The earlier steps followed "
            "that of %d, so the weights will differ from those of an unbroken run.",
            schedule,
            settings.steps,
            planned,
        )
