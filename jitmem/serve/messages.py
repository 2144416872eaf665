"""What clients send and get back. The docstrings and descriptions are shown to them."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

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


class Arguments(BaseModel):
    """A call's arguments. An unknown one is refused, since it may be a misspelt filter."""

    model_config = ConfigDict(extra="forbid", strict=True)


class RecallArguments(Arguments):
    """Get what earlier, similar tasks can tell you about this one. With none, the text is empty.

    If you get stuck, ask again with your steps so far.
    """

    task: TaskText
    steps: Steps = []


class RecordArguments(Arguments):
    """Store a finished task, with each action that you took and what came of it."""

    task: TaskText
    steps: Steps
    success: bool | None = Field(None, description="Whether the task was achieved. Omit it to ask the judge.")
    metadata: dict[str, Any] | None = None


class Recalled(BaseModel):
    """A briefing, and the ids of the records that it was made from."""

    text: str
    sources: list[str]


class Recorded(BaseModel):
    """A stored record's id and verdict. While it waits for a verdict, success is null."""

    id: str
    success: bool | None
    reason: str
