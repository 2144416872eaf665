"""Loading the user's own code, where they name it as FILE.py:NAME or package.module:NAME."""

import ast
import importlib
import re
import sys
import threading
import traceback
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from jitmem.errors import InputError
from jitmem.support.hashing import digest

_REFERENCE = re.compile(r"(?!passed:)(.+\.py|[\w.]+):([\w.]+)", re.IGNORECASE)
_loading = threading.RLock()


def names_code(name: str) -> bool:
    return _REFERENCE.fullmatch(name) is not None


def load_code(setting: str, reference: str) -> Any:
    """The object that the user named. A file runs once in a process, however many settings name it."""
    match = _REFERENCE.fullmatch(reference.strip())
    if match is None:
        raise InputError(f"{setting}={reference} names no code. Write FILE.py:NAME or package.module:NAME.")
    source, name = match.groups()
    is_file = source.lower().endswith(".py")
    if is_file and not Path(source).expanduser().is_file():
        raise InputError(f"{setting}: there is no file {Path(source).expanduser().absolute()}.")
    try:
        with _loading:
            module = _run_file(Path(source).expanduser()) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(f"{setting}: {source} could not be loaded. {describe_crash(error)}") from error
    try:
        return attrgetter(name)(module)
    except AttributeError:
        defined = ", ".join(_own_names(module)) or "no function or class"
        raise InputError(f"{setting}: {source} has no {name}. It defines {defined}.") from None


def source_file(reference: str) -> Path | None:
    """The file of a FILE.py:NAME. A package is the user's to keep at one version, like any library."""
    source = reference.strip().rpartition(":")[0]
    path = Path(source).expanduser()
    return path if source.lower().endswith(".py") and path.is_file() else None


def hash_of_code(path: Path) -> str:
    """For Python, comments and layout do not count."""
    content = path.read_bytes()
    if path.suffix.lower() == ".py":
        with suppress(SyntaxError, ValueError):
            return digest(ast.unparse(ast.parse(content)))
    return digest(content.hex())


def describe_crash(error: BaseException) -> str:
    """An exception of the user's code in one line, with the last place in a real file that it came from."""
    text = f"{type(error).__name__}: {error}"
    package = Path(__file__).parents[1]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if path.is_file() and not path.is_relative_to(package) and not path.is_relative_to(sys.base_prefix):
            return f"{text} ({path.name}, line {frame.lineno})"
    return text


def _run_file(path: Path) -> ModuleType:
    path = path.resolve()
    # Files of one name in two folders stay apart, and a file that was edited is run again.
    name = f"_user_{digest(str(path), path.read_bytes().hex())[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    module = ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # So that it can import the files beside it.
    sys.modules[name] = module
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _own_names(module: ModuleType) -> list[str]:
    members = vars(module).items()
    return [name for name, value in members if callable(value) and value.__module__ == module.__name__]
