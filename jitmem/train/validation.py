"""Trying the curator between steps: one briefing and one episode for each task, and no update."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from jitmem.models.counting import add_usage
from jitmem.support.aio import gather
from jitmem.train import reward
from jitmem.train.context import TrainingContext
from jitmem.train.data import Assignment, Opening, TrainingSet, TrainingTask
from jitmem.train.protocols import Policy, Tokens
from jitmem.train.ranks import from_all, on_each, padded_share, together
from jitmem.train.reward import Example, Rollout, Sample
from jitmem.train.step import build_example, build_examples, check_errors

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
    examples = build_examples(context, [Assignment(*task) for task in share], step - 1)
    policy.reseed(*key)
    briefings = policy.write([example.prompt for example in examples])
    samples = [
        Sample(example, range(episode, episode + 1), briefing.tokens, is_rewarded)
        for example, briefing in zip(examples, briefings, strict=True)
    ]
    if tasks[0][0].setup.config.memory.rebriefs:
        rollouts = _play_with_later_briefings(context, samples[:wanted], policy, padding=examples[0].prompt)
    else:
        rollouts = from_all(lambda: context.wait(reward.play(samples[:wanted])))
    check_errors(context, rollouts, step)
    return rollouts


def _play_with_later_briefings(
    context: TrainingContext, samples: Sequence[Sample], policy: Policy, padding: Tokens
) -> list[Rollout]:
    """In waves, since the ranks sample together. A stuck episode halts, and goes on in the next wave."""

    def play(wave: Sequence[Sample]) -> list[Rollout]:
        halting = [replace(sample, is_rewarded=False, halts=True) for sample in wave]
        return on_each(lambda: context.wait(reward.play(halting)))

    rollouts = play(samples)
    while most := max(together(lambda: sum(rollout.stuck is not None for rollout in rollouts))):
        places = [place for place, rollout in enumerate(rollouts) if rollout.stuck]
        examples = on_each(partial(_later_examples, samples, rollouts))
        briefings = policy.write([example.prompt for example in examples] + [padding] * (most - len(places)))
        wave = [
            replace(samples[place], example=example, tokens=briefing.tokens)
            for place, example, briefing in zip(places, examples, briefings, strict=False)
        ]
        for place, rest in zip(places, play(wave), strict=True):
            rollouts[place] = _joined(rollouts[place], rest)
    return from_all(lambda: context.wait(gather(map(reward.rewarded, samples, rollouts))))


def _later_examples(samples: Sequence[Sample], rollouts: Sequence[Rollout]) -> list[Example]:
    examples = []
    for sample, rollout in zip(samples, rollouts, strict=True):
        if rollout.stuck:
            first = sample.example
            assignment = Assignment(first.training_set, first.task, start=rollout.stuck)
            examples.append(build_example(assignment, first.step, Opening(rollout.stuck.opening)))
    return examples


def _joined(halted: Rollout, rest: Rollout) -> Rollout:
    """As if its one episode had been played without a break."""
    [before], [after] = halted.episodes, rest.episodes
    return replace(
        halted,
        tokens=halted.tokens + rest.tokens,
        episodes=[replace(after, usage=add_usage(before.usage, after.usage))],
        usage=add_usage(halted.usage, rest.usage),
        stuck=rest.stuck,
    )
