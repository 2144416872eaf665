"""Other processes: the ranks of a training, and children that do not outlive us."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path

from jitmem.errors import InputError

_PR_SET_PDEATHSIG = 1
_TAIL_BYTES = 2000


def world_size() -> int:
    """How many processes train together."""
    return int(os.environ.get("WORLD_SIZE", "1"))


def allow_open_files(wanted: int) -> int:
    """Raise this process's limit on open files towards `wanted`, and return how many of those it may have."""
    if sys.platform == "win32":
        return wanted
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    except (ValueError, OSError):  # macOS has a ceiling below its hard limit.
        return soft
    return allowed


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


class Child:
    """A program that we start and stop. With no log, it shares our output.

    It has a process group of its own, so that its children end with it.
    """

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log: Path | None) -> None:
        self._command, self._environment, self._log = command, {**os.environ, **environment}, log
        self.start()

    def start(self) -> None:
        end_with_us = None
        if sys.platform == "linux":  # Even after kill -9 of this process, Linux then tells the child to stop.
            end_with_us = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGTERM)
        with self._log.open("ab") if self._log else nullcontext() as output:
            try:
                self._process = subprocess.Popen(
                    self._command,
                    env=self._environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                    preexec_fn=end_with_us,
                )
            except OSError as error:
                raise InputError(
                    f"Cannot run {self._command[0]}: {error.strerror}. Check its path."
                ) from None

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def tail(self) -> str:
        if self._log is None:
            return "Its output is above."
        with self._log.open("rb") as file:
            file.seek(max(self._log.stat().st_size - _TAIL_BYTES, 0))
            return f"The end of {self._log}:\n{file.read().decode(errors='replace').strip()}"

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def wait_for_all(children: Iterable[Child], seconds: float) -> None:
    end = time.monotonic() + seconds
    for child in children:
        while child.status is None and time.monotonic() < end:
            time.sleep(0.05)


def end_all(children: Sequence[Child], seconds: float) -> None:
    """Send SIGTERM, wait so many seconds, and then kill what is left."""
    try:
        for child in children:
            child.terminate()
        wait_for_all(children, seconds)
    finally:
        for child in children:
            child.kill()
