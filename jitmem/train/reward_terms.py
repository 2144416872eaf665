"""`train.reward`: the terms that are added to a briefing's score, to make its reward."""

import asyncio
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import SupportsFloat

from jitmem.config.training import RewardSettings
from jitmem.errors import Outage
from jitmem.support.user_calls import call_with_timeout, check_callable
from jitmem.types import Episode, Reward, Task, Usage

LARGEST_TERM = 1e12
"""The update squares rewards in 32 bits, where much larger ones would overflow."""

_FUNCTION = "The reward function"
_NO_USAGE = (
    "train.reward.executor_tokens needs the executor's tokens, and an episode of task {task} has no count. "
    "Have your agent return AgentResult(..., usage=Usage(calls, input_tokens, output_tokens)), use a server "
    "that reports usage, or remove the weight."
)


class UnknownTokens(Outage):
    """The executor's tokens have a weight, and an episode did not say how many it used."""


class RewardRule:
    """Works out the terms of a briefing's reward. Making it checks the user's function."""

    def __init__(self, settings: RewardSettings, function: Reward | None) -> None:
        self._settings, self._function = settings, function
        self._slots = asyncio.Semaphore(settings.concurrency)
        if function is not None:
            check_callable(_FUNCTION, function, "briefing", "episodes")

    async def terms(
        self, briefing: str, tokens: int, task: Task, episodes: Sequence[Episode]
    ) -> dict[str, float]:
        """Their sum is the reward. There are none if that is just the score. Raises Outage if one fails.

        `episodes` are those that have an outcome, and `task` is theirs with its data.
        """
        settings, added = self._settings, {}
        if settings.payload_tokens:
            added["payload_tokens"] = settings.payload_tokens * tokens
        if settings.executor_tokens:
            added["executor_tokens"] = settings.executor_tokens * fmean(map(_executor_tokens, episodes))
        if settings.steps:
            added["steps"] = settings.steps * fmean(len(episode.trajectory.steps) for episode in episodes)
        if self._function is not None:
            shown = [_with_data(episode, task) for episode in episodes]
            own = await self._own_terms(self._function, briefing, shown)
            if taken := sorted(own.keys() & {"score", "reward", *added}):
                raise Outage(
                    f"{_FUNCTION} returned a term named {taken[0]}, which is one of jitmem's own. "
                    "Rename it. The score is added for you."
                )
            added |= own
        terms = {"score": fmean(episode.outcome.score for episode in episodes if episode.outcome), **added}
        for name, value in terms.items():
            if not abs(value) <= LARGEST_TERM:  # True of NaN too.
                raise Outage(
                    f"The reward's term {name} is {value}. A term is a number within ±{LARGEST_TERM:g}."
                )
        return terms if added or self._function is not None else {}

    async def _own_terms(self, function: Reward, briefing: str, episodes: list[Episode]) -> dict[str, float]:
        call = partial(function, briefing, episodes)
        async with self._slots:
            result = await call_with_timeout(call, _FUNCTION, self._settings.timeout, "train.reward.timeout")
        named = result if isinstance(result, Mapping) else {"function": result}
        for name in named:
            if not isinstance(name, str) or not name or not name.isprintable():
                raise Outage(f"{_FUNCTION} returned a term named {name!r:.60}. Name each with plain text.")
        return {name: _number(name, value) for name, value in named.items()}


def _number(name: str, value: object) -> float:
    """numpy's and torch's numbers count, and so do True and False."""
    if isinstance(value, SupportsFloat) and not isinstance(value, str):
        try:
            return float(value)
        except (TypeError, ValueError, OverflowError, RuntimeError):
            pass  # Such as an array of several numbers.
    raise Outage(
        f"{_FUNCTION} returned a value of type {type(value).__name__} for the term {name}. "
        "Return a number, or a dict from names to numbers."
    )


def _executor_tokens(episode: Episode) -> int:
    used = episode.usage.get("executor", Usage())
    if used.input_tokens is None or used.output_tokens is None:
        raise UnknownTokens(_NO_USAGE.format(task=episode.trajectory.task.id))
    return used.input_tokens + used.output_tokens


def _with_data(episode: Episode, task: Task) -> Episode:
    """A trajectory's task has no data, since memory reads it. This copy is the function's own to change."""
    whole = replace(episode.trajectory.task, data=deepcopy(task.data))
    return replace(episode, trajectory=replace(episode.trajectory, task=whole))
