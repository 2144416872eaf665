"""The shares that can explain a score: refused calls, empty briefings, and replies with no usable action."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from jitmem.models.counting import K
from jitmem.types import NO_ACTION, Episode, StopReason, Usage

HIGH_SHARE = 0.05
"""From here on, a share is as large as the gains that people compare, so it is warned of."""
SETTINGS_DO_NOT_FIT = (
    "The settings don't fit the model: every episode overflowed the executor's context on its first step, so "
    "there is no result. Lower executor.max_tokens or serve a longer context, and run with a new `out`."
)
EVERY_TASK_SPOILED = (
    "user.model was refused on every task, so there is no result. Choose another, and run with a new `out`."
)

_TASKS_NAMED = 5
_ENDED_WITHOUT_ACTION = (StopReason.NO_ACTION, StopReason.TRUNCATED)
_AFTER_A_REFUSAL = {
    "executor": "Each of those episodes ended there, and was scored as it stood.",
    "curator": "Those episodes were played with no briefing.",
    "judge": "Those episodes were kept out of memory's successes.",
    "writer": "Memory gained nothing from those calls.",
}

Briefing = Literal["given", "abstained", "empty", "not_asked"]
"""The curator is not asked while the bank is empty, or by a method that has no curator."""
Shares = Mapping[str, Any]
"""As under `replies` in summary.json. Each share has `count`, `of` and `share`, and None is unknown."""


@dataclass(frozen=True)
class EpisodeReplies:
    """What became of the replies of one episode. None is unknown, as in the rows of older runs."""

    task_id: str
    stop_reason: str
    briefing: Briefing
    steps: int
    no_action: int
    rescued: int | None
    refused: Sequence[str] | None
    """The roles that had a call refused."""
    spoiled: bool = False
    """The benchmark's own model was refused, so the score says nothing about the agent."""
    later: Sequence[Briefing] = ()

    @classmethod
    def of(cls, episode: Episode, usage: Mapping[K, Usage]) -> Self:
        """`usage` covers the episode's briefing and verdict too."""
        calls = sum(used.calls for role, used in usage.items() if role == "curator")
        steps, outcome = episode.trajectory.steps, episode.outcome
        return cls(
            task_id=episode.trajectory.task.id,
            stop_reason=episode.stop_reason,
            briefing=_briefing(episode.payload.text, episode.payload.abstained, asked=calls > 0),
            steps=len(steps),
            no_action=sum(step.action == NO_ACTION for step in steps),
            rescued=episode.rescued,
            refused=[role for role, used in usage.items() if used.refused],
            spoiled=outcome is not None and outcome.refused,
            later=[_briefing(later.payload.text, later.payload.abstained) for later in episode.later],
        )

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """From a row of episodes.jsonl, whichever version wrote it."""
        asked = bool((row.get("usage") or {}).get("curator", {}).get("calls"))
        noted, briefings = row.get("replies") or {}, row.get("briefings") or ()
        return cls(
            task_id=str(row["task_id"]),
            stop_reason=row.get("stop_reason", ""),
            briefing=_briefing(row.get("payload") or "", noted.get("briefing") == "abstained", asked=asked),
            steps=len(row["steps"]),
            no_action=sum(step["action"] == NO_ACTION for step in row["steps"]),
            rescued=noted.get("rescued"),
            refused=noted.get("refused"),
            spoiled=noted.get("spoiled", False),
            later=[_briefing(given["text"], given["abstained"]) for given in briefings if given["step"]],
        )

    def for_row(self) -> dict[str, Any]:
        return {
            "refused": self.refused,
            "spoiled": self.spoiled,
            "briefing": self.briefing,
            "no_action": self.no_action,
            "rescued": self.rescued,
        }


def _briefing(text: str, abstained: bool, *, asked: bool = True) -> Briefing:
    if not asked:
        return "not_asked"
    if abstained:
        return "abstained"
    return "given" if text.strip() else "empty"


def _share(count: int | None, total: int | None) -> dict[str, Any]:
    return {"count": count, "of": total, "share": count / total if count is not None and total else None}


def count_shares(episodes: Sequence[EpisodeReplies], usage: Mapping[K, Usage] | None) -> dict[str, Any]:
    """For scored episodes. `usage` holds all the calls, learning included. None means it is unknown."""
    briefings = [briefing for episode in episodes for briefing in (episode.briefing, *episode.later)]
    briefings = [briefing for briefing in briefings if briefing != "not_asked"]
    steps = sum(episode.steps for episode in episodes)
    rescued = [episode.rescued for episode in episodes]
    spoiled = [episode.task_id for episode in episodes if episode.spoiled]
    return {
        "episodes": len(episodes),
        "refused": _refusals(episodes, usage),
        "empty_briefings": _share(briefings.count("empty"), len(briefings)),
        "abstained": _share(briefings.count("abstained"), len(briefings)),
        "briefed_again": _share(sum(bool(episode.later) for episode in episodes), len(episodes)),
        "no_action": {
            **_share(sum(episode.no_action for episode in episodes), steps),
            "episodes_ended": sum(episode.stop_reason in _ENDED_WITHOUT_ACTION for episode in episodes),
        },
        "rescued": _share(None if None in rescued else sum(filter(None, rescued)), steps),
        "overflowed_at_once": sum(
            episode.stop_reason == StopReason.CONTEXT_OVERFLOW and not episode.steps for episode in episodes
        ),
        "spoiled": {"count": len(spoiled), "tasks": sorted(set(spoiled))},
    }


