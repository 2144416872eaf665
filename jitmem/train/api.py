"""`train_curator`. Kept apart so that torch and TRL load only once it is called."""

import asyncio
import threading
from collections.abc import Mapping

from jitmem.config import Config
from jitmem.eval.results import Result
from jitmem.eval.setup import Passed
from jitmem.support.extras import require
from jitmem.types import Benchmark, ChatModel, Role


def _train(config: Config, passed: Passed, cancelled: threading.Event) -> Result:
    require("train", "torch", "transformers", "trl", "peft", "datasets", "accelerate", purpose="Training")
    from jitmem.train.run import train

    return train(config, passed, cancelled)


def train_curator(
    config: Config, *, benchmark: Benchmark | None = None, models: Mapping[Role, ChatModel] | None = None
) -> Result:
    """Train `curator.model` against the frozen executor. Afterwards, use it as `hf:OUT`."""
    return _train(config, Passed(benchmark, None, models), threading.Event())


async def atrain_curator(
    config: Config, *, benchmark: Benchmark | None = None, models: Mapping[Role, ChatModel] | None = None
) -> Result:
    """See `train_curator`. Cancelling it stops training, with a checkpoint, before the next step."""
    cancelled = threading.Event()
    try:
        return await asyncio.to_thread(_train, config, Passed(benchmark, None, models), cancelled)
    finally:
        cancelled.set()
