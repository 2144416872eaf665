"""Just-in-Time Memory: store trajectories raw, and decide what to say of them only when a task arrives."""

from collections.abc import Sequence
from copy import copy
from typing import Self

from jitmem.config import MemorySettings
from jitmem.memory.curator import Curator
from jitmem.memory.distiller import distilling_calls
from jitmem.memory.index import Index
from jitmem.memory.methods import MethodContext, refuse_options
from jitmem.memory.own_retriever import open_index
from jitmem.types import Experience, Payload, Role, Task, Trajectory


class JitMem:
    """The paper's method: an index of past trajectories, and a curator that writes briefings from them.

    Evaluation, training and `jitmem.Memory` all build it here. `Memory` brings an index of its own bank.
    """

    def __init__(self, context: MethodContext, index: Index | None = None) -> None:
        refuse_options(context.settings)
        self.k = context.settings.k
        self.index = open_index(context) if index is None else index
        self.curator = Curator(context)

    def over(self, index: Index, k: int) -> Self:
        """The same curator, with other records to draw on."""
        other = copy(self)
        other.index, other.k = index, k
        return other

    async def recall(self, task: Task) -> Payload:
        """Retrieve the k closest trajectories, and have the curator brief the executor from them."""
        records = await self.index.find(task, self.k)
        if self.k and not records:
            return Payload()
        return await self.curator.write(task, records)

    async def recall_during(self, so_far: Trajectory) -> Payload | None:
        """The same past the paper, where the retriever and the curator also see the episode so far."""
        records = await self.index.find_during(so_far, self.k)
        if self.k and not records:
            return None
        return await self.curator.write(so_far.task, records, so_far)

    async def learn(self, batch_id: str, experiences: Sequence[Experience]) -> None:
        """Store each trajectory whole, with its verdict. Only the successes are retrieved, by default."""
        await self.index.add(batch_id, experiences)

    def check(self, task: Task) -> None:
        """Refuse a task that does not fit the curator even with no memories."""
        self.curator.prompt(task, [])

    @staticmethod
    def most_calls(settings: MemorySettings, recalls: int, experiences: int) -> dict[Role, int]:
        briefings = recalls * (1 + settings.rebriefs)
        return {"curator": briefings, "writer": distilling_calls(settings, experiences)}

    def close(self) -> None:
        self.index.close()
