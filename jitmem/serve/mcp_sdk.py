"""The one place that knows how versions 1 and 2 of the MCP SDK differ. Agent frameworks pin either."""

import sys
from contextlib import redirect_stdout
from typing import Any, Protocol

from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.types import CallToolResult, ListToolsResult
from starlette.requests import Request

from jitmem import __version__


class Tools(Protocol):
    """Tools, in the protocol's own JSON, which both versions read. Over stdio, `request` is None."""

    def described(self) -> list[dict[str, Any]]: ...

    async def call(self, name: str, arguments: dict[str, Any], request: Request | None) -> dict[str, Any]: ...


def sdk_server(tools: Tools, instructions: str) -> Server[Any]:
    is_version_1 = hasattr(Server, "call_tool")
    return _version_1(tools, instructions) if is_version_1 else _version_2(tools, instructions)


def _version_1(tools: Tools, instructions: str) -> Server[Any]:
    server: Any = Server("jitmem", version=__version__, instructions=instructions)

    async def list_tools() -> list[Any]:
        return ListToolsResult.model_validate({"tools": tools.described()}).tools

    async def call_tool(name: str, arguments: dict[str, Any]) -> CallToolResult:
        result = await tools.call(name, arguments, server.request_context.request)
        return CallToolResult.model_validate(result)

    server.list_tools()(list_tools)
    server.call_tool(validate_input=False)(call_tool)
    return server  # type: ignore[no-any-return]


def _version_2(tools: Tools, instructions: str) -> Server[Any]:
    async def list_tools(context: Any, parameters: Any) -> ListToolsResult:
        return ListToolsResult.model_validate({"tools": tools.described()})

    async def call_tool(context: Any, parameters: Any) -> CallToolResult:
        result = await tools.call(parameters.name, parameters.arguments or {}, context.request)
        return CallToolResult.model_validate(result)

    return Server(
        "jitmem",
        version=__version__,
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        with redirect_stdout(sys.stderr):  # Version 1 would let a user's print into the protocol.
            await server.run(incoming, outgoing, server.create_initialization_options())
