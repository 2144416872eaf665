"""The order in which the episodes of several runs start, so that a drifting API favours none of them.

It decides only when an episode starts. What the episode sees follows from its seed, as in a run on its own.
"""

import asyncio
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

_ROUNDS = 8
"""How many turns each shift gets. An even number, since every other round goes backwards."""

Place = tuple[int, int, int]
"""An episode: its run's number, its seed, and its position in that seed's stream."""


@dataclass(frozen=True)
class Workload:
    """What a timetable has to know of a run."""

    tasks: int
    seeds: Sequence[int]
    engines: frozenset[Hashable] = frozenset()
    """The models that it loads into this process."""


def shifts(workloads: Sequence[Workload], most_engines: int) -> list[int]:
    """For each run, the number of its shift. The in-process models of one shift can be loaded together."""
    loaded: list[frozenset[Hashable]] = []
    numbers = []
    for workload in workloads:
        with_room = [
            number for number, engines in enumerate(loaded) if len(engines | workload.engines) <= most_engines
        ]
        if not with_room:
            with_room.append(len(loaded))
            loaded.append(frozenset())
        loaded[with_room[0]] |= workload.engines
        numbers.append(with_room[0])
    return numbers


def _there_and_back(number: int, lap: int) -> int:
    """Sorts as A B C, then C B A, so that a steady drift adds the same to each."""
    return -number if lap % 2 else number


def starting_order(workloads: Sequence[Workload], most_engines: int) -> list[Place]:
    """Every run goes through its tasks at the same pace: all play their first before any plays its second.

    Loading weights for each episode would take too long, so shifts take turns at a round of tasks instead.
    """
    ranks = {}
    for run, (workload, shift) in enumerate(zip(workloads, shifts(workloads, most_engines), strict=True)):
        for position in range(workload.tasks):
            progress = (position + 0.5) / workload.tasks
            round_ = int(progress * _ROUNDS)
            for stream, seed in enumerate(workload.seeds):
                lap = position * len(workload.seeds) + stream
                turn = (round_, _there_and_back(shift, round_))
                ranks[run, seed, position] = (*turn, progress, stream, _there_and_back(run, lap))
    return sorted(ranks, key=ranks.__getitem__)


class Timetable:
    """Lets an episode start once all those before it in `starting_order` have, or have been passed over."""

    def __init__(self, workloads: Sequence[Workload], most_engines: int) -> None:
        self._queue = deque(starting_order(workloads, most_engines))
        self._to_come = set(self._queue)
        self._waiting: dict[Place, asyncio.Event] = {}

    async def wait(self, place: Place) -> None:
        if place != self._queue[0]:
            await self._waiting.setdefault(place, asyncio.Event()).wait()

    def pass_on(self, places: Iterable[Place]) -> None:
        self._to_come.difference_update(places)
        while self._queue and self._queue[0] not in self._to_come:
            self._queue.popleft()
        if self._queue and self._queue[0] in self._waiting:
            self._waiting.pop(self._queue[0]).set()


@dataclass(frozen=True)
class RunTurns:
    """One run's part of a timetable."""

    timetable: Timetable
    run: int

    async def wait(self, seed: int, position: int) -> None:
        await self.timetable.wait((self.run, seed, position))

    def pass_on(self, seed: int, positions: Iterable[int]) -> None:
        self.timetable.pass_on((self.run, seed, position) for position in positions)
