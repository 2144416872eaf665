"""The two methods that retrieve from a bank: `rag` pastes what it finds, and `jitmem` curates it."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from jitmem.errors import ContextOverflow, InputError
from jitmem.memory.bank import Record
from jitmem.memory.fitting import fit
from jitmem.memory.library import Hit, Library
from jitmem.memory.methods import MethodContext, refuse_options
from jitmem.models.tokens import Budget
from jitmem.prompts import Recollection
from jitmem.support.aio import gather
from jitmem.support.hashing import derive_seed
from jitmem.types import ChatModel, Experience, Message, Payload, Reply, Request, Task

Prompt = tuple[Message, ...]

_LESSON = re.compile(r"^[ \t]*(?:[-*•]|\d+[.)])[ \t]+(\S.*)", re.MULTILINE)
_MOST_LESSONS = 3


class Retrieving:
    def __init__(self, context: MethodContext, bank: Path | None = None) -> None:
        refuse_options(context.settings)
        self._context, self._settings = context, context.settings
        self.library = Library(bank or context.folder / "bank.db", context.settings, context.seed)
        self._writer = context.models["writer"] if context.settings.form == "distilled" else None

    async def learn(self, batch_id: str, experiences: Sequence[Experience]) -> None:
        """Failures are stored too. `memory.store` decides what is read."""
        if not await asyncio.to_thread(lambda: self.library.bank.has_batch(batch_id)):
            records = await gather(self._record(batch_id, experience) for experience in experiences)
            await asyncio.to_thread(self.library.bank.add, batch_id, records)

    async def _record(self, batch_id: str, experience: Experience) -> Record:
        record = Record(experience.trajectory, experience.verdict, experience.provenance)
        if self._writer is None or not (record.verdict.success or self._settings.store == "all"):
            return record
        memory = self.recollect(record, whole=True)

        def render(memories: Sequence[Recollection]) -> Prompt:
            return self._context.prompts.messages(
                "distill.j2", memory=memories[0] if memories else Recollection("")
            )

        seed = derive_seed(self._context.seed, record.trajectory.task.key, batch_id, "writer")
        reply, _, _ = await self._ask(self._writer, render, [memory], seed)
        lessons = _LESSON.findall(reply.text) or filter(None, [reply.text])
        return replace(record, lessons=tuple(lesson.strip() for lesson in lessons)[:_MOST_LESSONS])

    def recollect(self, record: Record, *, whole: bool = False) -> Recollection:
        settings = self._settings
        success = record.verdict.success if settings.store == "all" else None
        memory = Recollection.of(record.trajectory, reasoning=settings.show_reasoning, success=success)
        if settings.form == "distilled" and not whole:
            return Recollection(memory.task, lessons=record.lessons, success=success)
        return memory

    async def _ask(
        self,
        model: ChatModel,
        render: Callable[[Sequence[Recollection]], Prompt],
        memories: Sequence[Recollection],
        seed: int | None = None,
    ) -> tuple[Reply, int, list[str]]:
        """A server's context may be smaller than the budget. If it says so, cut harder and ask again."""
        budget = Budget.of(model, self._settings.budget)
        while True:
            prompt, kept, cuts = await asyncio.to_thread(_fitted, render, memories, budget)
            try:
                return await model.complete(Request(prompt, seed=seed)), kept, cuts
            except ContextOverflow as error:
                if not kept:
                    raise InputError(
                        f"{error}\nIt had no memories left to cut. Give it a longer context."
                    ) from None
                floor = budget.count(render([]))
                budget = replace(budget, tokens=floor + (budget.count(prompt) - floor) * 2 // 3)

    def close(self) -> None:
        self.library.close()


def _fitted(
    render: Callable[[Sequence[Recollection]], Prompt], memories: Sequence[Recollection], budget: Budget
) -> tuple[Prompt, int, list[str]]:
    if not budget.fits(render([])):
        raise InputError(
            f"The instructions and the task alone take {budget.count(render([]))} tokens, of a budget of "
            f"{budget.tokens}. Raise memory.budget, or use a model with a longer context."
        )
    kept, cuts = fit(memories, lambda some: budget.fits(render(some)))
    return render(kept), len(kept), cuts


def _payload(text: str, hits: Sequence[Hit], cuts: Sequence[str]) -> Payload:
    tasks = tuple(hit.record.trajectory.task.id for hit in hits)
    return Payload(text, tuple(hit.id for hit in hits), tasks, tuple(cuts))


class Rag(Retrieving):
    async def recall(self, task: Task) -> Payload:
        return await asyncio.to_thread(self._paste, task)

    def _paste(self, task: Task) -> Payload:
        def render(memories: Sequence[Recollection]) -> Prompt:
            shown = task.description if self._settings.show_task else None
            return self._context.prompts.messages("rag.j2", task=shown, memories=memories) if memories else ()

        hits = self.library.search(task, self._settings.k)
        memories = [self.recollect(hit.record) for hit in hits]
        prompt, kept, cuts = _fitted(render, memories, Budget(self._settings.budget))
        return _payload("\n\n".join(message.content for message in prompt), hits[:kept], cuts)


class JitMem(Retrieving):
    def __init__(self, context: MethodContext, bank: Path | None = None) -> None:
        super().__init__(context, bank)
        self._curator = context.models["curator"]
        self.budget = Budget.of(self._curator, context.settings.budget)

    def _renderer(self, task: Task) -> Callable[[Sequence[Recollection]], Prompt]:
        shown = task.description if self._settings.show_task else None
        return lambda memories: self._context.prompts.messages("curator.j2", task=shown, memories=memories)

    def check(self, task: Task) -> None:
        """Refuse a task that does not fit the budget, before anything is paid for."""
        _fitted(self._renderer(task), [], self.budget)

    def prompt(self, task: Task) -> tuple[Prompt, Payload]:
        """For training: what `recall` would send, and its payload before the text is written."""
        hits = self.library.search(task, self._settings.k)
        memories = [self.recollect(hit.record) for hit in hits]
        prompt, kept, cuts = _fitted(self._renderer(task), memories, self.budget)
        return prompt, _payload("", hits[:kept], cuts)

    async def recall(self, task: Task) -> Payload:
        hits = await asyncio.to_thread(self.library.search, task, self._settings.k)
        if not hits and self._settings.k > 0:
            return Payload()
        memories = [self.recollect(hit.record) for hit in hits]
        reply, kept, cuts = await self._ask(self._curator, self._renderer(task), memories)
        return _payload(reply.text, hits[:kept], cuts)
