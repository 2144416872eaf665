"""A grid's cells, and the runs that they depend on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jitmem.config import MemorySettings
from jitmem.config.marks import CarriedByCurator, marked
from jitmem.experiments.scheduler import Job


@dataclass(frozen=True)
class Training:
    """One curator that the grid trains, with one seed."""

    job: Job
    pool: Job | None
    """The collection that it trains with."""


@dataclass(frozen=True)
class Cell:
    """One variant on one benchmark with one executor. A trained curator has a cell for each training seed."""

    benchmark: str
    executor: str
    variant: str
    job: Job
    pool: Job | None
    """The collection that it starts from."""
    label: Mapping[str, Any]
    """What its cell.json holds."""
    not_comparable: str | None = None
    """Why the figures that were published for it are left out."""
    training: Training | None = None
    """Where its curator comes from."""

    @property
    def needs(self) -> set[str]:
        """The names of the jobs that must be finished before it can play."""
        return {job.name for job in (self.pool, self.training and self.training.job) if job}


def trainings_of(cells: Sequence[Cell]) -> list[Training]:
    return list({cell.training.job.name: cell.training for cell in cells if cell.training}.values())


def pools_of(cells: Sequence[Cell]) -> Iterator[Job]:
    pools = [*(cell.pool for cell in cells), *(training.pool for training in trainings_of(cells))]
    yield from {pool.name: pool for pool in pools if pool}.values()


def untrained(cell: Cell) -> Job:
    """The cell's job with the model that its training starts from, for use before there is a trained one."""
    if cell.training is None:
        return cell.job
    config, start = cell.job.config.model_copy(deep=True), cell.training.job.config
    config.curator.model = start.curator.model
    # As its card will, apart from the retriever: the user's own is not carried, and ours is not yet learnt.
    carried = set(marked(MemorySettings, CarriedByCurator)) - {"retriever"} - config.memory.model_fields_set
    config.memory = config.memory.model_copy(
        update=start.memory.model_dump(include=carried, exclude_unset=True)
    )
    if config.memory.retriever == "learned":
        config.memory.retriever = config.memory.shortlist_by
    return replace(cell.job, config=config)
