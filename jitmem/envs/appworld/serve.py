"""AppWorld's own server, behind a token. AppWorld's interpreter runs this, without jitmem.

Its arguments are the descriptor of a listening socket, the data folder and, outside a sandbox, --watch-stdin.
"""

import hmac
import os
import socket
import sys
import threading
from pathlib import Path
from typing import Any


def _end_with_parent() -> None:
    """Exit when stdin closes, which it does however the parent dies."""
    # These are kept now, since AppWorld patches `os` while the agent's code runs.
    pipe, read, leave = os.dup(0), os.read, os._exit
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait() -> None:
        read(pipe, 1)
        leave(0)

    threading.Thread(target=wait, daemon=True).start()


def _survive_exits(world: Any) -> None:
    """The agent's `raise BaseException` is its own failure, and not the server's."""
    execute = world.execute

    def guarded(self: Any, code: str) -> Any:
        try:
            return execute(self, code)
        except Exception:
            raise
        except BaseException as error:
            self.safety_guard.disable()
            execute(self, "pass")  # Saves what the code did before.
            return f"Execution failed. Traceback:\n{type(error).__name__}"

    world.execute = guarded


def main() -> None:
    token, listener = os.environ.pop("JITMEM_TOKEN").encode(), socket.socket(fileno=int(sys.argv[1]))
    Path(os.environ["APPWORLD_ROOT"], "data").symlink_to(sys.argv[2])
    if "--watch-stdin" in sys.argv[3:]:
        _end_with_parent()
    import uvicorn
    from appworld import AppWorld
    from appworld.serve.environment import app

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        if hmac.compare_digest(dict(scope["headers"]).get(b"authorization", b""), token):
            await app(scope, receive, send)
        else:
            await send({"type": "http.response.start", "status": 403})
            await send({"type": "http.response.body"})

    _survive_exits(AppWorld)
    uvicorn.Server(uvicorn.Config(guarded, lifespan="off", log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
