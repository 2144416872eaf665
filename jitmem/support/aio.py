"""Crossing between synchronous code and coroutines."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_THREAD_NAME = "jitmem-loop"


def is_our_thread() -> bool:
    return threading.current_thread().name == _THREAD_NAME


class LoopThread:
    """An event loop on a thread of its own. It works in a notebook, where a loop is already running."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name=_THREAD_NAME, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.close()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return self.start(work).result()

    async def arun(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(self.start(work))

    def close(self, last: Callable[[], Awaitable[None]] | None = None) -> None:
        """Cancel what still runs, as after Ctrl-C, let it clean up, and then run `last`."""

        async def finish() -> None:
            try:
                others = asyncio.all_tasks() - {asyncio.current_task()}
                for task in others:
                    task.cancel()
                await asyncio.gather(*others, return_exceptions=True)
                if last is not None:
                    await last()
            finally:
                self._loop.stop()

        if self._thread.is_alive():  # In a forked child, the thread is gone.
            asyncio.run_coroutine_threadsafe(finish(), self._loop)
            if threading.current_thread() is not self._thread:  # A finalizer can run on any thread.
                self._thread.join()


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C cancels the work, and waits for it to stop in good order. A second one hurries that."""
    loop_thread, ended = LoopThread(), threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    try:
        running = loop_thread.start(watched())
        try:
            # A signal that reaches another thread does not wake this one, and only this one can handle it.
            while not wait([running], timeout=0.1).done:
                pass
            return running.result()
        except KeyboardInterrupt:
            running.cancel()
            ended.wait()
            raise
    finally:
        loop_thread.close()


async def gather(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like asyncio.gather, but the first exception cancels the rest before it is raised."""
    tasks = [asyncio.ensure_future(item) for item in work]
    together = asyncio.gather(*tasks)
    try:
        # Shielded so that each task is cancelled once. A second time would cut its clean-up short.
        return await asyncio.shield(together)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(together, *tasks, return_exceptions=True)
        raise


async def in_thread_to_the_end(function: Callable[[], T]) -> T:
    """Like asyncio.to_thread, but a cancellation is raised only once the thread has finished."""
    running = asyncio.get_running_loop().run_in_executor(None, function)
    try:
        return await asyncio.shield(running)
    finally:
        while not running.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([running])
