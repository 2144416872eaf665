"""A few tasks through the real executor, judge and memory, with stand-ins for the models."""

import random
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean

from jitmem.agent.episode import Recall, play_episode
from jitmem.agent.recalling import recall_from
from jitmem.config import Config
from jitmem.config.settings import AgentSettings
from jitmem.costs.amounts import Range, TokenRange, Tokens
from jitmem.costs.assumptions import HIGH, LOW, Assumptions
from jitmem.costs.stand_ins import PLAYED, StandInBenchmark, StandInModel, count_tokens, filler
from jitmem.errors import InputError
from jitmem.hooks import BoundsExecutorCalls, HasReplyLengths, offers
from jitmem.memory.judge import Judge
from jitmem.memory.methods import built_in_name, find_method
from jitmem.models.card import read_card
from jitmem.runs.pool import learn_pool
from jitmem.runs.resources import Resources, close
from jitmem.runs.setup import ROLES, PassedObjects, Setup
from jitmem.runs.tasks import shuffled
from jitmem.types import AgentResult, Benchmark, Experience, Payload, Role, Task, Trajectory, Verdict

_TASKS_PLAYED = 4
_TASKS_RECALLED = 12
_EXPERIENCES_STORED = 120
_EXPERIENCES_WRITTEN_UP = 12
"""Fewer, for a method that calls a writer on each."""

ByRole = dict[Role, TokenRange]


@dataclass(frozen=True)
class Subject:
    """A run to estimate, with its resolved settings."""

    config: Config
    benchmark: Benchmark
    tasks: Sequence[Task]
    world: str
    """The benchmark's name, by which a rehearsal knows whether to open and to play it."""


@dataclass(frozen=True)
class Play:
    """A mean episode with no briefing."""

    tokens: ByRole
    """The executor's, the judge's and the simulated user's."""
    trajectories: Sequence[Sequence[Trajectory]]
    """Those of the low end, and those of the high end."""
    steps: Range


@dataclass(frozen=True)
class MemoryWork:
    """What memory takes for a mean task."""

    recall: ByRole
    briefing: Range
    """In tokens."""
    learning: ByRole


def has_own_method(config: Config) -> bool:
    return built_in_name(find_method(config.memory.method)) is None


class _Stage:
    """A run's real set-up at one end of the range, in a scratch folder, with nothing that is paid for."""

    def __init__(self, subject: Subject, assumed: Assumptions, resources: Resources, scratch: Path) -> None:
        config = subject.config
        replying = _with_reply_length(assumed, subject.benchmark)
        self.world = StandInBenchmark(subject.benchmark, subject.world, assumed)
        roles = [role for role in ROLES if getattr(config, role).model or role in ("executor", "judge")]
        self._models = {role: StandInModel(role, config, replying, self.world) for role in roles}
        agent = partial(_filler_agent, assumed, subject.world) if config.agent.is_set else None
        passed = PassedObjects(subject.benchmark, models=self._models, tasks=subject.tasks, agent=agent)
        self.setup = Setup(_harmless(config, scratch), "eval", passed, resources)

    def take(self, count: int) -> dict[Role, Tokens]:
        """The mean of what each role has used, for so many pieces of work."""
        return {role: model.take() * (1 / count) for role, model in self._models.items()}


def _with_reply_length(assumed: Assumptions, benchmark: Benchmark) -> Assumptions:
    if not offers(benchmark, HasReplyLengths):
        return assumed
    fewest, most = benchmark.reply_tokens
    return replace(assumed, replies={**assumed.replies, "executor": fewest if assumed is LOW else most})


def _tasks_to_play(subject: Subject) -> list[Task]:
    """Where the tasks' lengths are known and differ, the sample is spread from the short to the long."""
    tasks = shuffled(subject.tasks, "rehearsal")
    if not offers(subject.benchmark, BoundsExecutorCalls) or len(tasks) <= _TASKS_PLAYED:
        return tasks[:_TASKS_PLAYED]
    tasks.sort(key=subject.benchmark.most_executor_calls)
    return [tasks[int((part + 0.5) * len(tasks) / _TASKS_PLAYED)] for part in range(_TASKS_PLAYED)]


def _steps(assumed: Assumptions, world: str) -> int:
    """Nothing is known of a benchmark that is not played, so its tasks may take a single step."""
    return 1 if assumed is LOW and world not in PLAYED else assumed.steps


async def _filler_agent(assumed: Assumptions, world: str, task: Task, briefing: str) -> AgentResult:
    """Stands in for the user's own agent, so that the judge and the curator have steps to read."""
    draws = random.Random(task.id)
    steps = [(filler(5, draws), filler(assumed.observation, draws)) for _ in range(_steps(assumed, world))]
    return AgentResult(steps, score=1)


def _harmless(config: Config, scratch: Path) -> Config:
    """The settings without what would load weights, reach a server or run the user's own code."""
    config = config.model_copy(deep=True)
    config.memory.init, config.memory.retriever, config.memory.rewrite = None, "bm25", None
    if config.agent.is_set:  # The stand-in agent never asks again.
        config.memory.rebriefs = 0
    config.out, config.agent = scratch, AgentSettings()
    if config.executor.provider in ("", "scripted"):
        config.executor.model = "vllm:stand in"
    if config.curator.provider == "hf" and read_card(config.curator, download=False) is None:
        config.curator.model = "vllm:stand in"  # Or the hub would be asked for its card.
    if has_own_method(config):
        config.memory.method, config.memory.options = "none", {}
    return config


