"""The charts of a training run, from its metrics.jsonl."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from jitmem.analysis.report.drawing import Chart, Point, Series, curves
from jitmem.analysis.stored import StoredRun

COLOURS = 10
"""How many the style sheet has."""

_TRAINING, _VALIDATION = 2, 1
"""The colours of the two kinds of row."""
_SMOOTHED_OVER = 12
"""A running mean spans a twelfth of the run."""
_MOST_DOTS = 30


def _released_reward(row: Mapping[str, Any]) -> Any:
    """A row of the first release has no `reward`. There it was the score, or one of SkillOS's `terms`."""
    return (row.get("terms") or {}).get("reward", row.get("score"))


class TrainingLog:
    """The rows of metrics.jsonl, as curves."""

    def __init__(self, run: StoredRun) -> None:
        self._rows = [{"reward": _released_reward(row)} | row for row in run.training_rows()]

    def curve(self, kind: str, name: str, within: str = "", scale: float = 1) -> list[Point]:
        """`within` names a field that holds figures by name, such as `terms`."""
        points = []
        for row in self._rows:
            value = (row.get(within) or {} if within else row).get(name)
            if row["kind"] == kind and value is not None and math.isfinite(value):
                points.append(Point(row["step"], value * scale))
        return points

    def share(self, kind: str, name: str) -> list[Point]:
        """One of those under `replies`, as a percentage. There is no curve if it is always 0."""
        rows = [row for row in self._rows if row["kind"] == kind]
        shares = [(row["step"], row.get("replies", {}).get(name, {}).get("share")) for row in rows]
        points = [Point(step, 100 * share) for step, share in shares if share is not None]
        return points if any(point.y for point in points) else []

    def names(self, within: str) -> list[str]:
        return list(dict.fromkeys(name for row in self._rows for name in row.get(within) or ()))


def _running_mean(points: Sequence[Point], window: int) -> list[Point]:
    values = [point.y for point in points]
    return [Point(point.x, fmean(values[max(end - window, 0) : end])) for end, point in enumerate(points, 1)]


def _line(name: str, colour: int, points: Sequence[Point]) -> Series:
    return Series(name, colour, points, dots=len(points) <= _MOST_DOTS)


def _with_validation(log: TrainingLog, name: str, within: str = "") -> list[Series]:
    steps = log.curve("step", name, within)
    window = len(steps) // _SMOOTHED_OVER
    if window > 1:
        series = [
            Series("each step", _TRAINING, steps, dots=False, faint=True),
            Series(f"mean of the last {window}", _TRAINING, _running_mean(steps, window), dots=False),
        ]
    else:
        series = [_line("each step", _TRAINING, steps)]
    series.append(_line("validation", _VALIDATION, log.curve("validation", name, within)))
    return [line for line in series if line.points]


def _of_share(log: TrainingLog, name: str) -> list[Series]:
    series = [
        _line("each step", _TRAINING, log.share("step", name)),
        _line("validation", _VALIDATION, log.share("validation", name)),
    ]
    return [line for line in series if line.points]


def _charts(log: TrainingLog) -> Iterator[Chart]:
    yield curves("Reward", _with_validation(log, "reward"), "reward")
    if any(log.curve(kind, "reward") != log.curve(kind, "score") for kind in ("step", "validation")):
        yield curves("The benchmark's score", _with_validation(log, "score"), "score")
    terms = [
        _line(name, (_TRAINING + number) % COLOURS, log.curve("step", name, "terms"))
        for number, name in enumerate(log.names("terms"))
    ]
    yield curves("Terms of the reward", terms, "mean at each step")
    yield curves("Briefing length", _with_validation(log, "payload_tokens"), "tokens")
    yield curves("Abstentions", _of_share(log, "abstained"), "% of sampled briefings")
    yield curves("Briefed again", _of_share(log, "briefed_again"), "% of held-out episodes")
    if later := log.curve("step", "reward", "later"):
        yield curves("Reward of later briefings", [_line("", _TRAINING, later)], "reward")
    tied = _line("", _TRAINING, log.curve("step", "tied_groups", scale=100))
    yield curves("Tied groups", [tied], "% of groups", "A group whose rewards are all equal teaches nothing.")
    yield curves(
        "KL from the starting weights", [_line("", _TRAINING, log.curve("step", "kl"))], "nats a token"
    )
    for name in log.names("metrics"):
        yield curves(f"Metric: {name}", _with_validation(log, name, "metrics"), "mean")


def training_charts(log: TrainingLog) -> list[Chart]:
    return [chart for chart in _charts(log) if chart.readings]
