"""`jitmem.Memory`: just-in-time memory for an agent of your own."""

import os
import uuid
import weakref
from collections.abc import Coroutine, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from jitmem.config import Config
from jitmem.errors import BankUnavailable, FatalModelError, InputError, Outage
from jitmem.library import check, erasing
from jitmem.library.check import Duration
from jitmem.library.importing.formats.given import given_steps
from jitmem.library.importing.formats.values import plain
from jitmem.library.recalling import Holdout, Question, Recall
from jitmem.library.recording import Feedback, Finished, Recorder
from jitmem.library.redaction import Redact, Redactor, chosen_hook
from jitmem.library.runtime import MemoryRuntime
from jitmem.library.shelf import Preference
from jitmem.memory.bank import DEFAULT_NAMESPACE, checked_namespace
from jitmem.memory.methods import Rewrite, Scorer
from jitmem.memory.records import tags_of
from jitmem.memory.storage.places import bank_place
from jitmem.support.terminal import log
from jitmem.support.user_calls import on_callers_loop
from jitmem.types import ChatModel, MemoryRecord, Payload, Retriever, Role

_OUTAGES = (Outage, FatalModelError, BankUnavailable)


class Memory:
    """A bank of trajectories, and a curator that turns the closest ones into a briefing.

    `curator` and `judge` are `provider:name` strings or ChatModel objects. With no curator, `recall`
    returns the trajectories themselves. The judge defaults to the curator. docs/library.md has the rest.
    """

    # An older pickle has none of these.
    _deadline: float | None = None
    _holdout = Holdout()
    _expire_after: float | None = None
    _prefer_recent: float | None = None

    def __init__(
        self,
        bank: str | os.PathLike[str],
        *,
        curator: str | ChatModel | None = None,
        base_url: str | None = None,
        judge: str | ChatModel | Literal[False] | None = None,
        k: int | None = None,
        prompts: str | os.PathLike[str] | None = None,
        namespace: str = DEFAULT_NAMESPACE,
        redact: Redact | Literal["standard"] | None = None,
        on_outage: Literal["raise", "empty"] = "raise",
        config: Config | None = None,
        retriever: str | Scorer | Retriever | None = None,
        rewrite: str | Rewrite | None = None,
        deadline: float | None = None,
        holdout: float = 0,
        seed: int = 0,
        expire_after: Duration | None = None,
        prefer_recent: Duration | None = None,
    ) -> None:
        self._deadline = check.deadline(deadline)
        self._holdout = Holdout(check.holdout(holdout), check.seed(seed))
        self._expire_after = check.duration("expire_after", expire_after)
        self._prefer_recent = check.duration("prefer_recent", prefer_recent)
        if on_outage not in ("raise", "empty"):
            raise InputError('on_outage is "raise" or "empty".')
        roles: dict[Role, str | ChatModel | None] = {
            "curator": curator,
            "judge": None if judge is False else judge,
        }
        named = {role: model for role, model in roles.items() if isinstance(model, str)}
        given = {role: model for role, model in roles.items() if not isinstance(model, str | None)}
        if base_url and not named:
            raise InputError('base_url needs a model to go with it, such as curator="vllm:NAME".')
        address = {"base_url": base_url} if base_url else {}
        arguments: dict[str, Any] = {role: {"model": model, **address} for role, model in named.items()}
        parts = {"retriever": retriever, "rewrite": rewrite}
        arguments["memory"] = {name: part for name, part in parts.items() if isinstance(part, str)}
        passed = {name: part for name, part in parts.items() if not isinstance(part, str | None)}
        if k is not None:
            arguments["memory"]["k"] = k
        if prompts:
            arguments["prompts"] = prompts
        place = bank_place(bank)
        place = place.absolute() if isinstance(place, Path) else place
        # These attributes, and MemoryRuntime's arguments, are what a pickle holds: their names must stay.
        self._namespace = checked_namespace(namespace)
        self._build = partial(
            MemoryRuntime,
            place,
            namespace,
            config or Config(),
            arguments,
            given,
            judges=judge is not False,
            **passed,
        )
        self._redactor, self._on_outage, self._closed = Redactor(chosen_hook(redact)), on_outage, False
        self._by_process: dict[int, MemoryRuntime] = {}
        self._preference(None)

    def _runtime(self) -> MemoryRuntime:
        """A forked or unpickled copy builds its own, since threads and connections do not carry over."""
        if self._closed:
            raise InputError("This Memory is closed. Make a new one.")
        if os.getpid() not in self._by_process:
            runtime = self._build()
            weakref.finalize(self, runtime.close)
            self._by_process.setdefault(os.getpid(), runtime)
        return self._by_process[os.getpid()]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_by_process": {}}

    def _in(self, namespace: str | None) -> str:
        return self._namespace if namespace is None else checked_namespace(namespace)

    def recall(
        self,
        task: str,
        steps: Any = None,
        *,
        opening: str = "",
        where: Mapping[str, Any] | None = None,
        namespace: str | None = None,
        k: int | None = None,
        min_score: float | None = None,
        recall: Payload | str | None = None,
    ) -> Payload:
        """A briefing for the task, from the records with the metadata in `where`.

        If none has anything in common with the task, the briefing is empty and no model is called. An agent
        that is stuck asks again with its `steps` so far, in any form that `record` reads, and with its first
        briefing as `recall`. `opening` is what it saw before its first step.
        """
        recall_id, is_later = check.recall(recall) or uuid.uuid4().hex, recall is not None
        try:
            asked = self._recall(task, steps, opening, where, namespace, k, min_score, recall_id, is_later)
            return asked.begin().result()
        except _OUTAGES as error:
            return self._after_outage(recall_id, error)

    async def arecall(
        self,
        task: str,
        steps: Any = None,
        *,
        opening: str = "",
        where: Mapping[str, Any] | None = None,
        namespace: str | None = None,
        k: int | None = None,
        min_score: float | None = None,
        recall: Payload | str | None = None,
    ) -> Payload:
        recall_id, is_later = check.recall(recall) or uuid.uuid4().hex, recall is not None
        try:
            asked = self._recall(task, steps, opening, where, namespace, k, min_score, recall_id, is_later)
            with on_callers_loop():
                return await asked.begin().aresult()
        except _OUTAGES as error:
            return self._after_outage(recall_id, error)

    def _recall(
        self,
        task: str,
        steps: Any,
        opening: object,
        where: Any,
        namespace: str | None,
        k: Any,
        min_score: Any,
        recall_id: str,
        is_later: bool,
    ) -> Recall:
        """In a forked or unpickled copy, the first call opens the bank, and so may meet an outage."""
        if not isinstance(opening, str):
            raise InputError("opening must be text: what the agent saw before its first step.")
        question = Question(
            task=check.task(task),
            steps=given_steps(steps),
            opening=plain(opening),
            namespace=self._in(namespace),
            where=check.where(where),
            k=check.k(k),
            preference=self._preference(check.min_score(min_score)),
            is_later=is_later,
        )
        runtime, deadline = self._runtime(), self._deadline
        if deadline is None and self._on_outage == "empty":
            deadline = runtime.curator_settings.timeout
        return Recall(recall_id, runtime, question, self._redactor, self._holdout, deadline)

    def _preference(self, min_score: float | None) -> Preference:
        preference = Preference(min_score, self._prefer_recent)
        if not self._runtime().has_scores and preference != Preference():
            raise InputError(
                "Your retriever gives no scores, so min_score and prefer_recent cannot apply. Drop them."
            )
        return preference

    def _after_outage(self, recall_id: str, error: Exception) -> Payload:
        if self._on_outage == "raise":
            raise error
        log.warning("The curator, the retriever or the bank failed, so the briefing is empty: %s", error)
        return Payload(status="outage", id=recall_id)

    def record(
        self,
        task: str,
        steps: Any,
        success: bool | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        id: str | None = None,
        namespace: str | None = None,
        score: float | None = None,
        recall: Payload | str | None = None,
        expire_after: Duration | None = None,
    ) -> MemoryRecord:
        """Store (action, observation) pairs, chat messages, or a framework's result.

        With no `success` and no `score`, the judge decides, or else the record waits for `feedback`. With an
        `id` of your own, a retry stores nothing twice. `recall` is the briefing that the episode was given.
        """
        storing = self._record(task, steps, success, metadata, id, namespace, score, recall, expire_after)
        return self._runtime().loop_thread.run(storing)

    async def arecord(
        self,
        task: str,
        steps: Any,
        success: bool | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        id: str | None = None,
        namespace: str | None = None,
        score: float | None = None,
        recall: Payload | str | None = None,
        expire_after: Duration | None = None,
    ) -> MemoryRecord:
        storing = self._record(task, steps, success, metadata, id, namespace, score, recall, expire_after)
        return await self._runtime().loop_thread.arun(storing)

    def _record(
        self,
        task: str,
        steps: Any,
        success: Any,
        metadata: Any,
        record_id: Any,
        namespace: str | None,
        score: Any,
        recall: Any,
        expire_after: Any,
    ) -> Coroutine[Any, Any, MemoryRecord]:
        # Copied together, since the limit on size is for the whole record.
        task, steps, metadata = plain([check.task(task), given_steps(steps), metadata])
        if not isinstance(metadata, dict | None):
            raise InputError('metadata is a dict, such as {"user": "ada"}.')
        finished = Finished(
            task=task,
            steps=steps,
            success=check.success(success),
            score=check.score(score),
            metadata=metadata or {},
            id=check.new_id(record_id),
            namespace=self._in(namespace),
            recall=check.recall(recall),
            expire_after=check.duration("expire_after", expire_after) or self._expire_after,
        )
        return self._recorder().record(finished)

    def _recorder(self) -> Recorder:
        return Recorder(self._runtime(), self._redactor)

    def feedback(
        self,
        record_id: str,
        success: bool | None = None,
        *,
        score: float | None = None,
        reason: str = "",
        namespace: str | None = None,
    ) -> MemoryRecord:
        """Give a record its outcome, or correct the one that it has."""
        correcting = self._feedback(record_id, success, score, reason, namespace)
        return self._runtime().loop_thread.run(correcting)

    async def afeedback(
        self,
        record_id: str,
        success: bool | None = None,
        *,
        score: float | None = None,
        reason: str = "",
        namespace: str | None = None,
    ) -> MemoryRecord:
        correcting = self._feedback(record_id, success, score, reason, namespace)
        return await self._runtime().loop_thread.arun(correcting)

    def _feedback(
        self, record_id: str, success: Any, score: Any, reason: object, namespace: str | None
    ) -> Coroutine[Any, Any, MemoryRecord]:
        if success is None and score is None:
            raise InputError("Feedback needs success=True or False, or a score.")
        if not isinstance(reason, str):
            raise InputError("reason must be text.")
        feedback = Feedback(check.success(success), check.score(score), plain(reason))
        return self._recorder().feedback(check.record_id(record_id), self._in(namespace), feedback)

    def judge_waiting(self, *, namespace: str | None = None) -> int:
        """Judge every record that has no verdict yet, and return how many now have one."""
        return self._runtime().loop_thread.run(self._recorder().judge_waiting(self._in(namespace)))

    async def ajudge_waiting(self, *, namespace: str | None = None) -> int:
        return await self._runtime().loop_thread.arun(self._recorder().judge_waiting(self._in(namespace)))

    def get(self, record_id: str, *, namespace: str | None = None) -> MemoryRecord | None:
        """Raises InputError if the record is damaged."""
        record = self._runtime().bank.find(check.record_id(record_id), namespace=self._in(namespace))
        return record.public() if record else None

    def records(
        self, where: Mapping[str, Any] | None = None, *, namespace: str | None = None
    ) -> Iterator[MemoryRecord]:
        """In the order of their last change, failures and waiting ones too. `where` picks by metadata."""
        runtime, wanted = self._runtime(), tags_of(check.where(where))
        stored = runtime.bank.records(self._in(namespace), on_damage=runtime.skipped.note)
        yield from (record.public() for record in stored if record.has_tags(wanted))

    def delete(self, *record_ids: str, namespace: str | None = None) -> int:
        """Erase these records for good, and return how many there were."""
        return self._runtime().bank.delete(list(map(check.record_id, record_ids)), self._in(namespace))

    def erase(self, where: Mapping[str, Any], *, namespace: str | None = None) -> int:
        """Erase for good every record with this metadata, such as one user's, and return how many there were.

        If others might have it too, this erases what it can, and then raises ErasureIncomplete.
        """
        return erasing.erase(self._runtime().bank, check.where(where), self._in(namespace), self._redactor)

    def __len__(self) -> int:
        """The trajectories of its own namespace that `recall` can return."""
        return len(self._runtime().index)

    def __bool__(self) -> bool:
        """So that `if memory:` does not skip recording into an empty one."""
        return True

    def close(self) -> None:
        """Free the bank and the models now, rather than when the object is collected."""
        self._closed = True
        for runtime in self._by_process.values():
            runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
