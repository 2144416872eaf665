"""What the roles on one server share: calls in flight, requests a minute and tokens a minute."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from jitmem.config import ModelSettings

DEFAULT_CONCURRENCY = 64


@dataclass
class Charge:
    time: float
    tokens: int
    """An estimate at first. The caller corrects it when the reply comes."""


def _strictest(values: Iterable[int | None]) -> int | None:
    return min(filter(None, values), default=None)


class Limits:
    def __init__(self, roles: Sequence[ModelSettings], window: float = 60) -> None:
        self.concurrency = _strictest(it.concurrency for it in roles) or DEFAULT_CONCURRENCY
        self.tpm = _strictest(it.tpm for it in roles)
        self._rpm = _strictest(it.rpm for it in roles)
        self._window = window
        self._slots = asyncio.Semaphore(self.concurrency)
        self._queue = asyncio.Lock()
        self._charges: deque[Charge] = deque()

    @asynccontextmanager
    async def slot(self, tokens: int) -> AsyncIterator[Charge]:
        async with self._slots:
            async with self._queue:
                while wait := self._wait(tokens):
                    await asyncio.sleep(min(wait, 1))
                charge = Charge(time.monotonic(), tokens)
                self._charges.append(charge)
            yield charge

    def _wait(self, tokens: int) -> float:
        horizon = time.monotonic() - self._window
        while self._charges and self._charges[0].time <= horizon:
            self._charges.popleft()
        too_many = self._rpm and len(self._charges) >= self._rpm
        too_long = self.tpm and sum(it.tokens for it in self._charges) + tokens > self.tpm
        return self._charges[0].time - horizon if self._charges and (too_many or too_long) else 0
