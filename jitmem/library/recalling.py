"""One recall of `Memory`: its arm in a holdout, its briefing, and its entry in the log of recalls."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic
from typing import Any

from jitmem.errors import InputError, JitmemError
from jitmem.library.importing.formats.given import read_given
from jitmem.library.importing.formats.messages import NoAction
from jitmem.library.patience import Attempt, past_deadline
from jitmem.library.redaction import Redactor
from jitmem.library.runtime import MemoryRuntime
from jitmem.library.shelf import Preference
from jitmem.memory.bank import WAITING, Record
from jitmem.memory.index import USER
from jitmem.memory.storage.recall_log import RecallCost
from jitmem.models.counting import counted
from jitmem.models.spending import dollars
from jitmem.models.tokens import estimate_tokens
from jitmem.support.terminal import log
from jitmem.types import Message, Payload, Role, Task, Trajectory, Usage

_UNKNOWN_USAGE = Usage(0, None, None, None)


@dataclass(frozen=True, kw_only=True)
class Question:
    """What the caller of `recall` asked."""

    task: str
    steps: Any
    opening: str
    namespace: str
    where: Mapping[str, Any]
    k: int | None
    preference: Preference
    is_later: bool
    """The episode has had a recall already, whose id this one shares."""


@dataclass(frozen=True)
class Holdout:
    """The share of recalls that get no memory, and the seed of their draw."""

    share: float = 0
    seed: int = 0


def _warn_of_no_briefing(curator: Usage) -> None:
    if curator.refused:
        log.warning("The curator refused this task, so the briefing is empty.")
    elif curator.truncated:
        log.warning("The curator used up its tokens, so the briefing is empty. Raise curator.max_tokens.")
    else:
        log.warning("The curator wrote nothing, so the briefing is empty.")


@dataclass
class Recall:
    """Answers one question. It has its id from the start, so that an outage can be linked too."""

    id: str
    runtime: MemoryRuntime
    question: Question
    redactor: Redactor
    holdout: Holdout
    deadline: float | None
    _began: float = field(default_factory=monotonic)
    _usage: dict[Role, Usage] = field(default_factory=dict)

    def begin(self) -> Attempt:
        too_late = "" if self.deadline is None else past_deadline(self.deadline)
        return Attempt(self.runtime.loop_thread.start(self._answer()), self.deadline, too_late)

    async def _answer(self) -> Payload:
        so_far, held_out = await asyncio.to_thread(self._prepare)
        if held_out:
            return Payload(status="held_out", id=self.id)
        is_logged = held_out is not None
        try:
            spent = monotonic() - self._began
            attempt = self.runtime.patience.begin(partial(self._brief, so_far), self.deadline, spent)
            briefing = await attempt.aresult()
        except JitmemError:
            if is_logged:
                await asyncio.to_thread(self._log, Payload(status="outage"), _UNKNOWN_USAGE)
            raise
        if is_logged:
            await asyncio.to_thread(self._log, briefing, self._usage.get("curator", Usage()))
        return replace(briefing, id=self.id)

    def _prepare(self) -> tuple[Trajectory, bool | None]:
        """The episode so far, and whether it is held out. That is None outside a holdout."""
        question, recalls = self.question, self.runtime.bank.recalls
        so_far = self._so_far()  # First, so that bad input is not counted as a recall.
        if question.is_later:
            return so_far, recalls.was_held_out(self.id, question.namespace)
        if self.holdout.share:
            return so_far, recalls.draw(self.id, question.namespace, self.holdout.share, self.holdout.seed)
        return so_far, None

    def _so_far(self) -> Trajectory:
        task, steps, opening = self.question.task, self.question.steps, self.question.opening
        so_far = Trajectory(Task(USER, "", "", task), opening, ())
        if steps is not None and steps != []:
            with suppress(NoAction):  # A conversation in which the agent has not spoken yet.
                reading = read_given(task, steps)
                so_far = replace(so_far, opening=opening or reading.opening, steps=reading.steps)
        return self.redactor.record(Record(so_far, WAITING)).trajectory

    async def _brief(self, so_far: Trajectory) -> Payload:
        question = self.question
        method = self.runtime.method_for(question.namespace, question.where, question.k, question.preference)
        with counted() as usage:
            if so_far.steps or so_far.opening:
                briefing = await method.recall_during(so_far) or Payload()
            else:
                briefing = await method.recall(so_far.task)
        self._usage = usage
        if briefing.text.strip():
            return briefing
        if "curator" in usage and not briefing.abstained:
            _warn_of_no_briefing(usage["curator"])
        return replace(briefing, status="empty")

    def _log(self, briefing: Payload, curator: Usage) -> None:
        cost = RecallCost(
            monotonic() - self._began,
            curator.calls,
            curator.input_tokens,
            curator.output_tokens,
            dollars(curator, self.runtime.curator_settings),
            estimate_tokens([Message("user", briefing.text)]) if briefing.text else 0,
        )
        try:
            self.runtime.bank.recalls.end(self.id, briefing.status, cost)
        except InputError as error:  # The briefing is paid for, and its arm is in the log already.
            log.warning("The cost of a recall was not saved. %s", error)
