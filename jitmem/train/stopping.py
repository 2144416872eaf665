"""Ending a run early and in good order: on a signal, on cancellation, or when its hours are used."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from jitmem.errors import Outage
from jitmem.support.terminal import log

T = TypeVar("T")


class Stopped(Outage):
    """Training ends before its last step, and can be resumed."""

    reason = "signal"


class OutOfTime(Stopped):
    """The next step would pass train.max_hours."""

    reason = "time"


class OverBudget(Stopped):
    """budget_usd or budget_tokens is spent."""

    reason = "budget"


class Stop:
    """Holds a request to stop until training reaches a point where it can."""

    def __init__(self, max_hours: float | None) -> None:
        self.requested = False
        self.before_abandoning: Callable[[], None] | None = None
        """Called before work is cancelled."""
        self._interrupted = False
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
        except Stopped:
            self.abandon(work)
            raise
        finally:
            work.cancel()

    def abandon(self, *work: Future[Any]) -> None:
        if self.before_abandoning:
            self.before_abandoning()
        for piece in work:
            piece.cancel()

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

    def _interrupt(self, *_: object) -> None:
        self.requested = self._interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
        log.warning("Stopping at a checkpoint. Press Ctrl-C again to stop at once, without one.")

    @contextmanager
    def on_ctrl_c(self) -> Iterator[None]:
        """The first Ctrl-C is a request to stop. Its KeyboardInterrupt comes once the run is saved."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, self._interrupt)
        try:
            yield
        except Stopped:
            if not self._interrupted:
                raise
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._interrupted:
            raise KeyboardInterrupt
