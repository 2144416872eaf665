"""pydantic-ai: a run's result, and its requests and responses."""

from typing import Any, Protocol, runtime_checkable

from jitmem.errors import InputError
from jitmem.library.importing.formats.frameworks import chat
from jitmem.library.importing.formats.frameworks.chat import ChatMessage, Fields, fields_of, word
from jitmem.library.importing.formats.values import MAX_DEPTH, TOO_DEEP, as_text, plain

_FILES = ("binary", "uploaded-file", "image-url", "audio-url", "video-url", "document-url")
_RETRIES = ("retry-prompt", "retry-feedback")
_FAILED = ("failed", "retried")


@runtime_checkable
class _Result(Protocol):
    """An AgentRunResult, a StreamedRunResult or an AgentRun."""

    def all_messages(self) -> list[Any]: ...


def conversation_of(value: Any) -> list[Any] | None:
    return value.all_messages() if isinstance(value, _Result) else None


def messages_of(item: Any) -> list[Any] | None:
    fields = fields_of(item)
    kind = word(fields, "kind")
    if kind not in ("request", "response") or not isinstance(fields.get("parts"), list | tuple):
        return None
    read = _of_response if kind == "response" else _of_request
    parts = [part for part in map(read, map(fields_of, fields["parts"])) if part]
    return chat.replies(parts) if kind == "response" else parts


def _of_request(part: Fields) -> ChatMessage | None:
    """The other kinds of part are instructions and bookkeeping."""
    kind, content = word(part, "part_kind"), part.get("content")
    if kind == "user-prompt":
        pieces = content if isinstance(content, list | tuple) else [content]
        return {"role": "user", "content": list(map(_of_prompt, pieces))}
    if kind == "speech":
        return {"role": "user", "content": part.get("transcript") or "[audio]"}
    return _result(part) if kind == "tool-return" or kind in _RETRIES else None


def _of_prompt(piece: Any) -> str:
    return piece if isinstance(piece, str) else _mark(piece) or word(fields_of(piece), "content")


def _of_response(part: Fields) -> ChatMessage | None:
    match word(part, "part_kind"):
        case "text":
            return chat.text(part.get("content"))
        case "thinking":
            return chat.thinking(part.get("content"))
        case "tool-call" | "builtin-tool-call":
            return chat.call(part.get("tool_name"), part.get("args"), part.get("tool_call_id"))
        case "builtin-tool-return":
            return _result(part)
        case "file":
            return chat.text(_mark(part.get("content")))
        case "speech":
            return chat.text(part.get("transcript") or "[audio]")
    return None


def _result(part: Fields) -> ChatMessage:
    failed = word(part, "part_kind") in _RETRIES or word(part, "outcome") in _FAILED
    # As JSON, which is what the model saw. Left as a list, it would be taken for the parts of a message.
    content = as_text(plain(_without_files(part.get("content"), depth=0)))
    return chat.result(content, part.get("tool_call_id"), failed=failed)


def _mark(value: Any) -> str:
    """What stands for an image or another file, or "" if the value is none."""
    fields = fields_of(value)
    kind = word(fields, "kind")
    if kind not in _FILES or fields.keys().isdisjoint(("media_type", "_media_type")):
        return ""
    return f"[{word(fields, 'media_type') or kind}]"


def _without_files(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise InputError(TOO_DEEP)
    if mark := _mark(value):
        return mark
    if isinstance(value, dict):
        return {key: _without_files(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_files(item, depth + 1) for item in value]
    return value
