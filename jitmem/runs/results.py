"""A run's episodes as rows, and the figures drawn from them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from math import comb
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from jitmem.runs.own_metrics import finite_metrics
from jitmem.runs.replies import EpisodeReplies
from jitmem.types import Episode, LaterBriefing, Payload, Profile, Role, Rubric, Task, Usage, Verdict

EPISODES = "episodes.jsonl"
SUMMARY = "summary.json"
OVERHEAD = "overhead.json"


@dataclass(frozen=True)
class Attempt:
    """One task of one stream, as far as it has got."""

    seed: int
    position: int
    episode: Episode
    verdict: Verdict | None
    usage: Mapping[Role, Usage]
    error: str | None

    @property
    def task(self) -> Task:
        return self.episode.trajectory.task

    @property
    def won(self) -> bool:
        return self.episode.outcome is not None and self.episode.outcome.success


@dataclass(frozen=True)
class Result:
    """What `evaluate`, `collect` and `train_curator` return."""

    out: Path
    summary: Mapping[str, Any]
    """As in summary.json."""

    @property
    def complete(self) -> bool:
        """If not, the same call again resumes the run."""
        return bool(self.summary["complete"])

    @property
    def success_rate(self) -> float | None:
        """Over the scored episodes, or None if there are none. For training, of the last validation."""
        rate: float | None = self.summary["success_rate"]
        return rate

    @property
    def score(self) -> float | None:
        score: float | None = self.summary["score"]
        return score

    @property
    def episodes(self) -> list[dict[str, Any]]:
        """The rows of episodes.jsonl. A training run has none."""
        if not (self.out / EPISODES).exists():
            return []
        with (self.out / EPISODES).open(encoding="utf-8") as file:
            return [json.loads(line) for line in file]


def as_line(attempt: Attempt) -> str:
    """Its row of episodes.jsonl."""
    task, episode, outcome = attempt.task, attempt.episode, attempt.episode.outcome
    if outcome and outcome.refused:
        outcome = None
    row = {
        "task_id": task.id,
        "benchmark": task.benchmark,
        "variant": task.variant,
        "kind": task.kind,
        "task": task.description,
        "seed": attempt.seed,
        "position": attempt.position,
        "retrieved": episode.payload.source_tasks,
        "sources": episode.payload.sources,
        "cuts": episode.payload.cuts,
        "payload": episode.payload.text,
        "briefings": briefing_rows(episode),
        "opening": episode.trajectory.opening,
        "steps": [asdict(step) for step in episode.trajectory.steps],
        "stop_reason": episode.stop_reason,
        "score": outcome.score if outcome else None,
        "success": outcome.success if outcome else None,
        "metrics": finite_metrics(outcome.metrics) if outcome else {},
        "verdict": asdict(attempt.verdict) if attempt.verdict else None,
        "usage": {role: asdict(usage) for role, usage in attempt.usage.items()},
        "replies": EpisodeReplies.of(episode, attempt.usage).for_row(),
        "error": attempt.error,
    }
    return json.dumps(row) + "\n"


def briefing_rows(episode: Episode) -> list[dict[str, Any]]:
    """The first briefing, if memory gave one or abstained, and the later ones."""
    first = [LaterBriefing(0, episode.payload)] if episode.payload != Payload() else []
    return [
        {
            "step": briefing.step,
            "text": briefing.payload.text,
            "abstained": briefing.payload.abstained,
            "retrieved": briefing.payload.source_tasks,
            "sources": briefing.payload.sources,
            "cuts": briefing.payload.cuts,
        }
        for briefing in (*first, *episode.later)
    ]


def mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None


def without_spoiled_tasks(attempts: Sequence[Attempt]) -> list[Attempt]:
    """A refused simulated user is not the agent's loss, so its task is left out under every seed."""
    spoiled = {
        attempt.task.key
        for attempt in attempts
        if attempt.episode.outcome and attempt.episode.outcome.refused
    }
    return [attempt for attempt in attempts if attempt.task.key not in spoiled]


