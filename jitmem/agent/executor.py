"""Choosing the next action: by a model, in one of several styles, or by a benchmark's expert."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from jitmem.agent.actions import find_action, match_admissible
from jitmem.agent.chat import Chat
from jitmem.agent.players import Decision, Player, Situation
from jitmem.config import ExecutorSettings
from jitmem.errors import InputError
from jitmem.prompts import Prompts
from jitmem.types import Action, ChatModel, Env, Observation, Profile, Request

EXPERT = "scripted:expert"


class Executor(Protocol):
    async def join(self, env: Env) -> Player: ...


@dataclass(frozen=True)
class ModelExecutor:
    model: ChatModel
    prompts: Prompts
    settings: ExecutorSettings
    profile: Profile

    async def join(self, env: Env) -> Player:
        if self.settings.style in ("tools", "code"):
            return Chat(self.model, self.prompts, code=self.settings.style == "code")
        return self._continue_transcript if self.settings.style == "transcript" else self._answer_step

    def _offered(self, seen: Observation) -> Sequence[str]:
        return self.profile.offered(seen.actions) if self.profile.offered else seen.actions

    async def _answer_step(self, now: Situation) -> Decision:
        before = [now.opening.memory_text, *(step.observation for step in now.steps)]
        first = max(len(now.steps) - self.settings.history, 0)
        history = [
            {"number": index + 1, "observation": before[index], "action": now.steps[index].action}
            for index in range(first, len(now.steps))
        ]
        messages = self.prompts.messages(
            "executor.j2",
            task=now.task,
            payload=now.payload,
            instructions=now.opening.instructions,
            step=len(now.steps) + 1,
            max_steps=now.max_steps,
            history=history,
            observation=before[-1],
            actions=self._offered(now.seen),
        )
        reply = await self.model.complete(
            Request(messages, tools=now.seen.tools, stable_through=now.last_stable_text)
        )
        truncated = reply.finish_reason == "length"
        if reply.tool_calls:
            text = "\n".join(f"{call.name}({call.arguments})" for call in reply.tool_calls)
            return Decision(Action(text, reply.tool_calls), f"{reply.reasoning}\n{reply.text}".strip())
        action, aloud = find_action(reply.text, now.seen.actions, truncated=truncated) or (None, reply.text)
        return Decision(Action(action) if action else None, f"{reply.reasoning}\n{aloud}".strip(), truncated)

    async def _continue_transcript(self, now: Situation) -> Decision:
        choices = self._offered(now.seen)
        if self.profile.choices:
            choices = self.profile.choices(now.task, now.steps, choices) or choices
        messages = self.prompts.messages(
            "transcript.j2",
            task=now.task,
            payload=now.payload,
            instructions=now.opening.instructions,
            opening=now.opening.memory_text,
            steps=now.steps,
            actions=choices,
        )
        reply = await self.model.complete(
            Request(messages, choices=tuple(choices), stable_through=now.last_stable_text)
        )
        line = reply.text.strip().partition("\n")[0]
        action = match_admissible(line, now.seen.actions) or line
        return Decision(Action(action) if action else None, reply.reasoning, reply.finish_reason == "length")


class Expert:
    """Replays the solution of an Env that offers one, through an async method `solution()`."""

    async def join(self, env: Env) -> Player:
        if not hasattr(env, "solution"):
            raise InputError(f"This benchmark has no {EXPERT}. Set executor.model to a language model.")
        commands = iter(await env.solution())

        async def play(now: Situation) -> Decision:
            return Decision(next(map(Action, commands), None))

        return play
