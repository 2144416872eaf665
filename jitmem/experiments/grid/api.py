"""`jitmem.grid`."""

from collections.abc import Iterable, Mapping

from jitmem.config.loading import SettingsSource
from jitmem.experiments.grid.plan import plan
from jitmem.experiments.grid.running import GridResult, run_grid
from jitmem.experiments.grid.spec import Grid
from jitmem.memory.methods import MethodFactory, Rewrite, Scorer
from jitmem.runs.setup import PassedObjects
from jitmem.support.aio import run_sync
from jitmem.support.user_calls import on_callers_loop
from jitmem.types import Agent, Benchmark, ChatModel, Retriever, Reward, Role


async def agrid(
    *sources: SettingsSource,
    only: str | Iterable[str] = (),
    benchmark: Benchmark | None = None,
    method: MethodFactory | None = None,
    models: Mapping[Role, ChatModel] | None = None,
    retriever: Scorer | Retriever | None = None,
    rewrite: Rewrite | None = None,
    agent: Agent | None = None,
    reward: Reward | None = None,
) -> GridResult:
    """Run the grid that YAML files, `key=value` overrides and mappings describe. Later ones win.

    The objects are those of `evaluate` and `train_curator`. A variant's own setting wins over one.
    """
    passed = PassedObjects(benchmark, method, models, retriever, rewrite, agent=agent, reward=reward)
    spec = Grid(sources, passed)
    cells = plan(spec, [only] if isinstance(only, str) else list(only))
    with on_callers_loop():
        return await run_grid(spec, cells)


def grid(
    *sources: SettingsSource,
    only: str | Iterable[str] = (),
    benchmark: Benchmark | None = None,
    method: MethodFactory | None = None,
    models: Mapping[Role, ChatModel] | None = None,
    retriever: Scorer | Retriever | None = None,
    rewrite: Rewrite | None = None,
    agent: Agent | None = None,
    reward: Reward | None = None,
) -> GridResult:
    """See `agrid`."""
    return run_sync(
        agrid(
            *sources,
            only=only,
            benchmark=benchmark,
            method=method,
            models=models,
            retriever=retriever,
            rewrite=rewrite,
            agent=agent,
            reward=reward,
        )
    )
