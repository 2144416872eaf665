"""The curator: the small model that reads retrieved trajectories, and briefs the executor."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from jitmem.memory.additions import Additions, check_additions
from jitmem.memory.bank import Record
from jitmem.memory.methods import MethodContext
from jitmem.memory.retrieved import Retrieved
from jitmem.memory.silence import read_silence
from jitmem.memory.truncation import FittedPrompt, ask_within_limit, fit_prompt
from jitmem.models.tokens import TokenLimit
from jitmem.prompts import Recollection
from jitmem.types import Message, Payload, Task, Trajectory


class Curator:
    """Builds the prompt for a task, and writes the briefing. This is the model that GRPO trains."""

    def __init__(self, context: MethodContext) -> None:
        self._context, self._settings = context, context.settings
        self._model = context.models["curator"]
        self.limit = TokenLimit.of(self._model, context.settings.budget)
        check_additions(context.prompts, context.settings)

    async def write(self, task: Task, records: Sequence[Record], so_far: Trajectory | None = None) -> Payload:
        retrieved = await asyncio.to_thread(Retrieved.of, records, task, self._context)
        fit = partial(self._fit, task, retrieved.memories, so_far)
        reply, prompt = await ask_within_limit(self._model, fit, self.limit)
        return self.read(retrieved.payload(reply.text, prompt))

    def prompt(
        self, task: Task, records: Sequence[Record], so_far: Trajectory | None = None
    ) -> tuple[tuple[Message, ...], Payload]:
        """What `write` would send, and the briefing but for its text. Training samples that text itself."""
        retrieved = Retrieved.of(records, task, self._context)
        prompt = self._fit(task, retrieved.memories, so_far, self.limit)
        return prompt.messages, retrieved.payload("", prompt)

    def read(self, reply: Payload) -> Payload:
        """The briefing that a reply of the model comes to."""
        briefing = read_silence(reply) if self._settings.abstain else reply
        return _within_words(briefing, self._settings.words)

    def _fit(
        self, task: Task, memories: Sequence[Recollection], so_far: Trajectory | None, limit: TokenLimit
    ) -> FittedPrompt:
        render = partial(self._render, task)
        additions = Additions(self._context.prompts, self._settings)
        if so_far is None:
            return fit_prompt(partial(render, additions), memories, limit)
        with_episode = additions.showing(so_far, limit, render)
        prompt = fit_prompt(partial(render, with_episode), memories, limit)
        # The episode can be cut further too, if a server turns out to have less room.
        fixed_tokens = limit.count(render(additions))
        return replace(prompt, cuts=(*with_episode.cuts, *prompt.cuts), fixed_tokens=fixed_tokens)

    def _render(
        self, task: Task, additions: Additions, memories: Sequence[Recollection] = ()
    ) -> tuple[Message, ...]:
        shown = task.description if self._settings.show_task else None
        words = self._settings.words
        messages = self._context.prompts.messages("curator.j2", task=shown, memories=memories, words=words)
        return additions.added_to(messages)


def _within_words(payload: Payload, words: int | None) -> Payload:
    ends = [word.end() for word in re.finditer(r"\S+", payload.text)]
    if words is None or len(ends) <= words:
        return payload
    cut = f"payload: kept {words} of {len(ends)} words"
    return replace(payload, text=payload.text[: ends[words - 1]], cuts=(*payload.cuts, cut))
