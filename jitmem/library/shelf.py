"""A shelf: the index of one scope's records, in memory."""

import math
import sys
import threading
import time
from array import array
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jitmem.library.closeness import Closeness
from jitmem.memory.bank import Bank, Record
from jitmem.memory.damage import OnDamage
from jitmem.memory.matching import Match, WholeRecords
from jitmem.memory.retrievers import top_k
from jitmem.memory.storage.headings import DatedHeading, Scope
from jitmem.support.hashing import derive_seed
from jitmem.types import MemoryRecord, Task

_READ_AT_ONCE = 100_000
_SAMPLE = 8192
_ROUNDING = 1e-12
"""Scores that differ by less are the same."""
_MISSES_BEFORE_A_CHECK = 3
_FEWEST_WORTH_REBUILDING = 100


@dataclass(frozen=True)
class Preference:
    """What one recall asks of its records, besides their scope."""

    min_score: float | None = None
    prefer_recent: float | None = None
    """The age in seconds at which a record has lost half of what it can lose."""


class Shelf:
    """The index of one scope, in memory. Each search first reads what the bank has gained."""

    def __init__(self, bank: Bank, scope: Scope, closeness: Closeness, on_damage: OnDamage) -> None:
        self.bank, self.scope, self.on_damage = bank, scope, on_damage
        self._closeness = closeness
        self._positions, self._fingerprints = array("q"), array("q")
        self._created, self._expires = array("d"), array("d")
        self._read_up_to, self._next_expiry = 0, math.inf
        self._gone: NDArray[np.intp] = np.empty(0, np.intp)
        """The rows whose records were changed, were deleted, have expired or are damaged."""
        self._whole = WholeRecords()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._positions) + len(self._whole)

    @property
    def is_mostly_gone(self) -> bool:
        return len(self._gone) > max(len(self) / 2, _FEWEST_WORTH_REBUILDING)

    def matches(self, task: Task, k: int, preference: Preference) -> list[Match]:
        with self._lock:
            misses = 0
            while True:
                self._catch_up()
                rows = self._closest(task, k, preference)
                found = [self._record_at(row) for row in rows]
                missing = [row for row, record in zip(rows, found, strict=True) if record is None]
                if not missing:
                    return list(map(Match, filter(None, found), rows.values()))
                self._drop(np.array(missing))
                misses += 1
                if misses == _MISSES_BEFORE_A_CHECK:  # Many have gone, and one listing finds them all.
                    present = self.bank.headings.positions(self.scope)
                    self._drop(np.flatnonzero(~np.isin(self._positions, present)))

    def recallable(self) -> list[tuple[Record, MemoryRecord]]:
        with self._lock:
            pairs = self._whole.at(self.bank.headings.positions(self.scope), self.bank, self.on_damage)
        return [pair for pair in pairs if self._belongs(pair[0])]

    def _record_at(self, row: int) -> Record | None:
        record = self.bank.at(self._positions[row], self.on_damage)
        return record if record and self._belongs(record) else None

    def _belongs(self, record: Record) -> bool:
        """Asked of the record itself, so that no fault in an index can show one tenant's to another."""
        is_in_scope = record.namespace == self.scope.namespace and record.has_tags(self.scope.tags)
        return is_in_scope and not record.has_expired(time.time())

    def _drop(self, rows: NDArray[np.intp]) -> None:
        self._gone = np.union1d(self._gone, rows)

    def _gained(self) -> tuple[list[DatedHeading], int]:
        """The new headings, and the position to go on from. Writers get their turn between pages."""
        new, after = list[DatedHeading](), self._read_up_to
        while True:
            page, last = self.bank.headings.of_scope(
                self.scope, after=after, most=_READ_AT_ONCE, on_damage=self.on_damage
            )
            if last == after:
                return new, last
            new += page
            after = last

    def _catch_up(self) -> None:
        new, last = self._gained()
        if new:
            self._closeness.add(new)
            expiries = [math.inf if row.expires_at is None else row.expires_at for row in new]
            self._positions.extend(row.position for row in new)
            self._fingerprints.extend(row.fingerprint for row in new)
            self._created.extend(row.created_at or 0 for row in new)
            self._expires.extend(expiries)
            self._next_expiry = min(self._next_expiry, min(expiries))
        self._read_up_to = last
        if (now := time.time()) >= self._next_expiry:
            expires = np.array(self._expires)
            self._drop(np.flatnonzero(expires <= now))
            self._next_expiry = expires[expires > now].min(initial=math.inf)

    def _closest(self, task: Task, k: int, preference: Preference) -> dict[int, float]:
        """The score of each of the closest rows, in their order."""
        if k == 0 or len(self._gone) == len(self):
            return {}
        floor = self._closeness.floor if preference.min_score is None else preference.min_score
        scores = self._closeness.scores(task.description or "")
        scores[self._gone] = -np.inf
        floor -= _ROUNDING
        if preference.prefer_recent:
            scores[scores < floor] = -np.inf
            scores, floor = self._aged(scores, preference.prefer_recent), -math.inf
        rows = self._best_distinct(scores, k, floor)
        scores = scores[rows].round(9)
        best = top_k(scores, min(k, len(rows)), derive_seed(0, task.key, task.description))
        return dict(zip(rows[best].tolist(), scores[best].tolist(), strict=True))

    def _aged(self, scores: NDArray[np.float64], half_life: float) -> NDArray[np.float64]:
        """Age takes away half of a score at most, so an old match still beats a new stranger."""
        ages = np.maximum(time.time() - np.frombuffer(self._created), 0)
        loss = (1 - np.exp2(-ages / half_life)) / 2
        aged: NDArray[np.float64] = scores * (1 - np.sign(scores) * loss)
        return aged

    def _best_distinct(self, scores: NDArray[np.float64], k: int, floor: float) -> NDArray[np.intp]:
        """The rows of at least the k best, where only the newest of identical trajectories counts."""
        floor, wanted = max(floor, -sys.float_info.max), 4 * k
        # At least as many reach the wanted-th best score of a sample, and that is far quicker to find.
        sample = scores[:: 1 + len(scores) // _SAMPLE]
        while True:
            least = np.partition(sample, -wanted)[-wanted] - _ROUNDING if wanted < len(sample) else floor
            newest_first = np.flatnonzero(scores >= max(least, floor))[::-1]
            fingerprints = np.frombuffer(self._fingerprints, np.int64)[newest_first]
            _, firsts = np.unique(fingerprints, return_index=True)
            if len(firsts) >= k or least <= floor:
                return np.sort(newest_first[firsts])
            wanted *= 8
