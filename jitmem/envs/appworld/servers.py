"""AppWorld's servers. Each holds one world at a time, and starts when it is first needed."""

import asyncio
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import weakref
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp

from jitmem.envs.appworld.sandboxed import SandboxedProcess
from jitmem.errors import InputError, Outage

_SECONDS = 300
"""For one request, with the server's start. AppWorld itself stops the agent's code after 100."""
_INHERITED = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH")
_FIXED = {"PYTHON_DOTENV_DISABLED": "1", "PYTHONHASHSEED": "0"}


def environment(root: Path) -> dict[str, str]:
    """A server's environment variables. None of our keys is among them, since the agent's code runs there."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return {"HOME": str(root), "APPWORLD_ROOT": str(root), **_FIXED, **inherited}


class PlainProcess:
    """A server's process with no sandbox. It listens on loopback, and has a scratch folder of its own."""

    def __init__(self, python: Path, data: Path, variables: dict[str, str]) -> None:
        # AppWorld takes any path with "memory" in it for an in-memory database, so it gets a plain one.
        if "memory" in tempfile.gettempdir():
            raise InputError('AppWorld cannot use a path with "memory" in it. Set TMPDIR to another folder.')
        self._root = Path(tempfile.mkdtemp(prefix="jitmem-appworld-"))
        script = Path(__file__).with_name("serve.py")
        with socket.create_server(("127.0.0.1", 0)) as listener, (self._root / "log").open("wb") as log:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            self._process = subprocess.Popen(
                [python, "-P", script, str(listener.fileno()), data, "--watch-stdin"],
                env=environment(self._root) | variables,
                cwd=self._root,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def connector(self) -> aiohttp.BaseConnector:
        return aiohttp.TCPConnector(force_close=True)

    def tail(self) -> str:
        with suppress(OSError), (self._root / "log").open("rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - 500, 0))
            return log.read().decode(errors="replace").strip()
        return ""

    def stop(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        shutil.rmtree(self._root, ignore_errors=True)


class Server:
    """One process of AppWorld, which answers only to its own token."""

    def __init__(self, python: Path, data: Path, *, sandbox: bool = False) -> None:
        self._token = secrets.token_hex(16)
        start = SandboxedProcess if sandbox else PlainProcess
        self._process = start(python, data, {**_FIXED, "JITMEM_TOKEN": self._token})
        self.url = self._process.url

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive

    async def post(self, route: str, **body: Any) -> Any:
        headers, timeout = {"Authorization": self._token}, aiohttp.ClientTimeout(_SECONDS)
        try:
            async with (
                aiohttp.ClientSession(connector=self._process.connector(), timeout=timeout) as session,
                session.post(f"{self.url}/{route}", json=body, headers=headers) as response,
            ):
                response.raise_for_status()
                return (await response.json())["output"]
        except (aiohttp.ClientError, TimeoutError) as error:
            await asyncio.sleep(0.2)  # It logs the cause after it answers.
            last = self._process.tail().rpartition("\n")[2] or type(error).__name__
            raise Outage(f"An AppWorld server failed at /{route}: {last}") from None

    def stop(self) -> None:
        self._process.stop()


def _stop_all(servers: list[Server], owner: int) -> None:
    while servers and os.getpid() == owner:
        servers.pop().stop()


class Servers:
    """Lends out up to `size` servers. Any thread and any event loop may use it."""

    def __init__(self, python: Path, data: Path, size: int, *, sandbox: bool = False) -> None:
        self._python, self._data, self._size, self._sandbox = python, data, size, sandbox
        self._all: list[Server] = []
        self._idle: list[Server] = []
        self._lock = threading.Lock()
        weakref.finalize(self, _stop_all, self._all, os.getpid())

    def _take(self) -> Server | None:
        with self._lock:
            if self._idle:
                return self._idle.pop()
            if len(self._all) < self._size:
                self._all.append(Server(self._python, self._data, sandbox=self._sandbox))
                return self._all[-1]
        return None

    def _give_back(self, server: Server, *, sound: bool) -> None:
        with self._lock:
            if server in self._all and sound:
                self._idle.append(server)
            elif server in self._all:
                self._all.remove(server)
                server.stop()

    @asynccontextmanager
    async def borrowed(self) -> AsyncIterator[Server]:
        """A server for one episode. After a failure it may still be running code, so it is replaced."""
        while (server := self._take()) is None or not server.is_alive:
            if server:
                self._give_back(server, sound=False)
            await asyncio.sleep(0.05)
        sound = False
        try:
            yield server
            sound = True
        finally:
            self._give_back(server, sound=sound)

    def close(self) -> None:
        with self._lock:
            self._idle.clear()
            _stop_all(self._all, os.getpid())
