"""What a command that holds several trainings has to know of one, without training it."""

import gc
from contextlib import ExitStack, closing

import torch

from jitmem.config import Config, ModelSettings
from jitmem.errors import InputError
from jitmem.models.spending import Allowance, Cost
from jitmem.runs.setup import ROLES, PassedObjects, Setup
from jitmem.support.aio import LoopThread
from jitmem.support.processes import world_size
from jitmem.train import preflight
from jitmem.train.data import local_curator
from jitmem.train.methods import trainable_method
from jitmem.train.metrics import Metrics
from jitmem.train.mix import part_config
from jitmem.train.recipe import check_settings
from jitmem.train.reward import executor_key
from jitmem.train.summary import TrainingSummary
from jitmem.train.unrecorded import UnrecordedCalls


def check_training(config: Config, passed: PassedObjects, *, awaits_bank: bool) -> None:
    """Raise what training would, as far as that takes no model call and no bank that is yet to come."""
    if awaits_bank:
        config = config.model_copy(deep=True)
        config.train.bank = None
    with ExitStack() as stack:
        setup = Setup(config, "train", passed)
        stack.callback(LoopThread().close, setup.aclose)
        method = trainable_method(setup.config)
        check_settings(setup.config, world_size())
        method.check(setup.config, taught="teacher" in setup.models)
        if method.needs_bank and setup.pool is None and not awaits_bank:
            raise InputError("Training needs a bank. Give this curator a `pool`, or set train.bank.")
        curator = local_curator(setup)
        Allowance.of(setup.config).check(setup.settings_in_use())
        preflight.check_memory(setup.config, curator.engine.weights.config(), world_size())


def spent_on(resolved: Config) -> Cost:
    """All that the training in this folder has cost so far, even if it was killed."""
    assert resolved.out
    prices: dict[str, ModelSettings] = {role: getattr(resolved, role) for role in ROLES}
    for name in resolved.train.mix:
        prices[executor_key(name)] = part_config(resolved, name).executor
    with closing(LoopThread()) as loop_thread:
        metrics = Metrics(resolved.out / "metrics.jsonl", UnrecordedCalls(loop_thread), writes=False)
        return TrainingSummary(resolved.out, resolved.train, metrics, prices).cost()


def free_memory() -> None:
    """A trainer's objects refer to each other, so its weights outlive it until they are collected."""
    gc.collect()
    torch.cuda.empty_cache()
