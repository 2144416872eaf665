"""A model that gives set replies in turn, over OpenAI's chat API or its Responses API."""

import json
from dataclasses import dataclass
from itertools import count

from tests.support.server import completion

KEY = "sk-never-in-a-bank"
_CALL_IDS = count()


@dataclass
class Says:
    """One reply. Each call is (name, arguments), and arguments that are text are sent as they are."""

    text: str = ""
    calls: tuple = ()
    thought: str = ""
    items: tuple = ()
    """Further items of the Responses API, which come before the text."""


def calls(*calls, thought=""):
    return Says(calls=calls, thought=thought)


def _functions(reply):
    """Ids fall, so that sorting by id does not give the order of the calls."""
    for name, arguments in reply.calls:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        yield f"call_{999_999 - next(_CALL_IDS)}", {"name": name, "arguments": text}


def _chat(reply):
    message = {"reasoning_content": reply.thought} if reply.thought else {}
    if reply.calls:
        message["tool_calls"] = [
            {"id": id_, "type": "function", "function": function} for id_, function in _functions(reply)
        ]
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
    _, body, _ = completion(reply.text, "tool_calls" if reply.calls else "stop", usage, **message)
    body["choices"][0]["index"] = 0
    return body | {"id": "c", "object": "chat.completion", "created": 1, "model": "m"}


def _response(reply):
    items = []
    if reply.thought:
        summary = [{"type": "summary_text", "text": reply.thought}]
        items.append({"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": "OPAQUE"})
    items += reply.items
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        message = {"type": "message", "role": "assistant", "status": "completed", "content": content}
        items.append(message | {"id": f"msg_{next(_CALL_IDS)}"})
    for id_, function in _functions(reply):
        items.append({"type": "function_call", "id": f"fc_{id_}", "call_id": id_, **function})
    usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    body = {"object": "response", "status": "completed", "created_at": 1, "model": "m", "usage": usage}
    return body | {"id": f"resp_{next(_CALL_IDS)}", "output": items}


def in_turn(*replies):
    """A script for the loopback server. A reply may be plain text."""
    left = [Says(reply) if isinstance(reply, str) else reply for reply in replies]

    def script(body):
        if not left:
            return 400, {"error": {"message": "The script has no more replies."}}, {}
        return 200, (_response if "input" in body else _chat)(left.pop(0)), {}

    return script
