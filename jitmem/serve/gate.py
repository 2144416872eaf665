"""The checks that every HTTP request passes before anything parses it, MCP's included."""

import asyncio
import ipaddress
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jitmem.errors import InputError
from jitmem.serve.failures import Failure, as_failure
from jitmem.serve.tokens import Tokens, open_access

MAX_BODY_BYTES = 4 * 2**20
"""The MCP SDK's own limit too, in the versions that have one."""
MCP_PATH = "/mcp"
_SECONDS_FOR_A_BODY = 60
_WITHOUT_A_TOKEN = ("/health", "/openapi.json")
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def failure_response(failure: Failure) -> JSONResponse:
    content = {"error": failure.kind, "message": str(failure)}
    return JSONResponse(content, failure.status, _HEADERS.get(failure.status))


def _names_loopback(host_header: str) -> bool:
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _refuse_web_pages(request: Request) -> None:
    """A page can reach loopback: directly, with an Origin, or by pointing its own host name there."""
    if "origin" in request.headers or not _names_loopback(request.headers.get("host", "")):
        raise Failure(
            "forbidden",
            "With no tokens, this server answers only programs that call it as localhost, and no web page.",
        )


def _namespace_in_query(request: Request) -> str | None:
    names = [name for name, _ in request.query_params.multi_items()]
    if names and (request.scope["path"], names) != (MCP_PATH, ["namespace"]):
        raise Failure("invalid", f"Arguments go in the body. Only {MCP_PATH}?namespace=NAME has a query.")
    return request.query_params.get("namespace")


async def _read_body(request: Request) -> bytes:
    """A chunked body states no length, so what arrives is counted too."""
    too_large = Failure("too_large", f"The body is over the limit of {MAX_BODY_BYTES:,} bytes. Shorten it.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Failure("too_slow", "The body did not arrive whole in time. Send it again.") from None
    return bytes(body)


class Gate:
    """Lets a request in, with its `access` in its state, and for MCP its `namespace`."""

    def __init__(self, app: ASGIApp, tokens: Tokens | None, usual_namespace: str) -> None:
        self._app, self._tokens, self._usual_namespace = app, tokens, usual_namespace

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            self._admit(request)
            unread = [await _read_body(request) if request.method == "POST" else b""]
        except (Failure, InputError) as error:
            return await failure_response(as_failure(error))(scope, receive, send)

        async def receive_again() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        await self._app(scope, receive_again, send)

    def _admit(self, request: Request) -> None:
        path = request.scope["path"]
        if self._tokens is None:
            _refuse_web_pages(request)
            request.state.access = open_access(self._usual_namespace)
        elif path not in _WITHOUT_A_TOKEN:
            request.state.access = self._tokens.access(request.headers.get("authorization", ""))
        asked = _namespace_in_query(request)
        if path == MCP_PATH:
            request.state.namespace = request.state.access.namespace(asked)
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if request.method == "POST" and media_type != "application/json":
            raise Failure("not_json", "Send JSON, with the header `Content-Type: application/json`.")
