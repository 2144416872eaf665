"""Which tasks train and which validate, and the prompt that the curator gets for each."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from jitmem.config import TrainSettings
from jitmem.eval.setup import Setup
from jitmem.eval.tasks import shuffled
from jitmem.memory.retrieving import JitMem
from jitmem.models.counting import counted
from jitmem.support.hashing import derive_seed
from jitmem.types import Message, Observation, Payload, Task


@dataclass(frozen=True)
class Example:
    task: Task
    prompt: tuple[Message, ...]
    prompt_tokens: int
    retrieved: Payload
    """The payload, but for its text."""
    opening: Observation | None
    """Recorded where the task is known only after reset, so that a group shares it."""


def hold_out(tasks: Sequence[Task], settings: TrainSettings) -> tuple[list[Task], list[Task]]:
    """Return the training tasks and the validation tasks."""
    order, count = (
        shuffled(tasks, settings.seed, "validation"),
        min(settings.validation_tasks, len(tasks) // 5),
    )
    return order[count:], order[:count]


def schedule(tasks: Sequence[Task], settings: TrainSettings) -> list[Task]:
    """One task for each group, step after step. Each pass over the tasks has its own order."""
    passes = (shuffled(tasks, settings.seed, "pass", number) for number in itertools.count())
    return list(
        itertools.islice(itertools.chain.from_iterable(passes), settings.steps * settings.tasks_per_step)
    )


async def make_example(setup: Setup, method: JitMem, task: Task) -> Example:
    opening, seed = None, setup.config.train.seed
    if task.description is None:
        with counted(seed, task.key, "opening"):
            async with setup.benchmark.open(
                task, seed=derive_seed(seed, task.key), models=setup.arena.models
            ) as env:
                opening = await env.reset()
    described = replace(task, description=opening.task or opening.memory_text) if opening else task
    prompt, retrieved = await asyncio.to_thread(method.prompt, described)
    return Example(task, prompt, await asyncio.to_thread(method.budget.count, prompt), retrieved, opening)
