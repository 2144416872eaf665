"""Chat messages in OpenAI's, Anthropic's, ShareGPT's and tau2's forms, and lists of steps."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.formats.parts import (
    ANSWER_KEYS,
    NAMELESS,
    Part,
    has_failed,
    read_call,
    read_parts,
    result_part,
)
from jitmem.library.importing.formats.react import read_reply
from jitmem.library.importing.formats.values import as_text, first, keyed, unpacked
from jitmem.types import Step

ROLE_KEYS = ("role", "from", "speaker", "sender", "author")
CONTENT_KEYS = ("content", "value", "text", "message", "body", "parts", "output")
ACTION_KEYS = ("action", "act", "command")
_OBSERVATION_KEYS = ("observation", "obs", "result", "output", "feedback")
_NOT_WHAT_FOLLOWED = ("prev", "pre_", "last", "init", "current", "expected", "gold", "has_")
_REASONING_KEYS = ("reasoning", "reasoning_content", "thought", "thinking")
_NAMES_OF_ROLES = {
    "system": "system developer",
    "user": "user human customer client",
    "assistant": "assistant gpt ai agent bot model chatgpt function_call tool_call",
    "tool": "tool function observation environment env function_call_output tool_result tool_response",
}
_THINKING_MARK = "[thinking]"
ROLES = {name: role for role, names in _NAMES_OF_ROLES.items() for name in names.split()}
STEP_FORMS = (
    'Give (action, observation) pairs, or chat messages such as {"role": "assistant", "content": ...}.'
)


class NoAction(InputError):
    """The steps can be read, but the agent did nothing in them."""


@dataclass(frozen=True)
class Turn:
    """A chat message, reduced to what all the forms have in common."""

    role: str
    """system, user, assistant or tool; or else the log's own word."""
    text: str
    reasoning: str = ""
    calls: tuple[Part, ...] = field(default=(), compare=False)
    """The calls that its text is made of, if it is tool calls."""
    results: tuple[Part, ...] = field(default=(), compare=False)
    """The parts that its text is made of, if it holds the results of calls."""


def _role(fields: dict[str, Any]) -> str | None:
    name = first(fields, ROLE_KEYS)
    if isinstance(name, str):
        word = unicodedata.normalize("NFKC", name).strip().rstrip(".:").lower()
        return ROLES.get(word, word)
    kind = as_text(fields.get("type"))
    return "system" if kind == "reasoning" else ROLES.get(kind)


def _fields(message: Any) -> dict[str, Any]:
    """Some logs wrap each message in an event."""
    fields = keyed(message)
    inner = keyed(first(fields, ("message", "data")))
    return fields | inner if "content" in inner else fields


def is_message(value: Any) -> bool:
    fields = _fields(value)
    keys = (*CONTENT_KEYS, "tool_calls", "function_call", "arguments")
    return _role(fields) is not None and any(key in fields for key in keys)


def is_step(value: Any) -> bool:
    return any(key in keyed(value) for key in ACTION_KEYS)


def _joined(parts: Sequence[Part], *kinds: str) -> str:
    return "\n".join(part.text for part in parts if part.kind in kinds and part.text).strip()


def _observation(role: str, fields: dict[str, Any], parts: Sequence[Part]) -> Turn:
    """A turn that is not the agent's."""
    text = _joined(parts, "text", "call", "result")
    if any(part.kind == "result" for part in parts):
        return Turn("tool", text, results=tuple(part for part in parts if part.kind in ("text", "result")))
    if role != "tool":
        return Turn(role, text)
    # Only in tau2, whose messages have a requestor, is a result's own id that of its call.
    call_id = first(fields, ("id",) if "requestor" in fields else ANSWER_KEYS)
    result = result_part(text, call_id, failed=has_failed(fields))
    return Turn(role, result.text, results=(result,))


def _turn(message: Any) -> Turn | None:
    fields = _fields(message)
    role, parts = _role(fields), read_parts(first(fields, CONTENT_KEYS))
    listed = unpacked(first(fields, ("tool_calls", "function_call"))) or []
    calls = list(map(read_call, listed if isinstance(listed, list) else [listed]))
    if "arguments" in fields and role == "assistant":  # In the Responses API, a call is a message.
        calls.append(read_call(fields))
    # The agent never saw what tau2's customer did with tools of their own.
    hidden = fields.get("requestor") == "user" or (role == "user" and bool(calls))
    # The name of a call or of a result is its tool's.
    speaker = "" if role == "tool" or "arguments" in fields else as_text(fields.get("name"))
    is_example = fields.get("is_demo") is True or speaker.startswith("example_")
    if role is None or hidden or is_example:
        return None
    if role != "assistant":
        return _observation(role, fields, parts)
    calls += [part for part in parts if part.kind == "call"]
    action, reasoning = read_reply(_joined(parts, "text"))
    thoughts = [
        as_text(first(fields, _REASONING_KEYS)),
        _joined(parts, "thinking"),
        reasoning,
        action if calls else "",
    ]
    text = "\n".join(call.text for call in calls) or action
    return Turn(role, text, "\n".join(filter(None, thoughts)), tuple(calls))


def read_turns(messages: Sequence[Any]) -> list[Turn]:
    for number, message in enumerate(messages, 1):
        if _role(_fields(message)) is None:
            raise InputError(f"Message {number} has no role. Give it one, such as user or assistant.")
    turns = [turn for turn in map(_turn, messages) if turn and (turn.text or turn.reasoning)]
    for index, (turn, following) in enumerate(pairwise(turns)):
        mark, thought = turn.text[: len(_THINKING_MARK)], turn.text[len(_THINKING_MARK) :]
        if turn.role == following.role == "assistant" and mark.lower() == _THINKING_MARK:
            turns[index] = Turn("assistant", "", f"{turn.reasoning}\n{thought.strip()}".strip())
    return turns


def read_steps(items: Sequence[Any]) -> tuple[Step, ...]:
    return require_steps([_step(number, item) for number, item in enumerate(items, 1)])


def _step(number: int, item: Any) -> Step:
    if is_step(item):
        fields = keyed(item)
        action = first(fields, ACTION_KEYS)
        reasoning = first(fields, _REASONING_KEYS) or read_reply(as_text(fields.get("response")))[1]
        text = read_call(action).text if "name" in keyed(action) and _has_arguments(action) else action
        if (arguments := first(fields, ("action_input", "tool_input", "arguments", "args"))) is not None:
            text = f"{as_text(text) or NAMELESS}({as_text(unpacked(arguments))})"
        return Step(as_text(text), _observation_of_step(fields), as_text(reasoning))
    if isinstance(item, list) and len(item) == 2:
        return Step(as_text(item[0]), as_text(item[1]))
    raise InputError(f"Step {number} cannot be read. {STEP_FORMS}")


def _observation_of_step(fields: dict[str, Any]) -> str:
    """With none of the usual keys, a single one such as `next_observation` will do."""
    if not fields.keys().isdisjoint(_OBSERVATION_KEYS):
        return as_text(first(fields, _OBSERVATION_KEYS))
    keys = [key for key in fields if key.endswith("_observation") and not key.startswith(_NOT_WHAT_FOLLOWED)]
    return as_text(fields[keys[0]]) if len(keys) == 1 else ""


def _has_arguments(action: dict[str, Any]) -> bool:
    return not keyed(action).keys().isdisjoint(("arguments", "input", "args"))


def require_steps(steps: Sequence[Step]) -> tuple[Step, ...]:
    if not any(step.action for step in steps):
        raise NoAction(f"It holds no action by the agent. {STEP_FORMS}")
    return tuple(steps)
