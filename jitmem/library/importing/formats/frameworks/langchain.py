"""LangChain's messages, and the state of a LangGraph graph or a LangChain agent that holds them."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

from jitmem.library.importing.formats.frameworks import chat
from jitmem.library.importing.formats.frameworks.chat import ChatMessage, Fields, fields_of, word
from jitmem.library.importing.formats.messages import ROLES
from jitmem.library.importing.formats.values import first

_SAID = ("text", "reasoning", "thinking")


@runtime_checkable
class _NamedTuple(Protocol):
    """Such as the StateSnapshot that `get_state` returns."""

    def _asdict(self) -> dict[str, Any]: ...


@runtime_checkable
class _HasStandardBlocks(Protocol):
    """A message of LangChain 1, which puts every provider's content in one form."""

    @property
    def content_blocks(self) -> list[Any]: ...


def conversation_of(value: Any) -> list[Any] | None:
    fields = value._asdict() if isinstance(value, _NamedTuple) else fields_of(value)
    if "interrupts" in fields:  # A StateSnapshot or a GraphOutput, around the state.
        fields = fields_of(first(fields, ("values", "value"))) or fields
    messages = fields.get("messages")
    return list(map(_spelt_out, messages)) if isinstance(messages, list | tuple) else None


def _spelt_out(message: Any) -> Any:
    """A state with no reducer keeps ("user", text) as it was given."""
    if isinstance(message, list | tuple) and len(message) == 2:
        return {"role": message[0], "content": message[1]}
    return message


def messages_of(item: Any) -> list[Any] | None:
    fields = fields_of(item)
    fields = fields_of(fields.get("data")) or fields  # As messages_to_dict writes it.
    if "additional_kwargs" not in fields or not word(fields, "type"):
        return None
    name = word(fields, "role") or word(fields, "type").removesuffix("MessageChunk").lower()
    role = ROLES.get(name, name)
    if role == "assistant":
        blocks = item.content_blocks if isinstance(item, _HasStandardBlocks) else fields.get("content")
        return chat.replies(_parts_of_reply(fields, blocks if isinstance(blocks, list) else [blocks]))
    content = chat.without_media(fields.get("content"))
    if role == "tool":
        return [chat.result(content, fields.get("tool_call_id"), failed=word(fields, "status") == "error")]
    return [{"role": role, "content": content}]


def _parts_of_reply(fields: Fields, blocks: Sequence[Any]) -> Iterator[ChatMessage]:
    extras = fields_of(fields["additional_kwargs"])
    parts = [part for part in map(_part, blocks) if part]
    if not any(word(part, "type") in ("reasoning", "thinking") for part in parts):
        yield chat.thinking(extras.get("reasoning_content"))
    yield from parts
    if extras.get("refusal"):
        yield chat.text(extras["refusal"])
    for name in ("tool_calls", "invalid_tool_calls"):
        for call in map(fields_of, fields.get(name) or ()):
            yield chat.call(call.get("name"), call.get("args"), call.get("id"))
    older_call = fields_of(extras.get("function_call"))
    if older_call and not fields.get("tool_calls"):  # Some providers fill in both.
        yield chat.call(older_call.get("name"), older_call.get("arguments"), None)


def _part(block: Any) -> ChatMessage | None:
    """Calls to the user's tools are left out here, since `tool_calls` has them again."""
    if isinstance(block, str):
        return chat.text(block)
    fields = fields_of(block)
    kind = word(fields, "type")
    if kind == "non_standard":
        return _part(fields.get("value"))
    if kind in _SAID:
        return dict(fields)
    if kind == "refusal":
        return chat.text(fields.get("refusal"))
    if kind == "server_tool_call":
        return chat.call(fields.get("name"), fields.get("args"), fields.get("id"))
    if kind == "server_tool_result":
        output = chat.without_media(fields.get("output"))
        return chat.result(output, fields.get("tool_call_id"), failed=word(fields, "status") == "error")
    return chat.text(f"[{kind}]") if chat.is_medium(fields) else None
