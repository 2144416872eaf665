"""Scoring a bank's records against a task. This is the retrieval of the paper, and of every run."""

import threading
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from jitmem.config import MemorySettings
from jitmem.memory.bank import DEFAULT_NAMESPACE, Bank, Record
from jitmem.memory.damage import OnDamage, stop
from jitmem.memory.methods import Scorer
from jitmem.memory.retrievers import FunctionRetriever, make_retriever, top_k
from jitmem.memory.storage.headings import Scope
from jitmem.support.hashing import derive_seed
from jitmem.types import MemoryRecord, Task


class Match(NamedTuple):
    """A record, and the retriever's score for it."""

    record: Record
    score: float


class Matcher(Protocol):
    """The records that a task may recall. Its calls block, and any thread may make them."""

    @property
    def bank(self) -> Bank: ...

    @property
    def scope(self) -> Scope: ...

    @property
    def on_damage(self) -> OnDamage: ...

    def matches(self, task: Task, k: int) -> list[Match]:
        """The k closest, the best first."""

    def recallable(self, task: Task) -> list[tuple[Record, MemoryRecord]]:
        """All of them, oldest first, and each also as the user's code sees it."""

    def close(self) -> None: ...


class WholeRecords:
    """Keeps the records that a user's retriever is shown, so that each is read once."""

    def __init__(self) -> None:
        self._by_position: dict[int, tuple[Record, MemoryRecord]] = {}

    def at(
        self, positions: Iterable[int], bank: Bank, on_damage: OnDamage
    ) -> list[tuple[Record, MemoryRecord]]:
        """Any others are forgotten, so that a deleted record never reaches the user's code again."""
        known, self._by_position = self._by_position, {}
        for position in positions:
            if position in known:
                self._by_position[position] = known[position]
            elif record := bank.at(position, on_damage):
                self._by_position[position] = record, record.public()
        return list(self._by_position.values())

    def __len__(self) -> int:
        return len(self._by_position)


class RunMatcher:
    """Over a run's own bank, which is made on first use. A damaged record is an error."""

    def __init__(self, path: Path, settings: MemorySettings, seed: int, scorer: Scorer | None = None) -> None:
        self._path, self._seed = path, seed
        self.on_damage: OnDamage = stop
        self.scope = Scope(DEFAULT_NAMESPACE, successes_only=settings.store == "successes")
        self._retriever = make_retriever(settings) if scorer is None else FunctionRetriever(scorer)
        self._positions, self._read_up_to = array("q"), 0
        self._gone: NDArray[np.intp] = np.empty(0, np.intp)
        """The rows whose records were deleted."""
        self._task_hashes = array("q")
        self._whole = WholeRecords()
        self._bank: Bank | None = None
        self._lock = threading.RLock()

    def matches(self, task: Task, k: int) -> list[Match]:
        """Never the task's own. Ties are drawn from the seed and the task."""
        with self._lock:
            while True:
                self._catch_up()
                rows = self._closest(task, k)
                found = [self.bank.at(self._positions[row]) for row in rows]
                missing = [row for row, record in zip(rows, found, strict=True) if record is None]
                if not missing:
                    return list(map(Match, filter(None, found), rows.values()))
                deleted = np.flatnonzero(~np.isin(self._positions, self.bank.headings.positions(self.scope)))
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

    def recallable(self, task: Task) -> list[tuple[Record, MemoryRecord]]:
        with self._lock:
            pairs = self._whole.at(self.bank.headings.positions(self.scope), self.bank, stop)
        return [pair for pair in pairs if pair[0].trajectory.task.key != task.key]

    @property
    def bank(self) -> Bank:
        with self._lock:
            self._bank = self._bank or self._open()
            return self._bank

    def _open(self) -> Bank:
        bank = Bank(self._path)
        try:
            # Damage could change the ranking even in a record that is never retrieved.
            for _ in bank:
                pass
        except BaseException:
            bank.close()
            raise
        return bank

    def _catch_up(self) -> None:
        """Index what was added since the last search, by this process or any other."""
        new, last = self.bank.headings.of_namespace(
            self.scope.namespace, after=self._read_up_to, successes_only=self.scope.successes_only
        )
        self._retriever.add([heading.description for heading in new])
        self._task_hashes.extend(hash(heading.task_key) for heading in new)
        self._positions.extend(heading.position for heading in new)
        self._read_up_to = last

    def close(self) -> None:
        with self._lock:
            if self._bank is not None:
                self._bank.close()
                self._bank = None
