"""G-Memory: episodes, a graph of their tasks, and insights drawn from both."""

import asyncio
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from operator import itemgetter
from typing import Any, ClassVar

from pydantic import Field, NonNegativeInt, PositiveInt

from jitmem.baselines.base import Baseline, Lesson, SourceEpisode, citing, is_own
from jitmem.baselines.clustering import NearestClusters
from jitmem.baselines.gmemory_insights import CROWDED, Insight, Insights, Operations
from jitmem.baselines.similarity import Ranking, highest
from jitmem.baselines.writer import SAMPLE, Filled, Question, Shape
from jitmem.config import Section
from jitmem.prompts import Recollection
from jitmem.support.aio import gather
from jitmem.support.hashing import derive_seed
from jitmem.types import NO_ACTION, Payload, Step, Task

_NEAREST_TO_LINK, _RULES_IN_A_MERGE = 10, 10
_NUMBER = re.compile(r" ?\d+")


class Options(Section):
    """`memory.options` of G-Memory."""

    insights: NonNegativeInt = 3
    hops: NonNegativeInt = 1
    link_similarity: float = Field(0.85, ge=-1, le=1)
    insights_every: PositiveInt = 5
    insight_rounds: NonNegativeInt = 5
    merge_every: PositiveInt = 20


class KeySteps(Shape):
    """The steps of a trajectory that the writer says mattered."""

    key_steps: list[Filled]


class Cause(Shape):
    """Why the writer says that an episode failed."""

    cause: Filled


class Rules(Shape):
    """The rules that the writer merged several insights into."""

    rules: list[Filled] = Field(min_length=1)


class Rating(Shape):
    """How much the writer expects a past episode to help with a task."""

    rating: int = Field(ge=1, le=10)


@dataclass(frozen=True)
class Case:
    """G-Memory's bottom tier: an episode, as the writer summed it up."""

    source: SourceEpisode
    success: bool
    key_steps: list[str]
    cause: str


@dataclass
class Tiers:
    """The state of G-Memory: its cases, the graph of their tasks, and its insights."""

    cases: list[Case] = field(default_factory=list)
    graph: dict[str, list[str]] = field(default_factory=dict)
    """From a task's text to its neighbours'."""
    insights: Insights = field(default_factory=Insights)


