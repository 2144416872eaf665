"""Running a grid: check every cell, collect the pools, train the curators, and play the cells together."""

import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jitmem.analysis.compare.comparison import Comparison
from jitmem.analysis.stored import CELL, StoredRun, grouped
from jitmem.eval.run import Run
from jitmem.experiments.grid.cells import Cell, pools_of, untrained
from jitmem.experiments.grid.curators import Curators
from jitmem.experiments.grid.published import another_model_answered
from jitmem.experiments.grid.spec import Grid
from jitmem.experiments.scheduler import Job, Scheduler, naming, open_scheduler, without_pool
from jitmem.runs.manifest import RUN_FORMAT
from jitmem.runs.results import Result
from jitmem.support.files import write_json, write_text
from jitmem.support.terminal import log

TABLE = "table.tex"


@dataclass(frozen=True)
class GridResult:
    """What `grid` returns. Printing it gives the tables."""

    out: Path
    comparison: Comparison
    runs: Mapping[str, Result]
    """Each cell, pool and training that has begun, by its folder under `out`."""
    errors: Sequence[str]
    """The first error of each run that had one."""

    @property
    def complete(self) -> bool:
        """If not, the same call again resumes the grid."""
        return self.comparison.complete

    def __str__(self) -> str:
        return str(self.comparison)


async def run_grid(grid: Grid, cells: Sequence[Cell]) -> GridResult:
    async with open_scheduler(grid.config, grid.models_at_once) as scheduler:
        stages = _Stages(scheduler, cells)
        await stages.check()
        for cell in cells:
            _write_label(cell)
        await stages.collect_and_train()
        await stages.play()
    for cell in cells:
        if cell.label["published"] and _write_label(cell) is None:
            log.warning("%s: published figures are left out, since another model answered.", cell.job.name)
    groups = grouped([StoredRun(grid.out / cell.job.name) for cell in cells])
    comparison = Comparison(groups, pool_seeds=any(cell.training for cell in cells))
    write_text(grid.out / TABLE, comparison.render("paper"))
    return GridResult(grid.out, comparison, stages.results | stages.curators.results, stages.errors())


class _Stages:
    """One command's work on a grid. A cell is opened once its pool and its curator are finished."""

    def __init__(self, scheduler: Scheduler, cells: Sequence[Cell]) -> None:
        self._scheduler, self._cells, self._pools = scheduler, cells, list(pools_of(cells))
        self._runs: dict[str, Run] = {}
        self.curators = Curators(scheduler, cells)
        self.results: dict[str, Result] = {}

    def _finished(self) -> set[str]:
        """The names of the pools and trainings that cells can use."""
        collected = {pool.name for pool in self._pools if self._runs[pool.name].is_finished()}
        results = self.results | self.curators.results
        return collected | {name for name, result in results.items() if result.complete}

    async def _open_cells(self) -> None:
        finished = self._finished()
        for cell in self._cells:
            if cell.job.name not in self._runs and cell.needs <= finished:
                self._runs[cell.job.name] = await self._scheduler.prepare(cell.job)

    async def check(self) -> None:
        self._scheduler.expect([*self._pools, *map(untrained, self._cells)])
        for pool in self._pools:
            self._runs[pool.name] = await self._scheduler.prepare(pool)
        await self.curators.check()
        await self._open_cells()
        waiting = [untrained(cell) for cell in self._cells if cell.job.name not in self._runs]
        await _check(self._scheduler, list(self._runs.values()), waiting)

    async def collect_and_train(self) -> None:
        await self._play("pools", [[pool.name] for pool in self._pools])
        collected = {name for name, result in self.results.items() if result.complete}
        await self.curators.train(collected)

    async def play(self) -> None:
        """A group waits until all its cells can play, since a late one would not be interleaved."""
        await self._open_cells()
        groups = defaultdict(list)
        for cell in self._cells:
            groups[cell.benchmark, cell.executor].append(cell.job.name)
        await self._play("grid", [names for names in groups.values() if self._runs.keys() >= set(names)])

    async def _play(self, title: str, groups: Sequence[Sequence[str]]) -> None:
        if groups:
            runs = [[self._runs[name] for name in names] for names in groups]
            results = await self._scheduler.play(title, runs)
            self.results.update(zip((name for names in groups for name in names), results, strict=True))

    def errors(self) -> list[str]:
        results = self.results.values()
        played = [f"{result.out}: {error}" for result in results for error in result.summary["errors"][:1]]
        return [*self.curators.problems, *played]


async def _check(scheduler: Scheduler, runs: Sequence[Run], waiting: Sequence[Job]) -> None:
    """A mistake in any cell stops the grid before the first episode is paid for."""
    with tempfile.TemporaryDirectory() as scratch:
        trials = [await scheduler.prepare(without_pool(job, Path(scratch) / job.name)) for job in waiting]
        names = [*(str(run.setup.out) for run in runs), *(job.name for job in waiting)]
        for name, run in zip(names, [*runs, *trials], strict=True):
            with naming(name):
                await run.check()
        for trial in trials:
            trial.close()


def _write_label(cell: Cell) -> Any:
    """Write the cell's cell.json, and return the published figures that it shows."""
    config, label = cell.job.config, dict(cell.label)
    assert config.out
    summary = StoredRun(config.out).summary
    if summary and another_model_answered(config, summary):
        label["published"] = None
    config.out.mkdir(parents=True, exist_ok=True)
    write_json(config.out / CELL, {"format": RUN_FORMAT, **label})
    return label["published"]
