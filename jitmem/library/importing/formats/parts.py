"""The parts of a message: text, thinking, calls to tools and their results, as each provider spells them."""

import re
from typing import Any, Literal, NamedTuple

from jitmem.library.importing.formats.outcomes import meaning
from jitmem.library.importing.formats.values import as_text, first, keyed, unpacked
from jitmem.support.names import folded

NAMELESS = "unnamed_tool"
"""Stands for the name of a call that has none."""
ANSWER_KEYS = ("tool_use_id", "tool_call_id", "call_id")
_NAME_KEYS = ("name", "function", "function_name", "tool_name", "tool")
_CALLS = ("tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "function_response")
_MEDIA = ("image", "audio", "file", "document")
_SAYS_ERROR = re.compile(r"\s*error[: ]", re.IGNORECASE)


class Part(NamedTuple):
    """One part of a message."""

    kind: Literal["text", "thinking", "call", "result"]
    text: str
    call_id: str = ""
    """What ties a call and its result together, if the log says."""


def call_part(name: Any, arguments: Any, call_id: Any = None) -> Part:
    # Decoded and written again, so that no escape hides a name from redaction.
    return Part("call", f"{as_text(name) or NAMELESS}({as_text(unpacked(arguments))})", as_text(call_id))


def result_part(content: Any, call_id: Any, *, failed: bool) -> Part:
    text = text_of(content)
    if failed and not _SAYS_ERROR.match(text):
        text = f"Error: {text.strip() or 'the call failed.'}"
    return Part("result", text, as_text(call_id))


def text_of(content: Any) -> str:
    return "\n".join(part.text for part in read_parts(content))


def has_failed(result: dict[str, Any]) -> bool:
    """Whether a tool's result, with folded keys, is flagged as an error."""
    # LangChain's results have a status. In a table's rows, that may be the whole episode's.
    has_error_status = "tool_call_id" in result and result.get("status") == "error"
    return has_error_status or meaning(first(result, ("is_error", "error"))) == 1


def read_call(call: Any) -> Part:
    if not isinstance(call, dict):
        return Part("call", as_text(call))
    outer = keyed(call)
    fields = keyed(outer.get("function")) or outer
    if "name" not in fields:
        fields = keyed(unpacked(fields.get("value"))) or fields
    arguments = first(fields, ("arguments", "input", "args"))
    return call_part(first(fields, _NAME_KEYS), arguments, first(fields | outer, (*ANSWER_KEYS, "id")))


def _result(fields: dict[str, Any]) -> Part:
    content = first(fields, ("content", "response", "result", "output", "value"))
    return result_part(content, first(fields, (*ANSWER_KEYS, "id")), failed=has_failed(fields))


def _gemini_result(fields: dict[str, Any]) -> Part:
    """Gemini's results are objects, so a plain one is wrapped in a single key."""
    response = fields.get("response")
    wrapped = keyed(response)
    if len(wrapped) == 1 and wrapped.keys() <= {"output", "result", "error"}:
        [response] = wrapped.values()
    return result_part(as_text(response), fields.get("id"), failed=bool(wrapped.get("error")))


def _part(part: Any) -> Part:
    fields = keyed(part)
    kind = folded(as_text(fields.get("type"))[:100])
    if isinstance(fields.get("function_call"), dict):
        return read_call(fields["function_call"])
    if isinstance(fields.get("function_response"), dict):
        return _gemini_result(keyed(fields["function_response"]))
    if kind.endswith(_CALLS):
        return read_call(part)
    if kind.endswith(_RESULTS):
        return _result(fields)
    if "thinking" in kind or kind == "reasoning" or fields.get("thought") is True:
        keys = ("summary",) if fields.get("redacted") else (kind, "thinking", "text", "value", "content")
        return Part("thinking", text_of(first(fields, (*keys, "summary"))))
    if inline := keyed(fields.get("inline_data")):
        return Part("text", f"[{as_text(inline.get('mime_type')) or 'file'}]")
    if isinstance(part, dict) and "text" in part:
        return Part("text", as_text(part["text"]))
    if kind == "text":
        return Part("text", as_text(first(fields, ("text", "value", "content"))))
    if kind == "blob" or any(medium in kind for medium in _MEDIA):
        return Part("text", f"[{as_text(fields['type'])}]")
    return Part("text", as_text(part))


def read_parts(content: Any) -> list[Part]:
    return list(map(_part, content)) if isinstance(content, list) else [Part("text", as_text(content))]
