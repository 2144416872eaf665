"""Giving a task to the user's own agent, a few at a time, and counting what it used."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from jitmem.agent.own.asking import ASK_AGAIN, Ask, Asking, can_ask
from jitmem.agent.own.results import checked_usage, outcome_of, read_work
from jitmem.config.keys import without_environment_keys
from jitmem.errors import Outage
from jitmem.models.counting import count_usage, in_flight
from jitmem.models.limits import Limits
from jitmem.support.user_calls import call_with_timeout
from jitmem.types import Agent, AgentResult, Outcome, Task, Trajectory


class Runner(Protocol):
    """One way to reach an agent."""

    async def run(self, task: Task, briefing: str, /, *, timeout: float, ask: Ask) -> AgentResult:
        """Raises Outage if the agent fails, or takes too long."""


@dataclass(frozen=True)
class Function:
    """An agent that is a Python function, plain or async."""

    agent: Agent

    async def run(self, task: Task, briefing: str, /, *, timeout: float, ask: Ask) -> AgentResult:
        # The episodes of one task must not see what another did to its row.
        task = replace(task, data=copy.deepcopy(task.data))
        asking = Asking(ask)
        offered = {ASK_AGAIN: asking.function_for(self.agent)} if can_ask(self.agent) else {}
        call = partial(self.agent, task, briefing, **offered)
        try:
            result = await call_with_timeout(call, "The agent", timeout, "agent.timeout")
        finally:
            asking.end()
        if not isinstance(result, AgentResult):
            raise Outage(
                f"The agent returned a {type(result).__name__}. "
                "Return jitmem.types.AgentResult(steps, score)."
            )
        return result


@dataclass(frozen=True)
class OwnAgent:
    """The user's own agent, as episodes call it."""

    name: str
    """What results call it in place of an executor's model, as `agent:run`. It holds no path."""
    runner: Runner
    limits: Limits
    timeout: float

    async def play(
        self, task: Task, briefing: str, ask_again: Callable[[Trajectory], Awaitable[str]]
    ) -> tuple[Trajectory, Outcome]:
        """The trajectory holds no copy of a briefing. The time limit starts once there is a slot."""
        briefings = [briefing]

        async def ask(steps: Any) -> str:
            briefings.append(await ask_again(await asyncio.to_thread(read_work, task, steps, *briefings)))
            return briefings[-1]

        try:
            async with self.limits.slot(tokens=0):
                result = await in_flight(partial(self._counted_run, task, briefing, ask))
            return await asyncio.to_thread(read_work, task, result.steps, *briefings), outcome_of(result)
        except Outage as error:
            raise Outage(without_environment_keys(str(error))) from error

    async def _counted_run(self, task: Task, briefing: str, ask: Ask) -> AgentResult:
        result = await self.runner.run(task, briefing, timeout=self.timeout, ask=ask)
        count_usage("executor", checked_usage(result.usage))
        return result
