"""Several runs at once, under one budget and one set of limits for each server."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path

from jitmem.config import Config
from jitmem.errors import InputError
from jitmem.eval.run import Run
from jitmem.eval.turns import Never, Turns
from jitmem.experiments.timetable import RunTurns, Timetable, Workload
from jitmem.models.swapping import LoadedEngines
from jitmem.runs.resolve import resolve, with_passed_agent
from jitmem.runs.resources import Resources
from jitmem.runs.results import Result
from jitmem.runs.setup import ROLES, PassedObjects, Setup
from jitmem.support.aio import gather
from jitmem.support.processes import allow_open_files
from jitmem.support.terminal import Bar, log, progress
from jitmem.types import Command

MODELS_AT_ONCE = 2
_RUNS_AT_ONCE = 100
"""Each keeps its episodes in memory while it plays. A larger group is still played together."""
_FILES_FOR_A_RUN = 32
"""Its journal, its banks, and its connections to servers."""


@dataclass(frozen=True)
class Job:
    """A run that is yet to be prepared. Errors call it by `name`."""

    name: str
    config: Config
    command: Command = "eval"
    passed: PassedObjects = field(default_factory=PassedObjects)


def without_pool(job: Job, out: Path) -> Job:
    """The same models and settings, to check them before a pool exists."""
    config = job.config.model_copy(deep=True)
    config.memory.init, config.out = None, out
    return replace(job, config=config, passed=replace(job.passed, memory_folder=None, awaits_pool=True))


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Say in which run or entry an InputError arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None


class Scheduler:
    """Prepares and plays runs that share their models, benchmarks and budget, and closes them at the end."""

    def __init__(self, resources: Resources, stack: AsyncExitStack, models_at_once: int) -> None:
        self.resources, self._stack = resources, stack
        self.loaded = resources.shared_models.loaded = LoadedEngines(models_at_once)

    def resolved(self, job: Job) -> Config:
        with naming(job.name):
            benchmark = job.passed.benchmark or self.resources.benchmark(job.config)
            config = with_passed_agent(job.config, job.passed.agent)
            return resolve(config, job.command, benchmark, job.passed.method)

    def expect(self, jobs: Sequence[Job]) -> None:
        """Call this before `prepare`, since the strictest limit that any job sets holds for all."""
        for config in sorted(map(self.resolved, jobs), key=attrgetter("agent.concurrency")):
            self.resources.agent_limits(config)  # The first to ask sets an agent's limit.
            self.resources.shared_models.expect(getattr(config, role) for role in ROLES)

    async def prepare(self, job: Job) -> Run:
        """Open the job's run, and check everything that takes no model call."""
        with naming(job.name):
            setup = await asyncio.to_thread(Setup, job.config, job.command, job.passed, self.resources)
            self._stack.push_async_callback(setup.aclose)
            run = await asyncio.to_thread(Run, setup)
            self._stack.callback(run.close)
            self.loaded.most = max(self.loaded.most, len(setup.models.engines()))
            return run

    async def play(self, title: str, groups: Sequence[Sequence[Run]]) -> list[Result]:
        """The runs of a group will be compared, so their episodes are interleaved. Results are in order."""
        results = []
        with progress(title, sum(run.planned for group in groups for run in group)) as bar:
            for wave in _waves(groups):
                results += await gather(_finish(run, bar, turns) for run, turns in self._turns(wave))
        return results

    async def build_memory(self, run: Run) -> Result:
        """Have the run learn its pool, and play nothing."""
        with progress("memory", 0, hidden=True) as bar:
            return await _finish(run, bar, Never())

    def _turns(self, wave: Sequence[Sequence[Run]]) -> list[tuple[Run, Turns]]:
        """Each group has a timetable of its own, unless they have to agree on which models are loaded."""
        runs = [run for group in wave for run in group]
        if len({engine for run in runs for engine in _workload(run).engines}) > self.loaded.most:
            wave = [runs]
        turns: list[tuple[Run, Turns]] = []
        for group in wave:
            timetable = Timetable([_workload(run) for run in group], self.loaded.most)
            turns += [(run, RunTurns(timetable, number)) for number, run in enumerate(group)]
        return turns


def _workload(run: Run) -> Workload:
    engines = frozenset() if run.is_finished() else run.setup.models.engines()
    return Workload(len(run.setup.tasks), run.setup.config.seeds, engines)


async def _finish(run: Run, bar: Bar, turns: Turns) -> Result:
    with naming(str(run.setup.out)):
        result = await run.finish(bar, turns)
    for seed in run.setup.config.seeds:  # An outage may have ended it before its streams began.
        turns.pass_on(seed, range(len(run.setup.tasks)))
    run.close()
    return result


def _waves(groups: Sequence[Sequence[Run]]) -> list[list[Sequence[Run]]]:
    """The groups that are open together. One is split only if the system allows too few files for it."""
    wanted = max([_RUNS_AT_ONCE, *map(len, groups)])
    most = max(allow_open_files(wanted * _FILES_FOR_A_RUN) // _FILES_FOR_A_RUN, 1)
    waves: list[list[Sequence[Run]]] = []
    for group in groups:
        if len(group) > most:
            log.warning(
                "Only %d of the %d runs in %s can be interleaved at a time. Raise `ulimit -n` to %d.",
                most,
                len(group),
                group[0].setup.out.parent,
                len(group) * _FILES_FOR_A_RUN,
            )
        for start in range(0, len(group), most):
            part = group[start : start + most]
            if not waves or sum(map(len, waves[-1])) + len(part) > min(most, _RUNS_AT_ONCE):
                waves.append([])
            waves[-1].append(part)
    return waves


@asynccontextmanager
async def open_scheduler(config: Config, models_at_once: int = MODELS_AT_ONCE) -> AsyncIterator[Scheduler]:
    """`config` gives the budget."""
    async with AsyncExitStack() as stack:
        resources = Resources(config)
        stack.callback(resources.close)
        yield Scheduler(resources, stack, models_at_once)
