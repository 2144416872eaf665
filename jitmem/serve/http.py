"""The web application: its routes, their OpenAPI description, and how errors become responses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from jitmem import __version__
from jitmem.errors import JitmemError
from jitmem.library.importing.formats.values import MAX_DEPTH
from jitmem.library.memory import Memory
from jitmem.serve.failures import STATUSES, Failure, as_failure
from jitmem.serve.gate import MCP_PATH, Gate, failure_response
from jitmem.serve.mcp import INSTRUCTIONS, MemoryTools
from jitmem.serve.mcp_sdk import sdk_server
from jitmem.serve.messages import (
    FeedbackArguments,
    RecallArguments,
    Recalled,
    RecordArguments,
    Recorded,
    explained,
)
from jitmem.serve.monitoring import BankProbe, Measuring, Metrics
from jitmem.serve.service import Service
from jitmem.serve.tokens import Tokens

_PATHS = ("/recall", "/record", "/feedback", MCP_PATH, "/health", "/metrics", "/openapi.json")
_NOT_JSON = f"The body must be one JSON object, in UTF-8, nested at most {MAX_DEPTH} deep. Correct it."
_DESCRIBES_THE_TOKEN = Depends(HTTPBearer(auto_error=False))  # The gate is what checks it.

Namespace = Annotated[str | None, Field(description="Unset, it is the token's only one, or the server's.")]


class RecallRequest(RecallArguments):
    """A task to be briefed on."""

    namespace: Namespace = None


class RecordRequest(RecordArguments):
    """A finished task."""

    namespace: Namespace = None


class FeedbackRequest(FeedbackArguments):
    """A record's outcome."""

    namespace: Namespace = None


class Healthy(BaseModel):
    """The bank answers."""

    status: Literal["ok"]


class Error(BaseModel):
    """Why a request failed."""

    error: str = Field(json_schema_extra={"enum": [*STATUSES]})
    message: str


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error} for status in statuses}


def _calls(service: Service) -> APIRouter:
    router = APIRouter(dependencies=[_DESCRIBES_THE_TOKEN], responses=_errors(401, 403, 413, 415, 422, 503))

    @router.post("/recall", operation_id="recall")
    async def recall(body: RecallRequest, request: Request) -> Recalled:
        """Get a briefing for a task, from the closest records."""
        return await service.recall(body, request.state.access.namespace(body.namespace))

    @router.post("/record", operation_id="record", responses=_errors(409))
    async def record(body: RecordRequest, request: Request) -> Recorded:
        """Store a finished task. The answer comes once it is stored."""
        return await service.record(body, request.state.access.namespace(body.namespace))

    @router.post("/feedback", operation_id="feedback", responses=_errors(404))
    async def feedback(body: FeedbackRequest, request: Request) -> Recorded:
        """Say how a recorded task turned out."""
        return await service.feedback(body, request.state.access.namespace(body.namespace))

    return router


def _monitoring(probe: BankProbe, figures: Metrics) -> APIRouter:
    router = APIRouter()

    @router.get("/health", operation_id="health", responses=_errors(503))
    async def health() -> Healthy:
        """Whether the bank answers."""
        if not await probe.answers():
            raise Failure("bank_unavailable", "The bank does not answer.")
        return Healthy(status="ok")

    @router.get(
        "/metrics",
        operation_id="metrics",
        dependencies=[_DESCRIBES_THE_TOKEN],
        response_class=PlainTextResponse,
    )
    async def metrics() -> Response:
        """Figures for Prometheus."""
        return Response(figures.text(), media_type=CONTENT_TYPE_LATEST)

    return router


def _invalid(error: RequestValidationError) -> Failure:
    faults = [{**fault, "loc": fault["loc"][1:]} for fault in error.errors()]  # Each begins with "body".
    if any(fault["type"] == "json_invalid" or not fault["loc"] for fault in faults):
        return Failure("invalid", _NOT_JSON)
    return Failure("invalid", explained(faults))


async def _answer_error(request: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            return failure_response(_invalid(error))
        case HTTPException(status_code=404):
            return failure_response(Failure("not_found", f"The paths are: {', '.join(_PATHS)}."))
        case HTTPException(status_code=405):
            response = failure_response(Failure("wrong_method", "Use a method that the header Allow names."))
            response.headers.update(error.headers or {})
            return response
        case HTTPException(status_code=400):  # FastAPI could not parse the body.
            return failure_response(Failure("invalid", _NOT_JSON))
    return failure_response(as_failure(error))


class _McpEndpoint:
    """MCP over streamable HTTP. It keeps no sessions, so each request stands on its own token."""

    def __init__(self, service: Service) -> None:
        server = sdk_server(MemoryTools(service), INSTRUCTIONS)
        self._manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)

    @asynccontextmanager
    async def running(self, app: FastAPI) -> AsyncIterator[None]:
        async with self._manager.run():
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._manager.handle_request(scope, receive, send)


def build_app(memory: Memory, tokens: Tokens | None, usual_namespace: str) -> FastAPI:
    service = Service(memory)
    mcp, metrics = _McpEndpoint(service), Metrics(service)
    app = FastAPI(
        title="jitmem",
        version=__version__,
        lifespan=mcp.running,
        docs_url=None,  # FastAPI's pages load their scripts from another site.
        redoc_url=None,
        redirect_slashes=False,
    )
    app.include_router(_calls(service))
    app.include_router(_monitoring(BankProbe(memory), metrics))
    app.router.routes.append(Route(MCP_PATH, mcp, methods=["POST"]))
    for kind in (JitmemError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _answer_error)
    app.add_middleware(Gate, tokens=tokens, usual_namespace=usual_namespace)
    app.add_middleware(Measuring, metrics=metrics, paths=_PATHS)
    return app
