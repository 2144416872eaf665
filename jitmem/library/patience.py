"""How long a recall is waited for: up to its deadline, and hardly at all while the curator is down."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass
from time import monotonic
from typing import Any

from jitmem.errors import Outage
from jitmem.support.aio import LoopThread
from jitmem.types import Payload

_FAILURES_IN_A_ROW = 2
"""One may be a hard task. After so many, the curator is taken to be down."""
_NO_WAIT = 1.0
"""Seconds. An attempt that failed sooner held nobody up, and may as well be made again."""
_SECONDS_BETWEEN_TRIALS = 10.0

_Recall = Callable[[], Coroutine[Any, Any, Payload]]


@dataclass(frozen=True)
class Attempt:
    """A recall that is under way, and how long its caller waits for it."""

    future: Future[Payload]
    seconds: float | None
    too_late: str

    def result(self) -> Payload:
        try:
            return self.future.result(self.seconds)
        except TimeoutError:
            raise Outage(self.too_late) from None

    async def aresult(self) -> Payload:
        finishing = asyncio.wrap_future(self.future)
        try:
            await asyncio.wait([finishing], timeout=self.seconds)
        except asyncio.CancelledError:
            finishing.cancel()
            raise
        if not finishing.done():
            finishing.add_done_callback(_forget)
            raise Outage(self.too_late)
        return finishing.result()


def _forget(finished: asyncio.Future[Payload]) -> None:
    """So that asyncio does not log an error that nobody waited for."""
    if not finished.cancelled():
        finished.exception()


class Patience:
    """Keeps count of one process's recalls. Any thread may call `begin`."""

    def __init__(self, loop_thread: LoopThread) -> None:
        self._loop_thread, self._lock = loop_thread, threading.Lock()
        self._failures, self._last_failure = 0, ""
        self._next_trial = 0.0
        self._usual_seconds = 0.0

    def begin(self, recall: _Recall, deadline: float | None, spent: float) -> Attempt:
        """While the curator is down, this raises Outage, but for a trial that is not waited for long.

        `spent` is the seconds of the deadline that have passed already.
        """
        if deadline is None:
            return Attempt(self._loop_thread.start(recall()), None, "")
        seconds: float | None = None
        too_late = past_deadline(deadline)
        with self._lock:
            if self._failures >= _FAILURES_IN_A_ROW:
                too_late = f"The curator is down, so it is not waited for. {self._last_failure}"
                if monotonic() < self._next_trial:
                    raise Outage(too_late)
                self._next_trial = monotonic() + deadline + _SECONDS_BETWEEN_TRIALS
                seconds = min(deadline, max(_NO_WAIT, 2 * self._usual_seconds))
        return Attempt(self._loop_thread.start(self._bounded(recall, deadline, spent)), seconds, too_late)

    async def _bounded(self, recall: _Recall, deadline: float, spent: float) -> Payload:
        began = monotonic()
        try:
            async with asyncio.timeout(deadline - spent):
                briefing = await recall()
        except TimeoutError:
            late = Outage(past_deadline(deadline))
            self._note_failure(late)
            raise late from None
        except Outage as error:
            if monotonic() - began >= _NO_WAIT:
                self._note_failure(error)
            else:
                self._note_answer(self._usual_seconds)
            raise
        if briefing.text or briefing.sources:
            self._note_answer(monotonic() - began)
        else:  # The curator was not asked, so the next recall is the trial.
            with self._lock:
                self._next_trial = 0
        return briefing

    def _note_failure(self, error: Outage) -> None:
        with self._lock:
            self._failures, self._last_failure = self._failures + 1, str(error)
            self._next_trial = monotonic() + _SECONDS_BETWEEN_TRIALS

    def _note_answer(self, seconds: float) -> None:
        with self._lock:
            self._failures, self._usual_seconds = 0, seconds


def past_deadline(deadline: float) -> str:
    return f"The recall took longer than its deadline of {deadline:g} seconds."
