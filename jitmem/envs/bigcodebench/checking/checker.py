"""The checker: it hands each check to a warm worker in a sandbox, and reads back the verdict."""

import asyncio
import os
import sys
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from jitmem.envs.bigcodebench.checking.forkserver import WORKER_FILES, Call, ForkServer
from jitmem.envs.bigcodebench.checking.network import names_network
from jitmem.envs.bigcodebench.environment import OFFICIAL_MODULES
from jitmem.errors import InputError, Outage
from jitmem.support.sandbox import Limits, Sandbox, no_sandbox
from jitmem.support.sandbox.limits import process_allowance

_ENVIRONMENT = {
    "TZ": "UTC",
    "OMP_NUM_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "MPLBACKEND": "agg",
    "PYTHONHASHSEED": "0",
}
# Python 3.10's own modules that a later version, or another build, may lack.
_STANDARD_MODULES = """
    aifc asynchat asyncore audioop binhex cgi cgitb chunk crypt distutils imghdr imp lib2to3 mailcap nntplib
    pipes smtpd sndhdr sunau telnetlib uu xdrlib _bz2 _curses _lzma _sqlite3 _ssl _tkinter tkinter zlib
"""
_OFFICIAL_MEMORY_MB = 30 * 1024  # What a process may reserve. CheckLimits bounds what it really uses.
_OWN_PROCESSES = 4  # What watching a check takes, with one to spare.
# A check is given up, as an outage, once it has taken this long on the clock.
_PATIENCE_SECONDS, _PATIENCE_FACTOR = 600, 20
_TRIAL_TEST = "import unittest\nclass TestCases(unittest.TestCase):\n    def test_nothing(self): pass"


class MissingPackage(Outage):
    """A check failed for want of something that the official environment has."""


@dataclass(frozen=True)
class CheckLimits:
    """For one check, with all of its processes together. The time limit is the official one."""

    seconds: float = 241.0
    memory_mb: int = 8192
    processes: int = 512
    disk_mb: int = 1024


@dataclass(frozen=True)
class Checked:
    """The official verdict. `timeout` is any end without one. The test `ALL` fails if nothing loads."""

    status: Literal["pass", "fail", "timeout"]
    failed_tests: tuple[str, ...]
    cpu_seconds: float


class Checker:
    """Runs up to `workers` checks at once, for any thread or event loop. It starts nothing until asked."""

    def __init__(
        self,
        python: Path,
        *,
        sandbox: bool = True,
        workers: int | None = None,
        limits: CheckLimits | None = None,
        hidden: Sequence[Path] = (),
    ) -> None:
        self._python, self._walls = python, sandbox
        self._limits = limits or CheckLimits()
        self._at_once = workers or _usable_cores()
        processes = (self._limits.processes + _OWN_PROCESSES) * (self._at_once + 1)
        self._sandbox = Sandbox(
            python,
            walls=sandbox,
            limits=Limits(max(self._limits.memory_mb, _OFFICIAL_MEMORY_MB), processes, self._limits.disk_mb),
            readable=[WORKER_FILES],
            hidden=hidden,
            environment=_ENVIRONMENT,
        )
        self._threads = ThreadPoolExecutor(self._at_once, thread_name_prefix="check")
        self._lock = threading.Lock()
        self._unanswered: set[Call] = set()
        self._worker: ForkServer | None = None

    def probe(self) -> dict[str, Any]:
        """Try the sandbox and a whole check. Return the Python version and each package's."""
        self._sandbox.probe()
        try:
            trial = self._ask_once(self._request("", _TRIAL_TEST))
            if trial["status"] != "pass":
                raise Outage(f"A test that cannot fail got the verdict {trial['status']}.")
        except Outage as error:
            if self._walls:
                raise no_sandbox(str(error)) from None
            raise InputError(
                f"{self._python} cannot run checks, which need Python 3.10 or later. {error}"
            ) from None
        return self._ask_once({"kind": "describe"})

    def missing(self, modules: Iterable[str]) -> list[str]:
        """Those of these modules whose package the interpreter lacks."""
        return list(self._ask_once({"kind": "find", "modules": list(modules)})["missing"])

    async def check(self, program: str, test: str) -> Checked:
        if not self._walls and names_network(f"{program}\n{test}"):
            raise Outage("This code names the network, so it is run only in a sandbox.")
        call = self._new_call()
        self._unanswered.add(call)
        try:
            asked = self._threads.submit(self._ask_warm, self._request(program, test), call)
            reply = await asyncio.wrap_future(asked)
        finally:
            call.abandon()
            self._unanswered.discard(call)
        if reply["missing"]:
            raise MissingPackage(
                f"{self._python} lacks {', '.join(reply['missing'])}, which the official environment has. "
                "Install it there, or build that environment with `jitmem data get bigcodebench`, "
                "adding --full for tensorflow."
            )
        return Checked(reply["status"], tuple(reply["failed_tests"]), reply["cpu_seconds"])

    def close(self) -> None:
        """End the worker. Checks that are under way become outages, and a later one starts a new worker."""
        for call in self._unanswered.copy():
            call.abandon()
        with self._lock:
            worker, self._worker = self._worker, None
        if worker is not None:
            worker.close()

    def _request(self, program: str, test: str) -> dict[str, Any]:
        return {
            "kind": "check",
            "program": program,
            "test": test,
            "walls": self._walls,
            "limits": asdict(self._limits),
            # The supervisor and init count too.
            "process_allowance": process_allowance(self._limits.processes + 2, walls=self._walls),
            "official_modules": [*OFFICIAL_MODULES, *_STANDARD_MODULES.split()],
        }

    def _new_call(self) -> Call:
        return Call(_PATIENCE_SECONDS + _PATIENCE_FACTOR * self._limits.seconds)

    def _ask_warm(self, request: dict[str, Any], call: Call) -> dict[str, Any]:
        with self._lock:
            call.require_wanted()
            if self._worker is not None and not self._worker.alive:
                self._worker.close()
                self._worker = None
            if self._worker is None:
                self._worker = ForkServer(self._sandbox, warm=True)
            worker = self._worker
        return worker.ask(request, call)

    def _ask_once(self, request: dict[str, Any]) -> dict[str, Any]:
        """A worker that loads no libraries answers one request sooner."""
        with closing(ForkServer(self._sandbox, warm=False)) as worker:
            return worker.ask(request, self._new_call())


def _usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
