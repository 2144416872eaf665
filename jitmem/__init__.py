"""Just-in-Time Memory for LLM agents.

The public API is the names below, `jitmem.envs.load`, `jitmem.types` and `jitmem.errors`.
The rest may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jitmem import _old_names, envs, errors, types

if TYPE_CHECKING:
    from jitmem.analysis.compare.comparison import Comparison, compare
    from jitmem.config import Config, load_config
    from jitmem.eval.api import acollect, aevaluate, collect, evaluate
    from jitmem.experiments.grid.api import agrid, grid
    from jitmem.experiments.grid.running import GridResult
    from jitmem.library.memory import Memory
    from jitmem.memory.methods import MethodContext
    from jitmem.runs.results import Result
    from jitmem.runs.rollouts import read_rollouts
    from jitmem.train.api import atrain_curator, train_curator

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "Config",
    "GridResult",
    "Memory",
    "MethodContext",
    "Result",
    "acollect",
    "aevaluate",
    "agrid",
    "atrain_curator",
    "collect",
    "compare",
    "envs",
    "errors",
    "evaluate",
    "grid",
    "load_config",
    "read_rollouts",
    "train_curator",
    "types",
]

_HOMES = {
    "config": ("Config", "load_config"),
    "runs.results": ("Result",),
    "runs.rollouts": ("read_rollouts",),
    "analysis.compare.comparison": ("Comparison", "compare"),
    "eval.api": ("acollect", "aevaluate", "collect", "evaluate"),
    "experiments.grid.api": ("agrid", "grid"),
    "experiments.grid.running": ("GridResult",),
    "library.memory": ("Memory",),
    "memory.methods": ("MethodContext",),
    "train.api": ("atrain_curator", "train_curator"),
}

_old_names.register()


def __getattr__(name: str) -> Any:
    """Import on first use, to keep `import jitmem` light."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"jitmem.{module}"), name)
    raise AttributeError(f"module 'jitmem' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
