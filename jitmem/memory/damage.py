"""Records whose bytes can no longer be read, and what to do on meeting one."""

from collections.abc import Callable
from typing import NoReturn

from jitmem.errors import InputError
from jitmem.support.terminal import log

BY_POSITION = "row-"
"""A record whose id is damaged too is named by this and its position."""


class DamagedRecord(InputError):
    """One record of a bank cannot be read. The others may be whole."""

    def __init__(self, bank: str, position: int, record_id: str | None, namespace: str | None) -> None:
        self.position, self.namespace = position, namespace
        self.name = record_id or f"{BY_POSITION}{position}"
        super().__init__(
            f"The record {self.name} in {bank} is damaged. Restore it from a copy, or erase it with "
            f"`jitmem bank delete {self.name} --bank {bank}`."
        )


OnDamage = Callable[[DamagedRecord], None]


def stop(damage: DamagedRecord) -> NoReturn:
    """For evaluation and training, where a missing record would change the numbers."""
    raise damage


class Skipped:
    """For readers that go on without a damaged record: it warns once of each, and keeps count."""

    def __init__(self) -> None:
        self.records: dict[int, DamagedRecord] = {}

    def note(self, damage: DamagedRecord) -> None:
        if damage.position not in self.records:
            self.records[damage.position] = damage
            log.warning("%s", damage)
