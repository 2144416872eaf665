"""For --dry-run: how many calls a run can still make, from its settings alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from jitmem.agent.executor import EXPERT
from jitmem.analysis.stored import StoredRun
from jitmem.config import Config
from jitmem.errors import InputError
from jitmem.experiments.grid.cells import Cell, pools_of, untrained
from jitmem.experiments.grid.spec import Grid
from jitmem.experiments.scheduler import Job, Scheduler, naming, open_scheduler
from jitmem.hooks import BoundsCalls, BoundsExecutorCalls, BoundsUserCalls, offers
from jitmem.memory.methods import find_method, learns
from jitmem.runs.tasks import chosen_tasks
from jitmem.types import Role


@dataclass(frozen=True)
class CallEstimate:
    """What is left of one run, and the most that finishing it can take."""

    name: str
    episodes: int
    left: int
    calls: Counter[Role]
    """The most for the episodes that are left, retries apart."""
    is_whole: bool
    """False if the method's own calls have no bound, and are left out."""
    output_tokens: int
    has_own_agent: bool = False
    """Its calls have no bound either."""


async def estimate_grid(grid: Grid, cells: Sequence[Cell]) -> list[CallEstimate]:
    """For --dry-run: an estimate for each pool, and then for each cell."""
    async with open_scheduler(grid.config) as scheduler:
        pools = {job.name: estimate_calls(scheduler, job) for job in pools_of(cells)}
        estimates = list(pools.values())
        for cell in cells:
            pool_size = pools[cell.pool.name].episodes if cell.pool else None
            estimates.append(estimate_calls(scheduler, untrained(cell), pool_size))
        return estimates


def estimate_calls(scheduler: Scheduler, job: Job, pool_size: int | None = None) -> CallEstimate:
    """Give `pool_size` for a pool that is still to be collected."""
    config = scheduler.resolved(job)
    assert config.env.split and config.out
    with naming(job.name):
        benchmark = scheduler.resources.benchmark(job.config)
        tasks = job.passed.tasks or chosen_tasks(benchmark.tasks(config.env.split), config.env)
        if pool_size is None and config.memory.init:
            profile, successes = benchmark.profile(config.env.split), config.memory.init_successes
            pool = scheduler.resources.pool(config.memory.init, tasks[0].benchmark, profile, successes)
            pool_size = len(pool.experiences)
        stored = StoredRun(config.out)
        done = sum(row["seed"] in config.seeds and not row.get("error") for row in stored.rows)
        episodes = len(tasks) * len(config.seeds)
        left = max(episodes - done, 0)
        if not left:
            return CallEstimate(job.name, episodes, left, Counter(), is_whole=True, output_tokens=0)
        calls, is_whole = _most_calls(config, left, (pool_size or 0) * len(config.seeds), episodes)
        if calls["executor"] and offers(benchmark, BoundsExecutorCalls):
            each = [benchmark.most_executor_calls(task) for task in tasks] * len(config.seeds)
            calls["executor"] = sum(sorted(each)[-left:])
    if config.user.model:
        turns = benchmark.most_user_calls if offers(benchmark, BoundsUserCalls) else config.env.max_steps + 1
        calls["user"] = left * turns
    output = sum(count * getattr(config, role).max_tokens for role, count in calls.items())
    return CallEstimate(job.name, episodes, left, calls, is_whole, output, config.agent.is_set)


def _most_calls(config: Config, left: int, pooled: int, episodes: int) -> tuple[Counter[Role], bool]:
    """The calls by role, and whether the method's own are among them."""
    method = find_method(config.memory.method)
    streams = learns(method) and not config.memory.frozen
    # Each seed may have a batch that was played and is still to be learnt.
    streamed = min(left + config.batch_size * len(config.seeds), episodes) if streams else 0
    own = method.most_calls(config.memory, left, pooled + streamed) if offers(method, BoundsCalls) else None
    calls: Counter[Role] = Counter(own or {})
    calls["executor"] = (
        0 if config.executor.model == EXPERT or config.agent.is_set else left * config.env.max_steps
    )
    calls["judge"] = left if streams and config.memory.labels == "judge" else 0
    if config.executor.model is None and not config.agent.is_set:
        raise InputError("Set executor.model, for example to openai:gpt-5.4.")
    return +calls, own is not None  # The plus drops the roles with no calls.
