"""How OpenAI-compatible servers differ, and the bodies that go to and come from them."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jitmem.config import ModelSettings, merge
from jitmem.models.thinking import split_thinking
from jitmem.types import Message, Reply, Request, ToolCall, Usage


@dataclass(frozen=True)
class Provider:
    key_variable: str
    url: str | None = None
    """Set for a hosted API, which takes none of the open servers' extra fields."""


PROVIDERS = {
    "openai": Provider("OPENAI_API_KEY", "https://api.openai.com/v1"),
    "gemini": Provider("GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai"),
    "vllm": Provider("VLLM_API_KEY"),
    "llamacpp": Provider("LLAMA_API_KEY"),
}


def is_hosted(provider: str) -> bool:
    return provider in PROVIDERS and PROVIDERS[provider].url is not None


def address(settings: ModelSettings) -> str | None:
    if settings.provider not in PROVIDERS:
        return None
    from_environment = os.environ.get("OPENAI_BASE_URL") if settings.provider == "openai" else None
    return settings.base_url or from_environment or PROVIDERS[settings.provider].url


def parameters(settings: ModelSettings) -> dict[str, Any]:
    """The fields that go with every request of a role. Run manifests record them."""
    body: dict[str, Any] = {"model": settings.name, "max_completion_tokens": settings.max_tokens}
    if settings.provider == "llamacpp":
        # It would otherwise apply filters of its own, which no setting shows.
        body |= {"top_p": 1.0, "top_k": 0, "min_p": 0.0}
    for name in ("temperature", "top_p", "top_k", "reasoning_effort"):
        if getattr(settings, name) is not None:
            body[name] = getattr(settings, name)
    if not is_hosted(settings.provider):
        body["chat_template_kwargs"] = {"enable_thinking": bool(settings.thinking)}
    return _without_nulls(merge(body, settings.extra_body))


def _without_nulls(body: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in body.items() if value is not None}


def request_body(settings: ModelSettings, request: Request, *, schemas: bool) -> dict[str, Any]:
    provider, messages, schema = settings.provider, list(request.messages), request.schema
    body = parameters(settings)
    continuing = messages[-1].role == "assistant"
    if continuing and is_hosted(provider):
        messages[-1] = Message("user", messages[-1].content)
    elif continuing:
        # The answer is already under way, so there is no place left for thinking.
        body = merge(body, {"chat_template_kwargs": {"enable_thinking": False}})
        if provider == "vllm":
            body |= {"continue_final_message": True, "add_generation_prompt": False}
    body["messages"] = [_message(message) for message in messages]

    spelled = [choice_prefix(request) + choice for choice in request.choices]
    if spelled and provider == "vllm":
        body["structured_outputs"] = {"choice": spelled}
    elif spelled and provider == "llamacpp":
        # Without the newline, "shelf 1" could only end on a token that a transcript never has there.
        body["grammar"] = (
            f'root ::= ({" | ".join(json.dumps(it, ensure_ascii=False) for it in spelled)}) "\\n"?'
        )
    elif spelled:
        schema = object_schema(choice={"type": "string", "enum": list(request.choices)})
    if schema is not None and schemas:
        spec = {"name": "reply", "strict": True, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": spec}
    if request.tools:
        body["tools"] = list(request.tools)
    if request.max_tokens is not None and "max_completion_tokens" in body:
        body["max_completion_tokens"] = request.max_tokens
    if provider != "gemini":  # It answers unknown fields with a 400.
        body["seed"] = request.seed
    removed = {name: None for name, value in settings.extra_body.items() if value is None}
    return _without_nulls(body | removed)


def choice_prefix(request: Request) -> str:
    """A choice that continues a line starts with a space, as its first token would."""
    last = request.messages[-1]
    return " " if last.role == "assistant" and last.content[-1:].strip() else ""


def object_schema(**properties: Mapping[str, Any]) -> dict[str, Any]:
    """In the shape that OpenAI's strict mode demands."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _message(message: Message) -> dict[str, Any]:
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.tool_calls
    ]
    fields = {"tool_calls": calls or None, "tool_call_id": message.tool_call_id}
    return {"role": message.role, "content": message.content} | _without_nulls(fields)


def read_reply(settings: ModelSettings, request: Request, body: Mapping[str, Any]) -> Reply:
    choice = body["choices"][0]
    message, finish = choice.get("message") or {}, str(choice.get("finish_reason") or "stop")
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content if part.get("type") == "text")
    last = request.messages[-1]
    if last.role == "assistant":  # llama.cpp repeats the text that it continued.
        content = content.removeprefix(last.content)
    apart = str(message.get("reasoning") or message.get("reasoning_content") or "")
    still_thinking = bool(settings.thinking) and finish == "length" and not apart and last.role != "assistant"
    text, reasoning = split_thinking(content, cut_while_thinking=still_thinking)
    if request.choices and text.startswith("{"):
        text = _chosen(text)
    calls = tuple(
        ToolCall(call.get("id") or "", call["function"]["name"], call["function"].get("arguments") or "{}")
        for call in message.get("tool_calls") or ()
    )
    return Reply(text, f"{apart}\n{reasoning}".strip(), calls, finish, _usage(body.get("usage") or {}))


def _chosen(text: str) -> str:
    try:
        return str(json.loads(text)["choice"])
    except (ValueError, KeyError):
        return text


def _usage(usage: Mapping[str, Any]) -> Usage:
    def count(fields: Mapping[str, Any], name: str) -> int | None:
        return int(fields[name]) if isinstance(fields.get(name), int | float) else None

    prompt, output, total = (count(usage, f"{name}_tokens") for name in ("prompt", "completion", "total"))
    if prompt is not None and total is not None:  # Gemini leaves thinking out of completion_tokens.
        output = max(output or 0, total - prompt)
    return Usage(1, prompt, output, count(usage.get("prompt_tokens_details") or {}, "cached_tokens"))
