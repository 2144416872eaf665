"""scripts/bench_rivals_worker.py as a module: generated episodes, and a writer that makes memory grow."""

import importlib.util
import sys

from tests.support.helpers import ROOT

_spec = importlib.util.spec_from_file_location("bench_rivals_worker", ROOT / "scripts/bench_rivals_worker.py")
worker = sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(worker)

RIVALS = ("reasoningbank", "memp", "gmemory", "ace", "altk", "skillos")
