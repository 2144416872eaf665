"""The executor's side of an Env that puts questions: it answers each, and the Env draws the action."""

from jitmem.agent.later import with_notes_after_briefing
from jitmem.agent.players import Decision, ExecutorView
from jitmem.errors import InputError
from jitmem.hooks import PutsQuestions
from jitmem.prompts import Prompts
from jitmem.types import Action, ChatModel, Question, Reply, Request


class _Refused(Exception):
    """The model declined a question, which ends the episode."""


class Respondent:
    """A player that makes a call for each question. The last reply is kept as the step's reasoning."""

    def __init__(self, env: PutsQuestions, model: ChatModel, prompts: Prompts, style: str) -> None:
        if style not in ("steps", "transcript"):
            raise InputError(
                f"This benchmark puts its own questions, and has no executor.style={style}. Remove that, or "
                "set it to transcript for a tiny model."
            )
        self._env, self._model, self._prompts = env, model, prompts
        self._is_constrained = style == "transcript"

    async def __call__(self, view: ExecutorView) -> Decision:
        view, last = with_notes_after_briefing(view, self._prompts), Reply("")

        async def ask(question: Question) -> str:
            nonlocal last
            last = await self._model.complete(self._request(question, view))
            if last.refused:
                raise _Refused
            return last.text

        try:
            action = await self._env.decide(ask)
        except _Refused:
            return Decision(None, refused=True)
        return Decision(Action(action), f"{last.reasoning}\n{last.text}".strip())

    def _request(self, question: Question, view: ExecutorView) -> Request:
        history = [
            {"number": number, "observation": "", "action": action}
            for number, action in enumerate(question.history, 1)
        ]
        *opening, last = self._prompts.messages(
            "executor.j2",
            task=question.task,
            payload=view.briefing,
            instructions=view.opening.instructions,
            step=len(view.steps) + 1,
            max_steps=view.max_steps,
            history=history,
            observation=question.observation,
            actions=question.options,
        )
        stable = question.earlier[-1].content if question.earlier else view.briefing.strip()
        return Request(
            (*opening, *question.earlier, last),
            choices=question.replies if self._is_constrained else (),
            stable_through=stable or (opening[-1].content if opening else ""),
        )
