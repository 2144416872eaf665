"""Choosing the next action: by a model, in one of several styles, or by a benchmark's expert."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from jitmem.agent.actions import find_action, match_admissible
from jitmem.agent.answers import read_answer
from jitmem.agent.chat import Chat
from jitmem.agent.later import steps_with_notes, with_notes_after_briefing
from jitmem.agent.lenient import find_action_leniently
from jitmem.agent.players import Decision, ExecutorView, Player
from jitmem.agent.questions import Respondent
from jitmem.config import ExecutorSettings
from jitmem.errors import InputError
from jitmem.hooks import PutsQuestions, Solvable, offers
from jitmem.models.thinking import unclosed_thinking
from jitmem.prompts import Prompts
from jitmem.types import Action, ChatModel, Env, Message, Observation, Profile, Reply, Request

EXPERT = "scripted:expert"


class Executor(Protocol):
    """Whatever acts on a briefing. For each episode it gives a player, which chooses the actions."""

    async def join(self, env: Env) -> Player: ...


def read_step(reply: Reply, admissible: Sequence[str], *, lenient: bool) -> Decision:
    """What a reply to the `steps` prompt decides."""
    if reply.refused:
        return Decision(None, refused=True)
    truncated = reply.finish_reason == "length"
    everything = f"{reply.reasoning}\n{reply.text}".strip()
    if reply.tool_calls:
        if truncated:
            return Decision(None, everything, truncated=True)
        text = "\n".join(f"{call.name}({call.arguments})" for call in reply.tool_calls)
        return Decision(Action(text, reply.tool_calls), everything)

    found = strict = find_action(reply.text, admissible, truncated=truncated)
    thinking = reply.reasoning
    if lenient and unclosed_thinking(reply):
        found, thinking = find_action_leniently(reply.reasoning, admissible), ""
    elif lenient:
        found = find_action_leniently(reply.text, admissible, truncated=truncated)
    if found is None:
        return Decision(None, everything, truncated)
    action, aloud = found
    rescued = strict is None or strict[0] != action
    return Decision(Action(action), f"{thinking}\n{aloud}".strip(), truncated, rescued=rescued)


@dataclass(frozen=True)
class ModelExecutor:
    """A language model that plays in the style that its settings name."""

    model: ChatModel
    prompts: Prompts
    settings: ExecutorSettings
    profile: Profile

    async def join(self, env: Env) -> Player:
        if offers(env, PutsQuestions):
            return Respondent(env, self.model, self.prompts, self.settings.style)
        if self.settings.style in ("tools", "code"):
            return Chat(
                self.model, self.prompts, code=self.settings.style == "code", lenient=self.settings.lenient
            )
        if self.settings.style == "answer":
            return self._answer_once
        if self.settings.style == "whole":
            return self._reply_whole
        return self._continue_transcript if self.settings.style == "transcript" else self._answer_step

    def _offered(self, seen: Observation) -> Sequence[str]:
        return self.profile.offered(seen.actions) if self.profile.offered else seen.actions

    def _step_prompt(self, view: ExecutorView) -> tuple[Message, ...]:
        before = [view.opening.memory_text, *(step.observation for step in view.steps)]
        first = max(len(view.steps) - self.settings.history, 0)
        history = [
            {"number": index + 1, "observation": before[index], "action": view.steps[index].action}
            for index in range(first, len(view.steps))
        ]
        return self.prompts.messages(
            "executor.j2",
            task=view.task,
            payload=view.briefing,
            instructions=view.opening.instructions,
            step=len(view.steps) + 1,
            max_steps=view.max_steps,
            history=history,
            observation=before[-1],
            actions=self._offered(view.seen),
        )

    async def _answer_step(self, view: ExecutorView) -> Decision:
        """The `steps` style: a fresh prompt at each step, with the last few steps as its history."""
        view = with_notes_after_briefing(view, self.prompts)
        reply = await self.model.complete(
            Request(self._step_prompt(view), tools=view.seen.tools, stable_through=view.last_stable_text)
        )
        return read_step(reply, view.seen.actions, lenient=self.settings.lenient)

    async def _answer_once(self, view: ExecutorView) -> Decision:
        """The `answer` style: the reply is the answer, and is held to the actions if any are offered."""
        view = with_notes_after_briefing(view, self.prompts)
        messages, labels = self._step_prompt(view), tuple(self._offered(view.seen))
        reply = await self.model.complete(Request(messages, choices=labels))
        return read_answer(reply, labels, lenient=self.settings.lenient)

    async def _reply_whole(self, view: ExecutorView) -> Decision:
        """The `whole` style: all of the reply is the action, even if cut off, for the benchmark to read."""
        view = with_notes_after_briefing(view, self.prompts)
        reply = await self.model.complete(Request(self._step_prompt(view)))
        if reply.refused:
            return Decision(None, refused=True)
        action = Action(reply.text) if reply.text.strip() else None
        return Decision(action, reply.reasoning, truncated=reply.finish_reason == "length")

    async def _continue_transcript(self, view: ExecutorView) -> Decision:
        """The `transcript` style: the model writes the next line of the episode so far."""
        choices = self._offered(view.seen)
        if self.profile.choices:
            choices = self.profile.choices(view.task, view.steps, choices) or choices
        messages = self.prompts.messages(
            "transcript.j2",
            task=view.task,
            payload=view.briefing,
            instructions=view.opening.instructions,
            opening=view.opening.memory_text,
            steps=steps_with_notes(view, self.prompts),
            actions=choices,
        )
        reply = await self.model.complete(
            Request(messages, choices=tuple(choices), stable_through=view.last_stable_text)
        )
        if reply.refused:
            return Decision(None, refused=True)
        line = reply.text.strip().partition("\n")[0]
        action = match_admissible(line, view.seen.actions) or line
        return Decision(Action(action) if action else None, reply.reasoning, reply.finish_reason == "length")


class Expert:
    """A scripted executor, which replays the solution of an Env that offers one."""

    async def join(self, env: Env) -> Player:
        if not offers(env, Solvable):
            raise InputError(f"This benchmark has no {EXPERT}. Set executor.model to a language model.")
        commands = iter(await env.solution())

        async def play(view: ExecutorView) -> Decision:
            command = next(commands, None)
            return Decision(None if command is None else Action(command))

        return play
