"""Keeping only a few in-process models loaded, for a command that uses many."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Protocol

_SECONDS_OF_GRACE = 0.2
"""A model stays this long after a call, so that it is not unloaded between two steps of an episode."""


class Unloadable(Protocol):
    """An engine, which loads its weights when it is next called."""

    def unload(self) -> Future[None]: ...


class LoadedEngines:
    """Makes a call to a further engine wait until one of the `most` that are loaded is idle, and can go."""

    def __init__(self, most: int) -> None:
        self.most = most
        self._calls: dict[Unloadable, int] = {}
        """The calls in flight on each loaded engine. The one that was called last is at the end."""
        self._unloading: list[Future[None]] = []
        self._changed = asyncio.Event()

    @asynccontextmanager
    async def holding(self, engine: Unloadable) -> AsyncIterator[None]:
        while engine not in self._calls and len(self._calls) >= self.most:
            if idle := [loaded for loaded, calls in self._calls.items() if not calls]:
                self._unload(idle[0])
            else:
                await self._changed.wait()
        self._calls[engine] = self._calls.pop(engine, 0) + 1
        try:
            await self._unloaded()
            yield
        finally:
            asyncio.get_running_loop().call_later(_SECONDS_OF_GRACE, self._release, engine)

    async def unload_all(self) -> None:
        while any(self._calls.values()):
            await self._changed.wait()
        for engine in list(self._calls):
            self._unload(engine)
        await self._unloaded()

    def _release(self, engine: Unloadable) -> None:
        self._calls[engine] -= 1
        self._changed.set()
        self._changed = asyncio.Event()

    def _unload(self, engine: Unloadable) -> None:
        del self._calls[engine]
        self._unloading = [*(work for work in self._unloading if not work.done()), engine.unload()]

    async def _unloaded(self) -> None:
        for work in self._unloading:
            if not work.done():
                await asyncio.shield(asyncio.wrap_future(work))
