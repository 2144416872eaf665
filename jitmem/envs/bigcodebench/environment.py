"""The Python that BigCodeBench's tests were written for: 3.10, with its pinned packages and NLTK's data."""

import shutil
from pathlib import Path

from jitmem.envs.bigcodebench import nltk_data
from jitmem.support.files import read_text
from jitmem.support.hashing import digest
from jitmem.support.installers import run_installer
from jitmem.support.interpreters import Environment

_WHEELS_ONLY = ("numpy", "scipy", "pandas", "matplotlib", "scikit-learn", "numba", "llvmlite", "fiona")
# Files that it cannot write are passed over: a system's Python is read-only, and compiled already.
_COMPILE_STANDARD_LIBRARY = """
import compileall, re, sysconfig
folder = sysconfig.get_path("stdlib")
compileall.compile_dir(folder, rx=re.compile(re.escape(folder) + "/(site-packages|test)/"), quiet=2)
"""


def _listed(name: str) -> tuple[str, ...]:
    lines = read_text(Path(__file__).with_name("pins") / name).splitlines()
    return tuple(line for line in lines if line and not line.startswith("#"))


OFFICIAL_MODULES = frozenset(_listed("modules.txt"))
"""What code can import in the official environment, beyond the standard library: top-level names."""


def _environment(root: Path, *, full: bool) -> Environment:
    pins = _listed("packages.txt") + (_listed("tensorflow.txt") if full else ())
    return Environment(
        name="BigCodeBench",
        folder=root.absolute() / ("python-full" if full else "python"),
        stamp=f"pins-{digest(pins)}",
        versions=("3.10",),
        requirements=pins,
        wheels_only=_WHEELS_ONLY,
    )


def built_python(root: Path) -> Path | None:
    """The interpreter that `build` made in `root`, if it finished. One with tensorflow comes first."""
    for full in (True, False):
        environment = _environment(root, full=full)
        if environment.is_built:
            return environment.python
    return None


def build(root: Path, *, full: bool = False) -> Path:
    """Build the environment in `root` unless it is there, and return its interpreter.

    `full` adds tensorflow. That makes a second environment, so that a failure leaves the first one working.
    """
    if not full and (python := built_python(root)):
        return python
    environment = _environment(root, full=full)

    def finish() -> None:
        # NLTK looks there by itself.
        shutil.copytree(nltk_data.get(root / "nltk_data"), environment.folder / "nltk_data")
        # The sandbox cannot write bytecode, so each import in it would compile its module anew.
        command = (environment.python, "-I", "-c", _COMPILE_STANDARD_LIBRARY)
        run_installer("Compiling the standard library", command, environment.folder)

    return environment.build(finish)
