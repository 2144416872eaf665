"""One episode: get a briefing for the task, let the executor act, and ask the benchmark for the score.

Collection, training and evaluation all play their episodes here.
"""

import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from jitmem.agent.executor import Executor
from jitmem.agent.own.agent import OwnAgent
from jitmem.agent.players import ExecutorView, Player
from jitmem.agent.stuck import RebriefRule
from jitmem.errors import ContextOverflow, FatalModelError, InputError, JitmemError
from jitmem.models.counting import add_usage, counted
from jitmem.support.files import storable
from jitmem.support.hashing import derive_seed
from jitmem.support.terminal import log
from jitmem.types import (
    NO_ACTION,
    Action,
    Benchmark,
    ChatModel,
    Env,
    Episode,
    LaterBriefing,
    Observation,
    Outcome,
    Payload,
    Role,
    Step,
    StopReason,
    Task,
    Trajectory,
)

Recall = Callable[[Trajectory], Awaitable[Payload | None]]
"""From the episode so far, a briefing: with no steps the first, and otherwise a later one. None is none."""

_NO_ACTION_NOTE = "No action was found in the reply, so nothing happened."


@dataclass(frozen=True)
class EpisodeSetup:
    """What is the same for every episode of a run."""

    benchmark: Benchmark
    executor: Executor | OwnAgent
    models: Mapping[Role, ChatModel]
    max_steps: int
    patience: int
    """How many replies in a row may hold no action before the episode ends."""
    stop_after: int | None = None
    """Fewer steps than the executor is told that it has, for a preview."""
    rebriefs: RebriefRule = field(default_factory=RebriefRule)


@dataclass
class _Progress:
    """What an episode has played so far, which is kept however it ends."""

    task: Task
    opening: str = ""
    briefing: Payload = field(default_factory=Payload)
    later: list[LaterBriefing] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    rescued: int = 0
    """How many actions only a lenient reading of the reply found."""

    def begin(self, first: Observation) -> str:
        """Gives the task's description, which some benchmarks state only in the first observation."""
        description = storable(self.task.description or first.task or first.memory_text)
        self.task, self.opening = replace(self.task, description=description), storable(first.memory_text)
        return description

    def trajectory(self) -> Trajectory:
        return Trajectory(self.task, self.opening, tuple(self.steps))

    async def ask_again(self, recall: Recall, so_far: Trajectory) -> str:
        briefing = await recall(so_far)
        if briefing is None:
            return ""
        self.later.append(LaterBriefing(len(so_far.steps), briefing))
        return briefing.text


def describe_failure(error: Exception) -> str:
    """The text of one episode's error. An error that must stop the whole run is raised again."""
    if isinstance(error, InputError | FatalModelError):
        raise error
    log.debug("An episode failed", exc_info=error)
    if isinstance(error, JitmemError):
        return storable(str(error))
    return storable(f"{type(error).__name__}: {error}")


async def play_episode(
    setup: EpisodeSetup,
    task: Task,
    recall: Recall,
    *,
    seed: int,
    sample: int = 0,
    opening: Observation | None = None,
    world: int | None = None,
) -> Episode:
    """Play a task once. If a server or the benchmark fails, the episode has an error and no outcome.

    `sample` tells several episodes of one task apart. `opening` is the first observation, if already known.
    `world` is the `sample` of an earlier episode, to meet the benchmark as that one did.
    """
    progress = _Progress(replace(task, data={}))  # The rest of a data set's row holds its answer.
    error = None
    env_seed = derive_seed(seed, task.key, sample if world is None else world)
    open_env = partial(setup.benchmark.open, task, seed=env_seed, models=setup.models, opening=opening)
    with counted(seed, task.key, sample) as usage:
        try:
            if isinstance(setup.executor, OwnAgent):
                # The agent brings its own world, so the benchmark is opened only to learn the task.
                if not task.description:
                    async with open_env() as env:
                        progress.begin(await env.reset())
                stop, outcome = await _let_agent_play(setup.executor, task.data, recall, progress, setup)
            else:
                async with open_env() as env:
                    stop, outcome = await _let_executor_play(setup.executor, env, recall, progress, setup)
        except Exception as failure:
            error = describe_failure(failure)
            stop, outcome = StopReason.ERROR, None
    return Episode(
        progress.trajectory(),
        progress.briefing,
        stop,
        outcome,
        add_usage(usage),
        error,
        progress.rescued,
        tuple(progress.later),
    )


