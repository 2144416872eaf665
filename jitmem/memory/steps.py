"""Reading the steps that a user's agent hands to `Memory.record`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jitmem.errors import InputError
from jitmem.models.thinking import split_thinking
from jitmem.support.files import storable
from jitmem.types import Step

_FORMS = 'Give (action, observation) pairs, or chat messages such as {"role": "assistant", "content": ...}.'


def read_steps(task: str, items: Iterable[Any]) -> tuple[str, tuple[Step, ...]]:
    """Return what came before the first action, and the steps."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InputError(f"steps is a {type(items).__name__}, not a list. {_FORMS}")
    # The OpenAI and Anthropic SDKs hand out pydantic models.
    listed = [item.model_dump() if hasattr(item, "model_dump") else item for item in items]
    if listed and all(isinstance(item, Mapping) and "role" in item for item in listed):
        opening, steps = _from_messages(task, listed)
    else:
        opening, steps = "", [_from_pair(number, item) for number, item in enumerate(listed, 1)]
    if not steps:
        raise InputError(f"steps holds no action by the agent. {_FORMS}")
    clean = (Step(storable(it.action), storable(it.observation), storable(it.reasoning)) for it in steps)
    return storable(opening), tuple(clean)


def _from_pair(number: int, item: Any) -> Step:
    if isinstance(item, Step):
        return item
    if isinstance(item, Mapping) and "action" in item:
        return Step(_text(item["action"]), _text(item.get("observation")), _text(item.get("reasoning")))
    if isinstance(item, Sequence) and not isinstance(item, str | bytes) and len(item) == 2:
        return Step(_text(item[0]), _text(item[1]))
    raise InputError(f"Step {number} cannot be read. {_FORMS}")


def _from_messages(task: str, messages: Sequence[Mapping[str, Any]]) -> tuple[str, list[Step]]:
    opening: list[str] = []
    steps: list[Step] = []
    for message in messages:
        role, text = str(message["role"]).lower(), _content(message.get("content"))
        if role == "assistant":
            text, thinking = split_thinking(text)
            functions = [call.get("function") or call for call in message.get("tool_calls") or ()]
            calls = [f"{it.get('name')}({_text(it.get('arguments'))})" for it in functions]
            reasoning = _text(message.get("reasoning") or message.get("reasoning_content")) or thinking
            steps.append(Step("\n".join(filter(None, [text, *calls])), "", reasoning))
        elif role in ("system", "developer"):
            continue
        elif steps:
            steps[-1] = replace(steps[-1], observation=f"{steps[-1].observation}\n{text}".strip())
        elif text.strip() != task.strip():
            opening.append(text)
    return "\n".join(opening), steps


def _content(content: Any) -> str:
    if not isinstance(content, list):
        return _text(content)
    texts = []
    for part in content:
        if not isinstance(part, Mapping):
            texts.append(_text(part))
        elif part.get("type") == "tool_use":
            texts.append(f"{part.get('name')}({_text(part.get('input'))})")
        else:
            texts.append(_content(part.get("text") or part.get("content")))
    return "\n".join(filter(None, texts))


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)
