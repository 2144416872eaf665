"""Our end of the worker. Each request has a socket of its own, and closing that socket ends its check."""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jitmem.errors import Outage
from jitmem.support.sandbox import Sandbox

WORKER_FILES = Path(__file__).with_name("worker")
# Its folder does not stay on the path, where a program's imports would find it.
_BOOT = "import sys; sys.path[0] = sys.argv.pop(1); from worker.main import main; del sys.path[0]; main()"


class Call:
    """One request, which another thread may abandon. It holds no socket while it waits for its turn."""

    def __init__(self, patience_seconds: float) -> None:
        self._patience_seconds = patience_seconds
        self._lock = threading.Lock()
        self._abandoned = False
        self._socket: socket.socket | None = None

    def require_wanted(self) -> None:
        if self._abandoned:
            raise Outage("The checker was closed during a check.")

    def abandon(self) -> None:
        with self._lock:
            self._abandoned = True
            if self._socket is not None:
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def sockets(self) -> Iterator[tuple[socket.socket, socket.socket]]:
        with self._lock:
            self.require_wanted()
            ours, theirs = socket.socketpair()
            self._socket = ours
        try:
            ours.settimeout(self._patience_seconds)
            yield ours, theirs
        finally:
            with self._lock:
                ours.close()
                theirs.close()


class ForkServer:
    """The worker's process, which forks for each socket that it is sent."""

    def __init__(self, sandbox: Sandbox, *, warm: bool) -> None:
        self._control, theirs = socket.socketpair()
        arguments = ["-c", _BOOT, str(WORKER_FILES.parent), str(theirs.fileno()), "warm" if warm else "cold"]
        with theirs:
            try:
                self._program = sandbox.start(arguments, pass_fds=[theirs.fileno()])
            except BaseException:
                self._control.close()
                raise

    @property
    def alive(self) -> bool:
        return self._program.status is None

    def ask(self, request: dict[str, Any], call: Call) -> dict[str, Any]:
        try:
            with call.sockets() as (ours, theirs), ours.makefile("rb") as replies:
                socket.send_fds(self._control, [b"."], [theirs.fileno()])
                theirs.close()
                ours.sendall(json.dumps(request).encode() + b"\n")
                reply: dict[str, Any] = json.loads(replies.readline())
        except TimeoutError:
            raise Outage("A check did not finish: the machine is too busy, or its worker is stuck.") from None
        except (OSError, ValueError):
            call.require_wanted()
            self._program.wait(2)  # Its last words may still be on their way.
            raise Outage(f"The checker's worker broke. {self._program.tail()}".strip()) from None
        if "outage" in reply:
            raise Outage(reply["outage"])
        return reply

    def close(self) -> None:
        self._control.close()
        self._program.wait(2)
        self._program.kill()
