"""Benchmarks. `load` is the public way in."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

from jitmem.errors import InputError, JitmemError
from jitmem.support.names import load_plugin
from jitmem.support.user_code import describe_crash, names_code
from jitmem.types import Benchmark

__all__ = ["load"]

_BENCHMARKS = {
    "alfworld": "jitmem.envs.alfworld.benchmark:ALFWorld",
    "webshop": "jitmem.envs.webshop.benchmark:WebShop",
    "tau2": "jitmem.envs.tau2.benchmark:Tau2",
    "appworld": "jitmem.envs.appworld.benchmark:AppWorld",
    "bigcodebench": "jitmem.envs.bigcodebench.benchmark:BigCodeBench",
    "mind2web": "jitmem.envs.mind2web.benchmark:Mind2Web",
    "dataset": "jitmem.envs.dataset.benchmark:Dataset",
}
_METHODS = ("defaults", "profile", "tasks", "open")


def _factory(name: str) -> Any:
    return load_plugin(
        "env.name", name if names_code(name) else name.lower(), _BENCHMARKS, "jitmem.benchmarks"
    )


def load(
    name: str, *, data: str | os.PathLike[str] | None = None, engine: str | None = None, **options: Any
) -> Benchmark:
    """A benchmark by name. Further keywords are its `env.options`."""
    if names_code(name):
        return _own_benchmark(name, {"data": data, "engine": engine}, options)
    benchmark: Benchmark = _factory(name)(data=data, engine=engine, **options)
    return benchmark


def _own_benchmark(name: str, usual: Mapping[str, Any], options: Mapping[str, Any]) -> Benchmark:
    """The user's class need not take the `usual` keywords, unless they are set."""
    factory = _factory(name)
    if not callable(factory):
        raise InputError(f"env.name={name} is a {type(factory).__name__}. Name the class of a benchmark.")
    taken = inspect.signature(factory).parameters
    keywords = {key: value for key, value in usual.items() if value is not None or key in taken}
    try:
        benchmark: Benchmark = factory(**keywords, **options)
    except JitmemError:
        raise
    except Exception as error:
        raise InputError(f"env.name={name} could not be made. {describe_crash(error)}") from error
    if missing := [method for method in _METHODS if not hasattr(benchmark, method)]:
        raise InputError(f"env.name={name} has no method {missing[0]}. See Benchmark in jitmem.types.")
    return benchmark
