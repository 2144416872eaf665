"""The settings of a role's model."""

import os
import re
import shlex
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_serializer,
    field_validator,
)

from jitmem.config.keys import looks_like_key, without_keys
from jitmem.config.marks import Address, CarriedByCurator, NoneIsAValue, OfTheServer, Operational, Pace
from jitmem.config.section import Name, Section

PROVIDERS = ("openai", "gemini", "anthropic", "vllm", "llamacpp", "ollama", "hf", "scripted")


def _variable_name(name: str) -> str:
    is_pasted_key = looks_like_key(name) and name not in os.environ
    if is_pasted_key or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("give the name of an environment variable, not its value")
    return name


def _command_line(command: str) -> str:
    words = shlex.split(command)
    if not words:
        raise ValueError("give a command to run")
    if any(word.startswith(("sk-", "eyJ")) and looks_like_key(word) for word in words):
        raise ValueError("a key in it would be saved with the run: read the key from the environment")
    return command


def _joined(values: object) -> object:
    return ",".join(map(str, values)) if isinstance(values, list | tuple) else values


def plain_address(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write an address such as http://127.0.0.1:8000/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError("leave keys and parameters out of it: use api_key_env, headers_env or query")
    return url.strip().rstrip("/")


CommandLine = Annotated[str, AfterValidator(_command_line)]
VariableName = Annotated[str, AfterValidator(_variable_name)]


class Prices(Section):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    """Input tokens."""
    output: NonNegativeFloat
    """Output tokens, thinking included."""
    cached: NonNegativeFloat | None = None
    """Cached input tokens. Unset, they cost as much as other input."""
    cache_write: NonNegativeFloat | None = None
    """Input tokens written to a cache. Unset, it is the input price, times 1.25 where that is billed."""


class ModelSettings(Section):
    """Which model plays a role, how it is reached, and how it samples."""

    model: Annotated[str | None, OfTheServer] = None
    """`provider:name`. The providers: openai, gemini, anthropic, vllm, llamacpp, ollama, hf and scripted."""
    base_url: Annotated[str | None, BeforeValidator(_joined), Address] = None
    """The server's address, usually ending in /v1, or a list of replicas. Your own server needs it."""
    api_key_env: Annotated[VariableName | None, Address] = None
    """The environment variable that holds the key. Unset, it is the provider's usual one."""
    api_key_command: Annotated[CommandLine | None, Address] = None
    """A command that prints the key. It runs again whenever the server says that the key has expired."""
    api: Literal["auto", "chat", "responses"] = "auto"
    """For openai. auto uses Chat Completions, until the model asks for the Responses API."""
    context: PositiveInt | None = None
    """For ollama: the context length to load the model with. Unset, it is the server's."""
    temperature: NonNegativeFloat = 1.0
    """Sampling temperature. 0 is greedy."""
    top_p: float | None = Field(None, gt=0, le=1)
    """Nucleus sampling."""
    top_k: PositiveInt | None = None
    """Top-k sampling. Not for hosted APIs."""
    max_tokens: Annotated[PositiveInt, CarriedByCurator] = 4096
    """The output limit, thinking included."""
    thinking: Annotated[bool | None, CarriedByCurator] = None
    """The model's thinking switch. Not for openai or gemini."""
    reasoning_effort: Annotated[Name | None, NoneIsAValue] = None
    """Sent to the server as it is."""
    concurrency: Annotated[PositiveInt | None, Pace, OfTheServer] = None
    """Calls in flight to this server, or the batch size for hf. Unset, it is 64."""
    rpm: Annotated[PositiveInt | None, Pace, OfTheServer] = None
    """Requests a minute to this server."""
    tpm: Annotated[PositiveInt | None, Pace, OfTheServer] = None
    """Tokens a minute to this server."""
    timeout: Annotated[PositiveFloat, Pace] = 600
    """Seconds that one attempt may take."""
    deadline: Annotated[PositiveFloat | None, Pace] = None
    """Seconds that a call may take with all its retries, from when it is first sent."""
    retries: Annotated[NonNegativeInt, Pace] = 8
    """Further attempts after a 5xx, a time-out, a lost connection or an empty reply."""
    max_wait: Annotated[NonNegativeFloat | None, Pace] = None
    """Seconds to wait for a rate limit to lift. Unset, it is 600, or 3600 if the server names a time."""
    headers_env: Annotated[dict[str, VariableName], Address] = {}
    """Extra headers: each header's name, and the environment variable that holds its value."""
    query: Annotated[dict[str, str], Address] = {}
    """Extra query parameters, such as Azure's api-version."""
    extra_body: dict[str, JsonValue] = {}
    """Extra request fields. A null removes a field that jitmem would send."""
    extra_body_env: Annotated[dict[str, VariableName], Address] = {}
    """Secret request fields: each field's name, and the environment variable that holds its value."""
    prices: Annotated[Prices | None, Operational, OfTheServer] = None
    """With prices, results also give dollars."""
    device: Annotated[Name, Operational] = "auto"
    """For hf: cpu, cuda, cuda:N or mps. auto takes the best one present."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """For hf. auto is bfloat16 on CUDA, and float32 elsewhere."""

    @field_validator("model")
    @classmethod
    def _has_provider(cls, model: str | None) -> str | None:
        if model is None:
            return None
        provider, _, name = (part.strip() for part in model.partition(":"))
        if provider.lower() not in PROVIDERS or not name:
            raise ValueError(f"write provider:name, where the provider is one of {', '.join(PROVIDERS)}")
        return f"{provider.lower()}:{name}"

    @field_validator("base_url")
    @classmethod
    def _are_plain_addresses(cls, urls: str | None) -> str | None:
        return None if urls is None else ",".join(dict.fromkeys(map(plain_address, urls.split(","))))

    @field_validator("query")
    @classmethod
    def _holds_no_key(cls, query: dict[str, str]) -> dict[str, str]:
        if any(re.search(r"(?:key|token|secret)$", name, re.IGNORECASE) for name in query):
            raise ValueError("a key here would be saved with the run: use api_key_env or headers_env")
        return query

    @field_serializer("extra_body", when_used="json")
    def _saved_without_keys(self, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        return without_keys(fields)

    @property
    def provider(self) -> str:
        return (self.model or "").partition(":")[0]

    @property
    def name(self) -> str:
        return (self.model or "").partition(":")[2]


class ExecutorSettings(ModelSettings):
    """The executor's model, and how it is prompted and understood."""

    style: Literal["steps", "transcript", "tools", "code", "answer", "whole"] = "steps"
    """docs/models.md describes each. tau2's default is `tools`, AppWorld's `code`, a data set's `answer`."""
    history: NonNegativeInt = 3
    """Past steps in a `steps` prompt."""
    patience: PositiveInt = 5
    """Replies in a row with no action, after which the episode ends."""
    lenient: bool = True
    """Play an action that a reply plainly chooses, even if it is not in the tags that the prompt asks for."""
