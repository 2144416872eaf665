"""The server's socket, and its life from the first request to SIGTERM."""

import errno
import ipaddress
import signal
import socket

import uvicorn
from starlette.types import ASGIApp

from jitmem.errors import InputError
from jitmem.serve.tokens import VARIABLE
from jitmem.support.terminal import log

_SECONDS_TO_DRAIN = 25
"""Under the 30 that Kubernetes waits before it kills."""
_SECONDS_IDLE = 75
"""Over the 60 of common proxies, so that the proxy is the one to close an idle connection."""
_MAX_CONNECTIONS = 900
"""Under the usual limit of 1,024 open files, which the bank and the curator need some of."""


def listen(host: str, port: int, *, has_tokens: bool) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise InputError(f"--host {host} is not an address. Give one such as 127.0.0.1.") from None
    is_loopback = ipaddress.ip_address(address[0]).is_loopback
    if not (is_loopback or has_tokens):
        raise InputError(f"Other machines can reach {host}, so it needs --token-file or {VARIABLE}.")
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"Port {port} is in use. Stop what uses it, or choose another --port.") from None
        raise InputError(f"Cannot listen on {host}: {error.strerror}. Check --host and --port.") from None
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not is_loopback:
        log.warning("This is plain HTTP. Put a proxy with TLS in front, or tokens travel in the clear.")
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"


def web_server(app: ASGIApp) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            log_config=None,
            access_log=False,  # A client may put its token in the URL.
            ws="none",
            lifespan="on",
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_keep_alive=_SECONDS_IDLE,
            timeout_graceful_shutdown=_SECONDS_TO_DRAIN,
        )
    )


def serve_until_stopped(app: ASGIApp, listener: socket.socket) -> None:
    """Prints the address. After SIGTERM or Ctrl-C, it answers the requests that it has, and returns."""
    server = web_server(app)
    for stop in (signal.SIGINT, signal.SIGTERM):
        # uvicorn raises the signal again once it has drained, which would otherwise end the process there.
        signal.signal(stop, server.handle_exit)
    print(f"Serving on {url_of(listener)}", flush=True)
    server.run([listener])
