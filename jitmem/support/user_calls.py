"""Calling the user's own function, plain or async, so that it can neither block a run nor end it."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import Any

from jitmem.errors import InputError, Outage
from jitmem.support.aio import LoopThread, is_our_thread
from jitmem.support.terminal import log
from jitmem.support.user_code import describe_crash

_SECONDS_TO_ANSWER = 1

_callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("jitmem_callers_loop", default=None)


@contextmanager
def on_callers_loop() -> Iterator[None]:
    """Around an async entry point. The user's async functions may hold clients that belong to their loop."""
    token = _callers_loop.set(_callers_loop.get() if is_our_thread() else asyncio.get_running_loop())
    try:
        yield
    finally:
        _callers_loop.reset(token)


class _SharedLoop:
    """Where the user's async functions run otherwise. It lasts, since their clients outlive one run."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: LoopThread | None = None

    def get(self) -> LoopThread:
        with self._lock:
            if self._thread is None or not self._thread.is_alive():  # In a forked child, it is gone.
                self._thread = LoopThread()
            return self._thread

    async def drop_if_blocked(self) -> bool:
        """An async function that blocks for ever would otherwise hold up every later one."""
        thread = self._thread
        if thread is None:
            return False
        try:
            await asyncio.wait_for(thread.arun(asyncio.sleep(0)), _SECONDS_TO_ANSWER)
        except TimeoutError:
            with self._lock:
                if self._thread is thread:
                    self._thread = None
            return True
        return False


_shared_loop = _SharedLoop()


def takes(function: Any, *parameters: str) -> bool:
    """Whether it can be called with so many arguments."""
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        return False
    except ValueError:
        pass  # A compiled function may have no signature to read.
    return True


def check_callable(name: str, function: object, *parameters: str) -> None:
    """Refuse what could never be called with these arguments, before anything is paid for."""
    form = f"a function of ({', '.join(parameters)})"
    if inspect.isclass(function) or not callable(function):
        kind = "a class" if inspect.isclass(function) else f"a {type(function).__name__}"
        raise InputError(f"{name} is {kind}. Give {form}.")
    if not takes(function, *parameters):
        raise InputError(f"{name} must be {form}, but it takes {inspect.signature(function)}.")


def too_slow(name: str, seconds: float, setting: str) -> str:
    return f"{name} gave no result in {seconds:g} seconds. If it needs more, raise {setting}."


async def call_with_timeout(function: Callable[[], Any], name: str, seconds: float, setting: str) -> Any:
    """As `call_user`, and taking too long is an Outage too. `setting` is the one that gives the `seconds`."""
    try:
        async with asyncio.timeout(seconds):
            return await call_user(function, name)
    except TimeoutError:
        problem = too_slow(name, seconds, setting)
    if await _shared_loop.drop_if_blocked():
        problem += " An async function is blocking its event loop: await its calls, or make it a plain one."
    raise Outage(problem)


async def call_user(function: Callable[[], Any], name: str) -> Any:
    """Its result. Whatever it raises is an Outage."""
    result = await asyncio.wrap_future(_in_own_thread(function, name))
    if inspect.isawaitable(result):
        return await asyncio.wrap_future(_on_users_loop(result, name))
    return result


def _crash(name: str, error: BaseException) -> Outage:
    log.debug("%s raised", name, exc_info=error)
    crash = Outage(f"{name} raised {describe_crash(error)}")
    crash.__cause__ = error
    return crash


def _in_own_thread(function: Callable[[], Any], name: str) -> Future[Any]:
    """Not in a pool: a thread cannot be stopped, and one that hangs must not hold up others, or the exit."""
    result: Future[Any] = Future()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(function())
        except BaseException as error:
            result.set_exception(_crash(name, error))

    threading.Thread(target=work, name="jitmem-user", daemon=True).start()
    return result


def _on_users_loop(awaitable: Awaitable[Any], name: str) -> Future[Any]:
    async def work() -> Any:
        try:
            return await awaitable
        except BaseException as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            raise _crash(name, error) from error

    # In an empty context, so that the user's own use of jitmem is not counted as this run's.
    if loop := _callers_loop.get():
        return Context().run(asyncio.run_coroutine_threadsafe, work(), loop)
    return Context().run(_shared_loop.get().start, work())