def _figures(attempts: Sequence[Attempt]) -> dict[str, Any]:
    episodes = [attempt.episode for attempt in attempts]
    outcomes = [episode.outcome for episode in episodes if episode.outcome]
    return {
        "scored": len(outcomes),
        "errored": len(attempts) - len(outcomes),
        "success_rate": mean(outcome.success for outcome in outcomes),
        "score": mean(outcome.score for outcome in outcomes),
        "steps": mean(len(episode.trajectory.steps) for episode in episodes if episode.outcome),
    }


def judge_agreement(attempts: Sequence[Attempt], rubric: Rubric | None) -> dict[str, Any] | None:
    """A judge that admits partial successes is held against the verifier's score at the same threshold."""
    pairs = []
    for attempt in attempts:
        verdict, outcome = attempt.verdict, attempt.episode.outcome
        if verdict and verdict.source == "judge" and outcome:
            truth = outcome.score >= rubric.threshold if rubric else outcome.success
            pairs.append((verdict, truth))
    if not pairs:
        return None
    return {
        "judged": len(pairs),
        "threshold": rubric.threshold if rubric else None,
        "admitted": sum(verdict.success for verdict, _ in pairs),
        "unparsed": sum(not verdict.parsed for verdict, _ in pairs),
        "agreement": mean(verdict.success == truth for verdict, truth in pairs),
        "wrongly_admitted": sum(verdict.success and not truth for verdict, truth in pairs),
        "wrongly_rejected": sum(truth and not verdict.success for verdict, truth in pairs),
    }


def measured(attempts: Sequence[Attempt], profile: Profile) -> dict[str, dict[str, float | None]]:
    """For a complete run: the benchmark's own figures, and pass^k, the chance that k tries all succeed."""
    by_seed, wins = defaultdict(list), Counter[tuple[str, str, str]]()
    for attempt in attempts:
        by_seed[attempt.seed].append(attempt)
        wins[attempt.task.key] += attempt.won
    tries = len(by_seed)
    measures = [_own_figures(of_seed, profile) for of_seed in by_seed.values()]
    figures: dict[str, dict[str, float | None]] = {}
    for name in measures[0]:
        values = [of_seed[name] for of_seed in measures]
        figures[name] = {"mean": fmean(values), "std": stdev(values) if tries > 1 else None}
    if profile.measures:
        for k in range(1, tries + 1):
            chance = fmean(comb(won, k) for won in wins.values()) / comb(tries, k)
            figures[f"pass^{k}"] = {"mean": chance, "std": None}
    return figures


def _own_figures(of_seed: Sequence[Attempt], profile: Profile) -> dict[str, float]:
    figures: dict[str, float] = {}
    if profile.measures:
        figures.update(profile.measures([(attempt.task, attempt.won) for attempt in of_seed]))
    if profile.averages:
        outcomes = [attempt.episode.outcome for attempt in of_seed if attempt.episode.outcome]
        figures.update(profile.averages(outcomes))
    return figures


def summarise(
    attempts: Sequence[Attempt], seeds: Sequence[int], tasks: int, complete: bool
) -> dict[str, Any]:
    """The figures of summary.json: over all the attempts, for each seed, and for each kind of task."""
    stop_reasons = Counter(attempt.episode.stop_reason.value for attempt in attempts)
    attempts = without_spoiled_tasks(attempts)
    by_seed, by_kind = {}, {}
    for seed in seeds:
        of_seed = [attempt for attempt in attempts if attempt.seed == seed]
        by_seed[str(seed)] = {"planned": tasks, **_figures(of_seed)}
    for kind in sorted({attempt.task.kind for attempt in attempts}):
        by_kind[kind] = _figures([attempt for attempt in attempts if attempt.task.kind == kind])
    # Streams that stopped at different points are not repeats of one experiment.
    are_repeats = complete and len(seeds) > 1
    spread = {
        f"{name}_std": stdev(figures[name] for figures in by_seed.values()) if are_repeats else None
        for name in ("success_rate", "score", "steps")
    }
    return {
        "planned": tasks * len(seeds),
        "complete": complete,
        **_figures(attempts),
        **spread,
        "by_seed": by_seed,
        "by_kind": by_kind,
        "stop_reasons": dict(sorted(stop_reasons.items())),
        "payloads_with_cuts": sum(bool(attempt.episode.payload.cuts) for attempt in attempts),
    }
