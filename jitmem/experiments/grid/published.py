"""Published figures stand only beside scores of the models that they were measured with."""

from collections.abc import Mapping
from typing import Any

from jitmem.config import Config, ModelSettings
from jitmem.experiments.grid.spec import Grid
from jitmem.models.retired import is_retired
from jitmem.models.served import served_model_warnings
from jitmem.types import Usage


def _scoring_models(config: Config) -> dict[str, ModelSettings]:
    return {"executor": config.executor, "user": config.user}


def _bare(name: str) -> str:
    """The same open model has one name on the hub, and may have another folder on a server."""
    return name.lower().rstrip("/").rpartition("/")[2]


def why_not_comparable(grid: Grid, executor: str, config: Config) -> str | None:
    """Why a cell with these settings may not show the figures that were published for this executor."""
    if config.agent.function or config.agent.command:
        return "they were measured with the built-in executor, and here your own agent plays"
    for role, model in _scoring_models(config).items():
        theirs = grid.published_with.get(executor, {}).get(role)
        if theirs and _bare(theirs) != _bare(model.name):
            return f"they were measured with {theirs} as the {role}, and here it is {model.model}"
        if is_retired(model):
            return f"{model.model} is retired, and another model may answer in its place"
    return None


def another_model_answered(config: Config, summary: Mapping[str, Any]) -> bool:
    models = _scoring_models(config)
    usage = {
        role: Usage(served_by=tuple(used.get("served_by", ())))
        for role, used in summary["usage"].items()
        if role in models
    }
    return bool(served_model_warnings(usage, models))
