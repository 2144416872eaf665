"""Storing an episode for `Memory`, and giving it a verdict: the caller's, the judge's, or later feedback."""

import asyncio
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from jitmem.errors import BankUnavailable, FatalModelError, InputError, Outage
from jitmem.library.backlog import Backlog
from jitmem.library.importing.formats.given import read_given
from jitmem.library.redaction import Redactor
from jitmem.library.runtime import MemoryRuntime
from jitmem.memory.bank import WAITING, Record
from jitmem.memory.index import USER
from jitmem.memory.judge import Judge
from jitmem.support.terminal import log
from jitmem.types import MemoryRecord, Task, Trajectory, Verdict

_RECORDED = {"command": "Memory.record"}
_AWAITING_FEEDBACK = _RECORDED | {"awaits": "feedback"}
_AT_ONCE = 4


@dataclass(frozen=True, kw_only=True)
class Finished:
    """An episode, as the caller of `record` described it."""

    task: str
    steps: Any
    success: bool | None
    score: float | None
    metadata: dict[str, Any]
    id: str | None
    namespace: str
    recall: str | None
    expire_after: float | None


@dataclass(frozen=True)
class Feedback:
    """A verdict that came after its record."""

    success: bool | None
    score: float | None
    reason: str

    def verdict_for(self, record: Record) -> Verdict:
        """What the feedback leaves out stays as it was, unless the outcome has changed."""
        success = record.success if self.success is None else self.success
        if success is None:
            success = _is_full_marks(self.score)
        kept = record.verdict.score if success == record.success else None
        return Verdict(success, "user", self.reason, kept if self.score is None else self.score)


def _is_full_marks(score: float | None) -> bool:
    return score is not None and score >= 1


def _warn_if_unread(record: Record, verdict: Verdict) -> None:
    if not verdict.parsed:
        log.warning(
            "The record %s got no verdict, and waits for judge_waiting(). %s", record.id, verdict.reason
        )


@dataclass(frozen=True)
class Recorder:
    """Writes to the bank of one `Memory`. Its coroutines run on that object's own loop."""

    runtime: MemoryRuntime
    redactor: Redactor

    async def record(self, finished: Finished) -> MemoryRecord:
        record = await asyncio.to_thread(self._prepared, finished)
        try:
            return await self._store(record, may_be_a_retry=finished.id is not None)
        except BankUnavailable as error:  # A connection can be lost between a commit and its answer.
            raise BankUnavailable(
                f"{error} The record may or may not be stored. It is safe to retry with id={record.id!r}."
            ) from None

    async def _store(self, record: Record, *, may_be_a_retry: bool) -> MemoryRecord:
        bank = self.runtime.bank
        judge = self.runtime.judge if record.success is None else None
        if judge and may_be_a_retry and (stored := await asyncio.to_thread(bank.earlier_try, record)):
            return stored.public()  # So that a retry pays no judge.
        try:
            if judge:
                verdict = await judge.verdict(record.trajectory)
                record = record.judged(verdict)
                _warn_if_unread(record, verdict)
        except (Outage, FatalModelError) as error:
            log.warning("The judge failed, so the record waits for its verdict: %s", error)
        finally:
            record = await asyncio.to_thread(bank.put_once, record)
        if judge and record.success is not None and not self.runtime.judging.locked():
            with suppress(BankUnavailable):  # This record is stored, and the others can wait.
                await self._judge_a_few(record.namespace, judge)
        return record.public()

    def _prepared(self, finished: Finished) -> Record:
        reading, id_ = read_given(finished.task, finished.steps), finished.id or uuid.uuid4().hex[:16]
        verdict = WAITING
        if finished.success is not None or finished.score is not None:
            success = _is_full_marks(finished.score) if finished.success is None else finished.success
            verdict = Verdict(success, "user", score=finished.score)
        now = time.time()
        record = Record(
            Trajectory(Task(USER, "", id_, finished.task), reading.opening, reading.steps),
            verdict,
            _AWAITING_FEEDBACK if verdict == WAITING and self.runtime.judge is None else _RECORDED,
            metadata=finished.metadata,
            namespace=finished.namespace,
            id=id_,
            created_at=now,
            expires_at=now + finished.expire_after if finished.expire_after else None,
            recall=finished.recall,
        )
        return self.redactor.record(record)

    async def feedback(self, record_id: str, namespace: str, feedback: Feedback) -> MemoryRecord:
        return await asyncio.to_thread(self._correct, record_id, namespace, feedback)

    def _correct(self, record_id: str, namespace: str, feedback: Feedback) -> MemoryRecord:
        redacted = replace(feedback, reason=self.redactor.text(feedback.reason))
        return self.runtime.bank.correct(record_id, namespace, redacted.verdict_for).public()

    def _waiting(self, namespace: str, *, newest_first: bool = False) -> Iterator[Record]:
        on_damage = self.runtime.skipped.note
        return self.runtime.bank.records(
            namespace, waiting=True, newest_first=newest_first, on_damage=on_damage
        )

    async def _judge_a_few(self, namespace: str, judge: Judge) -> None:
        """The judge answers again, so it gets a few of the records that waited through an outage."""
        # Imported records are left alone, and so are those that wait for feedback, or that a judge has failed
        # to decide. Their provenance says so. Judging them is a cost that the user has to ask for.
        latest = islice(self._waiting(namespace, newest_first=True), 50)
        waiting = islice((record for record in latest if record.provenance == _RECORDED), _AT_ONCE)
        async with self.runtime.judging:
            await Backlog(self.runtime.bank, judge, on_verdict=_warn_if_unread).work_through(
                waiting, _AT_ONCE
            )

    async def judge_waiting(self, namespace: str) -> int:
        if self.runtime.judge is None:
            raise InputError("There is no judge to ask. Give Memory a judge.")
        backlog = Backlog(self.runtime.bank, self.runtime.judge, on_verdict=_warn_if_unread)
        async with self.runtime.judging:
            await backlog.work_through(map(self.redactor.record, self._waiting(namespace)), _AT_ONCE)
        if isinstance(backlog.stopped, Exception):
            raise backlog.stopped
        return backlog.judged
