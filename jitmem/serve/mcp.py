"""A `Memory` as MCP tools."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from inspect import getdoc
from typing import Any

from mcp.server.lowlevel import Server
from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from jitmem.errors import JitmemError
from jitmem.library.importing.formats.values import unpacked
from jitmem.library.memory import Memory
from jitmem.serve.failures import Failure
from jitmem.serve.mcp_sdk import sdk_server
from jitmem.serve.messages import (
    FeedbackArguments,
    RecallArguments,
    Recalled,
    RecordArguments,
    Recorded,
    explained,
)
from jitmem.serve.service import Service

INSTRUCTIONS = (
    "Memory of earlier tasks. Call recall before you start a task, and record when you end one, "
    "with the id that recall gave. Call feedback if you learn later how a task turned out."
)
_SENT_AS_TEXT = ("steps", "metadata", "where")
"""Some clients send a list or an object as a string of JSON."""


@dataclass(frozen=True)
class _Tool:
    """A call of the service, with what describes it to a client."""

    run: Callable[[Any, str | None], Awaitable[BaseModel]]
    arguments: type[BaseModel]
    result: type[BaseModel]
    hints: dict[str, bool]


class MemoryTools:
    """The service as tools. None takes a namespace, so no text that a model reads can change it."""

    def __init__(self, service: Service) -> None:
        self._tools = {
            "recall": _Tool(service.recall, RecallArguments, Recalled, {"readOnlyHint": True}),
            "record": _Tool(service.record, RecordArguments, Recorded, {"destructiveHint": False}),
            "feedback": _Tool(service.feedback, FeedbackArguments, Recorded, {"idempotentHint": True}),
        }

    def described(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "description": getdoc(tool.arguments),
                "inputSchema": tool.arguments.model_json_schema(),
                "outputSchema": tool.result.model_json_schema(),
                "annotations": tool.hints,
            }
            for name, tool in self._tools.items()
        ]

    async def call(self, name: str, arguments: dict[str, Any], request: Request | None) -> dict[str, Any]:
        namespace = None if request is None else request.state.namespace
        try:
            result = await self._result(name, arguments, namespace)
        except Failure as failure:
            # Over stdio the client started the server, so it may read of the server's own troubles.
            is_owner = request is None and isinstance(failure.__cause__, JitmemError)
            message = str(failure.__cause__ if is_owner else failure)
            return {"content": [{"type": "text", "text": message}], "isError": True}
        text = {"type": "text", "text": result.model_dump_json(indent=2)}
        return {"content": [text], "structuredContent": result.model_dump(mode="json"), "isError": False}

    async def _result(self, name: str, arguments: dict[str, Any], namespace: str | None) -> BaseModel:
        tool = self._tools.get(name)
        if tool is None:
            raise Failure("not_found", f"There is no such tool. The tools are: {', '.join(self._tools)}.")
        given = {key: unpacked(value) if key in _SENT_AS_TEXT else value for key, value in arguments.items()}
        try:
            checked = tool.arguments.model_validate(given, strict=False)  # A model may write "true" or "3".
        except ValidationError as error:
            raise Failure("invalid", explained(error.errors())) from None
        return await tool.run(checked, namespace)


def build_server(memory: Memory) -> Server[Any]:
    """A server for stdio, on the memory's own namespace."""
    return sdk_server(MemoryTools(Service(memory)), INSTRUCTIONS)