class GMemory(Baseline[Tiers, Options]):
    """Delivers insights, and the best rated successes among a task's neighbours in the graph."""

    state_type, options_type, k = Tiers, Options, 1
    templates: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "gmemory-steps.j2": {"memories": [SAMPLE]},
        "gmemory-cause.j2": {"memories": [SAMPLE]},
        "gmemory-insights.j2": {"memories": [SAMPLE], "items": ["rule"], "cause": "cause", "crowded": True},
        "gmemory-merge.j2": {"items": ["rule"], "most": 1},
        "gmemory-rate.j2": {"memories": [SAMPLE], "task": "task"},
        "gmemory-deliver.j2": {"memories": [replace(SAMPLE, lessons=("key step",))], "items": ["rule"]},
    }

    async def update(self, state: Tiers, lessons: Sequence[Lesson], *, pooled: bool) -> None:
        for lesson, case in zip(lessons, await gather(map(self._case, lessons)), strict=True):
            state.insights.credit(lesson.experience.payload.sources, success=lesson.success)
            await asyncio.to_thread(self._link, state, case.source.text)
            state.cases.append(case)
            if len(state.cases) % self.options.insights_every == 0:
                for number in range(self.options.insight_rounds):
                    await self._draw_insights(state, number)
            if len(state.cases) % self.options.merge_every == 0:
                await self._merge(state)

    def _condensed(self, memory: Recollection) -> Recollection:
        """Without the steps that changed nothing, and without numbers, which belong to one instance."""
        seen = [memory.opening, *(step.observation for step in memory.steps)]
        idle = self.context.prompts.variables.get("no_effect")
        steps = tuple(
            Step(_NUMBER.sub("", step.action), _NUMBER.sub("", step.observation))
            for step, before in zip(memory.steps, seen, strict=False)
            if step.action != NO_ACTION and step.observation not in (idle, before)
        )
        return replace(memory, opening="", steps=steps)

    async def _case(self, lesson: Lesson) -> Case:
        memories, key = [self._condensed(lesson.memory())], lesson.source.record
        steps = await self.writer.ask(KeySteps, Question("gmemory-steps.j2", memories), key)
        failure = None
        if not lesson.success:
            failure = await self.writer.ask(Cause, Question("gmemory-cause.j2", memories), key)
        key_steps, cause = steps.key_steps if steps else [], failure.cause if failure else ""
        return Case(lesson.source, lesson.success, key_steps, cause)

    def _link(self, state: Tiers, task: str) -> None:
        if task not in state.graph:
            known = list(state.graph)
            cosines = self.similarity.cosines(task, known)
            nearest = highest(cosines, _NEAREST_TO_LINK)
            state.graph[task] = [
                known[index] for index in nearest if cosines[index] >= self.options.link_similarity
            ]
            for neighbour in state.graph[task]:
                state.graph[neighbour] = [*state.graph[neighbour], task]

    def _ranked(self, state: Tiers, text: str) -> Ranking[Case]:
        return self.similarity.closest_first(text, state.cases, _tasks_of(state.cases))

    def _nearest_to(self, state: Tiers, drawn: Case) -> list[Case]:
        ranked = self._ranked(state, drawn.source.text)
        wins = ranked.first(3, lambda case: case.success and case is not drawn)
        return wins + ranked.first(1, lambda case: not case.success and case is not drawn)

    async def _draw_insights(self, state: Tiers, number: int) -> None:
        """Take a random case and its nearest. Show each win beside a loss, and then all the wins together."""
        key = (len(state.cases), number)
        drawn = state.cases[derive_seed(self.context.seed, "insights", *key) % len(state.cases)]
        group = [*await asyncio.to_thread(self._nearest_to, state, drawn), drawn]
        wins, losses = _first(group, 5, won=True), _first(group, 5, won=False)
        tasks = list(dict.fromkeys(_tasks_of(group)))

        async def ask(index: int, cases: Sequence[Case], cause: str, *, whole: bool) -> None:
            shown = state.insights.covering(tasks, len(tasks) / 2)
            memories = await asyncio.to_thread(list, (self._shown(case, whole=whole) for case in cases))
            facts = {"cause": cause, "crowded": len(state.insights.all) > CROWDED}
            question = Question("gmemory-insights.j2", memories, [insight.rule for insight in shown], facts)
            reply = await self.writer.ask(Operations, question, *key, index)
            if reply and not state.insights.apply(reply.operations, shown, _tasks_of(cases)):
                self.writer.count_malformed()

        pairs = list(zip(wins, losses, strict=False))
        for index, (win, loss) in enumerate(pairs):
            await ask(index, [win, loss], loss.cause, whole=True)
        if wins:
            await ask(len(pairs), wins, "", whole=False)

    def _shown(self, case: Case, *, whole: bool) -> Recollection:
        if whole:
            return replace(self._condensed(self.remembered(case.source)), success=case.success)
        return Recollection(case.source.text, lessons=tuple(case.key_steps), success=case.success)

    @cached_property
    def _task_clusters(self) -> NearestClusters:
        return NearestClusters(self.similarity.new_corpus())

    async def _merge(self, state: Tiers) -> None:
        async def condense(number: int, chunk: Sequence[Insight]) -> list[str] | None:
            most = max(1, len(chunk) // 3)
            question = Question(
                "gmemory-merge.j2", items=[insight.rule for insight in chunk], facts={"most": most}
            )
            reply = await self.writer.ask(Rules, question, len(state.cases), number)
            return reply.rules[:most] if reply else None

        chunks = []
        clusters = await asyncio.to_thread(self._task_clusters.of, list(state.graph))
        for cluster, insights in zip(clusters, state.insights.of_each(clusters), strict=True):
            for start in range(0, len(insights), _RULES_IN_A_MERGE):
                chunks.append((cluster, insights[start : start + _RULES_IN_A_MERGE]))
        replies = await gather(condense(number, chunk) for number, (_, chunk) in enumerate(chunks))
        merged: dict[str, Insight] = {}
        for (cluster, chunk), rules in zip(chunks, replies, strict=True):
            kept = [state.insights.new(rule, cluster) for rule in rules] if rules else chunk
            merged |= {insight.id: insight for insight in kept}
        state.insights.all = list(merged.values())

    def _candidates(self, state: Tiers, task: Task) -> tuple[list[Case], list[Insight]]:
        k, query = self.settings.k, task.description or ""
        ranked = self._ranked(state, query)

        def others() -> Iterator[Case]:
            return (case for case in ranked if not is_own([case.source], task))

        near = set(_tasks_of(islice(others(), max(k, 1))))
        for _ in range(self.options.hops):
            near |= {neighbour for text in near for neighbour in state.graph[text]}
        near_cases = (case for case in ranked if case.source.text in near and not is_own([case.source], task))
        wins = _first(near_cases, 2 * k, won=True)
        if len(wins) < k:
            wins = _first(others(), 2 * k, won=True)
        related = _tasks_of([*_first(others(), 4, won=True), *_first(others(), 2, won=False)])
        insights = state.insights.covering([*related, query], 1) if near else []
        return wins, insights[: self.options.insights]

    async def _rating(self, case: Case, task: Task) -> int:
        memory = await asyncio.to_thread(self._shown, case, whole=True)
        question = Question("gmemory-rate.j2", [memory], facts={"task": task.description})
        reply = await self.writer.ask(Rating, question, task.key, case.source.record)
        return reply.rating if reply else 0

    async def deliver(self, state: Tiers, task: Task) -> Payload:
        wins, insights = await asyncio.to_thread(self._candidates, state, task)
        if len(wins) > self.settings.k:
            ratings = await gather(self._rating(case, task) for case in wins)
            best_first = sorted(zip(ratings, wins, strict=True), key=itemgetter(0), reverse=True)
            wins = [case for _, case in best_first[: self.settings.k]]
        return await asyncio.to_thread(self._render, wins, insights)

    def _render(self, wins: Sequence[Case], insights: Sequence[Insight]) -> Payload:
        def variables(entries: Sequence[Insight | Case]) -> dict[str, Any]:
            cases = [entry for entry in entries if isinstance(entry, Case)]
            memories = [
                replace(self.remembered(case.source), lessons=tuple(case.key_steps)) for case in cases
            ]
            rules = [entry.rule for entry in entries if isinstance(entry, Insight)]
            return {"memories": memories, "items": rules}

        entries: list[Insight | Case] = [*insights, *wins]
        briefing, kept = self.brief("gmemory-deliver.j2", entries, variables)
        sources = [entry.source for entry in kept if isinstance(entry, Case)]
        briefing = citing(briefing, [(source.record, source) for source in sources])
        insight_ids = [entry.id for entry in kept if isinstance(entry, Insight)]
        return replace(briefing, sources=(*briefing.sources, *insight_ids))

    def describe(self, state: Tiers) -> Mapping[str, str]:
        lines = ["# G-Memory\n\n## Insights\n"]
        for insight in state.insights.all:
            lines.append(f"- {insight.rule} (score {insight.score}, {len(insight.positive_tasks)} tasks)")
        lines.append("\n## Task graph\n")
        lines += [f"- {task} -> {' | '.join(linked)}" for task, linked in state.graph.items() if linked]
        lines.append("\n## Episodes")
        for case in state.cases:
            outcome = "success" if case.success else f"failure: {case.cause}"
            lines.append(f"\n### {case.source.text} ({outcome})")
            lines += [f"- {step}" for step in case.key_steps]
        return {"memory.md": "\n".join(lines) + "\n"}


def _first(cases: Iterable[Case], count: int, *, won: bool) -> list[Case]:
    return list(islice((case for case in cases if case.success == won), count))


def _tasks_of(cases: Iterable[Case]) -> list[str]:
    return [case.source.text for case in cases]
