"""Cutting memories down until a prompt fits its limit."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jitmem.errors import ContextOverflow, InputError
from jitmem.models.tokens import TokenLimit
from jitmem.prompts import Recollection
from jitmem.types import ChatModel, Message, Reply, Request, Step

_FEWEST_STEPS, _FEWEST_CHARACTERS = 2, 40


@dataclass(frozen=True)
class FittedPrompt:
    """A prompt that is within its limit, and what had to give way for that."""

    messages: tuple[Message, ...]
    kept: int = 0
    """The memories that it holds, whole or shortened."""
    cuts: tuple[str, ...] = ()
    fixed_tokens: int = 0
    """The part of it that no cut can shorten."""


def fit_prompt(
    render: Callable[[Sequence[Recollection]], tuple[Message, ...]],
    memories: Sequence[Recollection],
    limit: TokenLimit,
) -> FittedPrompt:
    fixed_tokens = limit.count(render([]))
    if fixed_tokens > limit.tokens:
        raise InputError(
            f"The instructions and the task alone take {fixed_tokens} tokens, of a budget of "
            f"{limit.tokens}. Raise memory.budget, or use a model with a longer context."
        )
    whole = render(memories)
    if limit.fits(whole):  # As it usually does, and then it is rendered only once.
        return FittedPrompt(whole, len(memories), (), fixed_tokens)
    kept, cuts = _cut_to_fit(memories, lambda some: limit.fits(render(some)))
    return FittedPrompt(render(kept), len(kept), tuple(cuts), fixed_tokens)


async def ask_within_limit(
    model: ChatModel,
    prompt_within: Callable[[TokenLimit], FittedPrompt],
    limit: TokenLimit,
    *,
    seed: int | None = None,
    schema: Mapping[str, Any] | None = None,
) -> tuple[Reply, FittedPrompt]:
    """A server's context may be smaller than the limit. If it says so, cut a third more and ask again."""
    while True:
        prompt = await asyncio.to_thread(prompt_within, limit)
        try:
            return await model.complete(Request(prompt.messages, schema=schema, seed=seed)), prompt
        except ContextOverflow as error:
            cuttable = limit.count(prompt.messages) - prompt.fixed_tokens
            if cuttable <= 0:
                raise InputError(
                    f"{error}\nIt had no memories left to cut. Give it a longer context."
                ) from None
            limit = replace(limit, tokens=prompt.fixed_tokens + cuttable * 2 // 3)


def fit(
    memories: Sequence[Recollection], fits: Callable[[Sequence[Recollection]], bool]
) -> tuple[list[Recollection], list[str]]:
    """Keep whole memories in rank order, shorten the first that does not fit, and drop the rest.

    Returns what is kept, and a note of each cut. `fits([])` must hold.
    """
    if fits(memories):
        return list(memories), []
    return _cut_to_fit(memories, fits)


def _cut_to_fit(
    memories: Sequence[Recollection], fits: Callable[[Sequence[Recollection]], bool]
) -> tuple[list[Recollection], list[str]]:
    """`fit`, for memories that are known to be too long."""
    whole = largest(0, len(memories) - 1, lambda count: fits(memories[:count])) or 0
    kept, cuts = list(memories[:whole]), []
    memory = memories[whole]
    total = len(memory.steps)

    if steps := largest(_FEWEST_STEPS, total - 1, lambda n: fits([*kept, _without_middle(memory, n)])):
        kept.append(_without_middle(memory, steps))
        cuts.append(f"memory {whole + 1}: kept {steps} of {total} steps")
    elif not kept:  # Even the best memory's first and last steps are too long.
        longest = max(map(len, _texts(memory)))
        for short in (memory, _without_middle(memory, _FEWEST_STEPS)):
            if width := _widest(short, longest, fits):
                kept.append(_clipped(short, width))
                steps = total if short is memory else _FEWEST_STEPS
                cuts.append(f"memory 1: kept {steps} of {total} steps, each text cut to {width} characters")
                break
    cuts += [f"memory {rank + 1}: dropped" for rank in range(len(kept), len(memories))]
    return kept, cuts


def all_fit(total: int, fits: Callable[[int], bool]) -> bool:
    """It tries growing parts, so that a list that is far too long is never rendered whole."""
    tried = min(total, 64)
    while fits(tried):
        if tried == total:
            return True
        tried = min(total, tried * 4)
    return False


def largest(low: int, high: int, holds: Callable[[int], bool]) -> int | None:
    """Bisect. What it returns was tested, so it holds even where token counts are not monotonic."""
    best = None
    while low <= high:
        middle = (low + high) // 2
        if holds(middle):
            best, low = middle, middle + 1
        else:
            high = middle - 1
    return best


def shortened(memory: Recollection, steps: int, width: int) -> Recollection:
    return _clipped(_without_middle(memory, steps), width)


def _widest(memory: Recollection, longest: int, fits: Callable[[Sequence[Recollection]], bool]) -> int | None:
    return largest(_FEWEST_CHARACTERS, longest, lambda width: fits([_clipped(memory, width)]))


def _without_middle(memory: Recollection, keep: int) -> Recollection:
    """The end of a successful trajectory matters most, so it gets the larger share."""
    steps, head = memory.steps, max(keep // 3, 1)
    if len(steps) <= keep:
        return memory
    gap = Step("...", f"({len(steps) - keep} steps left out)")
    return replace(memory, steps=(*steps[:head], gap, *steps[head - keep :]))


def _texts(memory: Recollection) -> list[str]:
    of_steps = (text for step in memory.steps for text in (step.action, step.observation, step.reasoning))
    return [memory.task, memory.opening, *memory.lessons, *of_steps]


def _clipped(memory: Recollection, width: int) -> Recollection:
    def clip(text: str) -> str:
        return text if len(text) <= width else f"{text[:width]}..."

    steps = tuple(
        Step(clip(step.action), clip(step.observation), clip(step.reasoning)) for step in memory.steps
    )
    lessons = tuple(map(clip, memory.lessons))
    return replace(memory, task=clip(memory.task), opening=clip(memory.opening), steps=steps, lessons=lessons)
