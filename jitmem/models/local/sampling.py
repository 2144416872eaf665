"""One sequence being written, token by token."""

import random
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

import torch

from jitmem.config import ModelSettings


@dataclass
class Generation:
    """A prompt, how to sample from it, and the tokens written so far."""

    prompt: list[int]
    settings: ModelSettings
    max_tokens: int
    rng: random.Random
    """Its own, so that the rest of the batch does not change what it draws."""
    choices: dict[int, list[int]] | None = None
    """The tokens of each choice that still agrees with the output. None is free text."""
    output: list[int] = field(default_factory=list)
    logprobs: list[float] | None = None
    """If a list, it gets the model's own log-probability of each token of free text."""
    episode: Hashable | None = None
    """Set where a later call of the same episode will start as this prompt does."""
    cached: int = 0
    finish_reason: str | None = None

    def advance(self, logits: torch.Tensor, end_tokens: Collection[int]) -> list[int]:
        """Draw a token, add any that the choices then force, and return all that are new."""
        start = len(self.output)
        if self.choices is None:
            self.output.append(self._draw(logits))
            if self.logprobs is not None:
                self.logprobs.append(float(logits[self.output[-1]] - logits.logsumexp(0)))
            if self.output[-1] in end_tokens:
                self.finish_reason = "stop"
            elif len(self.output) >= self.max_tokens:
                self.finish_reason = "length"
            return self.output[start:]
        allowed = sorted({tokens[start] for tokens in self.choices.values()})
        token = allowed[self._draw(logits[allowed])]
        self.choices = {index: tokens for index, tokens in self.choices.items() if tokens[start] == token}
        for column in zip(*(tokens[start:] for tokens in self.choices.values()), strict=False):
            if len(set(column)) > 1:
                break
            self.output.append(column[0])
        if ended := {index: tokens for index, tokens in self.choices.items() if tokens == self.output}:
            self.choices, self.finish_reason = ended, "stop"
        return self.output[start:]

    def _draw(self, logits: torch.Tensor) -> int:
        settings = self.settings
        if settings.temperature == 0:
            return int(logits.argmax())
        tokens = None
        if settings.top_k or settings.top_p:
            logits, tokens = logits.topk(min(settings.top_k or len(logits), len(logits)))
        cumulative = (logits.double() / settings.temperature).softmax(-1).cumsum(-1)
        if settings.top_p:
            cumulative = cumulative[: int((cumulative < settings.top_p).sum()) + 1]
        index = int(torch.searchsorted(cumulative, self.rng.random() * float(cumulative[-1])))
        return index if tokens is None else int(tokens[index])
