"""The calls of a step that is abandoned: they were served, so a budget has to count them."""

import threading
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from jitmem.models.counting import Traffic, add_usage, metered
from jitmem.support.aio import LoopThread
from jitmem.types import Role, Usage

_SECONDS_TO_DRAIN = 5
"""Short, since the checkpoint comes after it, and a scheduler's patience is short too."""

_executor: ContextVar[str] = ContextVar("jitmem_executor", default="executor")
_step: ContextVar[int | None] = ContextVar("jitmem_step", default=None)


@contextmanager
def calls_of_step(number: int) -> Iterator[None]:
    """The work that is started inside may outlast the rows of earlier steps, so it is counted apart."""
    token = _step.set(number)
    try:
        yield
    finally:
        _step.reset(token)


@contextmanager
def executor_counted_as(key: str) -> Iterator[None]:
    token = _executor.set(key)
    try:
        yield
    finally:
        _executor.reset(token)


class UnrecordedCalls:
    """This rank's calls that no row of metrics.jsonl holds yet."""

    def __init__(self, loop_thread: LoopThread) -> None:
        self._loop_thread, self._traffic = loop_thread, Traffic()
        self._usage: dict[int | None, dict[str, Usage]] = {}
        """By step, and under None what the next row will hold."""
        self._lock, self._is_drained = threading.Lock(), False

    def listening(self) -> AbstractContextManager[None]:
        """Count the calls of all work that is started inside, on the event loop too."""
        return metered(self._traffic, self._charge)

    def _charge(self, role: Role, usage: Usage) -> None:
        step, key = _step.get(), _executor.get() if role == "executor" else role
        with self._lock:
            self._usage[step] = add_usage(self._usage.get(step, {}), {key: usage})

    def drain(self) -> None:
        """Start no more calls, and give those in flight a moment to be answered."""
        if not self._is_drained:
            self._is_drained = True
            wait([self._loop_thread.start(self._traffic.drain())], _SECONDS_TO_DRAIN)

    def release(self, step: int) -> None:
        with self._lock:
            self._usage[None] = add_usage(self._usage.get(None, {}), self._usage.pop(step, {}))

    def take(self) -> dict[str, Usage]:
        """All but the calls of steps that are not released."""
        with self._lock:
            return self._usage.pop(None, {})

    def take_all(self) -> dict[str, Usage]:
        with self._lock:
            usage, self._usage = self._usage, {}
        return add_usage(*usage.values())
