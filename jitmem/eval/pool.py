"""Pools: banks of labelled episodes that `collect` writes, and that other runs start from."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

from jitmem.errors import InputError
from jitmem.memory.bank import Bank, Record
from jitmem.support.hashing import digest
from jitmem.types import Experience, Payload, Profile, Task

POOL_FILE = "bank.db"


@dataclass(frozen=True)
class Pool:
    experiences: Sequence[Experience]
    content_hash: str
    notes: Sequence[str]

    @classmethod
    def read(cls, path: Path, benchmark: str, profile: Profile) -> "Pool":
        path = path / POOL_FILE if path.is_dir() else path
        with closing(Bank(path, writable=False)) as bank:
            records = list(bank)
        if not records:
            raise InputError(f"{path} is empty. Fill it with `jitmem collect`.")
        notes: dict[str, None] = {}
        for record in records:
            source, dialect = record.trajectory.task.benchmark, record.provenance.get("dialect")
            if source != benchmark:
                notes[f"It holds trajectories from {source}, not {benchmark}."] = None
            elif dialect and profile.dialect and dialect != profile.dialect:
                raise InputError(
                    f"The trajectories in {path} say `{dialect}`, but this data's command is "
                    f"`{profile.dialect}`. Collect a pool on this data, or use the data that it came from."
                )
            notes |= dict.fromkeys(record.provenance.get("notes", ()))
        return cls(
            [Experience(it.trajectory, Payload(), it.verdict, it.provenance) for it in records],
            digest([digest(asdict(it.trajectory), asdict(it.verdict)) for it in records]),
            [f"About the starting bank: {note}" for note in notes],
        )

    def overlap(self, tasks: Sequence[Task]) -> int:
        return len({it.trajectory.task.key for it in self.experiences} & {task.key for task in tasks})


def in_batches(experiences: Sequence[Experience], size: int) -> Iterator[tuple[str, Sequence[Experience]]]:
    for start in range(0, len(experiences), size):
        yield f"init-{start // size}", experiences[start : start + size]


def write_pool(path: Path, experiences: Sequence[Experience]) -> None:
    """Whole or not at all, so that a reader never sees half of it."""
    partial = path.with_name(f".{path.name}.partial")
    for leftover in path.parent.glob(f"{partial.name}*"):
        leftover.unlink()
    with closing(Bank(partial)) as bank:
        bank.add("collect", [Record(it.trajectory, it.verdict, it.provenance) for it in experiences])
    partial.replace(path)
