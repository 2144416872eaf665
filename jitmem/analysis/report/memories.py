"""The trajectories that curators read, taken from the runs' banks and kept once each."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from jitmem.analysis.report.packing import PackedList
from jitmem.errors import InputError
from jitmem.memory.bank import Bank, Record


def open_bank(folder: Path, stack: ExitStack) -> Bank | None:
    """A method may keep no bank, and a copied run may have left its own behind."""
    with suppress(InputError):
        return stack.enter_context(closing(Bank(folder / "bank.db", writable=False)))
    return None


class Memories:
    """Numbers the retrieved trajectories of a whole report."""

    def __init__(self) -> None:
        self._packed = PackedList()
        self._numbers: dict[str, int] = {}
        self._looked_up: dict[tuple[Bank, str, str], int | None] = {}

    def retrieved(
        self, banks: Sequence[Bank | None], task_ids: Sequence[str], sources: Sequence[str]
    ) -> list[tuple[str, int | None]]:
        """For each source, its task's id, and its number if the banks hold it."""
        ranked = dict(enumerate(sources))
        return [
            (task_id, self._find(banks, task_id, ranked.get(rank))) for rank, task_id in enumerate(task_ids)
        ]

    def _find(self, banks: Sequence[Bank | None], task_id: str, source: str | None) -> int | None:
        """Two banks may give one id to different records. Showing neither is better than the wrong one."""
        if source is None:
            return None
        numbers = {self._number_in(bank, task_id, source) for bank in banks if bank} - {None}
        return numbers.pop() if len(numbers) == 1 else None

    def _number_in(self, bank: Bank, task_id: str, source: str) -> int | None:
        key = (bank, task_id, source)
        if key not in self._looked_up:
            record = bank.find(source)
            if record and record.trajectory.task.id == task_id:
                self._looked_up[key] = self._number(record)
            else:
                self._looked_up[key] = None
        return self._looked_up[key]

    def _number(self, record: Record) -> int:
        trajectory = record.trajectory
        memory = {
            "task": trajectory.task.description,
            "opening": trajectory.opening,
            "steps": [{"action": step.action, "observation": step.observation} for step in trajectory.steps],
            "lessons": record.lessons,
            "success": record.verdict.success,
        }
        key = json.dumps(memory)
        if key not in self._numbers:
            self._numbers[key] = self._packed.add(memory)
        return self._numbers[key]

    def chunks(self) -> dict[str, str]:
        return self._packed.chunks("memories")
