"""The methods that have a curator to train."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import ClassVar

from jitmem.config import Config
from jitmem.errors import InputError
from jitmem.runs.own_parts import named_reward
from jitmem.runs.setup import Setup
from jitmem.support.aio import LoopThread
from jitmem.train.batches import Batches
from jitmem.train.context import TrainingContext
from jitmem.train.data import TrainingSet, open_training_sets
from jitmem.train.protocols import Policy, Steps, TrainableMethod
from jitmem.train.reward import Rollout
from jitmem.train.reward_terms import RewardRule
from jitmem.train.silence import check_room_for_silence
from jitmem.train.skillos.training import TrainableSkillOS
from jitmem.train.validation import validate


class TrainableJitMem:
    """The paper's method in training: its banks, and the order of its tasks. step.py tells a step."""

    needs_bank: ClassVar[bool] = True
    turns: int | None = None

    def __init__(self, setup: Setup, loop_thread: LoopThread, stack: ExitStack) -> None:
        settings, sets = setup.config.train, open_training_sets(setup, loop_thread, stack)
        self.training_sets: Sequence[TrainingSet] = sets
        self.setups: Mapping[str, Setup] = {training_set.name: training_set.setup for training_set in sets}
        self.curator = sets[0].curator
        self.prompt_tokens = max(training_set.method(0).curator.limit.tokens for training_set in sets)
        if setup.config.memory.abstain:
            check_room_for_silence(self.curator)
        self._batches = Batches(sets, settings)
        self.steps: Steps = self._batches

    @staticmethod
    def check(config: Config, *, taught: bool) -> None:
        if taught and not config.train.warm_start_examples:
            raise InputError("A teacher is only for the warm start. Set train.warm_start_examples.")
        # `launch` asks here, before it pays for a pool.
        RewardRule(config.train.reward, named_reward(config, "train"))

    def validate(self, context: TrainingContext, step: int, policy: Policy) -> list[Rollout]:
        self._batches.retire_before(step)  # So that the reranker is as far on as the weights.
        return validate(context, self.training_sets, step, policy)


_METHODS: dict[str, type[TrainableMethod]] = {"jitmem": TrainableJitMem, "skillos": TrainableSkillOS}


def trainable_method(config: Config) -> type[TrainableMethod]:
    if config.memory.method not in _METHODS:
        raise InputError(f"Only these have a curator to train: {', '.join(_METHODS)}. Change memory.method.")
    return _METHODS[config.memory.method]
