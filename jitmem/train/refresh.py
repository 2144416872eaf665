"""`train.refresh_bank_at`: a new bank, of the episodes that the executor plays with the curator's help."""

from collections.abc import Sequence
from functools import partial

from jitmem.errors import InputError
from jitmem.memory.judge import label
from jitmem.support.terminal import Bar
from jitmem.train.context import TrainingContext
from jitmem.train.data import TrainingSet
from jitmem.train.metrics import describe, usage_of
from jitmem.train.protocols import Policy
from jitmem.train.ranks import on_first, together
from jitmem.train.reward import Rollout
from jitmem.train.validation import VALIDATION_EPISODE, play_once
from jitmem.types import Experience


def refresh_banks(
    context: TrainingContext, training_sets: Sequence[TrainingSet], step: int, policy: Policy, bar: Bar
) -> None:
    """Play every training task once. Each batch commits, so a resume skips it."""
    size = context.settings.tasks_per_step * context.settings.group_size
    episode = VALIDATION_EPISODE - step  # So that each refresh has seeds of its own.
    needing = None  # train.max_hours counts only once a batch is done, so that every job gets somewhere.
    for training_set in training_sets:
        index = training_set.method(step).index
        tasks = [(training_set, task) for task in training_set.training]
        for start in range(0, len(tasks), size):
            batch_id = f"step-{step}-{start // size}"
            if on_first(partial(index.has_batch, batch_id)):
                continue
            bar.advance(0, f"rebuilding the bank, at task {start} of {len(tasks)}")
            together(partial(context.stop.check, needing=needing))
            batch, key = tasks[start : start + size], (training_set.name, batch_id)
            rollouts = play_once(context, batch, step, policy, key=key, episode=episode, is_rewarded=False)
            context.metrics.add("bank", step, usage_of(rollouts), **describe(rollouts))
            on_first(partial(_learn, context, training_set, step, batch_id, rollouts))
            needing = 0
        if len(index) == 0:
            raise InputError(
                f"The bank rebuilt at step {step} holds no success. Choose another out, and train "
                "without train.refresh_bank_at, or with a stronger executor."
            )


def _learn(
    context: TrainingContext, training_set: TrainingSet, step: int, batch_id: str, rollouts: Sequence[Rollout]
) -> None:
    provenance = {**training_set.setup.provenance(), "step": step}
    scored = [episode for rollout in rollouts for episode in rollout.episodes if episode.outcome]

    async def learn() -> None:
        experiences = []
        for episode in scored:
            verdict = await label(episode, judge=None, with_score=False)
            experiences.append(Experience(episode.trajectory, episode.payload, verdict, provenance))
        with context.metrics.counting("bank", step, context.settings.seed, batch_id):
            await training_set.method(step).learn(batch_id, experiences)

    context.loop_thread.run(learn())
