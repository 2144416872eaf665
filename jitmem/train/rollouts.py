"""Keeping a step's or a validation's rollouts, in the format of runs/rollouts.py."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jitmem.runs.own_metrics import finite_metrics
from jitmem.runs.rollouts import KeptBriefing, KeptEpisode, KeptRollout, Phase, RolloutFile
from jitmem.train.reward import Rollout
from jitmem.types import Episode, LaterBriefing


def keep_step(
    out: Path, step: int, rollouts: Sequence[Rollout], advantages: Sequence[float | None], group_size: int
) -> None:
    """`advantages` has one for each completion that the update took, or None where it was left out."""
    turns = len(advantages) // len(rollouts)
    rows = []
    for number, rollout in enumerate(rollouts):
        group, place = divmod(number, group_size)
        # A rollout of several turns has a completion in each of that many groups, all with one advantage.
        of_group = advantages[group * group_size * turns : (group + 1) * group_size * turns]
        used = [advantage for advantage in of_group[place::group_size] if advantage is not None]
        rows.append(_row(rollout, "step", step, group, used[0] if used else None))
    RolloutFile.of(out, "step", step).write(rows)


def keep_validation(out: Path, step: int, rollouts: Sequence[Rollout]) -> None:
    """In the order of their tasks, which does not depend on how the ranks shared them."""
    ordered = sorted(rollouts, key=lambda rollout: (rollout.set_name, rollout.task.key))
    rows = [_row(rollout, "validation", step, group, None) for group, rollout in enumerate(ordered)]
    RolloutFile.of(out, "validation", step).write(rows)


def _row(rollout: Rollout, phase: Phase, step: int, group: int, advantage: float | None) -> KeptRollout:
    task = rollout.task
    return KeptRollout(
        phase=phase,
        step=step,
        group=group,
        mix=rollout.set_name,
        benchmark=task.benchmark,
        variant=task.variant,
        task_id=task.id,
        kind=task.kind,
        task=task.description or "",
        sources=rollout.retrieved.sources,
        retrieved=rollout.retrieved.source_tasks,
        cuts=rollout.retrieved.cuts,
        briefing=rollout.briefing,
        abstained=rollout.abstained,
        forced=rollout.is_forced,
        given_at=rollout.given_at,
        payload_tokens=rollout.tokens,
        score=rollout.score,
        reward=rollout.reward,
        terms=rollout.terms,
        advantage=advantage,
        error=_why_unscored(rollout) if rollout.reward is None else None,
        shared=rollout.is_shared,
        episodes=tuple(_episode(episode, rollout) for episode in rollout.episodes),
    )


def _why_unscored(rollout: Rollout) -> str:
    return (
        "It was not played, since its group's first rewards tied."
        if rollout.is_skipped
        else rollout.errors[0]
    )


def _episode(episode: Episode, rollout: Rollout) -> KeptEpisode:
    outcome = episode.outcome
    if outcome:
        outcome = replace(outcome, metrics=finite_metrics(outcome.metrics))
    given = (LaterBriefing(0, episode.payload), *episode.later) if episode.later else ()
    return KeptEpisode(
        trajectory=episode.trajectory,
        outcome=outcome,
        stop_reason=episode.stop_reason,
        error=episode.error,
        usage={str(role): used for role, used in episode.usage.items()},
        briefing=None if rollout.is_curated else episode.payload.text,
        briefings=tuple(KeptBriefing(one.step, one.payload.text, one.payload.abstained) for one in given),
    )
