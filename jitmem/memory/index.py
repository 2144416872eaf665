"""A bank with a retriever over it: what a task may recall, and in what order."""

import asyncio
from collections.abc import Sequence
from copy import copy
from typing import Self

from jitmem.memory.bank import Bank, Record
from jitmem.memory.distiller import Distiller
from jitmem.memory.matching import Match, Matcher
from jitmem.memory.midway import candidates_needed, closest_to_episode
from jitmem.support.aio import gather
from jitmem.types import Experience, Task, Trajectory

USER = "user"
"""The benchmark of tasks that come from none."""


class Index:
    """Finds the records of a bank that are closest to a task, and stores new ones.

    `search` blocks, and any thread may call it.
    """

    def __init__(self, matcher: Matcher, distiller: Distiller | None = None) -> None:
        self._matcher, self._distiller = matcher, distiller

    def over(self, matcher: Matcher) -> Self:
        """The same way of choosing, among other records."""
        other = copy(self)
        other._matcher = matcher
        return other

    async def find(self, task: Task, k: int) -> list[Record]:
        """`search`, for a coroutine."""
        return await asyncio.to_thread(self.search, task, k)

    async def find_during(self, so_far: Trajectory, k: int) -> list[Record]:
        candidates = await self.find(so_far.task, candidates_needed(so_far, k))
        return await asyncio.to_thread(closest_to_episode, candidates, so_far, k)

    def search_during(self, so_far: Trajectory, k: int) -> list[Record]:
        """As `search`, but the steps that have been played count too."""
        return closest_to_episode(self.search(so_far.task, candidates_needed(so_far, k)), so_far, k)

    def search(self, task: Task, k: int) -> list[Record]:
        """The k closest records."""
        return [match.record for match in self.matches(task, k)]

    def matches(self, task: Task, k: int) -> list[Match]:
        return self._matcher.matches(task, k)

    async def add(self, batch_id: str, experiences: Sequence[Experience]) -> None:
        """Store all of a batch or none of it, and only once."""
        if await asyncio.to_thread(self.has_batch, batch_id):
            return
        records = [Record(new.trajectory, new.verdict, new.provenance) for new in experiences]
        if self._distiller:
            records = await gather(self._distiller.with_lessons(record, batch_id) for record in records)
        await asyncio.to_thread(self.bank.add, batch_id, records)

    def has_batch(self, batch_id: str) -> bool:
        return self.bank.has_batch(batch_id)

    @property
    def bank(self) -> Bank:
        return self._matcher.bank

    def __len__(self) -> int:
        scope = self._matcher.scope
        return self.bank.headings.count(scope.namespace, successes_only=scope.successes_only)

    def close(self) -> None:
        self._matcher.close()
