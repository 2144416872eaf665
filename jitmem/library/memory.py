"""`jitmem.Memory`: just-in-time memory for an agent of your own."""

import asyncio
import os
import uuid
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self

from jitmem.config import Config
from jitmem.errors import FatalModelError, InputError, Outage
from jitmem.library.backlog import Backlog
from jitmem.library.importing.formats.given import read_given
from jitmem.library.importing.formats.messages import NoAction
from jitmem.library.importing.formats.values import plain
from jitmem.library.patience import Attempt
from jitmem.library.redaction import Redact, Redactor
from jitmem.library.runtime import MemoryRuntime
from jitmem.memory.bank import DEFAULT_NAMESPACE, WAITING, Record, checked_namespace
from jitmem.memory.index import USER
from jitmem.memory.judge import Judge
from jitmem.memory.methods import Rewrite, Scorer
from jitmem.models.counting import counted
from jitmem.support.files import storable
from jitmem.support.terminal import log
from jitmem.support.user_calls import on_callers_loop
from jitmem.types import ChatModel, MemoryRecord, Payload, Retriever, Role, Task, Trajectory, Usage, Verdict

_RECORDED = {"command": "Memory.record"}
_AT_ONCE = 4
_DAY = 86_400


def _checked_task(task: object) -> str:
    if not isinstance(task, str) or not task.strip():
        raise InputError("The task must be text that says what the agent is to do.")
    return str(plain(task))


def _checked_deadline(seconds: object) -> float | None:
    if seconds is None:
        return None
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= _DAY:
        raise InputError(f"deadline is a number of seconds, above 0 and up to {_DAY}.")
    return seconds


def _has(record: Record, wanted: Mapping[str, Any]) -> bool:
    return all(key in record.metadata and record.metadata[key] == value for key, value in wanted.items())


def _warn_of_no_briefing(curator: Usage) -> None:
    if curator.refused:
        log.warning("The curator refused this task, so the briefing is empty.")
    elif curator.truncated:
        log.warning("The curator used up its tokens, so the briefing is empty. Raise curator.max_tokens.")
    else:
        log.warning("The curator wrote nothing, so the briefing is empty.")


def _warn_if_unread(record: Record, verdict: Verdict) -> None:
    if not verdict.parsed:
        log.warning(
            "The record %s got no verdict, and waits for judge_waiting(). %s", record.id, verdict.reason
        )


class Memory:
    """A bank of trajectories, and a curator that turns the closest ones into a briefing.

    `curator` and `judge` are `provider:name` strings or ChatModel objects. With no curator, `recall`
    returns the trajectories themselves. The judge defaults to the curator. docs/library.md has the rest.
    """

    _deadline: float | None = None  # An older pickle has none.

    def __init__(
        self,
        bank: str | os.PathLike[str],
        *,
        curator: str | ChatModel | None = None,
        base_url: str | None = None,
        judge: str | ChatModel | None = None,
        k: int | None = None,
        prompts: str | os.PathLike[str] | None = None,
        namespace: str = DEFAULT_NAMESPACE,
        redact: Redact | None = None,
        on_outage: Literal["raise", "empty"] = "raise",
        config: Config | None = None,
        retriever: str | Scorer | Retriever | None = None,
        rewrite: str | Rewrite | None = None,
        deadline: float | None = None,
    ) -> None:
        self._deadline = _checked_deadline(deadline)
        if on_outage not in ("raise", "empty"):
            raise InputError('on_outage is "raise" or "empty".')
        if not (redact is None or callable(redact)):
            raise InputError("redact is a function from text to text.")
        roles: dict[Role, str | ChatModel | None] = {"curator": curator, "judge": judge}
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
        path = Path(bank).expanduser().absolute()
        # These attributes, and MemoryRuntime's arguments, are what a pickle holds: their names must stay.
        self._namespace = checked_namespace(namespace)
        self._build = partial(MemoryRuntime, path, namespace, config or Config(), arguments, given, **passed)
        self._redactor, self._on_outage, self._closed = Redactor(redact), on_outage, False
        self._by_process: dict[int, MemoryRuntime] = {}
        self._runtime()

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

    def recall(self, task: str, steps: Iterable[Any] | None = None, *, opening: str = "") -> Payload:
        """A briefing for the task. An empty bank gives an empty one, and no model call.

        An agent that is stuck asks again with its `steps` so far, in any form that `record` reads.
        `opening` is what it saw before its first step.
        """
        try:
            return self._begin_recall(task, steps, opening).result()
        except (Outage, FatalModelError) as error:
            return self._after_outage(error)

    async def arecall(self, task: str, steps: Iterable[Any] | None = None, *, opening: str = "") -> Payload:
        try:
            with on_callers_loop():
                return await self._begin_recall(task, steps, opening).aresult()
        except (Outage, FatalModelError) as error:
            return self._after_outage(error)

    def _begin_recall(self, task: str, steps: Any, opening: str) -> Attempt:
        runtime, deadline = self._runtime(), self._deadline
        if deadline is None and self._on_outage == "empty":
            deadline = runtime.curator_timeout
        recall = partial(self._recall, _checked_task(task), *plain([steps, opening]))
        return runtime.patience.begin(recall, deadline)

    def _after_outage(self, error: Exception) -> Payload:
        if self._on_outage == "raise":
            raise error
        log.warning("The curator or the retriever failed, so the briefing is empty: %s", error)
        return Payload(status="outage")

    def _so_far(self, task: str, steps: Any, opening: object) -> Trajectory:
        if not isinstance(opening, str):
            raise InputError("opening must be text: what the agent saw before its first step.")
        so_far = Trajectory(Task(USER, "", "", task), opening, ())
        if steps is not None and steps != []:
            with suppress(NoAction):  # A conversation in which the agent has not spoken yet.
                reading = read_given(task, steps)
                so_far = replace(so_far, opening=opening or reading.opening, steps=reading.steps)
        return self._redactor.record(Record(so_far, WAITING)).trajectory

    async def _recall(self, task: str, steps: Any, opening: object) -> Payload:
        so_far, method = await asyncio.to_thread(self._so_far, task, steps, opening), self._runtime().method
        with counted() as usage:
            if so_far.steps or so_far.opening:
                payload = await method.recall_during(so_far) or Payload()
            else:
                payload = await method.recall(so_far.task)
        if payload.text.strip():
            return payload
        if "curator" in usage and not payload.abstained:
            _warn_of_no_briefing(usage["curator"])
        return replace(payload, status="empty")

    def record(
        self,
        task: str,
        steps: Iterable[Any],
        success: bool | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
    ) -> MemoryRecord:
        """Store (action, observation) pairs or chat messages. With `success=None`, the judge decides."""
        return self._runtime().loop_thread.run(self._record(*plain([task, steps, success, metadata])))

    async def arecord(
        self,
        task: str,
        steps: Iterable[Any],
        success: bool | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
    ) -> MemoryRecord:
        return await self._runtime().loop_thread.arun(self._record(*plain([task, steps, success, metadata])))

    def _prepared(self, task: str, steps: Any, success: bool | None, metadata: Any) -> Record:
        reading, id_ = read_given(_checked_task(task), steps), uuid.uuid4().hex[:16]
        if success not in (True, False, None):
            raise InputError("success must be True, False, or None to ask the judge.")
        if not isinstance(metadata, dict | None):
            raise InputError('metadata is a dict, such as {"user": "ada"}.')
        if success is None and self._runtime().judge is None:
            raise InputError("There is no judge to ask. Pass success=True or False, or give Memory a judge.")
        trajectory = Trajectory(Task(USER, "", id_, task), reading.opening, reading.steps)
        verdict = WAITING if success is None else Verdict(bool(success), "user")
        return self._redactor.record(
            Record(trajectory, verdict, _RECORDED, (), metadata or {}, self._namespace, id_)
        )

    async def _record(self, *arguments: Any) -> MemoryRecord:
        runtime = self._runtime()
        record = await asyncio.to_thread(self._prepared, *arguments)
        judge = runtime.judge if record.success is None else None
        try:
            if judge:
                verdict = await judge.verdict(record.trajectory)
                record = record.judged(verdict)
                _warn_if_unread(record, verdict)
        except (Outage, FatalModelError) as error:
            log.warning("The judge failed, so the record waits for its verdict: %s", error)
        finally:
            await asyncio.to_thread(runtime.bank.put, [record])
        if judge and record.success is not None and not runtime.judging.locked():
            await self._judge_a_few(runtime, judge)
        return record.public()

    async def _judge_a_few(self, runtime: MemoryRuntime, judge: Judge) -> None:
        """The judge answers again, so it gets a few of the records that waited through an outage."""
        # Imported records are left alone, and so are those that a judge has failed to decide, whose
        # provenance says so. Judging them is a cost that the user has to ask for.
        latest = islice(self._stored(waiting=True, newest_first=True), 50)
        waiting = islice((record for record in latest if record.provenance == _RECORDED), _AT_ONCE)
        async with runtime.judging:
            await Backlog(runtime.bank, judge, on_verdict=_warn_if_unread).work_through(waiting, _AT_ONCE)

    def _stored(self, *, waiting: bool = False, newest_first: bool = False) -> Iterator[Record]:
        runtime = self._runtime()
        return runtime.bank.records(
            self._namespace, waiting=waiting, newest_first=newest_first, on_damage=runtime.skipped.note
        )

    def judge_waiting(self) -> int:
        """Judge every record that has no verdict yet, and return how many now have one."""
        return self._runtime().loop_thread.run(self._judge_waiting())

    async def ajudge_waiting(self) -> int:
        return await self._runtime().loop_thread.arun(self._judge_waiting())

    async def _judge_waiting(self) -> int:
        runtime = self._runtime()
        if runtime.judge is None:
            raise InputError("There is no judge to ask. Give Memory a judge.")
        backlog = Backlog(runtime.bank, runtime.judge, on_verdict=_warn_if_unread)
        async with runtime.judging:
            await backlog.work_through(map(self._redactor.record, self._stored(waiting=True)), _AT_ONCE)
        if isinstance(backlog.stopped, Exception):
            raise backlog.stopped
        return backlog.judged

    def _owns(self, record_id: str) -> bool:
        if not isinstance(record_id, str):
            raise InputError("Pass a record's id, such as one of payload.sources.")
        return self._runtime().bank.holds(storable(record_id), self._namespace)

    def get(self, record_id: str) -> MemoryRecord | None:
        """Raises InputError if the record is damaged."""
        record = self._runtime().bank.find(storable(record_id)) if self._owns(record_id) else None
        return record.public() if record else None

    def records(self, where: Mapping[str, Any] | None = None) -> Iterator[MemoryRecord]:
        """Oldest first, failures and waiting ones too. `where` picks those with this metadata."""
        wanted = plain(where or {})
        yield from (record.public() for record in self._stored() if _has(record, wanted))

    def delete(self, *record_ids: str) -> int:
        """Erase these records from the file, and return how many there were."""
        return self._runtime().bank.delete([storable(id_) for id_ in record_ids if self._owns(id_)])

    def __len__(self) -> int:
        """The trajectories that `recall` can return."""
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
