"""The memory methods, by name, and what each is built from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from jitmem.config import MemorySettings, Section, build
from jitmem.errors import InputError
from jitmem.hooks import HasDefaults, MayNotLearn, offers
from jitmem.prompts import Prompts, Recollection
from jitmem.support.names import load_plugin
from jitmem.support.user_calls import takes
from jitmem.support.user_code import names_code
from jitmem.types import ChatModel, Command, Experience, MemoryMethod, Payload, Retriever, Role, Task

_METHODS = {
    "jitmem": "jitmem.memory.jitmem:JitMem",
    "rag": "jitmem.memory.rag:Rag",
    "none": "jitmem.memory.methods:NoMemory",
    "reasoningbank": "jitmem.baselines.reasoningbank:ReasoningBank",
    "memp": "jitmem.baselines.memp:MemP",
    "gmemory": "jitmem.baselines.gmemory:GMemory",
    "ace": "jitmem.baselines.ace:Ace",
    "altk": "jitmem.baselines.altk:Altk",
    "skillos": "jitmem.baselines.skillos:SkillOS",
}

PASSED = "passed:"
"""What memory.method starts with where the method is the caller's own object."""

Scorer = Callable[[str, Sequence[str]], Iterable[float]]
"""From the task at hand and the stored tasks, a score for each of those. Higher is closer."""
Rewrite = Callable[[str, Sequence[Recollection]], Iterable[Recollection]]
"""From the task at hand and what was retrieved, what is shown in its place."""


@dataclass(frozen=True, kw_only=True)
class MethodContext:
    """All that a memory method is built from."""

    folder: Path
    """For this method's state. It may not exist yet."""
    models: Mapping[Role, ChatModel]
    """Take the ones you need in the constructor, so that they are checked before the run starts."""
    prompts: Prompts
    seed: int
    settings: MemorySettings
    """The `memory.*` keys, with the token budget and the method's own options."""
    retriever: Scorer | Retriever | None = None
    rewrite: Rewrite | None = None
    """These two are set where the user passed or named them."""
    executor_room: int | None = None
    """Tokens that the executor can spare for a payload, where its context is known."""
    ranking: Mapping[str, float] = field(default_factory=dict)
    """What training has taught a reranker."""

    @property
    def payload_tokens(self) -> int:
        return min(self.settings.budget, self.executor_room or self.settings.budget)


MethodFactory = Callable[[MethodContext], MemoryMethod]


def _unwrapped(factory: MethodFactory) -> object:
    return factory.func if isinstance(factory, partial) else factory


def method_defaults(factory: MethodFactory, command: Command) -> Mapping[str, Any]:
    method = _unwrapped(factory)
    return method.defaults(command) if offers(method, HasDefaults) else {}


def learns(method: object) -> bool:
    """Of a method, or of its class."""
    return method.learns if offers(method, MayNotLearn) else True


def built_in_name(factory: MethodFactory) -> str | None:
    method = _unwrapped(factory)
    target = f"{method.__module__}:{method.__qualname__}" if isinstance(method, type) else None
    return next((name for name, known in _METHODS.items() if known == target), None)


def find_method(name: str) -> MethodFactory:
    if name.startswith(PASSED):
        raise InputError(f"memory.method={name} is an object that a script passed. Run that script again.")
    factory: MethodFactory = load_plugin("memory.method", name, _METHODS, "jitmem.methods")
    if names_code(name) and not takes(factory, "context"):
        raise InputError(f"memory.method={name} must be a class or a function that takes a MethodContext.")
    return factory


def refuse_options(settings: MemorySettings) -> None:
    build(Section, settings.options, "memory.options.")


class NoMemory:
    """The baseline: it gives no briefing, and learns nothing."""

    learns = False

    def __init__(self, context: MethodContext) -> None:
        refuse_options(context.settings)

    @staticmethod
    def most_calls(settings: MemorySettings, recalls: int, experiences: int) -> dict[Role, int]:
        return {}

    async def recall(self, task: Task) -> Payload:
        return Payload()

    async def learn(self, batch_id: str, experiences: Sequence[Experience]) -> None:
        pass
