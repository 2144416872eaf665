"""Giving a task to the user's own agent, a few at a time, and counting what it used."""

import asyncio
import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from jitmem.agent.own.results import checked_usage, outcome_of, read_work
from jitmem.config.keys import without_environment_keys
from jitmem.errors import Outage
from jitmem.models.counting import count_usage, in_flight
from jitmem.models.limits import Limits
from jitmem.support.user_calls import call_with_timeout
from jitmem.types import Agent, AgentResult, Outcome, Task, Trajectory


class Runner(Protocol):
    """One way to reach an agent."""

    async def run(self, task: Task, briefing: str, /, *, timeout: float) -> AgentResult:
        """Raises Outage if the agent fails, or takes too long."""


@dataclass(frozen=True)
class Function:
    """An agent that is a Python function, plain or async."""

    agent: Agent

    async def run(self, task: Task, briefing: str, /, *, timeout: float) -> AgentResult:
        # The episodes of one task must not see what another did to its row.
        task = replace(task, data=copy.deepcopy(task.data))
        call = partial(self.agent, task, briefing)
        result = await call_with_timeout(call, "The agent", timeout, "agent.timeout")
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

    async def play(self, task: Task, briefing: str) -> tuple[Trajectory, Outcome]:
        """The trajectory holds no copy of the briefing. The time limit starts once there is a slot."""
        try:
            async with self.limits.slot(tokens=0):
                result = await in_flight(partial(self._counted_run, task, briefing))
            return await asyncio.to_thread(read_work, task, result, briefing), outcome_of(result)
        except Outage as error:
            raise Outage(without_environment_keys(str(error))) from error

    async def _counted_run(self, task: Task, briefing: str) -> AgentResult:
        result = await self.runner.run(task, briefing, timeout=self.timeout)
        count_usage("executor", checked_usage(result.usage))
        return result
