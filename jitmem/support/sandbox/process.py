"""A sandbox's running program."""

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from jitmem.errors import Outage

_KEPT_BYTES = 2**18
_TAIL_CHARACTERS = 2000


class Sandboxed:
    """A program and all that it starts. Only the end of its output is kept.

    Linux ends a child when the *thread* that started it ends, so each has a thread that lives as long as it.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        pass_fds: Sequence[int],
        temporary_folder: Path | None = None,
    ) -> None:
        self._command, self._environment, self._pass_fds = command, environment, pass_fds
        self._folder = temporary_folder
        self._output = b""
        self._started: Future[subprocess.Popen[bytes]] = Future()
        self._ended = threading.Event()
        threading.Thread(target=self._attend, name="sandbox", daemon=True).start()
        self._process = self._started.result()

    @property
    def status(self) -> int | None:
        return self._process.poll()

    @property
    def output(self) -> str:
        return self._output.decode(errors="replace")

    def tail(self) -> str:
        return self.output[-_TAIL_CHARACTERS:].strip()

    def wait(self, seconds: float) -> int | None:
        """Its exit status, or None if it still runs after so many seconds."""
        self._ended.wait(seconds)
        return self.status

    def kill(self) -> None:
        if not self._ended.is_set():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._ended.wait(1)

    def _attend(self) -> None:
        try:
            process = subprocess.Popen(
                self._command,
                env=self._environment,
                cwd=self._folder or "/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                pass_fds=self._pass_fds,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self._started.set_exception(Outage(f"Cannot start {self._command[0]}: {error}"))
        else:
            self._started.set_result(process)
            with process:
                while process.stdout and (chunk := process.stdout.read(_KEPT_BYTES)):
                    self._output = (self._output + chunk)[-_KEPT_BYTES:]
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._ended.set()
