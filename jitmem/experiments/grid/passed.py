"""Which of a grid's runs get the objects that a script passed. Each counts as a top-level setting."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from jitmem.config import Config, flatten
from jitmem.config.marks import SharedWithPools, marked
from jitmem.runs.setup import ROLES, PassedObjects

_REPLACED_BY = {
    "benchmark": ("env.name",),
    "method": ("memory.method",),
    "retriever": ("memory.retriever",),
    "rewrite": ("memory.rewrite",),
    "agent": ("agent.function", "agent.command"),
    "reward": ("train.reward.function",),
}


def _not_replaced(passed: PassedObjects, own: Mapping[str, Any]) -> PassedObjects:
    """`own` are the settings of a variant, a pool or a curator, which win over top-level ones."""
    keys = flatten(own).keys()
    replaced: dict[str, Any] = {name: None for name, by in _REPLACED_BY.items() if keys & set(by)}
    models = {
        role: model
        for role, model in (passed.models or {}).items()
        if not keys & {role, f"{role}.model"}  # The first is `curator: executor`.
    }
    if executor := (passed.models or {}).get("executor"):
        for role in ROLES:
            if own.get(role) == "executor":
                models[role] = executor
    return replace(passed, **replaced, models=models or None)


def for_cell(
    passed: PassedObjects, own: Mapping[str, Any], config: Config, *, trained: bool
) -> PassedObjects:
    kept = replace(_not_replaced(passed, own), reward=None)
    if trained:
        kept = _with_trained_curator(kept)
    if kept.method is None and config.memory.method == "none":
        return replace(kept, retriever=None, rewrite=None)
    return kept


def for_pool(passed: PassedObjects, own: Mapping[str, Any]) -> PassedObjects:
    kept, shared = _not_replaced(passed, own), marked(Config, SharedWithPools)
    models = {role: model for role, model in (kept.models or {}).items() if role in shared}
    return PassedObjects(benchmark=kept.benchmark, models=models or None, agent=kept.agent)


def for_training(passed: PassedObjects, own: Mapping[str, Any]) -> PassedObjects:
    """A curator plays its group's benchmark and executor, even where its recipe names them again."""
    kept = _not_replaced(passed, {key: value for key, value in own.items() if key not in ("env", "executor")})
    return _with_trained_curator(kept)


def _with_trained_curator(passed: PassedObjects) -> PassedObjects:
    """It is its own model, and brings its method."""
    models = dict(passed.models or {})
    models.pop("curator", None)
    return replace(passed, method=None, models=models or None)
