"""Models and a benchmark that cost nothing, for the real code to render its prompts against."""

import json
import os
import random
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any

from jitmem.config import Config
from jitmem.costs.amounts import Tokens
from jitmem.costs.assumptions import LOW, SHORTEST_CACHED, Assumptions
from jitmem.hooks import PutsQuestions, offers
from jitmem.types import (
    Action,
    Ask,
    Benchmark,
    Command,
    Env,
    Observation,
    Outcome,
    Profile,
    Question,
    Reply,
    Request,
    Role,
    Task,
)

PLAYED = ("alfworld", "webshop", "tau2", "mind2web", "bigcodebench")
"""Benchmarks whose steps are quick and run nothing of the user's."""
OPENED = (*PLAYED, "dataset")
"""A data set's one step may call the user's own scorer."""

_TOKEN = re.compile(r" ?(?:[A-Z]?[a-z]{1,8}|[A-Z]{1,3}|[!-/:-@\[-`{-~]{1,2})|\d{1,2}|\s+|.")
_WORDS = (
    "look",
    "in",
    "each",
    "room",
    "then",
    "take",
    "the",
    "item",
    "and",
    "put",
    "it",
    "back",
    "on",
    "top",
)
_TEXTS_IN_A_REPLY = 8
_TOKENS_IN_A_WORD = 2
"""At most, which leaves room for a curator that overruns memory.words."""
_AROUND_A_CHOICE = 8
"""Tokens of JSON."""


def count_tokens(text: str) -> int:
    """Near to what common tokenizers count. `estimate_tokens` is generous instead, to keep within limits."""
    return len(_TOKEN.findall(text))


def filler(tokens: int, draws: random.Random) -> str:
    return " ".join(draws.choices(_WORDS, k=tokens))


def _text_of(request: Request) -> str:
    """All that a provider bills as input, in the order in which it caches it."""
    parts = [json.dumps(part) for part in (request.tools, request.schema) if part]
    parts += [f"<{message.role}>\n{message.content}" for message in request.messages]
    return "\n".join(parts)


class StandInBenchmark:
    """A benchmark that is never scored. Where it is not safe to open or to play, filler stands in for it."""

    def __init__(self, real: Benchmark, name: str, assumed: Assumptions) -> None:
        self._real, self._name, self._assumed = real, name, assumed
        self._draws = random.Random(0)
        self._env: Env | None = None
        self._task = ""
        self._seen = Observation("")

    def defaults(self, command: Command) -> Mapping[str, Any]:
        return self._real.defaults(command)

    def profile(self, split: str) -> Profile:
        return self._real.profile(split)

    def tasks(self, split: str) -> list[Task]:
        return list(self._real.tasks(split))

    @asynccontextmanager
    async def open(self, task: Task, **options: Any) -> AsyncIterator[Env]:
        """It is its own Env, so it plays one episode at a time."""
        async with AsyncExitStack() as stack:
            if self._name in OPENED:
                self._env = await stack.enter_async_context(self._real.open(task, **options))
            self._task = task.description or ""
            if offers(self._env, PutsQuestions):
                yield _StandInQuestions(self, self._env, chooses=self._assumed is not LOW)
            else:
                yield self

    async def reset(self) -> Observation:
        self._seen = await self._env.reset() if self._env else Observation(self._filler())
        return self._seen

    async def step(self, action: str | Action) -> Observation:
        if self._env and self._name in PLAYED:
            self._seen = await self._env.step(action)
        else:
            self._seen = replace(self._seen, text=self._filler(), edited_text=None)
        return self._seen

    async def result(self) -> Outcome:
        return Outcome(1, success=True)

    def _filler(self) -> str:
        return filler(self._assumed.observation, self._draws)

    def some_action(self) -> str:
        """One of those on offer, drawn by lot. WebShop's search needs words, and buying ends the episode."""
        offered = [action for action in self._seen.actions if action.lower() != "click[buy now]"]
        action = self._draws.choice(offered) if offered else filler(5, self._draws)
        return f"search[{self._task}]" if action.startswith("search[") else action


class _StandInQuestions:
    """For an Env that puts questions. A reply that chooses something may bring on more of them."""

    def __init__(self, world: Env, questions: PutsQuestions, *, chooses: bool) -> None:
        self.reset, self.step, self.result = world.reset, world.step, world.result
        self._questions, self._chooses = questions, chooses

    async def decide(self, ask: Ask) -> str:
        async def answer(question: Question) -> str:
            await ask(question)
            return question.replies[0] if self._chooses and question.replies else ""

        return await self._questions.decide(answer)


class StandInModel:
    """Measures each prompt that a role is sent, and answers with filler of the assumed length."""

    def __init__(self, role: Role, config: Config, assumed: Assumptions, world: StandInBenchmark) -> None:
        self._role, self._config, self._assumed, self._world = role, config, assumed, world
        self._settings = getattr(config, role)
        self._draws = random.Random(role)
        self._previous = ""
        self._used = Tokens()

    def take(self) -> Tokens:
        """What the calls since the last time have used."""
        used, self._used = self._used, Tokens()
        return used

    async def complete(self, request: Request) -> Reply:
        output = self._assumed.output_tokens(self._role, self._settings)
        output = min(output, request.max_tokens or output)
        said = min(self._assumed.replies[self._role], output)
        thought, text = output - said, _text_of(request)
        if request.choices:
            said = min(max(map(count_tokens, request.choices)) + _AROUND_A_CHOICE, said)
            if not self._assumed.is_cached:  # A hosted API is sent them as a schema, and may bill it.
                text += json.dumps(request.choices)
        if self._role == "curator" and self._config.memory.words:
            said = min(_TOKENS_IN_A_WORD * self._config.memory.words, said)
        self._used += self._input(text) + Tokens(calls=1, output=thought + said)
        return Reply(self._answer(request, said), reasoning=filler(thought, self._draws))

    def _input(self, text: str) -> Tokens:
        """At best, a cache holds what the last prompt began with. At worst it is written, and not read."""
        scale = self._assumed.prompt_scale
        tokens, previous, self._previous = count_tokens(text), self._previous, text
        if not self._assumed.is_cached:
            return Tokens(input=tokens, written=tokens if tokens * scale >= SHORTEST_CACHED else 0) * scale
        repeated = count_tokens(os.path.commonprefix([previous, text]))  # noqa: RUF071
        return Tokens(input=tokens, cached=repeated if repeated >= SHORTEST_CACHED else 0) * scale

    def _answer(self, request: Request, tokens: int) -> str:
        if request.schema:
            return json.dumps(self._value(request.schema, max(tokens // _TEXTS_IN_A_REPLY, 1)))
        words = filler(tokens, self._draws)
        match self._config.executor.style if self._role == "executor" else None:
            case "steps":
                return f"{words}<action>{self._world.some_action()}</action>"
            case "transcript":
                return self._world.some_action()
            case "code":
                return f"```python\n{words}\n```"
            case "answer":
                return (
                    request.choices[0] if request.choices else f"{words}\nAnswer: {self._world.some_action()}"
                )
        return words

    def _value(self, schema: Mapping[str, Any], tokens: int) -> object:
        """A value that fits a JSON schema, in which each text has so many tokens."""
        if "enum" in schema:
            return schema["enum"][0]
        match schema.get("type"):
            case "object":
                return {name: self._value(part, tokens) for name, part in schema["properties"].items()}
            case "array":
                return [self._value(schema["items"], tokens) for _ in range(2)]
            case "string":
                return filler(tokens, self._draws)
            case "boolean":
                return True
        return 1
