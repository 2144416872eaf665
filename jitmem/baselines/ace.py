"""ACE: one playbook for every task, grown in small additions by a reflector and a curator."""

import asyncio
import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from jitmem.baselines.base import Baseline, Lesson, SourceEpisode, citing, is_own, with_latest
from jitmem.baselines.corpus import Corpus
from jitmem.baselines.patches import Identified
from jitmem.baselines.writer import SAMPLE, AnyCase, Filled, Question, Shape, Text, one_line
from jitmem.config import MemorySettings, Section
from jitmem.support.aio import gather
from jitmem.types import Payload, Role, Task

SECTIONS = (
    "strategies",
    "actions",
    "snippets",
    "mistakes",
    "heuristics",
    "verification",
    "troubleshooting",
    "others",
)


class Options(Section):
    """`memory.options` of ACE."""

    dedup: bool = False
    dedup_similarity: float = Field(0.9, ge=-1, le=1)


class Tag(Shape):
    """What the reflector thinks of one bullet that the executor was given."""

    id: Text
    tag: Annotated[Literal["helpful", "harmful", "neutral"], AnyCase]


class Reflection(Shape):
    """The reflector's reply about an episode."""

    reasoning: Text = ""
    error_identification: Text = ""
    root_cause_analysis: Text = ""
    correct_approach: Text = ""
    key_insight: Text
    bullet_tags: list[Tag] = Field(default_factory=list)


class Addition(Shape):
    """A bullet that ACE's curator proposes."""

    type: Annotated[Text, AnyCase] = "add"
    section: Annotated[Text, AnyCase] = "others"
    content: Text = ""


class Delta(Shape):
    """The reply of ACE's curator to a reflection."""

    reasoning: Text = ""
    operations: list[Addition]


class Merged(Shape):
    """One bullet's text, written to replace several that are alike."""

    content: Filled


@dataclass(frozen=True)
class Bullet(Identified):
    """One line of the playbook, with how often it was tagged helpful and harmful."""

    section: str
    content: str
    sources: list[SourceEpisode]
    helpful: int = 0
    harmful: int = 0


@dataclass
class Playbook:
    """The state of ACE: its bullets, and counts of the bullets ever written and the episodes seen."""

    bullets: list[Bullet] = field(default_factory=list)
    written: int = 0
    episodes: int = 0

    def delivered_in(self, lesson: Lesson) -> list[Bullet]:
        ids = set(lesson.experience.payload.sources)
        return [bullet for bullet in self.bullets if bullet.id in ids] if ids else []

    def count_tags(self, lesson: Lesson, reflection: Reflection) -> bool:
        """Only a bullet that the executor was given counts. Returns whether there was any."""
        tags = {tag.id.strip("[]"): tag.tag for tag in reflection.bullet_tags}
        tagged = tags.keys() & lesson.experience.payload.sources
        if not tagged:
            return False
        for place, bullet in enumerate(self.bullets):
            if bullet.id in tagged and tags[bullet.id] == "helpful":
                self.bullets[place] = replace(bullet, helpful=bullet.helpful + 1)
            elif bullet.id in tagged and tags[bullet.id] == "harmful":
                self.bullets[place] = replace(bullet, harmful=bullet.harmful + 1)
        return True


def _usefulness(bullet: Bullet) -> int:
    return bullet.helpful - bullet.harmful


def _most_useful_first(bullets: Sequence[Bullet]) -> list[Bullet]:
    """The order in which they are kept, where not all fit. Templates put them back in their sections."""
    return sorted(bullets, key=_usefulness)[::-1]


_BULLET = Bullet("strategies-00001", "strategies", "content", [])


