"""An AppWorld server inside the sandbox."""

import socket
from pathlib import Path

import aiohttp

from jitmem.support.sandbox import Sandbox

_SCRIPT = Path(__file__).with_name("serve.py")
_ROOT = Path("/appworld")


class SandboxedProcess:
    """It sees its interpreter and AppWorld's data, and has no network.

    It listens on a Unix socket. A TCP socket would stay in our network, where code could connect it anew.
    """

    url = "http://localhost"

    def __init__(self, python: Path, data: Path, variables: dict[str, str]) -> None:
        data = data.resolve()
        places = {"HOME": str(_ROOT), "APPWORLD_ROOT": str(_ROOT)}
        sandbox = Sandbox(python, readable=[data, _SCRIPT], scratch=[_ROOT], environment=variables | places)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("")  # Linux makes up a name, which is in no folder.
            listener.listen()
            self._address = listener.getsockname().decode()
            arguments = ["-P", str(_SCRIPT), str(listener.fileno()), str(data)]
            self._program = sandbox.start(arguments, pass_fds=[listener.fileno()])

    @property
    def is_alive(self) -> bool:
        return self._program.status is None

    def connector(self) -> aiohttp.BaseConnector:
        return aiohttp.UnixConnector(self._address, force_close=True)

    def tail(self) -> str:
        return self._program.tail()

    def stop(self) -> None:
        self._program.kill()
