"""What the frameworks' readers share: looking into an object, and the chat messages that they write."""

from collections.abc import Iterable, Mapping
from typing import Any

Fields = Mapping[str, Any]
ChatMessage = dict[str, Any]

_MEDIA = (
    *("image", "image_url", "input_image", "computer_screenshot", "video", "video_url", "media"),
    *("audio", "input_audio", "file", "input_file", "document"),
)


def fields_of(value: Any) -> Fields:
    """A mapping, or an object's attributes. Nothing is copied."""
    if isinstance(value, Mapping):
        return value
    return vars(value) if hasattr(value, "__dict__") else {}


def word(fields: Fields, name: str) -> str:
    """A field that names a kind of thing, or "" if it holds anything but text."""
    value = fields.get(name)
    return value if isinstance(value, str) else ""


def text(said: Any) -> ChatMessage:
    return {"type": "text", "text": said}


def thinking(thought: Any) -> ChatMessage:
    return {"type": "thinking", "thinking": thought}


def call(name: Any, arguments: Any, call_id: Any) -> ChatMessage:
    return {"type": "tool_use", "name": name, "input": arguments, "id": call_id}


def result(content: Any, call_id: Any = None, *, failed: bool = False) -> ChatMessage:
    return {"role": "tool", "content": content, "tool_call_id": call_id, "is_error": failed}


def replies(parts: Iterable[ChatMessage]) -> list[ChatMessage]:
    """One reply's parts as messages. The result of a tool that the provider ran splits it in two."""
    messages: list[ChatMessage] = []
    for part in parts:
        if part.get("role") == "tool":
            messages.append(part)
        elif messages and messages[-1]["role"] == "assistant":
            messages[-1]["content"].append(part)
        else:
            messages.append({"role": "assistant", "content": [part]})
    return messages


def is_medium(part: Fields) -> bool:
    return word(part, "type") in _MEDIA and "text" not in part


def without_media(content: Any) -> Any:
    """A message's content with a mark for each image or file, whose data could pass the limit on size."""
    if not isinstance(content, list):
        return content
    return [text(f"[{fields_of(part)['type']}]") if is_medium(fields_of(part)) else part for part in content]
