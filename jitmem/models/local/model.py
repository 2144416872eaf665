"""A transformers model in this process."""

import asyncio
import gc
import random
import threading
from collections import abc, deque
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch

from jitmem.config import ModelSettings
from jitmem.errors import ContextOverflow, FatalModelError, Outage
from jitmem.models.bodies import choice_prefix
from jitmem.models.local.decoding import BATCH_TOKENS, Decoder
from jitmem.models.local.sampling import Generation
from jitmem.models.local.weights import Weights, pick_device, pick_dtype
from jitmem.models.thinking import split_thinking
from jitmem.types import Message, Reply, Request, Usage


def _as_chat(messages: abc.Sequence[Message]) -> list[dict[str, str]]:
    return [{"role": message.role, "content": message.content} for message in messages]


class Engine:
    """One copy of the weights, and one thread that decodes whatever calls are waiting, together."""

    def __init__(self, settings: ModelSettings, batch_size: int) -> None:
        self.weights = Weights.find(settings.name)
        self._device = pick_device(settings.device)
        self._dtype = pick_dtype(settings.dtype, self._device)
        self.context: int = getattr(self.weights.config(), "max_position_embeddings", 2**31)
        self.tokenizer = self.weights.tokenizer()
        self._batch_size = batch_size
        self._decoder: Decoder | None = None
        self._waiting: deque[tuple[Generation, Future[None]]] = deque()
        self._thread = ThreadPoolExecutor(1, "jitmem-hf")
        self._closed = threading.Event()

    @cached_property
    def fingerprint(self) -> str:
        return self.weights.fingerprint()

    def submit(self, sequence: Generation) -> Future[None]:
        done: Future[None] = Future()
        self._waiting.append((sequence, done))
        self._thread.submit(self._serve_one_batch)
        return done

    def _load(self) -> Decoder:
        model = self.weights.load(self._dtype).to(self._device).eval()
        ends = model.generation_config.eos_token_id
        return Decoder(model, {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])})

    def _next_batch(self) -> list[tuple[Generation, Future[None]]]:
        batch: list[tuple[Generation, Future[None]]] = []
        width = 0
        while self._waiting and len(batch) < self._batch_size:
            width = max(width, len(self._waiting[0][0].prompt))
            if batch and width * (len(batch) + 1) > BATCH_TOKENS:
                break
            batch.append(self._waiting.popleft())
        return batch

    def _serve_one_batch(self) -> None:
        # Calls that start together reach the queue a moment apart.
        if not self._waiting or self._closed.wait(0.005):
            return
        batch = self._next_batch()
        futures = {id(sequence): done for sequence, done in batch}

        def is_wanted(sequence: Generation) -> bool:
            return not futures[id(sequence)].cancelled()

        try:
            self._decoder = self._decoder or self._load()
            with torch.inference_mode():
                sequences = [sequence for sequence, _ in batch]
                for finished in self._decoder.decode(sequences, is_wanted):
                    with suppress(InvalidStateError):  # Its caller may have been cancelled just now.
                        futures[id(finished)].set_result(None)
        except Exception as error:
            if isinstance(error, torch.OutOfMemoryError):
                error = Outage(f"hf:{self.weights.source} ran out of memory. Lower its concurrency.")
            for done in futures.values():
                with suppress(InvalidStateError):
                    done.set_exception(error)

    def unload(self) -> Future[None]:
        """Free the weights, once the calls so far are served. The next call loads them again."""
        return self._thread.submit(self._unload)

    def _unload(self) -> None:
        self._decoder = None
        gc.collect()
        torch.cuda.empty_cache()

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._decoder = None


class LocalModel:
    """A role's sampling settings on an engine, which other roles may share."""

    def __init__(self, engine: Engine, settings: ModelSettings) -> None:
        self.engine, self._settings = engine, settings
        self.output_limit = min(settings.max_tokens, engine.context // 4)
        """The output that a prompt of `prompt_limit` tokens leaves room for."""
        self.prompt_limit = engine.context - self.output_limit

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
            choices[index] = self.encode_text(choice_prefix(request) + choice + ending)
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
        await asyncio.wrap_future(self.engine.submit(sequence))
        usage = Usage(1, len(sequence.prompt), len(sequence.output), sequence.cached)
        if sequence.choices:
            return Reply(request.choices[min(sequence.choices)], usage=usage)
        truncated = sequence.finish_reason == "length"
        text, reasoning = self.answer(sequence.output, truncated=truncated)
        return Reply(text, reasoning, finish_reason=sequence.finish_reason or "stop", usage=usage)
