"""ALTK-Evolve: guidelines from each part of an episode, with support that builds as they recur."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from jitmem.baselines.base import Baseline, Lesson, SourceEpisode, citing, is_own
from jitmem.baselines.clustering import ThresholdClusters
from jitmem.baselines.corpus import Corpus
from jitmem.baselines.patches import Identified
from jitmem.baselines.similarity import highest
from jitmem.baselines.writer import SAMPLE, AnyCase, Filled, Question, Shape, Text, one_line
from jitmem.config import Section
from jitmem.memory.truncation import shortened
from jitmem.prompts import Recollection
from jitmem.support.aio import gather
from jitmem.types import Payload, Task

Evidence = Literal["success", "failure", "both"]

_MOST_STEPS, _MOST_CHARACTERS = 50, 2000
_LIKE_THE_CORE, _LIKE_A_PICK = 0.75, 0.9
_TRIES, _IN_ONE_CALL, _LOSSY_AIM = 3, 40, 12


class Options(Section):
    """`memory.options` of ALTK-Evolve."""

    delivery: Literal["full", "curated"] = "full"
    segment: bool = True
    consolidation: Literal["lossless", "lossy", "none"] = "lossless"
    consolidate_every: PositiveInt = 50
    cluster_similarity: float = Field(0.8, ge=-1, le=1)
    core_support: PositiveInt = 3
    min_support: PositiveInt = 1
    evidence: Literal["any", "success", "failure"] = "any"


class Subtask(Shape):
    """A stretch of a trajectory with an aim of its own. Steps count from 1."""

    description: Filled
    start_step: int
    end_step: int
    purpose: Text = ""


class Subtasks(Shape):
    """The writer's division of a trajectory."""

    subtasks: list[Subtask]


class Advice(Shape):
    """What a guideline says."""

    content: Filled
    rationale: Text = ""
    category: Annotated[Literal["strategy", "recovery", "optimization"], AnyCase]
    trigger: Text = ""
    implementation_steps: list[Text] = Field(default_factory=list)


class Extracted(Shape):
    """The writer's advice from one segment of a trajectory."""

    guidelines: list[Advice]


class Claim(Advice):
    """Advice that the writer says stands for some of the guidelines that it was shown."""

    source_indices: list[int]


class Consolidated(Shape):
    """The writer's reply about a cluster of guidelines."""

    guidelines: list[Claim]


@dataclass(frozen=True)
class Guideline(Identified):
    """Advice, with its sources. `support` counts the extracted guidelines that were merged into it."""

    advice: Advice
    task_description: str
    evidence: Evidence
    sources: list[SourceEpisode]
    support: int = 1
    consolidated: bool = False


@dataclass
class Guidelines:
    """The state of ALTK-Evolve."""

    all: list[Guideline] = field(default_factory=list)
    episodes: int = 0


def merge_claims(inputs: Sequence[Guideline], claims: Sequence[Claim], description: str) -> list[Guideline]:
    """Code does the counting, so that total support is the same before and after, whatever was claimed."""
    unclaimed, merged = dict(enumerate(inputs)), []
    for claim in claims:
        if claimed := [unclaimed.pop(index) for index in claim.source_indices if index in unclaimed]:
            evidence = {guideline.evidence for guideline in claimed}
            merged.append(
                Guideline(
                    claimed[0].id,
                    Advice(**claim.model_dump(exclude={"source_indices"})),
                    description,
                    evidence.pop() if len(evidence) == 1 else "both",
                    list(dict.fromkeys(source for guideline in claimed for source in guideline.sources)),
                    sum(guideline.support for guideline in claimed),
                )
            )
    return [replace(guideline, consolidated=True) for guideline in (*merged, *unclaimed.values())]


_GUIDELINE = Guideline("id", Advice(content="content", category="strategy"), "task", "success", [])


