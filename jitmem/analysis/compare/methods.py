"""Which runs, on different benchmarks or with different executors, are one method and so share a line."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from jitmem.analysis.compare.flags import differences
from jitmem.analysis.compare.pooling import Compared, PooledRuns, runs_of

Placed = tuple[str, Compared]
"""A row, with the name of its group."""


def _own_name(row: Compared) -> str:
    return row.name if isinstance(row, PooledRuns) else row.folder.resolve().name


def memory_differences(rows: Sequence[Compared]) -> list[str]:
    """The settings in which these rows' memory differs."""
    first, *others = (runs_of(row)[0] for row in rows)
    keys = {key for run in others for key in differences(run, first) if key.startswith("memory.")}
    # Trained curators are one method, though each benchmark has its own.
    untrained = [run for run in (first, *others) if not run.summary.get("curator") and run.settings]
    if len({run.settings.get("curator.model") for run in untrained}) > 1:
        keys.add("curator.model")
    return sorted(keys)


def _kind(row: Compared) -> str:
    run = runs_of(row)[0]
    method: Any = run.settings.get("memory.method", row.name)
    return f"{method}, trained" if run.summary.get("curator") else str(method)


def _from_settings(row: Compared, rows: Sequence[Compared]) -> str:
    settings = runs_of(row)[0].settings
    keys = memory_differences([other for other in rows if _kind(other) == _kind(row)])
    return ", ".join([_kind(row), *(f"{key.removeprefix('memory.')}={settings.get(key)}" for key in keys)])


def method_names(placed: Sequence[Placed]) -> list[str]:
    """A row's method is its folder's name. Where no name recurs across the columns, its settings name it."""
    rows = [row for _, row in placed]
    columns = [(group, runs_of(row)[0].benchmark, runs_of(row)[0].executor) for group, row in placed]
    names = list(map(_own_name, rows))
    in_a_grid = any(runs_of(row)[0].cell for row in rows)
    if not in_a_grid and len(set(columns)) > 1 and len(set(names)) == len(names):
        names = [_from_settings(row, rows) for row in rows]
    cells = Counter(zip(columns, names, strict=True))
    return [
        name if cells[column, name] == 1 else f"{name} ({row.name})"
        for column, name, row in zip(columns, names, rows, strict=True)
    ]
