"""A bank with a retriever over it: what a task may recall, and in what order."""

import threading
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitmem.config import MemorySettings
from jitmem.memory.bank import Bank, Heading, Record
from jitmem.memory.methods import Scorer
from jitmem.memory.retrievers import Passed, make_retriever
from jitmem.support.hashing import derive_seed
from jitmem.types import Task


class Hit(NamedTuple):
    id: str
    record: Record


class Library:
    """Its methods block, and any thread may call them. The file is made on first use."""

    def __init__(self, path: Path, settings: MemorySettings, seed: int, scorer: Scorer | None = None) -> None:
        self._path, self._seed = path, seed
        self._successes_only = settings.store == "successes"
        self._retriever = make_retriever(settings) if scorer is None else Passed(scorer)
        self._headings: list[Heading] = []
        self._rows_of_task: dict[tuple[str, str, str], list[int]] = defaultdict(list)
        self._bank: Bank | None = None
        self._lock = threading.RLock()

    @property
    def bank(self) -> Bank:
        with self._lock:
            self._bank = self._bank or Bank(self._path)
            return self._bank

    def _catch_up(self) -> None:
        """Index what was added since the last search, by this process or any other."""
        last = self._headings[-1].position if self._headings else 0
        new = self.bank.headings(after=last, successes_only=self._successes_only)
        self._retriever.add([heading.task.description or "" for heading in new])
        for heading in new:
            self._rows_of_task[heading.task.key].append(len(self._headings))
            self._headings.append(heading)

    def search(self, task: Task, k: int) -> list[Hit]:
        """The k closest records, never the task's own. Ties are drawn from the seed and the task."""
        with self._lock:
            self._catch_up()
            own = self._rows_of_task.get(task.key, [])
            k = min(k, len(self._headings) - len(own))
            if k <= 0:
                return []
            scores = self._retriever.scores(task.description or "").round(9)
            scores[own] = -np.inf
            contenders = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
            lots = np.random.PCG64(derive_seed(self._seed, task.key, task.description)).random_raw(
                len(contenders)
            )
            best = contenders[np.lexsort((lots, -scores[contenders]))[:k]]
            ids = [self._headings[row].id for row in best]
            return [Hit(id_, record) for id_ in ids if (record := self.bank.find(id_))]

    def __len__(self) -> int:
        return self.bank.count(successes_only=self._successes_only)

    def close(self) -> None:
        with self._lock:
            if self._bank is not None:
                self._bank.close()
                self._bank = None
