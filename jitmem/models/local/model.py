"""A transformers model in this process."""

import asyncio
import random
from collections import abc
from functools import lru_cache
from typing import Any

from jitmem.config import ModelSettings
from jitmem.errors import ContextOverflow, FatalModelError
from jitmem.models.bodies import choice_prefix
from jitmem.models.local.engine import Engine
from jitmem.models.local.sampling import Generation
from jitmem.models.thinking import split_thinking
from jitmem.types import Message, Reply, Request, Usage


def _as_chat(messages: abc.Sequence[Message]) -> list[dict[str, str]]:
    return [{"role": message.role, "content": message.content} for message in messages]


class LocalModel:
    """A role's sampling settings on an engine, which other roles may share."""

    def __init__(self, engine: Engine, settings: ModelSettings) -> None:
        self.engine, self._settings = engine, settings
        self.output_limit = min(settings.max_tokens, engine.context // 4)
        """The output that a prompt of `prompt_limit` tokens leaves room for."""
        self.prompt_limit = engine.context - self.output_limit
        self._encode_choice = lru_cache(4096)(self.encode_text)

    def encode(self, messages: abc.Sequence[Message]) -> list[int]:
        continuing = messages[-1].role == "assistant"
        text = self.engine.tokenizer.apply_chat_template(
            _as_chat(messages),
            tokenize=False,
            add_generation_prompt=not continuing,
            continue_final_message=continuing,
            enable_thinking=bool(self._settings.thinking),
        )
        return self.encode_text(text)

    def encode_text(self, text: str) -> list[int]:
        tokens: list[int] = self.engine.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        return tokens

    def count_tokens(self, messages: abc.Sequence[Message]) -> int:
        return len(self.encode(messages))

    def _prepare(self, request: Request) -> Generation:
        prompt, context = self.encode(request.messages), self.engine.context
        choices: dict[int, list[int]] = {}
        for index, choice in enumerate(request.choices):
            # The ending tells "shelf 1" from "shelf 10".
            ending = "\n" if request.messages[-1].role == "assistant" else self.engine.tokenizer.eos_token
            choices[index] = self._encode_choice(choice_prefix(request) + choice + ending)
        if len(prompt) + max(map(len, choices.values()), default=1) > context:
            raise ContextOverflow(
                f"{len(prompt)} tokens do not fit {self._settings.model}, which has {context}."
            )
        room = min(request.max_tokens or self._settings.max_tokens, context - len(prompt))
        return Generation(prompt, self._settings, room, random.Random(request.seed), choices or None)

    def _text(self, tokens: list[int]) -> str:
        """Thinking tags stay in, even where the tokenizer counts them as special."""
        tokenizer: Any = self.engine.tokenizer
        special = zip(tokenizer.all_special_ids, tokenizer.all_special_tokens, strict=False)
        hidden = {id_ for id_, token in special if "think" not in token}
        return str(tokenizer.decode([token for token in tokens if token not in hidden]))

    def ends(self, tokens: list[int]) -> bool:
        return tokens[-1] in self.engine.tokenizer.all_special_ids

    def answer(self, tokens: list[int], *, truncated: bool) -> tuple[str, str]:
        """The text and the reasoning in some generated tokens."""
        return split_thinking(
            self._text(tokens), cut_while_thinking=truncated and bool(self._settings.thinking)
        )

    async def complete(self, request: Request) -> Reply:
        if request.tools:
            raise FatalModelError(f"{self._settings.model} cannot call tools in process. Serve it with vLLM.")
        sequence = await asyncio.to_thread(self._prepare, request)
        seat = self.engine.seat() if request.stable_through else None
        await asyncio.wrap_future(self.engine.submit(sequence, seat))
        usage = Usage(1, len(sequence.prompt), len(sequence.output), sequence.cached)
        if sequence.choices:
            return Reply(request.choices[min(sequence.choices)], usage=usage)
        truncated = sequence.finish_reason == "length"
        text, reasoning = self.answer(sequence.output, truncated=truncated)
        return Reply(text, reasoning, finish_reason=sequence.finish_reason or "stop", usage=usage)
