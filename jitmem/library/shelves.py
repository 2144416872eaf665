"""Retrieval for many tenants. Each scope has a shelf of its own, so none shapes another's scores."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from jitmem.library.closeness import Closeness
from jitmem.library.shelf import Preference, Shelf
from jitmem.memory.bank import Bank, Record
from jitmem.memory.damage import OnDamage
from jitmem.memory.matching import Match
from jitmem.memory.storage.headings import Scope
from jitmem.types import MemoryRecord, Task

_MOST_SHELVES = 10_000
_SPARE_ROWS = 250_000
"""Together, the shelves that are kept hold up to twice the rows of the largest, and so many more."""


class Shelves:
    """Keeps the shelves that were used last. One that was let go is built again from the bank."""

    def __init__(self, bank: Bank, closeness_for: Callable[[str], Closeness], on_damage: OnDamage) -> None:
        """`closeness_for` is given the namespace."""
        self.bank, self.on_damage, self._closeness_for = bank, on_damage, closeness_for
        self._by_scope: OrderedDict[Scope, Shelf] = OrderedDict()
        self._rows: dict[Scope, int] = {}
        self._total_rows = self._most_rows = 0
        self._lock = threading.Lock()

    @contextmanager
    def using(self, scope: Scope) -> Iterator[Shelf]:
        with self._lock:
            shelf = self._by_scope.pop(scope, None)
            if shelf is None or shelf.is_mostly_gone:
                shelf = Shelf(self.bank, scope, self._closeness_for(scope.namespace), self.on_damage)
            self._by_scope[scope] = shelf
        try:
            yield shelf
        finally:
            with self._lock:
                self._make_room(shelf)

    def _make_room(self, used: Shelf) -> None:
        if self._by_scope.get(used.scope) is used:
            rows = len(used)
            self._total_rows += rows - self._rows.get(used.scope, 0)
            self._rows[used.scope], self._most_rows = rows, max(self._most_rows, rows)
        while len(self._by_scope) > _MOST_SHELVES or self._total_rows > 2 * self._most_rows + _SPARE_ROWS:
            unused, _ = self._by_scope.popitem(last=False)
            self._total_rows -= self._rows.pop(unused, 0)


@dataclass(frozen=True)
class ScopedMatcher:
    """The records that one recall may draw on."""

    shelves: Shelves
    scope: Scope
    preference: Preference

    @property
    def bank(self) -> Bank:
        return self.shelves.bank

    @property
    def on_damage(self) -> OnDamage:
        return self.shelves.on_damage

    def matches(self, task: Task, k: int) -> list[Match]:
        with self.shelves.using(self.scope) as shelf:
            return shelf.matches(task, k, self.preference)

    def recallable(self, task: Task) -> list[tuple[Record, MemoryRecord]]:
        with self.shelves.using(self.scope) as shelf:
            return shelf.recallable()

    def close(self) -> None:
        self.bank.close()
