"""Training a grid's curators, one after another, from the grid's budget."""

import asyncio
from collections.abc import Sequence
from contextvars import copy_context
from dataclasses import replace
from functools import partial

from jitmem.analysis.stored import StoredRun
from jitmem.errors import InputError
from jitmem.experiments.grid.cells import Cell, Training, trainings_of
from jitmem.experiments.scheduler import Job, Scheduler, naming
from jitmem.models.spending import Cost
from jitmem.runs.results import Result
from jitmem.support.aio import in_thread_to_the_end
from jitmem.support.terminal import log
from jitmem.train.api import require_training
from jitmem.train.stopping import OutOfTime, OverBudget, Stop


class Curators:
    """The trainings behind some cells. torch is imported only if there is one."""

    def __init__(self, scheduler: Scheduler, cells: Sequence[Cell]) -> None:
        self._scheduler, self._wallet, self._cells = scheduler, scheduler.resources.wallet, cells
        self._trainings = trainings_of(cells)
        # Made now, since train.max_hours counts from the start of the command.
        self._stops = {one.job.name: Stop(one.job.config.train.max_hours) for one in self._trainings}
        self._spent: dict[str, Cost] = {}
        self.results: dict[str, Result] = {}
        self.problems: list[str] = []

    async def check(self) -> None:
        """Count what each has spent, and check its settings. The finished ones are then in `results`."""
        for training in self._trainings:
            require_training()
            job = training.job
            with naming(job.name):
                await self._count(job)
                self._wallet.open_account(partial(self._spent.__getitem__, job.name))
                if self._is_finished(job):
                    await self._train(job)  # It only makes sure that the folder holds this very training.
                else:
                    await self._check_unfinished(training)

    def _is_finished(self, job: Job) -> bool:
        from jitmem.train.extension import is_finished

        config = self._scheduler.resolved(job)
        assert config.out
        return is_finished(config.out, config.train)

    async def _check_unfinished(self, training: Training) -> None:
        from jitmem.train.inspection import check_training

        for cell in self._cells:
            out = cell.job.config.out
            if out and training.job.name in cell.needs and StoredRun(out).manifest:
                raise InputError(
                    f"{out} has played with this curator, and more training would change it. Restore "
                    "train.steps, or move that folder away, or give the curator and its variant new names."
                )
        job, awaits_bank = training.job, training.pool is not None
        await asyncio.to_thread(check_training, job.config, job.passed, awaits_bank=awaits_bank)

    async def train(self, collected: set[str]) -> None:
        """Train those that are unfinished, if their pool is among the collected."""
        for training in self._trainings:
            job = training.job
            if job.name in self.results or (training.pool and training.pool.name not in collected):
                continue
            if refusal := self._wallet.refusal():
                self.problems.append(f"{job.config.out}: {refusal}")
                return
            await self._scheduler.loaded.unload_all()
            log.info("Training %s", job.name)
            with naming(job.name):
                result = await self._train(self._within_budget(job))
            errors = result.summary["errors"]
            if result.summary["stopped"] == OverBudget.reason:
                errors = [self._wallet.refusal() or errors[0]]  # Its own message names only its share.
            self.problems += [f"{result.out}: {error}" for error in errors[:1]]
            if result.summary["stopped"] == OutOfTime.reason:
                return

    def _within_budget(self, job: Job) -> Job:
        """A training counts only its own calls, so its budget is what the other runs have left."""
        allowance, config = self._wallet.allowance, job.config.model_copy(deep=True)
        everything, own = self._wallet.spent(), self._spent[job.name]
        if allowance.dollars is not None:
            config.budget_usd = allowance.dollars - everything.dollars + own.dollars
        if allowance.tokens is not None:
            config.budget_tokens = allowance.tokens - everything.tokens + own.tokens
        return replace(job, config=config)

    async def _train(self, job: Job) -> Result:
        """Cancelling it stops the training, and waits for its checkpoint."""
        from jitmem.train.inspection import free_memory
        from jitmem.train.run import train

        stop = self._stops[job.name]
        # The context tells which event loop the caller's async functions belong to.
        training = partial(copy_context().run, train, job.config, job.passed, stop)
        running = asyncio.ensure_future(in_thread_to_the_end(training))
        try:
            self.results[job.name] = await asyncio.shield(running)
        finally:
            stop.request()
            await asyncio.gather(running, return_exceptions=True)
        await asyncio.to_thread(free_memory)
        await self._count(job)
        return self.results[job.name]

    async def _count(self, job: Job) -> None:
        from jitmem.train.inspection import spent_on

        self._spent[job.name] = await asyncio.to_thread(spent_on, self._scheduler.resolved(job))
