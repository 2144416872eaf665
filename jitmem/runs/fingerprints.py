"""Telling whether a passed object is the one that a run began with: by its code and its values."""

import dataclasses
import dis
import hashlib
import inspect
import re
from collections import deque
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from jitmem.hooks import Fingerprinted, offers
from jitmem.support.hashing import digest

_OURS = "(jitmem)"
"""Stands for the source of jitmem's own classes, which an upgrade may change."""
_MAX_DEPTH = 16


@runtime_checkable
class _Tensor(Protocol):
    """An array of a library that we do not import."""

    def tolist(self) -> object: ...


def _code_of(thing: object) -> Any:
    if isinstance(thing, partial):
        return _code_of(thing.func)
    return thing if inspect.isclass(thing) or inspect.isroutine(thing) else type(thing)


def name_of(thing: object) -> str:
    return str(_code_of(thing).__qualname__)


def _package_of(thing: object) -> str:
    module = inspect.getmodule(_code_of(thing))
    return module.__name__.partition(".")[0] if module else "__main__"


def _source(code: Any) -> str:
    try:
        return inspect.getsource(code)
    except (OSError, TypeError):
        return ""


def fingerprint(thing: object, *, as_released: bool = False) -> str:
    """Its name, its source where Python has that, and its own `fingerprint` attribute if it has one.

    The first release also put in the plain values that a function closes over, counters included.
    """
    if isinstance(thing, partial):
        arguments = [*thing.args, *sorted(thing.keywords.items())]
        return f"{fingerprint(thing.func, as_released=as_released)} {digest(*map(_plain, arguments))}"
    if _package_of(thing) == "jitmem":
        return f"{name_of(thing)} {_OURS}"
    captured = inspect.getclosurevars(thing).nonlocals if as_released and inspect.isfunction(thing) else {}
    declared = thing.fingerprint if offers(thing, Fingerprinted) else None
    return f"{name_of(thing)} {digest(_source(_code_of(thing)), _plain(captured), declared)}"


def had_released_fingerprint(thing: object, saved: str) -> bool:
    pattern = re.escape(fingerprint(thing, as_released=True)).replace(re.escape(_OURS), r"\w+")
    return re.fullmatch(pattern, saved) is not None


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else type(value).__name__


_known_to_change: set[tuple[str, str]] = set()
"""Kept for the whole process: a log that one run has filled is no setting of the next."""


class HeldValues:
    """The values that passed functions held when a command began, by path, as `retriever.weights`."""

    def __init__(self, functions: Mapping[str, object]) -> None:
        self._functions = functions
        self._at_start = {name: _hashes(name, function) for name, function in functions.items()}

    def hashes(self) -> dict[str, str | None]:
        """A value that changes while its function is in use is a log, a counter or a cache, and has None."""
        found: dict[str, str | None] = {}
        for name, function in self._functions.items():
            code, now = fingerprint(function), _hashes(name, function)
            for path, at_start in self._at_start[name].items():
                if now.get(path) != at_start:
                    _known_to_change.add((code, path))
                found[path] = None if (code, path) in _known_to_change else at_start
        return found


def _hashes(name: str, function: object) -> dict[str, str]:
    return dict(_Reader({_package_of(function), "__main__"}, set()).hashes(name, function, 0))


@dataclasses.dataclass
class _Reader:
    """Follows what a function refers to. Another library's objects count only by their type."""

    packages: set[str]
    seen: set[int]

    def hashes(self, path: str, value: object, depth: int) -> Iterator[tuple[str, str]]:
        # A collection reads with a copy of `seen`, so that what a log holds cannot sway other hashes.
        yield path, digest(_Reader(self.packages, set(self.seen))._summary(value, depth))
        for name, member in self._members(value, depth).items():
            yield from self.hashes(f"{path}.{name}", member, depth + 1)

    def _summary(self, value: object, depth: int) -> object:
        """All of a plain value or a collection, and of anything else what it is."""
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, bytes | complex | range | Enum | PurePath | re.Pattern):
            return repr(value)
        if isinstance(value, ModuleType):
            return value.__name__
        if inspect.isclass(value) or inspect.isroutine(value):
            return name_of(value), _source(value) if self._is_the_users(value) else ""
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, _Tensor):
            return self._whole(value.tolist(), depth)
        if isinstance(value, dict | list | tuple | deque | Set) and self._enter(value, depth):
            # A copy, since the user's code may be adding to it on another thread.
            items = dict.copy(value).items() if isinstance(value, dict) else list(value)
            described = [self._whole(item, depth) for item in items]
            self.seen.discard(id(value))
            return sorted(map(digest, described)) if isinstance(value, dict | Set) else described
        if offers(value, Fingerprinted):
            return name_of(value), self._whole(value.fingerprint, depth) if depth < _MAX_DEPTH else None
        return name_of(value)

    def _whole(self, value: object, depth: int) -> object:
        if isinstance(value, str | int | float | None):
            return value
        members = self._members(value, depth)
        described = {name: self._whole(member, depth + 1) for name, member in members.items()}
        return self._summary(value, depth + 1), described

    def _enter(self, value: object, depth: int) -> bool:
        if id(value) in self.seen or depth >= _MAX_DEPTH:
            return False
        self.seen.add(id(value))
        return True

    def _is_the_users(self, value: object) -> bool:
        return _package_of(value) in self.packages - {"jitmem"}

    def _members(self, value: object, depth: int) -> dict[str, object]:
        if isinstance(value, partial):
            return {"function": value.func, "arguments": value.args, **value.keywords}
        if isinstance(value, MethodType):
            return {"self": value.__self__, "function": value.__func__}
        if isinstance(value, staticmethod | classmethod):
            return {"function": value.__func__}
        is_record = isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(type(value))
        if not (is_record or self._is_the_users(value)) or not self._enter(value, depth):
            return {}
        if isinstance(value, FunctionType):
            return _variables(value)
        if offers(value, Fingerprinted):
            return {}
        if inspect.isclass(value):
            return {name: member for name, member in vars(value).copy().items() if _is_written_by_hand(name)}
        return _attributes(value) | {"class": type(value)}


def _is_written_by_hand(name: str) -> bool:
    return name in ("__init__", "__call__") or not name.startswith(("__", "_abc_"))


def _attributes(value: object) -> dict[str, object]:
    state = object.__getstate__(value)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return {**(in_dict or {}), **(in_slots or {})}


def _variables(function: FunctionType) -> dict[str, object]:
    """What it closes over, the globals that it names, and its defaults."""
    code = function.__code__
    variables = {name: function.__globals__[name] for name in _globals(code) if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not assigned yet.
            variables[name] = cell.cell_contents
    positional = reversed(code.co_varnames[: code.co_argcount])
    variables.update(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    variables.update(function.__kwdefaults__ or {})
    return dict(sorted(variables.items()))


def _globals(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals(constant)
