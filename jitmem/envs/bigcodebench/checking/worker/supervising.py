"""One check from start to end: its processes, its limits and its verdict."""

import json
import mmap
import os
import resource
import select
import shutil
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import namespaces
from .processes import Process, descendants, end_descendants, fork
from .scoring import score

_MEGABYTE = 2**20
_LOOK_SECONDS = 0.1
_VERDICT_BYTES = _MEGABYTE
_OFFICIAL_STACK_BYTES = 10 * _MEGABYTE
_FIRST_TO_GO = "1000"


class Meter:
    """Holds a check to its limits.

    Its time is its CPU time, plus the time when all of it was asleep. Waiting for a core costs it nothing.
    """

    def __init__(self, limits: dict[str, Any]) -> None:
        self._limits = limits
        self._asleep_seconds = 0.0
        self.cpu_seconds = 0.0

    def allows(self, processes: list[Process]) -> bool:
        """Call this after each wait of _LOOK_SECONDS."""
        self.cpu_seconds = max(self.cpu_seconds, sum(process.cpu_seconds for process in processes))
        if not any(process.wants_a_core() for process in processes):
            self._asleep_seconds += _LOOK_SECONDS
        if self.cpu_seconds + self._asleep_seconds > self._limits["seconds"]:
            return False
        if sum(process.threads for process in processes) > self._limits["processes"] + 1:
            return False
        memory: int = self._limits["memory_mb"] * _MEGABYTE
        if sum(process.resident_bytes for process in processes) <= memory:
            return True
        return sum(process.own_bytes() for process in processes) <= memory


def supervise(request: dict[str, Any], connection: socket.socket) -> dict[str, Any]:
    walls = request["walls"]
    if walls:
        namespaces.enter(request["limits"]["disk_mb"])
    elif sys.platform == "linux":
        namespaces.adopt_orphans()
    home = tempfile.gettempdir() if walls else tempfile.mkdtemp()
    # Shared memory and not a pipe, so that nothing a program prints or closes can touch the verdict.
    verdict = mmap.mmap(-1, _VERDICT_BYTES)
    ours, theirs = socket.socketpair()
    with theirs:
        init = fork(_be_init, request, home, verdict, theirs, closing=[connection, ours])

    meter, memory_kills = Meter(request["limits"]), None
    started = bool(ours.recv(1))
    stopped = False
    if started:
        memory_kills = _memory_kills()
        # `ours` becomes readable when init ends, and `connection` when the checker gives up.
        while not stopped and not select.select([ours, connection], [], [], _LOOK_SECONDS)[0]:
            stopped = not meter.allows(descendants(1 if walls else os.getpid()))
    starved = started and not stopped and _memory_kills() != memory_kills
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(init, signal.SIGKILL)
    os.waitpid(init, 0)
    if not walls:
        end_descendants()
        shutil.rmtree(home, ignore_errors=True)

    if not started:
        raise RuntimeError("The check could not start.")
    reply = _read(verdict)
    if reply["status"] == "timeout" and starved:
        return {"outage": "The machine ran out of memory during a check."}
    return {**reply, "cpu_seconds": max(meter.cpu_seconds, _cpu_seconds())}


def _be_init(request: dict[str, Any], home: str, verdict: mmap.mmap, supervisor: socket.socket) -> None:
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # An init gets only the signals that it handles.
    if request["walls"]:
        namespaces.furnish()
    tests = fork(_be_tests, request, home, verdict, supervisor)
    while os.wait()[0] != tests:
        pass
    if request["walls"]:
        end_descendants()  # Linux would end them too, but without counting their CPU time.


def _be_tests(request: dict[str, Any], home: str, verdict: mmap.mmap, supervisor: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if sys.platform == "linux":
        Path("/proc/self/oom_score_adj").write_text(_FIRST_TO_GO)
        _lower(resource.RLIMIT_STACK, _OFFICIAL_STACK_BYTES)
    if request["walls"]:
        _lower(resource.RLIMIT_NPROC, request["process_allowance"])
        namespaces.drop_rights()
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = home
    os.chdir(tempfile.mkdtemp())
    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(nowhere, standard)
    with supervisor:
        supervisor.send(b".")

    # Bound now, since tests may leave mocks behind.
    encode, getpid, pid = json.JSONEncoder().encode, os.getpid, os.getpid()
    failed_tests, missing = score(request["program"], request["test"], request["official_modules"])
    if getpid() == pid:  # A program that forks comes back here twice.
        verdict.write(encode([failed_tests, missing]).encode() + b"\n")


def _read(verdict: mmap.mmap) -> dict[str, Any]:
    line = verdict[: verdict.find(b"\n") + 1]
    try:
        failed_tests, missing = (sorted(map(str, names)) for names in json.loads(line))
    except (ValueError, TypeError):
        return {"status": "timeout", "failed_tests": [], "missing": []}
    return {"status": "fail" if failed_tests else "pass", "failed_tests": failed_tests, "missing": missing}


def _cpu_seconds() -> float:
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _lower(kind: int, wanted: int) -> None:
    _, hard = resource.getrlimit(kind)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(kind, (allowed, allowed))


def _memory_kills() -> list[str]:
    """Linux's count of the processes that it has killed for want of memory."""
    with suppress(OSError):
        return [line for line in Path("/proc/vmstat").read_text().splitlines() if line.startswith("oom_kill")]
    return []
