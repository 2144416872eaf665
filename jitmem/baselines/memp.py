"""MemP: a script and a trajectory for each task, kept, repaired or deleted by how they serve."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, ClassVar, Literal

from pydantic import Field

from jitmem.baselines.base import Baseline, Lesson, SourceEpisode, citing, is_own
from jitmem.baselines.writer import SAMPLE, Filled, Question, Shape, Text
from jitmem.config import Section
from jitmem.support.aio import gather
from jitmem.types import Payload, Task

_HITS_TO_JUDGE, _LEAST_SUCCESS = 3, 0.5


class Options(Section):
    """`memory.options` of MemP."""

    form: Literal["both", "script", "trajectory"] = "both"
    policy: Literal["reflect", "validation", "vanilla"] = "reflect"
    min_similarity: float = Field(0.75, ge=-1, le=1)
    """It applies only with memory.retriever=dense."""


class Script(Shape):
    """The writer's account of how to do a task."""

    script: Filled


class Repair(Shape):
    """The writer's new script, after the old one led to a failure."""

    diagnosis: Text = ""
    script: Filled


@dataclass(frozen=True)
class Procedure:
    """A task's script, and how the episodes went in which it was the nearest."""

    source: SourceEpisode
    script: str
    hits: int = 0
    successes: int = 0
    repairs: int = 0

    @property
    def keeps_failing(self) -> bool:
        return self.hits >= _HITS_TO_JUDGE and self.successes / self.hits < _LEAST_SUCCESS


@dataclass
class Procedures:
    """The state of MemP: its procedures, by the id of the record that each came from."""

    by_id: dict[str, Procedure] = field(default_factory=dict)


class MemP(Baseline[Procedures, Options]):
    """Delivers the k procedures nearest to a task, and repairs or deletes those that fail."""

    state_type, options_type, k = Procedures, Options, 3
    writer_calls = 1
    templates: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "memp-build.j2": {"memories": [SAMPLE]},
        "memp-repair.j2": {"memories": [SAMPLE], "script": "script"},
        "memp-deliver.j2": {"items": [{"task": "task", "script": "script", "memory": SAMPLE}]},
    }

    async def update(self, state: Procedures, lessons: Sequence[Lesson], *, pooled: bool) -> None:
        hit = [
            (key, lesson)
            for lesson in lessons
            for key in lesson.experience.payload.sources[:1]
            if key in state.by_id
        ]
        for key, lesson in hit:
            nearest = state.by_id[key]
            state.by_id[key] = replace(
                nearest, hits=nearest.hits + 1, successes=nearest.successes + lesson.success
            )
        for key in {key for key, _ in hit if state.by_id[key].keeps_failing}:
            del state.by_id[key]
        if self.options.policy == "reflect" and self.options.form != "trajectory":
            for key, lesson in hit:
                if key in state.by_id and not lesson.success:
                    state.by_id[key] = await self._repaired(state.by_id[key], lesson)
        built = await gather(map(self._build, self._of_new_tasks(state, lessons)))
        state.by_id |= {procedure.source.record: procedure for procedure in built if procedure}

    def _of_new_tasks(self, state: Procedures, lessons: Sequence[Lesson]) -> list[Lesson]:
        known, new = {procedure.source.text for procedure in state.by_id.values()}, []
        for lesson in lessons:
            if (lesson.success or self.options.policy == "vanilla") and lesson.source.text not in known:
                known.add(lesson.source.text)
                new.append(lesson)
        return new

    async def _build(self, lesson: Lesson) -> Procedure | None:
        if self.options.form == "trajectory":
            return Procedure(lesson.source, "")
        question = Question("memp-build.j2", [lesson.memory(labelled=False)])
        reply = await self.writer.ask(Script, question, lesson.source.record)
        return Procedure(lesson.source, reply.script) if reply else None

    async def _repaired(self, procedure: Procedure, lesson: Lesson) -> Procedure:
        question = Question("memp-repair.j2", [lesson.memory()], facts={"script": procedure.script})
        reply = await self.writer.ask(Repair, question, lesson.source.record)
        return replace(procedure, script=reply.script, repairs=procedure.repairs + 1) if reply else procedure

    async def deliver(self, state: Procedures, task: Task) -> Payload:
        return await asyncio.to_thread(self._select, state, task)

    def _nearest(self, state: Procedures, task: Task) -> list[Procedure]:
        query, stored = task.description or "", list(state.by_id.values())
        ranked = self.similarity.closest_first(query, stored, [procedure.source.text for procedure in stored])
        found = ranked.first(self.settings.k, lambda procedure: not is_own([procedure.source], task))
        if not self.similarity.is_dense:
            return found
        cosines = self.similarity.cosines(query, [procedure.source.text for procedure in found])
        return list(compress(found, cosines >= self.options.min_similarity))

    def _select(self, state: Procedures, task: Task) -> Payload:
        procedures = self._nearest(state, task)
        items = [
            {
                "task": procedure.source.text,
                "script": procedure.script,
                "memory": False if self.options.form == "script" else self.remembered(procedure.source),
            }
            for procedure in procedures
        ]
        briefing, kept = self.brief("memp-deliver.j2", items)
        sources = [procedure.source for procedure in procedures[: len(kept)]]
        return citing(briefing, [(source.record, source) for source in sources])

    def describe(self, state: Procedures) -> Mapping[str, str]:
        entries = (
            f"## {procedure.source.text}\n"
            f"Hits: {procedure.hits}, of them successes: {procedure.successes}. "
            f"Repairs: {procedure.repairs}.\n\n{procedure.script}"
            for procedure in state.by_id.values()
        )
        return {"memory.md": "\n\n".join(["# MemP", *entries]) + "\n"}
