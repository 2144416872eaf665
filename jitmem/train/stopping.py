"""Ending a run early and in good order: on SIGTERM, on cancellation, or when its hours are used."""

import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from jitmem.errors import Outage

T = TypeVar("T")


class Stopped(Outage):
    reason = "signal"


class OutOfTime(Stopped):
    reason = "time"


class OverBudget(Stopped):
    reason = "budget"


class Stop:
    def __init__(self, max_hours: float | None) -> None:
        self.requested = False
        self._end = time.monotonic() + 3600 * max_hours if max_hours else float("inf")

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    def request(self, *_: object) -> None:
        self.requested = True

    def check(self, needing: float | None = None) -> None:
        """With `needing`, also stop unless that many seconds are left."""
        if self.requested:
            raise Stopped("Training was told to stop.")
        if needing is not None and needing > self.seconds_left:
            raise OutOfTime("Training stopped, to stay within train.max_hours.")

    def wait(self, work: Future[T]) -> T:
        """A step's episodes can take far longer than a scheduler waits after its signal."""
        try:
            while not wait([work], timeout=0.2).done:
                self.check()
            self.check()
            return work.result()
        finally:
            work.cancel()

    @contextmanager
    def on_sigterm(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before = signal.signal(signal.SIGTERM, self.request)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
