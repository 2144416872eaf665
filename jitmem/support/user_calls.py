"""Calling a function of the user's from the event loop. It may be plain or async, and may crash or hang."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from jitmem.errors import Outage
from jitmem.support.user_code import describe_crash


async def call_with_timeout(function: Callable[[], Any], name: str, seconds: float, setting: str) -> Any:
    """Its result, or an Outage that says what went wrong. `setting` is the one that gives the `seconds`."""
    running = asyncio.ensure_future(_call(function, name))
    try:
        # Unlike asyncio.timeout, this does not wait for a function that ignores its cancellation.
        await asyncio.wait([running], timeout=seconds)
        if not running.done():
            raise Outage(f"{name} gave no result in {seconds:g} seconds. If it needs more, raise {setting}.")
        if running.cancelled():
            raise Outage(f"{name} raised CancelledError.")
        return running.result()
    finally:
        running.cancel()


async def _call(function: Callable[[], Any], name: str) -> Any:
    try:
        result = await _in_daemon_thread(function)
        return await result if inspect.isawaitable(result) else result
    except (Exception, SystemExit) as error:
        raise Outage(f"{name} raised {describe_crash(error)}") from error


async def _in_daemon_thread(function: Callable[[], Any]) -> Any:
    """A pool's thread that hangs would keep the process from ending."""
    finished: Future[None] = Future()
    finished.set_running_or_notify_cancel()
    results: list[Any] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            results.append(function())
        except BaseException as error:  # Kept apart from the future, which cannot hold a StopIteration.
            errors.append(error)
        finished.set_result(None)

    threading.Thread(target=work, name="jitmem-user-code", daemon=True).start()
    await asyncio.wrap_future(finished)
    if errors:
        raise errors[0]
    return results[0]
