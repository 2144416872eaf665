"""What clients send and get back, over HTTP and MCP alike. They are shown these docstrings."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_K = 50
_FAULTS_SHOWN = 5

TaskText = Annotated[str, Field(description="What is to be done, in a sentence or two.")]
Steps = Annotated[
    list[Any],
    Field(
        description="What you did, in order: objects with an action and an observation, or chat messages.",
        json_schema_extra={
            "items": {
                "type": "object",
                "properties": {"action": {"type": "string"}, "observation": {"type": "string"}},
            }
        },
    ),
]
Score = Annotated[float | None, Field(ge=0, le=1, description="How well it went, from 0 to 1.")]


class Arguments(BaseModel):
    """A call's arguments. An unknown one is refused, since it may be a misspelt filter."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class RecallArguments(Arguments):
    """Get what earlier, similar tasks can tell you about this one. With none, the text is empty.

    If you get stuck, ask again with your steps so far, and with the first answer's id as `recall`.
    """

    task: TaskText
    steps: Steps = []
    opening: str = Field(default="", description="What you saw before your first step.")
    where: dict[str, Any] | None = Field(default=None, description="Use only records with this metadata.")
    k: int | None = Field(default=None, ge=1, le=MAX_K, description="How many records to use at most.")
    min_score: float | None = Field(
        default=None, ge=0, le=1, description="How close to the task a record must be, from 0 to 1."
    )
    recall: str | None = Field(default=None, description="When you ask again, the first answer's id.")


class RecordArguments(Arguments):
    """Store a finished task, with each action that you took and what came of it."""

    task: TaskText
    steps: Steps
    success: bool | None = Field(
        default=None,
        description="Whether the task was achieved. Omit it if you do not know yet.",
    )
    score: Score = None
    metadata: dict[str, Any] | None = Field(default=None, description="What `where` can pick the record by.")
    id: str | None = Field(default=None, description="An id of your own, which makes a retry harmless.")
    recall: str | None = Field(default=None, description="The id that recall gave for this task.")
    expire_after: float | None = Field(default=None, gt=0, description="Seconds until it is forgotten.")


class FeedbackArguments(Arguments):
    """Say how a recorded task turned out, or correct what was said before."""

    id: str = Field(description="The record's id.")
    success: bool | None = Field(default=None, description="Whether the task was achieved.")
    score: Score = None
    reason: str = Field(default="", description="Why.")


class Recalled(BaseModel):
    """A briefing, and the ids of the records that it was made from."""

    id: str
    status: Literal["ok", "empty", "held_out", "outage"]
    text: str
    sources: list[str]


class Recorded(BaseModel):
    """A stored record's id and verdict. While it waits for a verdict, success is null."""

    id: str
    success: bool | None
    score: float | None
    reason: str
    created_at: datetime | None


def explained(faults: Iterable[Mapping[str, Any]]) -> str:
    """pydantic's findings as sentences. Their values are left out, since they may be huge or private."""
    sentences = []
    for fault in list(faults)[:_FAULTS_SHOWN]:
        name = ".".join(map(str, fault["loc"]))[:100]
        if fault["type"] == "extra_forbidden":
            sentences.append(f"{name} is not a known argument. Correct it, or leave it out.")
        else:
            sentences.append(f"{name}: {fault['msg']}.")
    return " ".join(sentences)