async def _let_executor_play(
    executor: Executor, env: Env, recall: Recall, progress: _Progress, setup: EpisodeSetup
) -> tuple[StopReason, Outcome]:
    first = await env.reset()
    description = progress.begin(first)
    progress.briefing = await recall(progress.trajectory()) or Payload()

    player = await executor.join(env)
    start = ExecutorView(
        description, progress.briefing.text, opening=first, steps=(), seen=first, max_steps=setup.max_steps
    )
    stop = await _take_turns(env, player, start, recall, progress, setup)

    outcome = _checked(await env.result())
    return StopReason.REFUSED if outcome.refused else stop, outcome


async def _let_agent_play(
    agent: OwnAgent, data: Mapping[str, Any], recall: Recall, progress: _Progress, setup: EpisodeSetup
) -> tuple[StopReason, Outcome]:
    """The agent knows best when it is stuck, so only the limit on later briefings applies."""

    async def ask_again(so_far: Trajectory) -> str:
        if len(progress.later) >= setup.rebriefs.most or not so_far.steps:
            return ""
        return await progress.ask_again(recall, so_far)

    progress.briefing = await recall(progress.trajectory()) or Payload()
    played, outcome = await agent.play(replace(progress.task, data=data), progress.briefing.text, ask_again)
    progress.opening, progress.steps = played.opening or progress.opening, list(played.steps)
    return StopReason.DONE, outcome


async def _take_turns(
    env: Env, player: Player, start: ExecutorView, recall: Recall, progress: _Progress, setup: EpisodeSetup
) -> StopReason:
    """The executor chooses an action and the environment answers, until there is a reason to stop."""
    seen = start.seen
    misses_in_a_row = 0
    while not seen.done:
        if len(progress.steps) >= (setup.stop_after or setup.max_steps):
            return StopReason.STEP_LIMIT
        so_far = progress.trajectory()
        if setup.rebriefs.is_due(so_far, progress.later):
            await progress.ask_again(recall, so_far)
        try:
            decision = await player(
                replace(start, steps=so_far.steps, seen=seen, later=tuple(progress.later))
            )
        except ContextOverflow:
            return StopReason.CONTEXT_OVERFLOW
        if decision.refused:
            return StopReason.REFUSED
        if decision.rescued:
            progress.rescued += 1

        action = decision.action
        if action is None:
            progress.steps.append(Step(NO_ACTION, _NO_ACTION_NOTE, decision.reasoning))
            misses_in_a_row += 1
            if misses_in_a_row >= setup.patience:
                return StopReason.TRUNCATED if decision.truncated else StopReason.NO_ACTION
        else:
            misses_in_a_row = 0
            seen = await env.step(action if action.tool_calls else action.text)
            progress.steps.append(_played_step(action, decision.reasoning, seen))
    return StopReason.DONE


def _played_step(action: Action, reasoning: str, seen: Observation) -> Step:
    """Where the benchmark used only a part of the action, the other lines are kept as reasoning."""
    text = action.text
    if seen.edited_action is not None:
        text, used = seen.edited_action, set(seen.edited_action.splitlines())
        unused = [line for line in action.text.splitlines() if line not in used]
        reasoning = storable("\n".join([reasoning, *unused]).strip())
    return Step(storable(text), storable(seen.memory_text), reasoning, action.tool_calls)


def _checked(outcome: Outcome) -> Outcome:
    """The outcome in plain numbers, whatever types the benchmark used. A NaN would spoil every mean."""
    if not math.isfinite(outcome.score):
        raise ValueError(f"the benchmark gave the score {outcome.score}")
    metrics = {name: float(value) for name, value in outcome.metrics.items()}
    return Outcome(float(outcome.score), bool(outcome.success), metrics, outcome.refused)
