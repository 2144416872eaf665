"""smolagents: a RunResult or an agent's memory, and their steps, as objects or as dicts."""

import re
from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.formats.frameworks import chat
from jitmem.library.importing.formats.frameworks.chat import ChatMessage, Fields, fields_of, word
from jitmem.library.importing.formats.parts import text_of
from jitmem.library.importing.formats.values import keyed, plain, unpacked
from jitmem.types import NO_ACTION

_ADDITIONAL_ARGUMENTS = "\nYou have been provided with these additional arguments"
"""After this, smolagents prints the caller's own objects into the task."""
_CODE_BEGINS = re.compile(r"<code>|```")


def conversation_of(value: Any) -> list[Any] | None:
    fields = fields_of(value)
    is_ours = "token_usage" in fields or "system_prompt" in fields
    return fields["steps"] if is_ours and isinstance(fields.get("steps"), list) else None


def messages_of(item: Any) -> list[Any] | None:
    fields = fields_of(item)
    if "task" in fields and "task_images" in fields:
        task = word(fields, "task").partition(_ADDITIONAL_ARGUMENTS)[0]
        return [{"role": "user", "content": [task, *_marks(fields["task_images"])]}]
    if "plan" in fields and "model_output_message" in fields:
        return chat.replies([chat.thinking(fields["plan"])])
    if "step_number" in fields and "model_output_message" in fields:
        return _action(fields)
    if word(fields, "role") == "tool-response" and "raw" in fields:
        raise InputError("These messages are a prompt that smolagents wrote. Pass agent.memory instead.")
    return None


def _marks(images: Any) -> list[str]:
    return ["[image]"] * len(images or ())


def _action(step: Fields) -> list[ChatMessage]:
    said, reply = text_of(plain(step.get("model_output"))), fields_of(step["model_output_message"])
    if not reply and step.get("action_output"):  # The answer that is asked for once the steps have run out.
        return [{"role": "assistant", "content": step["action_output"]}]
    # The step lists its calls in the order of their results. If one failed, only the reply has them.
    calls = list(map(_call, step.get("tool_calls") or reply.get("tool_calls") or ()))
    if calls:
        messages = chat.replies([chat.thinking(_thought(said, word(step, "code_action"))), *calls])
    else:
        messages = chat.replies([chat.text(said or NO_ACTION)])
    messages.append(chat.result([word(step, "observations"), *_marks(step.get("observations_images"))]))
    if step.get("error"):
        messages.append(chat.result(word(fields_of(step["error"]), "message"), failed=True))
    return messages


def _call(call: Any) -> ChatMessage:
    outer = fields_of(call)
    function = fields_of(outer.get("function")) or outer
    return chat.call(function.get("name"), function.get("arguments"), outer.get("id"))


def _thought(said: str, code: str) -> str:
    """What the model said besides its code."""
    if code:
        structured = word(keyed(unpacked(said)), "thought")
        said = structured or _CODE_BEGINS.split(said, maxsplit=1)[0].replace(code, "")
    return said.strip().removeprefix("Thought:").strip()
