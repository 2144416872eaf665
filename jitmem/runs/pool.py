"""Pools: banks of labelled episodes that `collect` writes, and that other runs start from."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, closing, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jitmem.errors import InputError
from jitmem.hooks import FinishesPool, offers
from jitmem.memory.bank import Bank, Record
from jitmem.memory.methods import learns
from jitmem.runs.journal import Batch
from jitmem.runs.results import SUMMARY
from jitmem.support.files import read_text
from jitmem.support.hashing import digest
from jitmem.types import SEALED, Experience, MemoryMethod, Payload, Profile, Task

POOL_FILE = "bank.db"


@dataclass(frozen=True)
class Pool:
    """The labelled episodes that a run's memory starts from, read whole and never changed."""

    experiences: Sequence[Experience]
    content_hash: str
    notes: Sequence[str]
    usage: Mapping[str, Mapping[str, Any]] | None
    """What collecting these episodes cost, by role, if their run's summary lies beside them."""

    @classmethod
    def read(cls, path: Path, benchmark: str, profile: Profile, successes: int | None = None) -> "Pool":
        """`path` is a bank, or the folder of a collection. With `successes`, read only up to so many."""
        if path.is_dir():
            path = path / POOL_FILE
        labelled, waiting = _read_labelled(path)
        records = _up_to(successes, labelled, path) if successes else labelled
        notes = [f"{waiting} records with no verdict are left out."] if waiting else []
        for record in records:
            notes += _notes_on(record, path, benchmark, profile)
        return cls(
            [
                Experience(record.trajectory, Payload(), record.verdict, record.provenance)
                for record in records
            ],
            digest([digest(asdict(record.trajectory), asdict(record.verdict)) for record in records]),
            [f"About the starting bank: {note}" for note in dict.fromkeys(notes)],
            _collection_usage(path, len(labelled), len(records) / len(labelled)),
        )

    def overlap(self, tasks: Sequence[Task]) -> int:
        """How many of these tasks the pool holds an episode of."""
        held = {experience.trajectory.task.key for experience in self.experiences}
        return len(held & {task.key for task in tasks})


def _read_labelled(path: Path) -> tuple[list[Record], int]:
    """The records that have a verdict, and the number of those that have none."""
    with closing(Bank(path, writable=False)) as bank:
        namespaces = bank.counts()
        if len(namespaces) > 1:
            raise InputError(
                f"{path} has {len(namespaces)} namespaces. Copy one to a bank of its own, with "
                "`jitmem bank export --namespace NAME` and `jitmem bank import`."
            )
        records = [record for record in bank if record.success is not None]
    if not records:
        fix = "Label its records with `jitmem bank judge`" if namespaces else "Fill it with `jitmem collect`"
        raise InputError(f"{path} is empty of labelled episodes. {fix}.")
    return records, sum(counts.waiting for counts in namespaces.values())


def _up_to(successes: int, records: list[Record], path: Path) -> list[Record]:
    wins = [index for index, record in enumerate(records) if record.verdict.success]
    if len(wins) < successes:
        raise InputError(f"{path} holds {len(wins)} successes. Collect more, or lower memory.init_successes.")
    return records[: wins[successes - 1] + 1]


def _notes_on(record: Record, path: Path, benchmark: str, profile: Profile) -> list[str]:
    """Also refuses a record whose commands this benchmark's data would not understand."""
    if record.trajectory.task.variant == SEALED:
        raise InputError(f"{path} holds test tasks with their answers. Collect a pool on the training split.")
    source, dialect = record.trajectory.task.benchmark, record.provenance.get("dialect")
    notes = list(record.provenance.get("notes", ()))
    if source != benchmark:
        return [f"It holds trajectories from {source}, not {benchmark}: overlap cannot be checked.", *notes]
    if dialect and profile.dialect and dialect != profile.dialect:
        raise InputError(
            f"The trajectories in {path} say `{dialect}`, but this data's command is "
            f"`{profile.dialect}`. Collect a pool on this data, or use the data that it came from."
        )
    return notes


def _collection_usage(path: Path, episodes: int, share: float) -> dict[str, dict[str, Any]] | None:
    with suppress(InputError, ValueError, LookupError, TypeError):
        summary = json.loads(read_text(path.with_name(SUMMARY)))
        if (path.name, summary["command"], summary["scored"]) == (POOL_FILE, "collect", episodes):
            return {
                role: {name: _share_of(value, share) for name, value in used.items()}
                for role, used in summary["usage"].items()
            }
    return None


def _share_of(value: Any, share: float) -> Any:
    return type(value)(value * share) if isinstance(value, int | float) else value


async def learn_pool(
    method: MemoryMethod,
    experiences: Sequence[Experience],
    batch_size: int,
    around: Callable[[Batch], AbstractAsyncContextManager[object]] = nullcontext,
) -> None:
    """Feed a pool's experiences to a method. `around` is entered for each batch, to count what it costs."""
    if not learns(method):
        return
    for number, start in enumerate(range(0, len(experiences), batch_size)):
        batch = Batch(f"init-{number}", item=-2 - number)
        async with around(batch):
            await method.learn(batch.id, experiences[start : start + batch_size])
    if offers(method, FinishesPool):
        async with around(Batch("the pool", item=-1)):
            await method.finish_pool()


def write_pool(path: Path, experiences: Sequence[Experience]) -> None:
    """Write it whole or not at all, so that a reader never sees half of it."""
    partial = path.with_name(f".{path.name}.partial")
    for leftover in path.parent.glob(f"{partial.name}*"):
        leftover.unlink()
    records = [Record(new.trajectory, new.verdict, new.provenance) for new in experiences]
    with closing(Bank(partial)) as bank:
        bank.add("collect", records)
    partial.replace(path)
