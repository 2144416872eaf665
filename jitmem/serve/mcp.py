"""A `Memory` as two MCP tools."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from jitmem import __version__
from jitmem.errors import JitmemError
from jitmem.library.memory import Memory

_INSTRUCTIONS = "Memory of earlier tasks. Call recall before you start a task, and record when you end one."
TaskText = Annotated[str, Field(description="What is to be done, in a sentence or two.")]
Steps = Annotated[
    list[Any],
    Field(
        description="What you did, in order.",
        json_schema_extra={
            "items": {
                "type": "object",
                "properties": {"action": {"type": "string"}, "observation": {"type": "string"}},
            }
        },
    ),
]
Success = Annotated[
    bool | None, Field(description="Whether the task was achieved. Omit it to ask the judge.")
]


class Recalled(BaseModel):
    """A briefing, and the ids of the records that it was made from."""

    text: str
    sources: list[str]


class Recorded(BaseModel):
    """A stored record's id and verdict. While it waits for a verdict, success is null."""

    id: str
    success: bool | None
    reason: str


@contextmanager
def _told_to_the_client() -> Iterator[None]:
    try:
        yield
    except JitmemError as error:
        raise ToolError(str(error)) from None


def build_server(memory: Memory) -> MCPServer:
    server = MCPServer("jitmem", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def recall(task: TaskText, steps: Steps = []) -> Recalled:  # noqa: B006  # It is never changed.
        """Get what earlier, similar tasks can tell you about this one. With none, the text is empty.

        If you get stuck, ask again with your steps so far.
        """
        with _told_to_the_client():
            payload = await memory.arecall(task, steps)
        return Recalled(text=payload.text, sources=list(payload.sources))

    @server.tool(annotations=ToolAnnotations(destructive_hint=False))
    async def record(
        task: TaskText, steps: Steps, success: Success = None, metadata: dict[str, Any] | None = None
    ) -> Recorded:
        """Store a finished task, with each action that you took and what came of it."""
        with _told_to_the_client():
            stored = await memory.arecord(task, steps, success, metadata=metadata)
        return Recorded(id=stored.id, success=stored.success, reason=stored.reason)

    return server
