"""The benchmarks and executors that a grid plays, once its top-level settings have had their say."""

from collections.abc import Mapping

from jitmem.config import Config, flatten
from jitmem.config.loading import combine
from jitmem.errors import InputError
from jitmem.experiments.grid.spec import Grid, GridEntry
from jitmem.experiments.names import as_name, name_of_value
from jitmem.support.hashing import digest
from jitmem.support.user_code import names_code


def benchmarks_of(grid: Grid) -> list[GridEntry]:
    if grid.passed.benchmark is not None:
        return [GridEntry(as_name(type(grid.passed.benchmark).__name__))]
    chosen = grid.common_value("env.name")
    if chosen is None and grid.benchmarks:
        return list(grid.benchmarks.values())
    name = str(chosen or Config().env.name).strip()
    found = _having(grid.benchmarks, "env.name", name, exactly=names_code(name))
    return found or [GridEntry(name_of_value(name))]


def executors_of(grid: Grid) -> list[GridEntry]:
    """The user's own agent takes the executor's place. Its cells must not go under a model's name."""
    if grid.passed.agent is not None:
        return [GridEntry("agent")]
    if function := str(grid.common_value("agent.function") or "").strip():
        found = _having(grid.executors, "agent.function", function, exactly=True)
        return found or [GridEntry(name_of_value(function))]
    if command := str(grid.common_value("agent.command") or "").strip():
        found = _having(grid.executors, "agent.command", command, exactly=True)
        return found or [GridEntry(f"agent-{digest(command)[:6]}")]
    if "executor" in (grid.passed.models or {}):
        return [GridEntry("executor")]
    model = grid.common_value("executor.model")
    if model is None and grid.executors:
        return list(grid.executors.values())
    if not model:
        raise InputError("Set executor.model or agent.function, or list executors under grid.executors.")
    found = _having(grid.executors, "executor.model", str(model), exactly=False)
    return found or [GridEntry(as_name(str(model).split(":", 1)[-1]))]


def _having(axis: Mapping[str, GridEntry], key: str, value: str, *, exactly: bool) -> list[GridEntry]:
    """Letter case counts in the name of code, and not in that of a model."""
    found = []
    for entry in axis.values():
        own = str(flatten(combine(entry.layers)).get(key)).strip()
        if own == value or (not exactly and own.lower() == value.lower()):
            found.append(entry)
    return found
