"""One step of GRPO on the curator: choose tasks, sample briefings, play, reward, advantage, update.

Read this first, then reward.py for one briefing's episodes, and trl/trainer.py for the update.
batches.py says when each step begins. Every rank runs the same code on its own share of the step's tasks.
"""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property

from jitmem.errors import Outage
from jitmem.memory.reranking.learned import LearnedIndex
from jitmem.support.aio import gather
from jitmem.support.terminal import log
from jitmem.train.context import TrainingContext
from jitmem.train.data import Assignment, Opening
from jitmem.train.metrics import usage_of
from jitmem.train.protocols import Completion, Policy
from jitmem.train.ranks import groups_of_this_rank, on_each, rank, together
from jitmem.train.reward import Example, Rollout, Sample
from jitmem.train.silence import write_with_silence
from jitmem.train.sparing import play_groups


@dataclass(frozen=True)
class Batch:
    """This rank's share of a step's tasks, and a group of briefings for each."""

    number: int
    """Of the step, counted from 0."""
    written_at: int
    """How many updates were done when it was sampled. Without train.lag, that is its number."""
    examples: Sequence[Example]
    briefings: Sequence[Completion]


def sample_batch(
    context: TrainingContext, tasks: Sequence[Assignment], number: int, updates: int, policy: Policy
) -> Batch:
    policy.reseed("step", number)

    # 1. Retrieve, and build the curator's prompt for each task. choosing.py has picked one for each group.
    examples = build_examples(context, [tasks[place] for place in groups_of_this_rank(0, len(tasks))], number)
    context.stopwatch.lap("prompts")

    # 2. Sample briefings: a group of them for each task, all from the same prompt.
    prompts, size = [example.prompt for example in examples], context.settings.group_size
    if examples[0].may_abstain:
        briefings = write_with_silence(policy, examples[0].training_set.curator, prompts, size)
    else:
        briefings = policy.write(prompts, copies=size)
    context.stopwatch.lap("sampling")
    return Batch(number, updates, examples, briefings)


def play_batch(context: TrainingContext, batch: Batch) -> "BriefingStep":
    # 3. Play. The frozen executor acts on each briefing in the background, while the reference model runs.
    settings, samples = context.settings, []
    groups = groups_of_this_rank(batch.number, settings.tasks_per_step)
    for row, briefing in enumerate(batch.briefings):
        place, copy = divmod(row, settings.group_size)
        example = batch.examples[place]
        if copy > 0:  # The group's opening was paid for once.
            example = replace(example, opening=Opening(example.opening.observation))
        first = (groups[place] * settings.group_size + copy) * settings.episodes_per_payload
        numbers = range(first, first + settings.episodes_per_payload)
        samples.append(Sample(example, numbers, briefing.tokens, is_forced=example.may_abstain and copy == 0))
    return BriefingStep(context, batch, context.loop_thread.start(play_groups(samples, settings)))


@dataclass(frozen=True)
class BriefingStep:
    """A step whose briefings are written, and whose episodes may still be in play."""

    context: TrainingContext
    batch: Batch
    playing: Future[list[Rollout]]

    @property
    def completions(self) -> Sequence[Completion]:
        return self.batch.briefings

    @property
    def lag(self) -> int:
        return self.batch.number - self.batch.written_at

    def rewards(self) -> list[float | None]:
        # 4. Reward: the mean score of a briefing's episodes, plus the terms of train.reward.
        #    It is None if the episodes all ended in errors, or a term did.
        return [rollout.reward for rollout in self._rollouts_by_rank[rank()]]

    # TRL does the rest, on `completions` and `rewards()`. trl/trainer.py hands them over, and recipe.py
    # holds the arguments that make its loss the paper's.
    #
    # 5. Advantage: a briefing's reward minus the mean reward of its group, not divided by their spread.
    #    A briefing with no reward is left out of both. With memory.abstain, silence.py weighs silence.
    # 6. Update: one optimiser step on the mean, over all the briefings' tokens, of
    #    -advantage * log-probability + train.kl * KL to the curator that GRPO began with.
    #    With train.trl.num_iterations, trl/repeating.py makes further ones, on the clipped ratio.
    #    With train.lag, that ratio is to the older curator that wrote the briefings.

    def rollouts(self) -> list[Rollout]:
        return [rollout for share in self._rollouts_by_rank for rollout in share]

    @cached_property
    def _rollouts_by_rank(self) -> list[list[Rollout]]:
        shares = together(self._wait_for_episodes)
        self.context.stopwatch.lap("other_ranks")
        self.context.metrics.expect_step(self.batch.number)
        check_errors(self.context, [rollout for share in shares for rollout in share], self.batch.number)
        return shares

    def _wait_for_episodes(self) -> list[Rollout]:
        try:
            return self.context.stop.wait(self.playing)
        finally:
            self.context.stopwatch.lap("episodes")


def build_examples(context: TrainingContext, tasks: Sequence[Assignment], step: int) -> list[Example]:
    """Open the tasks whose prompts need their first observation, and retrieve for each."""

    def build() -> list[Example]:
        openings = context.wait(gather(assignment.opening() for assignment in tasks))
        return [
            build_example(assignment, step, opening)
            for assignment, opening in zip(tasks, openings, strict=True)
        ]

    return on_each(build)


def build_example(assignment: Assignment, step: int, opening: Opening) -> Example:
    """The prompt that evaluation would send, from the bank that is in use once `step` updates are done."""
    training_set, task, start = assignment.training_set, assignment.task, assignment.start
    method, so_far = training_set.method(step), start.so_far if start else opening.start_of(task)
    if assignment.noise is not None and isinstance(method.index, LearnedIndex):
        records = method.index.search_with_noise(so_far.task, method.k, assignment.noise)
    else:
        records = method.index.search_during(so_far, method.k)
    is_shown = start or training_set.setup.config.memory.show_opening
    messages, retrieved = method.curator.prompt(so_far.task, records, so_far if is_shown else None)
    return Example(training_set, task, training_set.curator.encode(messages), retrieved, opening, step, start)


def check_errors(context: TrainingContext, rollouts: Sequence[Rollout], step: int) -> None:
    """An outage is not a score. A few are left out, and more than `train.max_errors` stop the run."""
    errors = [error for rollout in rollouts for error in rollout.errors]
    episodes = sum(len(rollout.episodes) for rollout in rollouts)
    lost = sum(rollout.episodes_lost for rollout in rollouts)
    if lost > context.settings.max_errors * episodes:
        context.metrics.add("overhead", step, usage_of(rollouts))
        raise Outage(
            f"{lost} of {episodes} episodes ended in errors, "
            f"more than train.max_errors allows. The first: {errors[0]}"
        )
    if errors and rank() == 0:
        log.warning("%d episodes ended in errors, and are left out. The first: %s", lost, errors[0])
