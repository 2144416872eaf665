"""Keeping the processes of a run in step, when one of them fails too."""

from collections.abc import Callable
from typing import TypeVar

from accelerate import PartialState
from accelerate.utils import gather_object

from jitmem.errors import JitmemError
from jitmem.train.stopping import Stopped

T = TypeVar("T")


def rank() -> int:
    return int(PartialState().process_index)


def together(work: Callable[[], T]) -> list[T]:
    """Each rank's result. If any rank fails, all raise its error, so that none is left waiting."""
    try:
        mine: T | JitmemError = work()
    except JitmemError as error:
        mine = error
    results = gather_object([mine])
    # A stop comes first: the same signal may have ended the servers.
    for kind in (Stopped, JitmemError):
        for result in results:
            if isinstance(result, kind):
                raise result
    return list(results)


def on_first(work: Callable[[], T]) -> T:
    """The first rank does the work. All get its result."""
    return together(lambda: None if rank() else work())[0]  # type: ignore[return-value]
