"""What a curator trains on: benchmarks, each with its executor, its bank and its held-out tasks."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from jitmem.agent.episode import describe_failure
from jitmem.config import TrainSettings
from jitmem.errors import InputError, Outage
from jitmem.memory.jitmem import JitMem
from jitmem.models.counting import counted
from jitmem.models.local.model import LocalModel
from jitmem.runs.pool import learn_pool
from jitmem.runs.setup import Setup
from jitmem.runs.tasks import shuffled
from jitmem.support.aio import LoopThread
from jitmem.support.files import storable
from jitmem.support.hashing import derive_seed
from jitmem.train.mix import part_config
from jitmem.train.replay import StuckPoint
from jitmem.train.reward_terms import RewardRule
from jitmem.types import ChatModel, Experience, Observation, Role, Task, Trajectory, Usage


@dataclass(frozen=True)
class Opening:
    """A task's first observation, where the curator's prompt needs it. A group's episodes all share it."""

    observation: Observation | None = None
    """None for a task that comes with its description, without memory.show_opening."""
    usage: Mapping[Role, Usage] = field(default_factory=dict)

    def describe(self, task: Task) -> Task:
        if self.observation is None or task.description:
            return task
        return replace(task, description=self.observation.task or self.observation.memory_text)

    def start_of(self, task: Task) -> Trajectory:
        """The episode before its first step."""
        text = storable(self.observation.memory_text) if self.observation else ""
        return Trajectory(self.describe(task), text, ())


class TrainingSet:
    """One benchmark with one executor. `name` is its key in `train.mix`, and empty for the run's own."""

    def __init__(
        self, name: str, weight: float, setup: Setup, kept_out: set[tuple[str, str, str]], reward: RewardRule
    ) -> None:
        self.name, self.weight, self.setup, self.reward = name, weight, setup, reward
        self._settings = setup.config.train
        self.curator = local_curator(setup)
        self.world = 0 if setup.config.memory.show_opening else None
        """Where the curator is shown an opening, every episode of the task must meet that same one."""
        bank_setting = f"train.mix.{name}.bank" if name else "train.bank"
        if setup.pool is None:
            raise InputError(f"Set {bank_setting} to the bank.db that `jitmem collect` wrote.")
        self._pool_hash = setup.pool.content_hash
        self.validation = held_out(setup.tasks, self._settings)
        self.training = [task for task in setup.tasks if task.key not in kept_out]
        self.experiences = [
            experience
            for experience in setup.pool.experiences
            if experience.trajectory.task.key not in kept_out
        ]
        if not (self.training and any(experience.verdict.success for experience in self.experiences)):
            raise InputError(
                f"{bank_setting} holds no success outside the held-out tasks. "
                "Collect more, with a stronger executor or executor.model=scripted:expert."
            )
        self._by_key = {task.key: task for task in self.training}
        self._pooled = {experience.trajectory.task.key: experience for experience in self.experiences}
        self._methods: dict[int, JitMem] = {}
        self.method(0).check(max(setup.tasks, key=lambda task: len(task.description or "")))

    def task(self, key: tuple[str, str, str]) -> Task:
        return self._by_key[key]

    def pooled(self, task: Task) -> Experience | None:
        """The pool's last episode of this task."""
        return self._pooled.get(task.key)

    def method(self, step: int) -> JitMem:
        """With the bank that is in use once `step` updates are done."""
        built_at = max((refresh for refresh in self._settings.refresh_bank_at if refresh <= step), default=0)
        if built_at not in self._methods:
            method = self.setup.method(self._folder(built_at), self._settings.seed)
            assert isinstance(method, JitMem)
            self._methods[built_at] = method
        return self._methods[built_at]

    def _folder(self, built_at: int) -> Path:
        # Training sets that start from one pool share its copy.
        name = f"{self.name or 'bank'}-step-{built_at}" if built_at else f"pool-{self._pool_hash[:8]}"
        return self.setup.out / "memory" / name

    async def fill_bank(self) -> None:
        await learn_pool(self.method(0), self.experiences, batch_size=64)

    async def opening(self, task: Task) -> Opening:
        if task.description is not None and not self.setup.config.memory.show_opening:
            return Opening()
        setup, seed = self.setup, self._settings.seed
        world = () if self.world is None else (self.world,)
        opened = setup.benchmark.open(
            task, seed=derive_seed(seed, task.key, *world), models=setup.episode_setup.models
        )
        with counted(seed, task.key, "opening") as usage:
            try:
                async with opened as env:
                    return Opening(await env.reset(), usage)
            except Exception as failure:
                raise Outage(f"The task {task.id} did not start: {describe_failure(failure)}") from None

    def tasks_forever(self) -> Iterator[Task]:
        """Each pass over the tasks has its own order."""
        for number in itertools.count():
            yield from shuffled(self.training, self._settings.seed, self.name, "pass", number)

    def close(self) -> None:
        for method in self._methods.values():
            method.close()


