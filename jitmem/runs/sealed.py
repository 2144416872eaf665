"""Keeping the trajectories of sealed test tasks out of every bank, since they show their answers."""

from collections.abc import Sequence

from jitmem.errors import InputError
from jitmem.types import SEALED, Command, Task

_WHY = "The trajectories of the split {split} show their answers, so they may enter no bank"


def check_command(tasks: Sequence[Task], split: str, command: Command) -> None:
    if command != "eval" and _are_sealed(tasks):
        raise InputError(f"{_WHY.format(split=split)}, and are not to be trained on. Set env.split=train.")


def check_learning(tasks: Sequence[Task], split: str | None) -> None:
    """Call it for a method that would learn from this run's episodes."""
    if _are_sealed(tasks):
        raise InputError(
            f"{_WHY.format(split=split)}. Set memory.frozen=true, and memory.init to a pool that was "
            "collected on the training split."
        )


def _are_sealed(tasks: Sequence[Task]) -> bool:
    return any(task.variant == SEALED for task in tasks)
