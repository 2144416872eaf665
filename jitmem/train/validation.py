"""Trying the curator between steps: one briefing and one episode for each task, and no update."""

from collections.abc import Sequence

from jitmem.train import reward
from jitmem.train.context import TrainingContext
from jitmem.train.data import TrainingSet, TrainingTask
from jitmem.train.protocols import Policy
from jitmem.train.ranks import from_all, padded_share
from jitmem.train.reward import Rollout, Sample
from jitmem.train.step import build_examples, check_errors

VALIDATION_EPISODE = -1
"""The number of a held-out task's episode. Those of the steps count up from 0."""


def validate(
    context: TrainingContext, training_sets: Sequence[TrainingSet], step: int, policy: Policy
) -> list[Rollout]:
    """Play the held-out tasks, with the same seeds every time."""
    tasks = [(training_set, task) for training_set in training_sets for task in training_set.validation]
    if not tasks:
        return []
    return play_once(context, tasks, step, policy, key=("validation",), episode=VALIDATION_EPISODE)


def play_once(
    context: TrainingContext,
    tasks: Sequence[TrainingTask],
    step: int,
    policy: Policy,
    *,
    key: Sequence[object],
    episode: int,
    is_rewarded: bool = True,
) -> list[Rollout]:
    """With the bank that the last update trained on. `key` seeds the briefings, and `episode` the play."""
    share, wanted = padded_share(tasks)
    examples = build_examples(context, share, step - 1)
    policy.reseed(*key)
    briefings = policy.write([example.prompt for example in examples])
    samples = [
        Sample(example, range(episode, episode + 1), briefing.tokens, is_rewarded)
        for example, briefing in zip(examples, briefings, strict=True)
    ]
    rollouts = from_all(lambda: context.wait(reward.play(samples[:wanted])))
    check_errors(context, rollouts, step)
    return rollouts
