"""Training SkillOS's curator, with the loss, checkpoints and logging of a JitMem curator's training."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from jitmem.config import Config
from jitmem.errors import InputError
from jitmem.runs.setup import Setup
from jitmem.support.aio import LoopThread, gather
from jitmem.train.context import TrainingContext
from jitmem.train.data import TrainingSet
from jitmem.train.protocols import Completion, Policy, Step, Steps, Tokens
from jitmem.train.ranks import from_all, groups_of_this_rank, on_each, padded_share
from jitmem.train.reward import Rollout
from jitmem.train.skillos.chains import Chain, SkillTrainingSet
from jitmem.train.step import check_errors
from jitmem.train.validation import VALIDATION_EPISODE

_OWN_REWARD = (
    "SkillOS rewards a whole chain of edits and not one briefing, so it has terms of its own: "
    "memory.options.calls_weight, content_weight and compression_weight."
)


@dataclass(frozen=True)
class ChainStep:
    """A step whose chains are played to their ends. A group is their edits at one place in one chain.

    Each edit gets its chain's reward, so centring gives all the edits of a chain the same advantage.
    """

    completions: Sequence[Completion]
    chain_rewards: list[float | None]
    all_rollouts: list[Rollout]
    lag: int = 0

    def rewards(self) -> list[float | None]:
        return self.chain_rewards

    def rollouts(self) -> list[Rollout]:
        return self.all_rollouts


@dataclass(frozen=True)
class ChainSteps:
    """Each step samples between its episodes, so none begins early, and a checkpoint needs nothing more."""

    _data: SkillTrainingSet

    def step(self, context: TrainingContext, number: int, policy: Policy) -> Step:
        size = context.settings.group_size
        policy.reseed("step", number)
        chains = []
        for group in groups_of_this_rank(number, context.settings.tasks_per_step):
            tasks = self._data.related_tasks(group)
            chains += [Chain(self._data, tasks, group * size + copy) for copy in range(size)]

        # All chains move together, so that the curator samples a whole batch at a time.
        for position in range(len(chains[0].tasks)):
            prompts = _play(context, chains, position)
            context.stopwatch.lap("episodes")
            replies = policy.write(prompts)
            context.stopwatch.lap("sampling")
            _edit(context, chains, replies)
        rollouts = _rollouts_of_all_ranks(context, chains, number)
        context.stopwatch.lap("other_ranks")

        completions, rewards = [], []
        for first in range(0, len(chains), size):
            rivals = chains[first : first + size]
            for position in range(len(rivals[0].tasks)):
                completions += [chain.replies[position] for chain in rivals]
                rewards += [chain.rollout().reward for chain in rivals]
        return ChainStep(completions, rewards, rollouts)

    def save(self, checkpoint: Path, step: int) -> None:
        pass

    def load(self, checkpoint: Path) -> None:
        pass

    def abandon(self, context: TrainingContext) -> None:
        pass


class TrainableSkillOS:
    """SkillOS in training. A rollout is a chain of related tasks, with an edit of the skills after each."""

    needs_bank: ClassVar[bool] = False
    training_sets: Sequence[TrainingSet] = ()

    def __init__(self, setup: Setup, loop_thread: LoopThread, stack: ExitStack) -> None:
        if setup.reward is not None:
            raise InputError(f"{_OWN_REWARD} Remove reward=.")
        self._data = SkillTrainingSet(setup)
        stack.callback(self._data.method.close)
        self.setups: Mapping[str, Setup] = {"": setup}
        self.curator = self._data.curator
        self.prompt_tokens = self._data.method.writer.limit.tokens
        self.turns: int | None = self._data.method.options.chain
        self.steps: Steps = ChainSteps(self._data)

    @staticmethod
    def check(config: Config, *, taught: bool) -> None:
        train = config.train
        unused = {
            "train.bank": train.bank,
            "memory.init": config.memory.init,
            "train.mix": train.mix,
            "train.refresh_bank_at": train.refresh_bank_at,
            "train.warm_start_examples": train.warm_start_examples,
            "train.episodes_per_payload": train.episodes_per_payload > 1,
            "writer.model": config.writer.model != config.curator.model,
        }
        if given := [name for name, value in unused.items() if value]:
            raise InputError(f"SkillOS trains curator.model from an empty repository. Remove {given[0]}.")
        if train.lag or train.candidates > 1 or train.share_episodes or train.stop_if_tied:
            raise InputError(
                "SkillOS samples between the episodes of a chain of tasks. Remove train.lag, "
                "train.candidates, train.share_episodes and train.stop_if_tied."
            )
        if train.reward.adds_terms:
            raise InputError(f"{_OWN_REWARD} Remove train.reward.")

    def validate(self, context: TrainingContext, step: int, policy: Policy) -> list[Rollout]:
        held_out = self._data.validation_chains()
        if not held_out:
            return []
        share, wanted = padded_share(held_out)
        chains = [Chain(self._data, tasks, VALIDATION_EPISODE) for tasks in share]
        for position in range(len(chains[0].tasks)):
            prompts = _play(context, chains, position)
            policy.reseed("validation", len(chains[0].edits))
            _edit(context, chains, policy.write(prompts))
        return _rollouts_of_all_ranks(context, chains[:wanted], step)


def _play(context: TrainingContext, chains: Sequence[Chain], position: int) -> list[Tokens]:
    return on_each(lambda: context.wait(gather(chain.play(position) for chain in chains)))


def _edit(context: TrainingContext, chains: Sequence[Chain], replies: Sequence[Completion]) -> None:
    on_each(lambda: context.wait(gather(map(Chain.edit, chains, replies))))


def _rollouts_of_all_ranks(context: TrainingContext, chains: Sequence[Chain], step: int) -> list[Rollout]:
    rollouts = from_all(lambda: [chain.rollout() for chain in chains])
    check_errors(context, rollouts, step)
    return rollouts
