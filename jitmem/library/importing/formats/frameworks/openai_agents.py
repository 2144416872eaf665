"""The OpenAI Agents SDK: a run's result, and the items of the Responses API that it is made of."""

from typing import Any, Protocol, runtime_checkable

from jitmem.library.importing.formats.frameworks import chat
from jitmem.library.importing.formats.frameworks.chat import ChatMessage, Fields, fields_of, word
from jitmem.library.importing.formats.parts import ANSWER_KEYS, has_failed
from jitmem.library.importing.formats.values import first

_ARGUMENTS_OF_CALLS = {
    "apply_patch_call": ("operation",),
    "code_interpreter_call": ("code",),
    "computer_call": ("action", "actions"),
    "custom_tool_call": ("input",),
    "file_search_call": ("queries",),
    "image_generation_call": ("revised_prompt",),
    "local_shell_call": ("action",),
    "mcp_call": ("arguments",),
    "program": ("code",),
    "shell_call": ("action",),
    "web_search_call": ("action",),
}
_RESULTS = {f"{kind}_output" for kind in ("function_call", *_ARGUMENTS_OF_CALLS)}
_BOOKKEEPING = {
    *("compaction", "item_reference", "mcp_list_tools", "tool_search_call", "tool_search_output"),
    *("mcp_approval_request", "mcp_approval_response", "tool_approval_item"),
}
_TOOL_RAISED = "An error occurred while running the tool"
"""The SDK has no flag for a failed function. It tells the model in these words."""


@runtime_checkable
class _Result(Protocol):
    """A RunResult or a RunResultStreaming."""

    def to_input_list(self) -> list[Any]: ...


def conversation_of(value: Any) -> list[Any] | None:
    if isinstance(value, _Result):
        return value.to_input_list()
    fields = fields_of(value)
    if "input" in fields and "new_items" in fields:  # The run_data of an error such as MaxTurnsExceeded.
        given = fields["input"]
        opening = [{"role": "user", "content": given}] if isinstance(given, str) else given
        return [*opening, *fields["new_items"]]
    return None


def messages_of(item: Any) -> list[Any] | None:
    fields = fields_of(item)
    kind = word(fields, "type")
    if kind in _BOOKKEEPING:
        return []
    if "raw_item" in fields:  # One of new_items, which also holds its agent.
        messages = messages_of(fields["raw_item"])
        return [fields["raw_item"]] if messages is None else messages
    if kind == "reasoning" and "summary" in fields:
        return chat.replies([chat.thinking(fields.get("content") or fields["summary"])])
    if kind in _ARGUMENTS_OF_CALLS:
        return _call_messages(kind, fields)
    if kind in _RESULTS:
        return [_result(fields)]
    if (kind == "message" or isinstance(item, dict)) and "role" in fields:
        content = fields.get("content")
        return [{**fields, "content": _readable(content)}] if isinstance(content, list) else None
    return None


def _readable(content: Any) -> Any:
    return list(map(_part, chat.without_media(content))) if isinstance(content, list) else content


def _part(part: Any) -> Any:
    """Two kinds of part keep their text under the name of their kind."""
    fields = fields_of(part)
    kind = word(fields, "type")
    return chat.text(fields[kind]) if kind in ("refusal", "logs") and kind in fields else part


def _call_messages(kind: str, fields: Fields) -> list[ChatMessage]:
    """A call to one of OpenAI's own tools. Those that run at OpenAI carry their result."""
    call_id = first(fields, ("call_id", "id"))
    name = fields.get("name") or kind.removesuffix("_call")
    parts = [chat.call(name, first(fields, _ARGUMENTS_OF_CALLS[kind]), call_id)]
    failed = bool(fields.get("error")) or word(fields, "status") == "failed"
    if kind == "image_generation_call" and not failed:
        parts.append(chat.result("[image]", call_id))
    elif (outcome := first(fields, ("error", "output", "outputs", "results"))) or failed:
        content = first(fields_of(outcome), ("message", "content")) or outcome  # An error may be an object.
        parts.append(chat.result(_readable(content), call_id, failed=failed))
    return chat.replies(parts)


def _result(fields: Fields) -> ChatMessage:
    output = first(fields, ("output", "result", "content"))
    if chat.is_medium(fields_of(output)):
        output = [output]
    raised = isinstance(output, str) and output.startswith(_TOOL_RAISED)
    failed = raised or word(fields, "status") == "failed" or has_failed(dict(fields))
    return chat.result(chat.without_media(output), first(fields, (*ANSWER_KEYS, "id")), failed=failed)
