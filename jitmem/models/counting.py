"""Giving each call a seed, and counting it under its role."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from jitmem.support.files import storable
from jitmem.support.hashing import derive_seed
from jitmem.types import ChatModel, Reply, Request, Role, Usage

K = TypeVar("K", bound=str)
T = TypeVar("T")


@dataclass
class _Scope:
    """The calls of one piece of work, such as an episode: what seeds them, and what they have used."""

    key: tuple[object, ...]
    usage: dict[Role, Usage] = field(default_factory=dict)
    started: Counter[Role] = field(default_factory=Counter)
    notes: dict[object, Any] = field(default_factory=dict)
    ending: ExitStack = field(default_factory=ExitStack)


_scope: ContextVar[_Scope | None] = ContextVar("jitmem_scope", default=None)


@contextmanager
def counted(*key: object) -> Iterator[dict[Role, Usage]]:
    """Collect the usage of the calls inside. Their seeds derive from `key`, their role and their number."""
    scope = _Scope(key)
    token = _scope.set(scope)
    try:
        with scope.ending:
            yield scope.usage
    finally:
        _scope.reset(token)


class Traffic:
    """A run's calls in flight. A run that is stopping holds back new ones, and waits for the others."""

    def __init__(self) -> None:
        self.in_flight = 0
        self._is_closed = False
        self._drained = asyncio.Event()

    async def send(self, call: Callable[[], Awaitable[T]]) -> T:
        if self._is_closed:
            await asyncio.Future[None]()  # Until the run cancels this work.
        self.in_flight += 1
        try:
            return await call()
        finally:
            self.in_flight -= 1
            if self._is_closed and not self.in_flight:
                self._drained.set()

    async def drain(self) -> None:
        self._is_closed = True
        if self.in_flight:
            await self._drained.wait()


@dataclass(frozen=True)
class _Meter:
    """Where a run hears of each call as it ends, without waiting for the work that the call is part of."""

    traffic: Traffic
    charge: Callable[[Role, Usage], None]


_meter: ContextVar[_Meter | None] = ContextVar("jitmem_meter", default=None)


@contextmanager
def metered(traffic: Traffic, charge: Callable[[Role, Usage], None]) -> Iterator[None]:
    """The calls inside go through `traffic`, and `charge` is given the usage of each."""
    token = _meter.set(_Meter(traffic, charge))
    try:
        yield
    finally:
        _meter.reset(token)


async def in_flight(call: Callable[[], Awaitable[T]]) -> T:
    """Make a paid call, which a run that is stopping waits for."""
    meter = _meter.get()
    return await (meter.traffic.send(call) if meter else call())


def count_usage(role: Role, usage: Usage) -> None:
    if scope := _scope.get():
        scope.usage[role] = scope.usage.get(role, Usage()) + usage
    if meter := _meter.get():
        meter.charge(role, usage)


def count_malformed(role: Role) -> None:
    count_usage(role, Usage(malformed=1))


def episode_notes() -> dict[object, Any]:
    """What a model keeps from one call of an episode to the next. Outside an episode, nothing is kept."""
    scope = _scope.get()
    return scope.notes if scope and scope.key else {}


def at_episode_end(callback: Callable[[], None]) -> bool:
    """Have this called when the episode ends, however it does. False outside an episode."""
    scope = _scope.get()
    if scope is None or not scope.key:
        return False
    scope.ending.callback(callback)
    return True


def add_usage(*usages: Mapping[K, Usage]) -> dict[K, Usage]:
    total: dict[K, Usage] = {}
    for by_role in usages:
        for role, usage in by_role.items():
            total[role] = total.get(role, Usage()) + usage
    return dict(sorted(total.items()))


@dataclass(frozen=True)
class InRole:
    """A model whose calls are seeded and counted under one role."""

    role: Role
    model: ChatModel

    async def complete(self, request: Request) -> Reply:
        scope = _scope.get() or _Scope(())
        if request.seed is None and scope.key:
            request = replace(request, seed=derive_seed(*scope.key, self.role, scope.started[self.role]))
        scope.started[self.role] += 1
        reply = await in_flight(partial(self.model.complete, request))
        truncated = reply.finish_reason == "length"
        usage = replace(reply.usage, calls=1, truncated=int(truncated), refused=int(reply.refused))
        count_usage(self.role, usage)
        if reply.refused:
            return Reply("", finish_reason=reply.finish_reason, usage=usage)
        return replace(reply, text=storable(reply.text), reasoning=storable(reply.reasoning), usage=usage)