class Ace(Baseline[Playbook, Options]):
    """Delivers as much of the playbook as fits, whatever the task."""

    state_type, options_type = Playbook, Options
    templates: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "ace-playbook.j2": {"items": [_BULLET]},
        "ace-reflect.j2": {"memories": [SAMPLE], "items": [_BULLET], "reason": "reason"},
        "ace-curate.j2": {
            "items": [_BULLET],
            "task": "task",
            "reflection": {"key_insight": "insight"},
            "sections": SECTIONS,
            "bullets": 1,
            "episodes": 1,
            "budget": 1000,
        },
        "ace-merge.j2": {"items": [_BULLET]},
        "ace-deliver.j2": {"items": [_BULLET]},
    }

    @classmethod
    def most_calls(cls, settings: MemorySettings, recalls: int, experiences: int) -> dict[Role, int] | None:
        return None if cls.read_options(settings).dedup else {"writer": 2 * experiences}

    async def update(self, state: Playbook, lessons: Sequence[Lesson], *, pooled: bool) -> None:
        reflections = await gather(self._reflect(state, lesson) for lesson in lessons)
        least_useful_first = sorted(state.bullets, key=_usefulness)
        for lesson, reflection in zip(lessons, reflections, strict=True):
            state.episodes += 1
            if reflection is None:
                continue
            if state.count_tags(lesson, reflection) or self.options.dedup:
                least_useful_first = sorted(state.bullets, key=_usefulness)
            added = await self._curate(state, lesson, reflection, least_useful_first[::-1])
            for bullet in added:
                bisect.insort(least_useful_first, bullet, key=_usefulness)
            if added and self.options.dedup:
                await self._deduplicate(state, added)

    async def _reflect(self, state: Playbook, lesson: Lesson) -> Reflection | None:
        bullets = _most_useful_first(state.delivered_in(lesson))
        facts = {"reason": lesson.experience.verdict.reason}
        question = Question("ace-reflect.j2", [lesson.memory()], bullets, facts)
        return await self.writer.ask(Reflection, question, lesson.source.record)

    async def _curate(
        self, state: Playbook, lesson: Lesson, reflection: Reflection, ranked: Sequence[Bullet]
    ) -> list[Bullet]:
        facts = {
            "task": lesson.source.text,
            "reflection": reflection.model_dump(exclude={"bullet_tags", "reasoning"}),
            "sections": SECTIONS,
            "bullets": len(state.bullets),
            "episodes": state.episodes,
            "budget": self.context.payload_tokens,
        }
        question = Question("ace-curate.j2", items=ranked, facts=facts)
        delta = await self.writer.ask(Delta, question, lesson.source.record)
        operations, added = delta.operations if delta else [], []
        for addition in operations:
            if addition.type == "add" and addition.content:
                state.written += 1
                section = addition.section if addition.section in SECTIONS else "others"
                bullet_id = f"{section}-{state.written:05d}"
                added.append(Bullet(bullet_id, section, one_line(addition.content), [lesson.source]))
        if len(added) < len(operations):
            self.writer.count_malformed()
        state.bullets += added
        return added

    @cached_property
    def _contents(self) -> Corpus:
        return self.similarity.new_corpus()

    def _alike(self, bullets: Sequence[Bullet], added: Sequence[Bullet]) -> NDArray[np.bool_]:
        """A row for each of the bullets, and a column for each of those that were added."""
        rows = self._contents.rows([bullet.content for bullet in bullets])
        cosines = np.column_stack([self._contents.cosines(bullet.content, rows) for bullet in added])
        return cosines >= self.options.dedup_similarity

    async def _deduplicate(self, state: Playbook, added: Sequence[Bullet]) -> None:
        """Only the new bullets can be duplicates, since the rest were compared when they came."""
        first_new, gone = len(state.bullets) - len(added), set[str]()
        alike = await asyncio.to_thread(self._alike, state.bullets, added)
        for row in np.flatnonzero(alike.any(axis=1)):
            first = state.bullets[row]
            later = [state.bullets[index] for index in first_new + np.flatnonzero(alike[row]) if index > row]
            duplicates = [bullet for bullet in later if bullet.id not in gone]
            if first.id in gone or not duplicates:
                continue
            question = Question("ace-merge.j2", items=[first, *duplicates])
            if merged := await self.writer.ask(Merged, question, first.id, duplicates[0].id):
                state.bullets[row] = replace(
                    first,
                    content=one_line(merged.content),
                    sources=with_latest(first.sources, duplicates[0].sources[0]),
                    helpful=first.helpful + sum(duplicate.helpful for duplicate in duplicates),
                    harmful=first.harmful + sum(duplicate.harmful for duplicate in duplicates),
                )
                gone.update(duplicate.id for duplicate in duplicates)
        state.bullets[first_new:] = [bullet for bullet in state.bullets[first_new:] if bullet.id not in gone]

    async def deliver(self, state: Playbook, task: Task) -> Payload:
        bullets = _most_useful_first([bullet for bullet in state.bullets if not is_own(bullet.sources, task)])
        briefing, kept = await asyncio.to_thread(self.brief, "ace-deliver.j2", bullets)
        return citing(briefing, [(bullet.id, bullet.sources[0]) for bullet in kept])

    def describe(self, state: Playbook) -> Mapping[str, str]:
        return {
            "memory.md": f"# ACE\n\n{self.context.prompts.text('ace-playbook.j2', items=state.bullets)}\n"
        }