TrainingTask = tuple[TrainingSet, Task]


@dataclass(frozen=True)
class Assignment:
    """What one group is to do."""

    training_set: TrainingSet
    task: Task
    start: StuckPoint | None = None
    """Set where it writes a later briefing."""
    noise: int | None = None
    """A seed, where the learned retriever is to try another set than its best."""

    async def opening(self) -> Opening:
        return Opening(self.start.opening) if self.start else await self.training_set.opening(self.task)


def local_curator(setup: Setup) -> LocalModel:
    curator = setup.models["curator"].model
    if not isinstance(curator, LocalModel):
        raise InputError("Training needs the weights, not a passed object. Set curator.model to hf:NAME.")
    return curator


def held_out(tasks: Sequence[Task], settings: TrainSettings) -> list[Task]:
    return shuffled(tasks, settings.seed, "validation")[: min(settings.validation_tasks, len(tasks) // 5)]


def open_training_sets(main: Setup, loop_thread: LoopThread, stack: ExitStack) -> list[TrainingSet]:
    """The run's own, and then one for each part of `train.mix`."""

    def close(setup: Setup) -> None:
        loop_thread.run(setup.aclose())

    settings, setups = main.config.train, {"": main}
    for name in settings.mix:
        setups[name] = _setup_of_part(main, name)
        stack.callback(close, setups[name])
    kept_out = {task.key for setup in setups.values() for task in held_out(setup.tasks, settings)}
    reward = RewardRule(settings.reward, main.reward)
    training_sets = []
    for name, setup in setups.items():
        training_set = TrainingSet(name, settings.mix[name].weight if name else 1, setup, kept_out, reward)
        stack.callback(training_set.close)
        training_sets.append(training_set)
    return training_sets


def _setup_of_part(main: Setup, name: str) -> Setup:
    part, config = main.config.train.mix[name], part_config(main.config, name)
    # One curator, and one set of limits for an executor that stays the same. Scripts differ by benchmark.
    shared: dict[Role, ChatModel] = {"curator": main.models["curator"].model}
    if not part.executor and config.executor.provider != "scripted" and not main.agent:
        shared["executor"] = main.models["executor"].model
    benchmark = None if part.env else main.benchmark
    agent = main.passed.agent if config.agent.is_set else None
    setup = Setup(config, "train", replace(main.passed, benchmark=benchmark, models=shared, agent=agent))
    if setup.agent:  # So that agent.concurrency holds for all the parts together.
        setup.episode_setup = replace(setup.episode_setup, executor=main.episode_setup.executor)
    return setup


def take_turns(training_sets: Sequence[TrainingSet]) -> Iterator[TrainingSet]:
    """Without end, and at every point as near to their weights as whole numbers allow."""
    turns = dict.fromkeys(training_sets, 0)

    def next_due(training_set: TrainingSet) -> float:
        return (turns[training_set] + 0.5) / training_set.weight

    while True:
        chosen = min(training_sets, key=next_due)
        turns[chosen] += 1
        yield chosen
