"""The official scoring: a program and its tests run as one module, and then the class TestCases runs."""

import builtins
import os
import random
import sys
import types
import unittest
from traceback import format_exc

from .conditions import impose_official_conditions
from .missing import MissedImports

MODULE = "__test__"
_SEED = 0


def score(program: str, test: str, official_modules: list[str]) -> tuple[list[str], list[str]]:
    """The names of the tests that failed, and what this environment lacks that may be the reason."""
    impose_official_conditions()
    _seed()
    missed = MissedImports(set(official_modules), program_file=f"{MODULE}.py")
    sys.meta_path.append(missed)
    try:
        traces = _run(f"{program}\n{test}")
    except BaseException:
        traces = {"ALL": format_exc()}
    return list(traces), missed.blamed_for("\n".join(traces.values())) if traces else []


def _seed() -> None:
    """Some tests draw numbers with no seed. One fixed draw is as good as any, and can be repeated."""
    random.seed(_SEED)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(_SEED)
    if "faker" in sys.modules:
        sys.modules["faker"].Faker.seed(_SEED)


def _run(source: str) -> dict[str, str]:
    module = types.ModuleType(MODULE)
    vars(module).update(__builtins__=builtins, __file__=f"{MODULE}.py", os=os, sys=sys, environ=os.environ)
    exec(compile(source, f"{MODULE}.py", "exec"), vars(module))
    sys.modules[MODULE] = module
    result = unittest.TestResult()
    unittest.TestLoader().loadTestsFromTestCase(module.TestCases).run(result)
    return {case.id().rpartition(".")[2]: trace for case, trace in result.failures + result.errors}
