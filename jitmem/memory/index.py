"""A bank with a retriever over it: what a task may recall, and in what order."""

import asyncio
import threading
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitmem.config import MemorySettings
from jitmem.memory.bank import DEFAULT_NAMESPACE, Bank, Record
from jitmem.memory.damage import Skipped, stop
from jitmem.memory.distiller import Distiller
from jitmem.memory.methods import Scorer
from jitmem.memory.midway import candidates_needed, closest_to_episode
from jitmem.memory.retrievers import FunctionRetriever, make_retriever, top_k
from jitmem.support.aio import gather
from jitmem.support.hashing import derive_seed
from jitmem.types import Experience, Task, Trajectory

USER = "user"
"""The benchmark of tasks that come from none."""


class Match(NamedTuple):
    """A record, and the retriever's score for it."""

    record: Record
    score: float


class Index:
    """Finds the records of a bank that are closest to a task, and stores new ones.

    `search` blocks, and any thread may call it. The bank's file is made on first use. A damaged record is an
    error, unless there is a `skipped` to note it in.
    """

    def __init__(
        self,
        path: Path,
        settings: MemorySettings,
        seed: int,
        scorer: Scorer | None = None,
        namespace: str = DEFAULT_NAMESPACE,
        skipped: Skipped | None = None,
        distiller: Distiller | None = None,
    ) -> None:
        self._distiller = distiller
        self._is_strict = skipped is None
        self._on_damage = stop if skipped is None else skipped.note
        self._path, self._seed, self._namespace = path, seed, namespace
        self._successes_only = settings.store == "successes"
        self._retriever = make_retriever(settings) if scorer is None else FunctionRetriever(scorer)
        self._positions, self._read_up_to = array("q"), 0
        self._gone: NDArray[np.intp] = np.empty(0, np.intp)
        """The rows whose records were deleted or are damaged."""
        self._task_hashes = array("q")
        self._bank: Bank | None = None
        self._lock = threading.RLock()

    async def find(self, task: Task, k: int) -> list[Record]:
        """`search`, for a coroutine."""
        return await asyncio.to_thread(self.search, task, k)

    async def find_during(self, so_far: Trajectory, k: int) -> list[Record]:
        candidates = await self.find(so_far.task, candidates_needed(so_far, k))
        return await asyncio.to_thread(closest_to_episode, candidates, so_far, k)

    def search_during(self, so_far: Trajectory, k: int) -> list[Record]:
        """As `search`, but the steps that have been played count too."""
        return closest_to_episode(self.search(so_far.task, candidates_needed(so_far, k)), so_far, k)

    def search(self, task: Task, k: int) -> list[Record]:
        """The k closest records, never the task's own. Ties are drawn from the seed and the task."""
        return [match.record for match in self.matches(task, k)]

    def matches(self, task: Task, k: int) -> list[Match]:
        with self._lock:
            while True:
                self._catch_up()
                rows = self._closest(task, k)
                found = [self.bank.at(self._positions[row], self._on_damage) for row in rows]
                missing = [row for row, record in zip(rows, found, strict=True) if record is None]
                if not missing:
                    return list(map(Match, filter(None, found), rows.values()))
                present = self.bank.positions(self._namespace)
                deleted = np.flatnonzero(~np.isin(self._positions, present))
                self._gone = np.union1d(self._gone, np.union1d(deleted, missing))

    def _closest(self, task: Task, k: int) -> dict[int, float]:
        """The score of each of the closest rows, in their order."""
        barred = np.union1d(self._gone, np.flatnonzero(np.array(self._task_hashes) == hash(task.key)))
        k = min(k, len(self._positions) - len(barred))
        if k <= 0:
            return {}
        scores = self._retriever.scores(task.description or "", best=k + len(barred)).round(9)
        scores[barred] = -np.inf
        rows = top_k(scores, k, derive_seed(self._seed, task.key, task.description))
        return {row: float(scores[row]) for row in rows}

    async def add(self, batch_id: str, experiences: Sequence[Experience]) -> None:
        """Store all of a batch or none of it, and only once."""
        if await asyncio.to_thread(self.has_batch, batch_id):
            return
        records = [Record(new.trajectory, new.verdict, new.provenance) for new in experiences]
        if self._distiller:
            records = await gather(self._distiller.with_lessons(record, batch_id) for record in records)
        await asyncio.to_thread(self.bank.add, batch_id, records)

    def has_batch(self, batch_id: str) -> bool:
        return self.bank.has_batch(batch_id)

    @property
    def bank(self) -> Bank:
        with self._lock:
            self._bank = self._bank or self._open()
            return self._bank

    def _open(self) -> Bank:
        bank = Bank(self._path)
        try:
            if self._is_strict:
                # Damage could change the ranking even in a record that is never retrieved.
                for _ in bank:
                    pass
        except BaseException:
            bank.close()
            raise
        return bank

    def _catch_up(self) -> None:
        """Index what was added since the last search, by this process or any other."""
        new, last = self.bank.headings(
            self._namespace,
            after=self._read_up_to,
            successes_only=self._successes_only,
            on_damage=self._on_damage,
        )
        self._retriever.add([heading.description for heading in new])
        self._task_hashes.extend(hash(heading.task_key) for heading in new)
        self._positions.extend(heading.position for heading in new)
        self._read_up_to = last

    def __len__(self) -> int:
        return self.bank.count(self._namespace, successes_only=self._successes_only)

    def close(self) -> None:
        with self._lock:
            if self._bank is not None:
                self._bank.close()
                self._bank = None
