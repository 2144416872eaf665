"""`train_curator`. Kept apart so that torch and TRL load only once it is called."""

import asyncio
from collections.abc import Mapping

from jitmem.config import Config
from jitmem.memory.methods import Rewrite, Scorer
from jitmem.runs.resolve import checked
from jitmem.runs.results import Result
from jitmem.runs.setup import PassedObjects
from jitmem.support.extras import require
from jitmem.support.user_calls import on_callers_loop
from jitmem.train.stopping import Stop
from jitmem.types import Agent, Benchmark, ChatModel, Retriever, Reward, Role


def require_training() -> None:
    require("train", "torch", "transformers", "trl", "peft", "datasets", "accelerate", purpose="Training")


def _train(config: Config, passed: PassedObjects, stop: Stop) -> Result:
    require_training()
    from jitmem.train.run import train

    return train(config, passed, stop)


def train_curator(
    config: Config,
    *,
    benchmark: Benchmark | None = None,
    models: Mapping[Role, ChatModel] | None = None,
    retriever: Scorer | Retriever | None = None,
    rewrite: Rewrite | None = None,
    agent: Agent | None = None,
    reward: Reward | None = None,
) -> Result:
    """Train `curator.model` against the frozen executor. Afterwards, use it as `hf:OUT`."""
    passed = PassedObjects(benchmark, None, models, retriever, rewrite, agent=agent, reward=reward)
    stop = Stop(checked(config).train.max_hours)
    with stop.on_sigterm(), stop.on_ctrl_c():
        return _train(config, passed, stop)


async def atrain_curator(
    config: Config,
    *,
    benchmark: Benchmark | None = None,
    models: Mapping[Role, ChatModel] | None = None,
    retriever: Scorer | Retriever | None = None,
    rewrite: Rewrite | None = None,
    agent: Agent | None = None,
    reward: Reward | None = None,
) -> Result:
    """See `train_curator`. Cancelling it stops training, with a checkpoint."""
    passed = PassedObjects(benchmark, None, models, retriever, rewrite, agent=agent, reward=reward)
    stop = Stop(checked(config).train.max_hours)
    try:
        with on_callers_loop():
            return await asyncio.to_thread(_train, config, passed, stop)
    finally:
        stop.request()
