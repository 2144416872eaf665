"""Benchmarks. `load` is the public way in."""

import os
from typing import Any

from jitmem.support.names import load_plugin
from jitmem.support.user_code import names_code
from jitmem.types import Benchmark

__all__ = ["load"]

_BENCHMARKS = {
    "alfworld": "jitmem.envs.alfworld.benchmark:ALFWorld",
    "webshop": "jitmem.envs.webshop.benchmark:WebShop",
    "tau2": "jitmem.envs.tau2.benchmark:Tau2",
    "appworld": "jitmem.envs.appworld.benchmark:AppWorld",
    "dataset": "jitmem.envs.dataset.benchmark:Dataset",
}


def _factory(name: str) -> Any:
    return load_plugin(
        "env.name", name if names_code(name) else name.lower(), _BENCHMARKS, "jitmem.benchmarks"
    )


def load(
    name: str, *, data: str | os.PathLike[str] | None = None, engine: str | None = None, **options: Any
) -> Benchmark:
    """A benchmark by name. Further keywords are its `env.options`."""
    benchmark: Benchmark = _factory(name)(data=data, engine=engine, **options)
    return benchmark
