"""What the request and reply bodies of all providers have in common."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from jitmem.types import Request


def without_nulls(body: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in body.items() if value is not None}


def count(fields: Mapping[str, Any], name: str) -> int | None:
    return int(fields[name]) if isinstance(fields.get(name), int | float) else None


def object_schema(**properties: Mapping[str, Any]) -> dict[str, Any]:
    """In the shape that OpenAI's strict mode demands."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def choice_prefix(request: Request) -> str:
    """A choice that continues a line starts with a space, as its first token would."""
    last = request.messages[-1]
    return " " if last.role == "assistant" and last.content[-1:].strip() else ""


def choice_schema(choices: Sequence[str]) -> dict[str, Any]:
    """A hosted API constrains a reply only through a schema."""
    return object_schema(choice={"type": "string", "enum": list(choices)})


def chosen(request: Request, text: str) -> str:
    """Unwrap an answer to `choice_schema`."""
    try:
        return str(json.loads(text)["choice"]) if request.choices and text.startswith("{") else text
    except (ValueError, KeyError):
        return text