def _refusals(episodes: Sequence[EpisodeReplies], usage: Mapping[K, Usage] | None) -> dict[str, Any]:
    if usage is None:
        return {**_share(None, None), "by_role": {}}
    by_role = {}
    for role, used in usage.items():
        if used.refused:
            tasks = [episode.task_id for episode in episodes if role in (episode.refused or ())]
            by_role[role] = {
                **_share(used.refused, used.calls),
                "episodes": len(tasks),
                "tasks": sorted(set(tasks)),
            }
    total = sum(usage.values(), Usage())
    return {**_share(total.refused, total.calls), "by_role": by_role}


def share_text(share: Mapping[str, Any]) -> str:
    if share["count"] is None:
        return "unknown"
    if not share["of"]:
        return "0 of 0"
    return f"{share['count']:,} of {share['of']:,} ({share['share']:.1%})"


def _named(tasks: Sequence[str]) -> str:
    more = f" and {len(tasks) - _TASKS_NAMED} more" if len(tasks) > _TASKS_NAMED else ""
    return ", ".join(tasks[:_TASKS_NAMED]) + more


def describe_shares(shares: Shares) -> str:
    """The line that stands beside every score. It names what is off by default only where that happened."""
    optional = {"abstained": "The curator abstained", "briefed_again": "Episodes that were briefed again"}
    happened = [name for name in optional if shares.get(name, {}).get("count")]
    return (
        f"Refused calls: {share_text(shares['refused'])}. "
        f"Empty briefings: {share_text(shares['empty_briefings'])}. "
        f"Replies with no usable action: {share_text(shares['no_action'])}. "
        f"Rescued by lenient reading: {share_text(shares['rescued'])}."
    ) + "".join(f" {optional[name]}: {share_text(shares[name])}." for name in happened)


def describe_refusals(shares: Shares) -> list[str]:
    """A line for each role that had a call refused, however few."""
    lines = []
    for role, refused in shares["refused"]["by_role"].items():
        where = f", on the tasks {_named(refused['tasks'])}" if refused["tasks"] else ""
        lines.append(f"Refused calls of the {role}: {share_text(refused)}{where}.")
    return lines


def _is_high(count: int | None, total: int | None) -> bool:
    return bool(count and total and count / total >= HIGH_SHARE)


def share_warnings(shares: Shares) -> list[str]:
    """A warning for each share that is high enough to explain a score."""
    episodes, warnings = shares["episodes"], []
    for role, refused in shares["refused"]["by_role"].items():
        # One refusal among thirty calls can still end every episode.
        if _is_high(refused["count"], refused["of"]) or _is_high(refused["episodes"], episodes):
            effect = _AFTER_A_REFUSAL.get(role.partition(".")[0], "")
            warnings.append(
                f"The model or a content filter refused {share_text(refused)} of the {role}'s calls, "
                f"which may explain the score. {effect}".rstrip()
            )
    spoiled = shares["spoiled"]
    if spoiled["count"]:
        warnings.append(
            f"{spoiled['count']} of {episodes} episodes were spoiled, because user.model was refused. They "
            f"are not the agent's losses, so the figures leave out their tasks: {_named(spoiled['tasks'])}."
        )
    empty = shares["empty_briefings"]
    if _is_high(empty["count"], empty["of"]):
        warnings.append(
            f"{share_text(empty)} of the curator's briefings were empty, so those episodes were played "
            "without memory. Unless it was refused, raise curator.max_tokens, or turn curator.thinking off."
        )
    unusable = shares["no_action"]
    if _is_high(unusable["count"], unusable["of"]) or _is_high(unusable["episodes_ended"], episodes):
        warnings.append(
            f"{share_text(unusable)} of the executor's replies held no usable action, which may explain the "
            "score. Read some in the episodes. If they are cut off, raise executor.max_tokens."
        )
    if _is_high(shares["overflowed_at_once"], episodes):
        warnings.append(
            f"In {shares['overflowed_at_once']} of {episodes} episodes, the very first prompt overflowed the "
            "executor's context. Lower executor.max_tokens, shorten the briefings, or serve a longer context."
        )
    return warnings
