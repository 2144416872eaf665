"""The runs that each command makes, with the cost of each."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from jitmem.config import Config, build
from jitmem.config.marks import SharedWithPools, marked
from jitmem.costs.amounts import RunCost
from jitmem.costs.rates import Estimator, costs_nothing
from jitmem.costs.streams import FREE, estimate_stream, size_if_unfinished
from jitmem.costs.training import bank_of, estimate_training
from jitmem.experiments.grid.cells import Cell, pools_of, trainings_of, untrained
from jitmem.experiments.scheduler import Job, naming
from jitmem.models.card import TRAINED_MODEL
from jitmem.runs.manifest import MANIFEST
from jitmem.runs.pool import POOL_FILE
from jitmem.runs.resolve import resolve
from jitmem.runs.resources import Resources
from jitmem.train.mix import all_configs
from jitmem.types import Command


@contextmanager
def open_estimator() -> Iterator[Estimator]:
    with closing(Resources(Config())) as resources:  # With no budget, which a rehearsal must not meet.
        yield Estimator(resources)


async def estimate_run(config: Config, command: Command) -> list[RunCost]:
    """For `eval`, `collect` and `train`."""
    job = Job(command, config, command)
    with open_estimator() as estimator:
        if command == "train":
            return [await estimate_training(estimator, job, {})]
        if costs_nothing(resolve(config, command, estimator.resources.benchmark(config))):
            return [RunCost(command, basis=[FREE])]  # Said without reading the benchmark's data.
        return [await estimate_stream(estimator, job)]


def _with_banks(config: Config) -> Config:
    """As `launch` names the banks that the settings leave out."""
    configs = all_configs(config)
    main = configs[""]
    assert main.out
    if main.memory.method != "skillos":
        beside = f"{main.out.resolve()}-bank"
        main.train.bank = bank_of(main) or Path(beside)
        for name, part in main.train.mix.items():
            if configs[name].env.name != main.env.name:
                part.bank = part.bank or Path(f"{beside}-{name}")
    return main


async def estimate_launch(config: Config) -> list[RunCost]:
    """The banks that are missing or unfinished, and then the training."""
    config = _with_banks(config)
    parts = all_configs(config).values()
    if all(map(costs_nothing, parts)):
        return [RunCost("launch", basis=[FREE])]
    costs, sizes, seen = [], dict[Path, int](), set()
    with open_estimator() as estimator:
        for part in parts:
            bank = part.train.bank
            if bank is None or bank in seen:
                continue
            seen.add(bank)
            folder = bank.parent if bank.name == POOL_FILE else bank
            is_there = (bank / POOL_FILE if bank.is_dir() else bank).is_file()
            if is_there and (not (folder / MANIFEST).is_file() or estimator.past.at(folder).stored.complete):
                continue
            values = part.model_dump(mode="json", include=set(marked(Config, SharedWithPools)) - {"judge"})
            job = Job(f"collect {folder.name}", build(Config, values | {"out": folder}), "collect")
            costs.append(await estimate_stream(estimator, job))
            if size := size_if_unfinished(estimator, job, costs[-1]):
                sizes[bank] = size
        return [*costs, await estimate_training(estimator, Job("train", config, "train"), sizes)]


async def estimate_grid_cost(cells: Sequence[Cell]) -> list[RunCost]:
    """The pools, the trainings, and then the cells."""
    costs, sizes = [], dict[Path, int]()
    with open_estimator() as estimator:
        for job in pools_of(cells):
            with naming(job.name):
                costs.append(await estimate_stream(estimator, job))
                if job.config.out and (size := size_if_unfinished(estimator, job, costs[-1])):
                    sizes[job.config.out] = size
        for training in trainings_of(cells):
            with naming(training.job.name):
                costs.append(await estimate_training(estimator, training.job, sizes))
        for cell in cells:
            out = cell.training.job.config.out if cell.training else None
            job = untrained(cell) if out and not (out / TRAINED_MODEL).exists() else cell.job
            pool = job.config.memory.init
            with naming(job.name):
                costs.append(await estimate_stream(estimator, job, sizes.get(pool) if pool else None))
    return costs
