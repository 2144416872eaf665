"""Forking, and finding and ending a check's processes. Without Linux's /proc, none are found."""

import os
import signal
import socket
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_PROC = Path("/proc")
_TICKS = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


@dataclass(frozen=True)
class Process:
    """A process at one moment. Its CPU time includes the children that it has waited for."""

    pid: int
    parent: int
    cpu_seconds: float
    threads: int
    resident_bytes: int

    def wants_a_core(self) -> bool:
        """Whether any of its threads is running, or waiting to."""
        with suppress(OSError):
            return any(_fields(thread)[:1] == [b"R"] for thread in (_PROC / f"{self.pid}/task").iterdir())
        return False

    def own_bytes(self) -> int:
        """Its memory, with each shared page divided among those that share it. This is slow to read."""
        with suppress(OSError):
            for line in (_PROC / f"{self.pid}/smaps_rollup").read_bytes().splitlines():
                if line.startswith(b"Pss:"):
                    return int(line.split()[1]) * 1024
        return self.resident_bytes


def fork(function: Callable[..., None], *arguments: object, closing: Iterable[socket.socket] = ()) -> int:
    """Call a function in a new process, which never returns to its caller."""
    leave = os._exit  # A test may leave a mock in its place.
    pid = os.fork()
    if pid:
        return pid
    try:
        for inherited in closing:
            inherited.close()
        function(*arguments)
        leave(0)
    except BaseException:
        traceback.print_exc()
    finally:
        leave(1)


def descendants(root: int) -> list[Process]:
    children = defaultdict(list)
    for folder in _PROC.glob("[0-9]*"):
        if fields := _fields(folder):
            cpu_seconds = sum(map(int, fields[11:15])) / _TICKS
            process = Process(
                int(folder.name), int(fields[1]), cpu_seconds, int(fields[17]), int(fields[21]) * _PAGE_BYTES
            )
            children[process.parent].append(process)
    found = children.pop(root, [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def end_descendants() -> None:
    """Kill and wait for all that this process started. It must be the one that adopts their orphans."""
    with suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for process in descendants(os.getpid()):
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            os.wait()


def _fields(folder: Path) -> list[bytes]:
    """Those of its stat file from the state on, as proc(5) lists them. Empty if it has ended."""
    try:
        return (folder / "stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []
