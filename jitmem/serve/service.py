"""The three calls that a client can make, whichever protocol brings them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from jitmem.library.memory import Memory
from jitmem.serve.failures import as_failure
from jitmem.serve.messages import FeedbackArguments, RecallArguments, Recalled, RecordArguments, Recorded
from jitmem.support.terminal import log
from jitmem.types import MemoryRecord


def _recorded(record: MemoryRecord) -> Recorded:
    return Recorded(
        id=record.id,
        success=record.success,
        score=record.score,
        reason=record.reason,
        created_at=record.created_at,
    )


class Service:
    """Calls a `Memory`, and counts how the calls end. Each error leaves as a Failure, with its cause."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.outcomes: Counter[tuple[str, str]] = Counter()
        """By the call's name, and its status or its kind of failure."""

    @contextmanager
    def _failures_of(self, call: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            failure = as_failure(error)
            self.outcomes[call, failure.kind] += 1
            if failure.status >= 500:
                log.error("A call of %s failed with %s: %s", call, type(error).__name__, error)
            raise failure from error

    async def recall(self, arguments: RecallArguments, namespace: str | None) -> Recalled:
        with self._failures_of("recall"):
            briefing = await self._memory.arecall(
                arguments.task,
                arguments.steps,
                opening=arguments.opening,
                where=arguments.where,
                namespace=namespace,
                k=arguments.k,
                min_score=arguments.min_score,
                recall=arguments.recall,
            )
        self.outcomes["recall", briefing.status] += 1
        return Recalled(
            id=briefing.id, status=briefing.status, text=briefing.text, sources=list(briefing.sources)
        )

    async def record(self, arguments: RecordArguments, namespace: str | None) -> Recorded:
        with self._failures_of("record"):
            record = await self._memory.arecord(
                arguments.task,
                arguments.steps,
                arguments.success,
                metadata=arguments.metadata,
                id=arguments.id,
                namespace=namespace,
                score=arguments.score,
                recall=arguments.recall,
                expire_after=arguments.expire_after,
            )
        self.outcomes["record", "ok"] += 1
        return _recorded(record)

    async def feedback(self, arguments: FeedbackArguments, namespace: str | None) -> Recorded:
        with self._failures_of("feedback"):
            record = await self._memory.afeedback(
                arguments.id,
                arguments.success,
                score=arguments.score,
                reason=arguments.reason,
                namespace=namespace,
            )
        self.outcomes["feedback", "ok"] += 1
        return _recorded(record)