def _ranges(low: Mapping[Role, Tokens], high: Mapping[Role, Tokens]) -> ByRole:
    """How often a rival calls its writer depends on the filler, so the high end takes the larger count."""
    ranges = {}
    for role, most in high.items():
        if most.calls:
            ranges[role] = TokenRange(low[role], most * max(low[role].calls / most.calls, 1))
    return ranges


async def _no_briefing(so_far: Trajectory) -> None:
    return None


class Rehearsals:
    """Rehearses the runs of one command. Those that play alike, as a grid's cells do, are played once."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._plays: dict[str, Play] = {}

    async def play(self, subject: Subject) -> Play:
        key = subject.config.model_dump_json(include={"env", "executor", "agent", "user", "judge", "prompts"})
        if key not in self._plays:
            low, short = await self._play(subject, LOW)
            high, long = await self._play(subject, HIGH)
            steps = (fmean(len(trajectory.steps) for trajectory in end) for end in (short, long))
            self._plays[key] = Play(_ranges(low, high), (short, long), Range(*steps))
        return self._plays[key]

    async def _play(
        self, subject: Subject, assumed: Assumptions
    ) -> tuple[dict[Role, Tokens], list[Trajectory]]:
        steps, trajectories = _steps(assumed, subject.world), []
        with tempfile.TemporaryDirectory() as scratch:
            stage = _Stage(subject, assumed, self._resources, Path(scratch))
            setup = stage.setup
            episode_setup = replace(
                setup.episode_setup, benchmark=stage.world, stop_after=min(steps, setup.config.env.max_steps)
            )
            judge = Judge(setup.models["judge"], setup.prompts, setup.profile.rubric)
            for task in _tasks_to_play(subject):
                episode = await play_episode(episode_setup, task, _no_briefing, seed=0)
                if episode.error:
                    raise InputError(f"The task {task.id} could not be played: {episode.error}")
                await judge.verdict(episode.trajectory)
                trajectories.append(episode.trajectory)
            return stage.take(len(trajectories)), trajectories

    async def memory(self, subject: Subject, real: Sequence[Experience]) -> MemoryWork:
        """Memory learns from real episodes, or with none from the rehearsed ones, and then briefs."""
        short, long = (await self.play(subject)).trajectories
        low_recall, shortest, low_learning = await self._memory(subject, LOW, real, short)
        high_recall, longest, high_learning = await self._memory(subject, HIGH, real, long)
        briefing = Range(shortest, longest)
        return MemoryWork(_ranges(low_recall, high_recall), briefing, _ranges(low_learning, high_learning))

    async def _memory(
        self, subject: Subject, assumed: Assumptions, real: Sequence[Experience], played: Sequence[Trajectory]
    ) -> tuple[dict[Role, Tokens], float, dict[Role, Tokens]]:
        experiences = _to_learn(subject.config, real, played)
        described = [task for task in subject.tasks if task.description]
        tasks = shuffled(described or [trajectory.task for trajectory in played], "rehearsal")
        with tempfile.TemporaryDirectory() as scratch:
            stage = _Stage(subject, assumed, self._resources, Path(scratch))
            method = stage.setup.method(Path(scratch), seed=0)
            try:
                await learn_pool(method, experiences, batch_size=len(experiences))
                learning = stage.take(len(experiences))
                recall = recall_from(method, subject.config.memory)
                rebriefs = 0 if assumed is LOW else subject.config.memory.rebriefs
                briefings = [
                    await _all_briefings(recall, replace(played[0], task=task), rebriefs)
                    for task in tasks[:_TASKS_RECALLED]
                ]
            finally:
                close(method)
        length = fmean(map(count_tokens, briefings)) * assumed.prompt_scale
        return stage.take(len(briefings)), length, learning


async def _all_briefings(recall: Recall, episode: Trajectory, rebriefs: int) -> str:
    """At the high end, memory is asked again as often as it may be, each time with a whole episode."""
    points = [replace(episode, steps=()), *[episode] * rebriefs]
    briefings = [await recall(so_far) for so_far in points]
    return "".join(briefing.text for briefing in briefings if briefing)


def _to_learn(config: Config, real: Sequence[Experience], played: Sequence[Trajectory]) -> list[Experience]:
    """A sample with enough successes to fill a prompt, each under an id that no task has."""
    is_raw = config.memory.method in ("jitmem", "rag") and config.memory.form == "raw"
    most = _EXPERIENCES_STORED if is_raw else _EXPERIENCES_WRITTEN_UP
    known = list(real) or [Experience(made, Payload(), Verdict(True, "verifier")) for made in played]
    sample = random.Random(0).sample(known, min(most, len(known)))
    missing = config.memory.k - sum(experience.verdict.success for experience in sample)
    successes = [experience for experience in known if experience.verdict.success]
    sample += islice(cycle(successes), max(missing, 0))
    renamed = []
    for number, experience in enumerate(sample):
        task = replace(experience.trajectory.task, id=f"rehearsal-{number}")
        renamed.append(replace(experience, trajectory=replace(experience.trajectory, task=task)))
    return renamed
