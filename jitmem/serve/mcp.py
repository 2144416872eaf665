"""A `Memory` as MCP tools."""

from inspect import getdoc
from typing import Any

from mcp.server.lowlevel import Server
from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from jitmem.errors import InputError, JitmemError
from jitmem.library.importing.formats.values import unpacked
from jitmem.library.memory import Memory
from jitmem.serve.mcp_sdk import sdk_server
from jitmem.serve.messages import RecallArguments, Recalled, RecordArguments, Recorded

_INSTRUCTIONS = "Memory of earlier tasks. Call recall before you start a task, and record when you end one."
_TOOLS: dict[str, tuple[type[BaseModel], type[BaseModel], dict[str, bool]]] = {
    "recall": (RecallArguments, Recalled, {"readOnlyHint": True}),
    "record": (RecordArguments, Recorded, {"destructiveHint": False}),
}
_SENT_AS_TEXT = ("steps", "metadata")
"""Some clients send a list or an object as a string of JSON."""


class _MemoryTools:
    """Checks a tool's arguments, and calls the memory."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def described(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "description": getdoc(arguments),
                "inputSchema": arguments.model_json_schema(),
                "outputSchema": result.model_json_schema(),
                "annotations": hints,
            }
            for name, (arguments, result, hints) in _TOOLS.items()
        ]

    async def call(self, name: str, arguments: dict[str, Any], request: Request | None) -> dict[str, Any]:
        try:
            result = await self._result(name, arguments)
        except (JitmemError, ValidationError) as error:
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}
        text = {"type": "text", "text": result.model_dump_json(indent=2)}
        return {"content": [text], "structuredContent": result.model_dump(mode="json"), "isError": False}

    async def _result(self, name: str, arguments: dict[str, Any]) -> BaseModel:
        given = {key: unpacked(value) if key in _SENT_AS_TEXT else value for key, value in arguments.items()}
        if name == "recall":
            asked = RecallArguments.model_validate(given, strict=False)
            briefing = await self._memory.arecall(asked.task, asked.steps)
            return Recalled(text=briefing.text, sources=list(briefing.sources))
        if name == "record":
            done = RecordArguments.model_validate(given, strict=False)
            stored = await self._memory.arecord(done.task, done.steps, done.success, metadata=done.metadata)
            return Recorded(id=stored.id, success=stored.success, reason=stored.reason)
        raise InputError(f"There is no such tool. The tools are: {', '.join(_TOOLS)}.")


def build_server(memory: Memory) -> Server[Any]:
    return sdk_server(_MemoryTools(memory), _INSTRUCTIONS)
