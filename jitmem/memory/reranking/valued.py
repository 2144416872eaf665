"""`memory.retriever=valued`: closeness and a running value of each record, half and half, as in MemRL."""

import asyncio
import threading
from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jitmem.memory.bank import Record
from jitmem.memory.index import Index
from jitmem.memory.reranking.learned import best_first, standardised
from jitmem.support.hashing import digest
from jitmem.types import Experience, Task

_STEP = 0.3
_FEWEST_CANDIDATES = 5
_MEAN, _COUNT = "mean reward", "rewards"
_LEAST_STEP_OF_THE_MEAN = 0.02
_RECALLED = "recalled"
"""In a record's provenance: the keys of the records that its episode was briefed from."""


def _key(record: Record) -> str:
    """Ids differ between the copies of a pool, and tasks do not."""
    return digest(record.trajectory.task.key)


def update_values(values: MutableMapping[str, float], keys: Sequence[str], reward: float) -> None:
    """A value is counted from the mean reward, so an untried record is neither favoured nor shunned."""
    count, mean = values.get(_COUNT, 0) + 1, values.get(_MEAN, reward)
    for key in keys:
        value = values.get(key, 0)
        values[key] = round(value + _STEP * (reward - mean - value), 6)
    values[_COUNT], values[_MEAN] = count, mean + max(1 / count, _LEAST_STEP_OF_THE_MEAN) * (reward - mean)


class ValuedIndex(Index):
    """Reranks the closest records. Values begin as training left them, and follow the bank's verdicts."""

    def __init__(self, trained: dict[str, float], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._trained = trained
        self._values: dict[str, MutableMapping[str, float]] = {}
        """By namespace."""
        self._lock = threading.Lock()

    def search(self, task: Task, k: int) -> list[Record]:
        shortlist, values = self.matches(task, max(2 * k, _FEWEST_CANDIDATES)), self._current_values()
        closeness = np.array([match.score for match in shortlist])
        worth = np.array([values.get(_key(match.record), 0.0) for match in shortlist])
        return best_first(shortlist, standardised(closeness) + standardised(worth), k)

    def keys_of(self, sources: Sequence[str]) -> list[str]:
        return [_key(record) for record in map(self.bank.find, sources) if record]

    async def add(self, batch_id: str, experiences: Sequence[Experience]) -> None:
        """The values follow from the bank alone, so a batch and its effect on them are stored as one."""
        if await asyncio.to_thread(self.has_batch, batch_id):
            return
        noted = [await asyncio.to_thread(self._with_recalled, experience) for experience in experiences]
        await super().add(batch_id, noted)
        if (values := self._values.get(self._matcher.scope.namespace)) is not None:
            for experience in noted:
                self._note(values, experience)

    def _with_recalled(self, experience: Experience) -> Experience:
        keys = self.keys_of(experience.payload.sources)
        return replace(experience, provenance={**experience.provenance, _RECALLED: keys})

    def _current_values(self) -> Mapping[str, float]:
        namespace = self._matcher.scope.namespace
        with self._lock:
            if namespace not in self._values:
                values = ChainMap[str, float]({}, self._trained)  # Only the first is written to.
                for record in self.bank.records(namespace, on_damage=self._matcher.on_damage):
                    self._note(values, record)
                self._values[namespace] = values
            return self._values[namespace]

    @staticmethod
    def _note(values: MutableMapping[str, float], finished: Experience | Record) -> None:
        if keys := finished.provenance.get(_RECALLED):
            update_values(values, keys, float(finished.verdict.success))
