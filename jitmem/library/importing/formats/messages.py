"""Chat messages in OpenAI's, Anthropic's, ShareGPT's and tau2's forms, and lists of steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.formats.react import observed, read_reply, without_label
from jitmem.library.importing.formats.values import as_text, first, keyed, unpacked
from jitmem.types import Step

ROLE_KEYS = ("role", "from", "speaker", "sender", "author")
CONTENT_KEYS = ("content", "value", "text", "message", "body", "parts", "output")
ACTION_KEYS = ("action", "act", "command")
_OBSERVATION_KEYS = ("observation", "obs", "result", "output", "feedback")
_REASONING_KEYS = ("reasoning", "reasoning_content", "thought", "thinking")
_NAMES_OF_ROLES = {
    "system": "system developer",
    "user": "user human customer client",
    "assistant": "assistant gpt ai agent bot model chatgpt function_call tool_call",
    "tool": "tool function observation environment env function_call_output tool_result tool_response",
}
_ROLES = {name: role for role, names in _NAMES_OF_ROLES.items() for name in names.split()}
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
    calls: bool = False
    """Whether its text is tool calls."""


def _role(fields: dict[str, Any]) -> str | None:
    name = first(fields, ROLE_KEYS)
    if isinstance(name, str):
        return _ROLES.get(name.strip().lower(), name.strip().lower())
    kind = as_text(fields.get("type"))
    return "system" if kind == "reasoning" else _ROLES.get(kind)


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


def _call(call: Any) -> str:
    if not isinstance(call, dict):
        return as_text(call)
    fields = keyed(call.get("function")) or keyed(call)
    # Decoded and written again, so that no escape hides a name from redaction.
    return f"{fields.get('name')}({as_text(unpacked(first(fields, ('arguments', 'input', 'args'))))})"


def _blocks(content: Any) -> list[tuple[str, str]]:
    """Each part's kind (text, thinking, call or result) and its text."""
    if not isinstance(content, list):
        return [("text", as_text(content))]
    blocks = []
    for part in content:
        kind = as_text(keyed(part).get("type"))
        if kind.endswith("tool_use"):
            blocks.append(("call", _call(part)))
        elif kind.endswith("tool_result"):
            blocks.append(("result", "\n".join(text for _, text in _blocks(part.get("content")))))
        elif "thinking" in kind:
            blocks.append(("thinking", as_text(part.get("thinking"))))
        elif isinstance(part, dict) and "text" in part:
            blocks.append(("text", as_text(part["text"])))
        elif any(medium in kind for medium in ("image", "audio", "file", "document")):
            blocks.append(("text", f"[{kind}]"))
        else:
            blocks.append(("text", as_text(part)))
    return blocks


def _turn(message: Any) -> Turn | None:
    fields = _fields(message)
    role, blocks = _role(fields), _blocks(first(fields, CONTENT_KEYS))
    listed = unpacked(first(fields, ("tool_calls", "function_call"))) or []
    calls = [_call(call) for call in listed] if isinstance(listed, list) else [_call(listed)]
    if "arguments" in fields and role == "assistant":  # In the Responses API, a call is a message.
        calls.append(_call(fields))

    def joined(*kinds: str) -> str:
        return "\n".join(text for kind, text in blocks if kind in kinds and text).strip()

    # The agent never saw what tau2's customer did with tools of their own.
    hidden = fields.get("requestor") == "user" or (role == "user" and bool(calls))
    if role is None or hidden or as_text(fields.get("name")).startswith("example_"):
        return None
    if role != "assistant":
        is_result = any(kind == "result" for kind, _ in blocks)
        return Turn("tool" if is_result else role, joined("text", "result"))
    calls += [text for kind, text in blocks if kind == "call"]
    action, reasoning = read_reply(joined("text"))
    thoughts = [
        as_text(first(fields, _REASONING_KEYS)),
        joined("thinking"),
        reasoning,
        action if calls else "",
    ]
    return Turn(role, "\n".join(calls) or action, "\n".join(filter(None, thoughts)), bool(calls))


def read_turns(messages: Sequence[Any]) -> list[Turn]:
    for number, message in enumerate(messages, 1):
        if _role(_fields(message)) is None:
            raise InputError(f"Message {number} has no role. Give it one, such as user or assistant.")
    return [turn for turn in map(_turn, messages) if turn and (turn.text or turn.reasoning)]


def steps_of(turns: Sequence[Turn]) -> tuple[str, list[Step]]:
    """What came before the first action, and the steps."""
    opening: list[str] = []
    steps: list[Step] = []
    thoughts: list[str] = []
    for turn in turns:
        if turn.role == "system":
            continue
        if turn.role == "assistant":
            if turn.reasoning:
                thoughts.append(turn.reasoning)
            if turn.text:
                steps.append(Step(turn.text, "", "\n".join(thoughts)))
                thoughts = []
        elif steps:
            steps[-1] = observed(steps[-1], without_label(turn.text))
        else:
            opening.append(turn.text)
    return "\n".join(opening), steps


def read_steps(items: Sequence[Any]) -> tuple[Step, ...]:
    return require_steps([_step(number, item) for number, item in enumerate(items, 1)])


def _step(number: int, item: Any) -> Step:
    if is_step(item):
        fields = keyed(item)
        action = first(fields, ACTION_KEYS)
        reasoning = first(fields, _REASONING_KEYS) or read_reply(as_text(fields.get("response")))[1]
        text = _call(action) if "name" in keyed(action) and _has_arguments(action) else action
        if (arguments := first(fields, ("action_input", "tool_input", "arguments", "args"))) is not None:
            text = f"{as_text(text)}({as_text(unpacked(arguments))})"
        return Step(as_text(text), as_text(first(fields, _OBSERVATION_KEYS)), as_text(reasoning))
    if isinstance(item, list) and len(item) == 2:
        return Step(as_text(item[0]), as_text(item[1]))
    raise InputError(f"Step {number} cannot be read. {STEP_FORMS}")


def _has_arguments(action: dict[str, Any]) -> bool:
    return not keyed(action).keys().isdisjoint(("arguments", "input", "args"))


def require_steps(steps: Sequence[Step]) -> tuple[Step, ...]:
    if not any(step.action for step in steps):
        raise NoAction(f"It holds no action by the agent. {STEP_FORMS}")
    return tuple(steps)
