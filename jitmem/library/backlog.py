"""Judging the records that are waiting for a verdict."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from jitmem.errors import FatalModelError, Outage
from jitmem.memory.bank import Bank, Record
from jitmem.memory.judge import Judge
from jitmem.models.counting import add_usage, counted
from jitmem.support.aio import gather
from jitmem.types import Role, Usage, Verdict


@dataclass
class Backlog:
    """Asks a judge about waiting records, and saves each verdict as it comes.

    A record that the judge refuses, or whose verdict cannot be read, keeps waiting, and the work goes on.
    After an outage, or once the budget is spent, the calls in flight still finish.
    """

    bank: Bank
    judge: Judge
    on_verdict: Callable[[Record, Verdict], None]
    over_budget: Callable[[dict[Role, Usage]], str | None] | None = None
    usage: dict[Role, Usage] = field(default_factory=dict)
    judged: int = 0
    stopped: Exception | str | None = None

    async def work_through(self, waiting: Iterator[Record], concurrency: int) -> None:
        taking = asyncio.Lock()

        async def work() -> None:
            while not self.stopped:
                async with taking:
                    record = await asyncio.to_thread(next, waiting, None)
                if record is None:
                    return
                if self.over_budget and not self.stopped:
                    self.stopped = self.over_budget(self.usage)
                if not self.stopped:
                    await self._judge(record)

        await gather(work() for _ in range(concurrency))

    async def _judge(self, record: Record) -> None:
        with counted(record.id) as usage:
            try:
                verdict = await self.judge.verdict(record.trajectory)
            except (Outage, FatalModelError) as error:
                self.stopped = error
                return
        self.usage = add_usage(self.usage, usage)
        await asyncio.to_thread(self.bank.label, record, verdict)
        self.judged += verdict.parsed
        self.on_verdict(record, verdict)
