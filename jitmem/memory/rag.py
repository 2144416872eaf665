"""Raw retrieval: JitMem without its curator."""

import asyncio
from collections.abc import Sequence
from copy import copy
from typing import Self

from jitmem.config import MemorySettings
from jitmem.memory.bank import Record
from jitmem.memory.distiller import distilling_calls
from jitmem.memory.index import Index
from jitmem.memory.methods import MethodContext, refuse_options
from jitmem.memory.own_retriever import open_index
from jitmem.memory.retrieved import Retrieved
from jitmem.memory.truncation import fit_prompt
from jitmem.models.tokens import TokenLimit
from jitmem.prompts import Recollection
from jitmem.types import Experience, Message, Payload, Role, Task, Trajectory


class Rag:
    """Pastes the k closest trajectories into the executor's prompt."""

    def __init__(self, context: MethodContext, index: Index | None = None) -> None:
        refuse_options(context.settings)
        self._context, self.k = context, context.settings.k
        self.index = open_index(context) if index is None else index

    def over(self, index: Index, k: int) -> Self:
        """The same, with other records to draw on."""
        other = copy(self)
        other.index, other.k = index, k
        return other

    async def recall(self, task: Task) -> Payload:
        records = await self.index.find(task, self.k)
        return await asyncio.to_thread(self._paste, task, records)

    async def recall_during(self, so_far: Trajectory) -> Payload | None:
        records = await self.index.find_during(so_far, self.k)
        return await asyncio.to_thread(self._paste, so_far.task, records) if records else None

    def _paste(self, task: Task, records: Sequence[Record]) -> Payload:
        context = self._context

        def render(memories: Sequence[Recollection]) -> tuple[Message, ...]:
            shown = task.description if context.settings.show_task else None
            return context.prompts.messages("rag.j2", task=shown, memories=memories) if memories else ()

        retrieved = Retrieved.of(records, task, context)
        prompt = fit_prompt(render, retrieved.memories, TokenLimit(context.payload_tokens))
        return retrieved.payload("\n\n".join(message.content for message in prompt.messages), prompt)

    async def learn(self, batch_id: str, experiences: Sequence[Experience]) -> None:
        await self.index.add(batch_id, experiences)

    @staticmethod
    def most_calls(settings: MemorySettings, recalls: int, experiences: int) -> dict[Role, int]:
        return {"writer": distilling_calls(settings, experiences)}

    def close(self) -> None:
        self.index.close()
