"""ReasoningBank: a few lessons from every episode, won or lost, recalled by the episode's task."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from jitmem.baselines.base import Baseline, Lesson, SourceEpisode, citing, is_own
from jitmem.baselines.writer import SAMPLE, Filled, Question, Shape
from jitmem.config import Section
from jitmem.support.aio import gather
from jitmem.types import Payload, Task

_MOST_ITEMS = 3


class Item(Shape):
    """One lesson that the writer drew from an episode."""

    title: Filled
    description: Filled
    content: Filled


class Items(Shape):
    """The writer's reply about an episode."""

    items: list[Item]


@dataclass(frozen=True)
class TaskItems:
    """The lessons of one episode, which are recalled together."""

    source: SourceEpisode
    success: bool
    items: list[Item]


@dataclass
class Entries:
    """The state of ReasoningBank."""

    entries: list[TaskItems] = field(default_factory=list)


def _all_items(entries: Sequence[TaskItems]) -> dict[str, list[Item]]:
    return {"items": [item for entry in entries for item in entry.items]}


class ReasoningBank(Baseline[Entries, Section]):
    """Delivers the lessons of the k episodes whose tasks are nearest."""

    state_type, options_type, k = Entries, Section, 1
    writer_calls = 1
    templates: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "reasoningbank-extract.j2": {"memories": [SAMPLE], "reason": "reason"},
        "reasoningbank-deliver.j2": {"items": [Item(title="title", description="when", content="what")]},
    }

    async def update(self, state: Entries, lessons: Sequence[Lesson], *, pooled: bool) -> None:
        state.entries += filter(None, await gather(map(self._extract, lessons)))

    async def _extract(self, lesson: Lesson) -> TaskItems | None:
        whole = lesson.memory()
        unobserved = tuple(replace(step, observation="") for step in whole.steps)
        facts = {"reason": lesson.experience.verdict.reason}
        question = Question(
            "reasoningbank-extract.j2", [replace(whole, opening="", steps=unobserved)], facts=facts
        )
        reply = await self.writer.ask(Items, question, lesson.source.record)
        if not (reply and reply.items):
            return None
        return TaskItems(lesson.source, lesson.success, reply.items[:_MOST_ITEMS])

    async def deliver(self, state: Entries, task: Task) -> Payload:
        return await asyncio.to_thread(self._select, state, task)

    def _select(self, state: Entries, task: Task) -> Payload:
        texts = [entry.source.text for entry in state.entries]
        ranked = self.similarity.closest_first(task.description or "", state.entries, texts)
        others = ranked.first(self.settings.k, lambda entry: not is_own([entry.source], task))
        briefing, kept = self.brief("reasoningbank-deliver.j2", others, _all_items)
        return citing(briefing, [(entry.source.record, entry.source) for entry in kept])

    def describe(self, state: Entries) -> Mapping[str, str]:
        lines = ["# ReasoningBank"]
        for entry in state.entries:
            lines.append(f"## {entry.source.text} ({'success' if entry.success else 'failure'})")
            lines += [f"### {item.title}\n{item.description}\n\n{item.content}" for item in entry.items]
        return {"memory.md": "\n\n".join(lines) + "\n"}
