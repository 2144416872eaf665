"""`ask_again`: how the user's own agent gets a later briefing."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

from jitmem.library.importing.formats.given import given_steps
from jitmem.types import Agent

ASK_AGAIN = "ask_again"

Ask = Callable[[Any], Awaitable[str]]
"""From the agent's steps so far, the text of a later briefing."""


def can_ask(agent: Agent) -> bool:
    try:
        return ASK_AGAIN in inspect.signature(agent).parameters
    except (TypeError, ValueError):
        return False


class Asking:
    """Carries one episode's questions from the agent's thread or event loop to the run's."""

    def __init__(self, ask: Ask) -> None:
        self._ask, self._loop, self._context = ask, asyncio.get_running_loop(), copy_context()
        self._one_at_a_time = asyncio.Lock()
        self._asked: list[Future[str]] = []
        self._is_over = False

    def function_for(self, agent: Agent) -> Callable[[Any], str | Awaitable[str]]:
        """An async agent awaits its answer, and a plain one gets it at once."""

        def wait(steps: Any) -> str:
            return self._start(steps).result()

        async def await_(steps: Any) -> str:
            return await asyncio.wrap_future(self._start(steps))

        is_async = inspect.iscoroutinefunction(agent) or inspect.iscoroutinefunction(type(agent).__call__)
        return await_ if is_async else wait

    def _start(self, steps: Any) -> Future[str]:
        # In the episode's context, so that the curator's calls are counted as this run's.
        asked = self._context.copy().run(
            asyncio.run_coroutine_threadsafe, self._answer(given_steps(steps)), self._loop
        )
        self._asked.append(asked)
        return asked

    async def _answer(self, steps: Any) -> str:
        async with self._one_at_a_time:
            return "" if self._is_over else await self._ask(steps)

    def end(self) -> None:
        """Raise what a question failed with. An agent that caught it has played without its memory."""
        self._is_over = True
        answered = [asked for asked in self._asked if not asked.cancel()]
        for asked in answered:
            asked.result()