class Altk(Baseline[Guidelines, Options]):
    """Delivers every guideline, or only the best supported and the k nearest of the rest."""

    state_type, options_type, k = Guidelines, Options, 10
    templates: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "altk-segment.j2": {"memories": [SAMPLE]},
        "altk-extract.j2": {"memories": [SAMPLE]},
        "altk-consolidate.j2": {"items": [_GUIDELINE], "aim": _LOSSY_AIM},
        "altk-deliver.j2": {"core": ["content"], "items": ["content"]},
    }

    @classmethod
    def doses(cls, ks: Sequence[int]) -> dict[str, dict[str, Any]]:
        curated = {
            f"core-and-{k}": {"k": k, "options": {"delivery": "curated"}} for k in sorted({*ks, cls.k or 0})
        }
        return curated | {"full": {"options": {"delivery": "full"}}}

    async def update(self, state: Guidelines, lessons: Sequence[Lesson], *, pooled: bool) -> None:
        for found in await gather(map(self._guidelines, lessons)):
            state.all += found
        every, before = self.options.consolidate_every, state.episodes
        state.episodes += len(lessons)
        due = not lessons if pooled else state.episodes // every > before // every
        if due and self.options.consolidation != "none":
            await self._consolidate(state)

    async def _segments(self, lesson: Lesson) -> list[Recollection]:
        whole = shortened(lesson.memory(labelled=False), _MOST_STEPS, _MOST_CHARACTERS)
        if not self.options.segment or len(whole.steps) < 2:
            return [whole]
        reply = await self.writer.ask(Subtasks, Question("altk-segment.j2", [whole]), lesson.source.record)
        subtasks = reply.subtasks[: len(whole.steps)] if reply else []
        segments = [
            Recollection(subtask.description, steps=whole.steps[subtask.start_step - 1 : subtask.end_step])
            for subtask in subtasks
            if 1 <= subtask.start_step <= subtask.end_step <= len(whole.steps)
        ]
        if len(segments) < len(subtasks):
            self.writer.count_malformed()
        return segments if len(segments) >= 2 else [whole]

    async def _guidelines(self, lesson: Lesson) -> list[Guideline]:
        segments, record = await self._segments(lesson), lesson.source.record
        replies = await gather(
            self.writer.ask(Extracted, Question("altk-extract.j2", [segment]), record, index)
            for index, segment in enumerate(segments)
        )
        found = []
        for segment, reply in zip(segments, replies, strict=True):
            if reply:
                found += [(advice, segment.task) for advice in reply.guidelines]
        evidence: Evidence = "success" if lesson.success else "failure"
        return [
            Guideline(f"{record}-{number}", advice, description, evidence, [lesson.source])
            for number, (advice, description) in enumerate(found)
        ]

    @cached_property
    def _task_clusters(self) -> ThresholdClusters:
        return ThresholdClusters(self.similarity.new_corpus(), self.options.cluster_similarity)

    @cached_property
    def _advice(self) -> Corpus:
        return self.similarity.new_corpus()

    def _clusters(self, guidelines: Sequence[Guideline]) -> list[list[Guideline]]:
        texts = list(dict.fromkeys(guideline.task_description for guideline in guidelines))
        groups = self._task_clusters.of(texts)
        cluster_of = {text: place for place, group in enumerate(groups) for text in group}
        clusters: list[list[Guideline]] = [[] for _ in groups]
        for guideline in guidelines:
            clusters[cluster_of[guideline.task_description]].append(guideline)
        return clusters

    def _in_calls(self, cluster: Sequence[Guideline]) -> list[list[Guideline]]:
        """A cluster too large for one call is split so that similar advice stays together."""
        if len(cluster) <= _IN_ONE_CALL:
            return [list(cluster)]
        rows = self._advice.rows(_contents(cluster))
        is_new = np.array([not guideline.consolidated for guideline in cluster])
        left, calls = np.arange(len(cluster)), []
        while len(left) > _IN_ONE_CALL and is_new[left].any():
            first_new = is_new[left].argmax()
            cosines = self._advice.cosines(cluster[left[first_new]].advice.content, rows[left])
            cosines[first_new] = np.inf
            nearest = np.sort(highest(cosines, _IN_ONE_CALL))
            calls.append(left[nearest])
            left = np.delete(left, nearest)
        return [[cluster[place] for place in places.tolist()] for places in (*calls, left)]

    async def _consolidate(self, state: Guidelines) -> None:
        async def consolidate(inputs: list[Guideline], description: str) -> list[Guideline]:
            aim = _LOSSY_AIM if self.options.consolidation == "lossy" else None
            question = Question("altk-consolidate.j2", items=inputs, facts={"aim": aim})
            for attempt in range(_TRIES):
                if reply := await self.writer.ask(
                    Consolidated, question, state.episodes, inputs[0].id, attempt
                ):
                    return merge_claims(inputs, reply.guidelines, description)
            return inputs

        def calls() -> list[tuple[list[Guideline], str]]:
            return [
                (inputs, cluster[0].task_description)
                for cluster in self._clusters(state.all)
                for inputs in self._in_calls(cluster)
            ]

        groups = await asyncio.to_thread(calls)
        due = [place for place, (inputs, _) in enumerate(groups) if _has_news(inputs)]
        results = dict(zip(due, await gather(consolidate(*groups[place]) for place in due), strict=True))
        state.all = [
            guideline for place, (inputs, _) in enumerate(groups) for guideline in results.get(place, inputs)
        ]

    async def deliver(self, state: Guidelines, task: Task) -> Payload:
        return await asyncio.to_thread(self._select, state, task)

    def _select(self, state: Guidelines, task: Task) -> Payload:
        options = self.options
        usable = [guideline for guideline in state.all if not is_own(guideline.sources, task)]
        if options.evidence != "any":
            usable = [guideline for guideline in usable if guideline.evidence in (options.evidence, "both")]
        # By support alone, so that every task gets the same prefix, and the weakest are the ones cut.
        core, picked = _best_supported_first(usable), []
        if options.delivery == "curated":
            least = max(options.core_support, options.min_support)
            core = [guideline for guideline in core if guideline.support >= least]
            rest = [guideline for guideline in usable if options.min_support <= guideline.support < least]
            picked = self._pick(rest, core, task)

        def variables(shown: Sequence[Guideline]) -> dict[str, list[str]]:
            contents = list(map(one_line, _contents(shown)))
            return {"core": contents[: len(core)], "items": contents[len(core) :]}

        briefing, kept = self.brief("altk-deliver.j2", [*core, *picked], variables)
        return citing(briefing, [(guideline.id, guideline.sources[0]) for guideline in kept])

    def _pick(self, rest: Sequence[Guideline], core: Sequence[Guideline], task: Task) -> list[Guideline]:
        """The k nearest that repeat neither the core nor each other."""
        picked: list[Guideline] = []
        core_rows = self._advice.rows(_contents(core))

        def repeats(content: str) -> bool:
            if (self._advice.cosines(content, core_rows) >= _LIKE_THE_CORE).any():
                return True
            picked_rows = self._advice.rows(_contents(picked))
            return bool((self._advice.cosines(content, picked_rows) >= _LIKE_A_PICK).any())

        descriptions = [guideline.task_description for guideline in rest]
        for guideline in self.similarity.closest_first(task.description or "", rest, descriptions):
            if len(picked) == self.settings.k:
                break
            if not repeats(guideline.advice.content):
                picked.append(guideline)
        return picked

    def describe(self, state: Guidelines) -> Mapping[str, str]:
        entries = map(_as_markdown, _best_supported_first(state.all))
        return {"memory.md": "\n\n".join(["# ALTK-Evolve", *entries]) + "\n"}


def _has_news(inputs: Sequence[Guideline]) -> bool:
    """Whether a call could merge something that no earlier one was shown."""
    return len(inputs) >= 2 and not all(guideline.consolidated for guideline in inputs)


def _contents(guidelines: Sequence[Guideline]) -> list[str]:
    return [guideline.advice.content for guideline in guidelines]


def _best_supported_first(guidelines: Sequence[Guideline]) -> list[Guideline]:
    return sorted(guidelines, key=attrgetter("support"), reverse=True)


def _as_markdown(guideline: Guideline) -> str:
    advice = guideline.advice
    return (
        f"## {one_line(advice.content)}\n"
        f"- {advice.category}, with support {guideline.support} and evidence from {guideline.evidence}\n"
        f"- For: {guideline.task_description}\n- When: {advice.trigger}\n- Why: {advice.rationale}\n"
        f"- How: {'; '.join(advice.implementation_steps)}\n"
        f"- From: {', '.join(source.task[2] for source in guideline.sources)}"
    )
