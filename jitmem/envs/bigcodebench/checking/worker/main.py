"""The warm worker. Each socket that it is sent gets a fork, which answers one request there."""

import gc
import importlib
import importlib.util
import json
import os
import platform
import socket
import sys
from contextlib import suppress
from typing import Any

from .processes import fork
from .supervising import supervise

_LIBRARIES = (
    *("doctest", "multiprocessing.managers", "unittest.mock", "faker"),
    *("numpy", "pandas", "matplotlib.pyplot", "pandas.plotting._matplotlib", "scipy.stats", "seaborn"),
    *("sklearn.cluster", "sklearn.decomposition", "sklearn.linear_model", "sklearn.preprocessing"),
)


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    if sys.argv[2] == "warm":
        _warm_up()
    del sys.argv[1:]
    while True:
        _, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not descriptors:
            break
        with socket.socket(fileno=descriptors[0]) as connection:
            fork(_answer, connection, closing=[control])
        _reap(os.WNOHANG)
    _reap(0)
    os._exit(0)


def _warm_up() -> None:
    gc.disable()
    for name in _LIBRARIES:
        with suppress(Exception):  # A check that needs this library meets the same error itself.
            importlib.import_module(name)
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is not None:
        pyplot.subplots()  # This loads the backend.
        pyplot.close("all")
    gc.collect()
    gc.freeze()  # Otherwise a collection in a fork would copy every page.
    gc.enable()


def _reap(options: int) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _answer(connection: socket.socket) -> None:
    with connection.makefile("rb") as requests:
        line = requests.readline()
    if not line.endswith(b"\n"):
        return
    request = json.loads(line)
    reply: dict[str, Any]
    if request["kind"] == "describe":
        reply = _describe()
    elif request["kind"] == "find":
        reply = {"missing": [name for name in request["modules"] if not _found(name)]}
    else:
        reply = supervise(request, connection)
    with suppress(ConnectionError):
        connection.sendall(json.dumps(reply).encode() + b"\n")


def _found(module: str) -> bool:
    return importlib.util.find_spec(module.partition(".")[0]) is not None


def _describe() -> dict[str, Any]:
    from importlib.metadata import distributions

    packages: dict[str, str] = {}
    for distribution in distributions():
        if name := distribution.metadata["Name"]:
            packages.setdefault(name.lower().replace("_", "-"), distribution.version)
    return {"python": platform.python_version(), "packages": dict(sorted(packages.items()))}
