"""The contents of summary.json, for a run of `eval` or `collect`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jitmem.memory.judge import admitted_nothing
from jitmem.models.counting import add_usage
from jitmem.models.served import served_model_warnings
from jitmem.models.spending import priced
from jitmem.runs.curator_use import curator_use
from jitmem.runs.manifest import RUN_FORMAT
from jitmem.runs.own_metrics import metric_figures
from jitmem.runs.replies import (
    EVERY_TASK_SPOILED,
    SETTINGS_DO_NOT_FIT,
    EpisodeReplies,
    count_shares,
    share_warnings,
)
from jitmem.runs.results import Attempt, judge_agreement, measured, summarise, without_spoiled_tasks
from jitmem.runs.setup import Setup
from jitmem.runs.training_origin import curator_training
from jitmem.types import Role, StopReason, Usage

_ERRORS_SHOWN = 5


@dataclass(frozen=True)
class MemoryUse:
    """How a run's memory was filled."""

    from_pool: bool
    overlap: int
    """The evaluated tasks that the pool holds too."""
    from_episodes: bool
    learning_usage: Mapping[Role, Usage]


def _nothing_fitted(attempts: Sequence[Attempt]) -> bool:
    """Every episode overflowed before its first step, so the executor never played."""
    scored = [attempt.episode for attempt in attempts if attempt.episode.outcome]
    return bool(scored) and all(
        episode.stop_reason == StopReason.CONTEXT_OVERFLOW and not episode.trajectory.steps
        for episode in scored
    )


def _malformed_warnings(usage: Mapping[Role, Usage]) -> list[str]:
    return [
        f"{used.malformed} of the {role}'s {used.calls} replies were malformed, and were skipped "
        f"wholly or in part. {used.truncated} reached {role}.max_tokens."
        for role, used in usage.items()
        if used.malformed
    ]


def build_summary(
    setup: Setup,
    attempts: Sequence[Attempt],
    memory: MemoryUse,
    opening_warnings: Sequence[str],
    problems: Sequence[str],
    *,
    complete: bool,
) -> dict[str, Any]:
    if _nothing_fitted(attempts):
        attempts = [replace(attempt, episode=replace(attempt.episode, outcome=None)) for attempt in attempts]
        problems, complete = [SETTINGS_DO_NOT_FIT, *problems], False
    rated = without_spoiled_tasks(attempts)
    if complete and not rated:
        problems, complete = [EVERY_TASK_SPOILED, *problems], False
    summary: dict[str, Any] = {"format": RUN_FORMAT, "command": setup.command}
    summary |= summarise(attempts, setup.config.seeds, len(setup.tasks), complete)
    summary["measures"] = measured(rated, setup.profile) if complete else {}
    reported = [(attempt.seed, outcome.metrics) for attempt in rated if (outcome := attempt.episode.outcome)]
    summary["metrics"] = metric_figures(reported, complete=complete)
    summary["judge"] = judge_agreement(rated, setup.profile.rubric)
    judging, warnings = summary["judge"], list(opening_warnings)
    if judging and not judging["admitted"]:
        warnings.append(admitted_nothing(judging["judged"], judging["unparsed"]))
    usage = add_usage(*(attempt.usage for attempt in attempts), memory.learning_usage)
    warnings += _malformed_warnings(usage)
    scored = [attempt for attempt in attempts if attempt.episode.outcome]
    replies = [EpisodeReplies.of(attempt.episode, attempt.usage) for attempt in scored]
    summary["replies"] = count_shares(replies, usage)
    warnings += share_warnings(summary["replies"])
    warnings += served_model_warnings(usage, setup.settings)
    errors = [*problems, *(attempt.error for attempt in attempts if attempt.error)]
    summary |= {
        "usage": priced(usage, setup.settings),
        "starting_bank_usage": setup.pool.usage if setup.pool and memory.from_pool else {},
        "starting_bank_overlap": memory.overlap,
        "memory_depends_on_seed": memory.from_episodes or bool(memory.learning_usage),
        "curator": curator_use(setup),
        "curator_training": curator_training(setup.config, setup.card_in_use()),
        "notes": setup.notes(),
        "warnings": warnings,
        "errors": list(dict.fromkeys(errors))[:_ERRORS_SHOWN],
    }
    return summary
