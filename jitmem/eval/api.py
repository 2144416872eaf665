"""`evaluate` and `collect`."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack

from jitmem.config import Config
from jitmem.eval.run import Run
from jitmem.memory.methods import MethodFactory, Rewrite, Scorer
from jitmem.runs.results import Result
from jitmem.runs.setup import PassedObjects, Setup
from jitmem.support.aio import run_sync
from jitmem.support.terminal import progress
from jitmem.support.user_calls import on_callers_loop
from jitmem.types import Agent, Benchmark, ChatModel, Command, Retriever, Role


async def aevaluate(
    config: Config,
    *,
    benchmark: Benchmark | None = None,
    method: MethodFactory | None = None,
    models: Mapping[Role, ChatModel] | None = None,
    retriever: Scorer | Retriever | None = None,
    rewrite: Rewrite | None = None,
    agent: Agent | None = None,
) -> Result:
    """Stream the test tasks through a memory method. The keywords replace what the settings would build."""
    passed = PassedObjects(benchmark, method, models, retriever, rewrite, agent=agent)
    return await _run(config, "eval", passed)


async def acollect(
    config: Config,
    *,
    benchmark: Benchmark | None = None,
    models: Mapping[Role, ChatModel] | None = None,
    agent: Agent | None = None,
) -> Result:
    """Play the training tasks, and keep every scored episode with its label in OUT/bank.db."""
    return await _run(config, "collect", PassedObjects(benchmark, None, models, agent=agent))


def evaluate(
    config: Config,
    *,
    benchmark: Benchmark | None = None,
    method: MethodFactory | None = None,
    models: Mapping[Role, ChatModel] | None = None,
    retriever: Scorer | Retriever | None = None,
    rewrite: Rewrite | None = None,
    agent: Agent | None = None,
) -> Result:
    """See `aevaluate`."""
    passed = PassedObjects(benchmark, method, models, retriever, rewrite, agent=agent)
    return run_sync(_run(config, "eval", passed))


def collect(
    config: Config,
    *,
    benchmark: Benchmark | None = None,
    models: Mapping[Role, ChatModel] | None = None,
    agent: Agent | None = None,
) -> Result:
    """See `acollect`."""
    return run_sync(acollect(config, benchmark=benchmark, models=models, agent=agent))


async def _run(config: Config, command: Command, passed: PassedObjects) -> Result:
    async with AsyncExitStack() as stack:
        stack.enter_context(on_callers_loop())
        setup = await asyncio.to_thread(Setup, config, command, passed)
        stack.push_async_callback(setup.aclose)
        run = await asyncio.to_thread(Run, setup)
        stack.callback(run.close)
        await run.check()
        with progress(f"{command} {setup.out.name}", run.planned) as bar:
            return await run.finish(bar)
