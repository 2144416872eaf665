"""From a grid's files and overrides to its cells."""

import itertools
import math
from collections.abc import Sequence

from jitmem.analysis.stored import StoredRun
from jitmem.config import ModelSettings
from jitmem.config.marks import Address, marked
from jitmem.errors import InputError
from jitmem.experiments.grid.axes import benchmarks_of, executors_of
from jitmem.experiments.grid.cells import Cell
from jitmem.experiments.grid.jobs import Group
from jitmem.experiments.grid.spec import Grid, GridEntry
from jitmem.models.retired import is_retired, retirement_notice
from jitmem.runs.setup import ROLES
from jitmem.support.names import nearest
from jitmem.support.terminal import log

MAX_CELLS = 2000


def plan(grid: Grid, only: Sequence[str]) -> list[Cell]:
    axes = _chosen(grid, only)
    _check_size(math.prod(map(len, axes)))
    cells = []
    for benchmark, executor, variant in itertools.product(*axes):
        cells += Group(grid, benchmark, executor).cells(variant)
        _check_size(len(cells))
    if not cells:
        raise InputError("None of these variants is for the chosen benchmarks and executors. Choose others.")
    if grid.common_value("executor.model") is None:
        cells = _without_retired(grid, cells, _names(only))
    providers = {cell.job.config.executor.provider for cell in cells}
    for name in marked(ModelSettings, Address):
        if len(providers) > 1 and grid.common_value(f"executor.{name}"):
            raise InputError(
                f"executor.{name} would apply to several providers, and could send one's key to another. "
                f"Choose one with --only, or set grid.executors.NAME.executor.{name}."
            )
    for reason in dict.fromkeys(cell.not_comparable for cell in cells if cell.not_comparable):
        log.warning("Published figures are left out: %s.", reason)
    return cells


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"This grid has {cells:,} cells or more, and the limit is {MAX_CELLS:,}. Choose with --only."
        )


def _names(only: Sequence[str]) -> set[str]:
    return {name.strip().lower() for part in only for name in part.split(",") if name.strip()}


def _without_retired(grid: Grid, cells: Sequence[Cell], named: set[str]) -> list[Cell]:
    """A retired executor is paid for only if it is asked for by name. Its finished cells stay."""
    kept, left_out = [], {}
    for cell in cells:
        executor = cell.job.config.executor
        if not is_retired(executor) or cell.executor in named or StoredRun(grid.out / cell.job.name).complete:
            kept.append(cell)
        else:
            left_out[cell.executor] = retirement_notice(executor)
    messages = [
        f"{notice} The cells of {name} are left out, unless you pass --only {name}."
        for name, notice in left_out.items()
    ]
    if not kept:
        raise InputError("\n".join(messages))
    for message in messages:
        log.warning("%s", message)
    return kept


def retirement_notices(cells: Sequence[Cell]) -> list[str]:
    notices = (retirement_notice(getattr(cell.job.config, role)) for cell in cells for role in ROLES)
    return list(dict.fromkeys(filter(None, notices)))


def _chosen(grid: Grid, only: Sequence[str]) -> list[list[GridEntry]]:
    """Names on one axis add up. An axis with none named is kept whole."""
    axes = [benchmarks_of(grid), executors_of(grid), list(grid.variants.values())]
    wanted = _names(only)
    known = {entry.name for axis in axes for entry in axis}
    if unknown := wanted - known:
        name = min(unknown)
        raise InputError(f"--only {name} names nothing in this grid. Did you mean {nearest(name, known)}?")
    return [[entry for entry in axis if entry.name in wanted] or axis for axis in axes]
