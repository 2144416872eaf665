"""Storing imported records in batches, and keeping track of those that still need a verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from jitmem.memory.bank import Bank, Put, Record
from jitmem.memory.damage import Skipped
from jitmem.memory.storage.places import Place
from jitmem.memory.storage.store import NoBank

_BATCH, _BATCH_CHARACTERS = 500, 4_000_000


def batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += len(record.trajectory.opening)
        size += sum(len(step.action + step.observation + step.reasoning) for step in record.trajectory.steps)
        if len(batch) >= _BATCH or size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _name(record: Record) -> tuple[str, str]:
    return record.namespace, record.id


def _existing(place: Place) -> Bank | None:
    if isinstance(place, Path):
        return Bank(place, writable=False) if place.exists() and place.stat().st_size else None
    try:
        return Bank(place, writable=False)
    except NoBank:
        return None


class BatchWriter:
    """Stores batches of records, and notes those with no verdict. The first batch makes a new bank."""

    def __init__(self, place: Place, *, overwrite: bool, dry_run: bool, restore_erased: bool = False) -> None:
        self._restore_erased = restore_erased
        self._place, self._overwrite, self._dry_run = place, overwrite, dry_run
        self.bank = _existing(place)
        self.stored: Counter[Put] = Counter()
        self.waiting: dict[tuple[str, str], None] = {}
        """The namespaces and ids of the records with no verdict, in order."""
        self._skipped = Skipped()

    def _find(self, name: tuple[str, str]) -> Record | None:
        namespace, record_id = name
        return self.bank.find(record_id, self._skipped.note, namespace=namespace) if self.bank else None

    def add(self, batch: list[Record]) -> list[Record]:
        """Store the batch, and return its records that are newly found to have no verdict."""
        if not self._dry_run:
            self.bank = self.bank or Bank(self._place, private=True)
            puts = self.bank.put(batch, overwrite=self._overwrite, restore_erased=self._restore_erased)
            self.stored.update(puts)
        unlabelled = {_name(record): record for record in batch if record.success is None}
        new = {name: record for name, record in unlabelled.items() if name not in self.waiting}
        # The bank may hold a verdict for them from an earlier import. One that it lacks was erased.
        kept = [self._find(name) or (record if self._dry_run else None) for name, record in new.items()]
        waiting = [record for record in kept if record and record.success is None]
        self.waiting |= dict.fromkeys(map(_name, waiting))
        return waiting

    def waiting_records(self) -> Iterator[Record]:
        return filter(None, map(self._find, self.waiting))

    def close(self) -> None:
        if self.bank:
            self.bank.close()
