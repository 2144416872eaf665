"""The charts that compare evaluations."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from jitmem.analysis.compare.figures import total
from jitmem.analysis.compare.tables import Row, amount, figure, gain, money
from jitmem.analysis.report.drawing import Chart, Point, Series, intervals, plot
from jitmem.analysis.report.shown import ShownRow
from jitmem.analysis.stored import StoredRun

_BINS = 7


def right_verdict(run: StoredRun, episode: Mapping[str, Any]) -> bool:
    """What a right verdict would be. A judge that admits partial credit is held to the same threshold."""
    threshold = (run.summary.get("judge") or {}).get("threshold")
    return bool(episode["success"] if threshold is None else (episode["score"] or 0) >= threshold)


def judged(episode: Mapping[str, Any]) -> bool | None:
    """The judge's verdict, if it gave one."""
    verdict = episode.get("verdict") or {}
    return bool(verdict["success"]) if verdict.get("source") == "judge" else None


def confusion(run: StoredRun) -> Counter[tuple[bool, bool | None]]:
    """Episodes, by (the verifier's result, the judge's)."""
    return Counter((right_verdict(run, row), judged(row)) for row in run.rows if judged(row) is not None)


def comparison_charts(group: Sequence[ShownRow]) -> list[Chart]:
    complete = [shown for shown in group if shown.compared.complete]
    charts = [_gains(complete), _costs(complete), _growth(complete)]
    return [chart for chart in charts if chart.series]


def _gains(group: Sequence[ShownRow]) -> Chart:
    series = []
    for shown in group:
        middle, low, high = (shown.row[f"success_difference{end}"] for end in ("", "_low", "_high"))
        if middle is not None:
            link = shown.link({"outcome": "differs"})
            point = Point(100 * middle, 0, gain(middle, low, high), link, 100 * low, 100 * high)
            series.append(Series(shown.name, shown.colour, [point], hollow=low <= 0 <= high))
    baseline = group[0].row["baseline"] if group else ""
    caption = "A hollow point's interval reaches across zero, so its difference may be noise."
    return intervals(f"Success against {baseline}", series, "points, with paired 95% intervals", caption)


def _tokens(row: Row) -> float | None:
    return total(
        used[name] for used in row["per_task"].values() for name in ("input_tokens", "output_tokens")
    )


def _costs(group: Sequence[ShownRow]) -> Chart:
    dollars = [shown.row["dollars_per_task"] for shown in group]
    priced = None not in dollars and any(dollars)
    series = []
    for shown in group:
        cost = shown.row["dollars_per_task"] if priced else _tokens(shown.row)
        if cost is not None:
            rate, low, high = (100 * shown.row[f"success_rate{end}"] for end in ("", "_low", "_high"))
            price = f"${money(cost)}" if priced else f"{amount(cost)} tokens"
            point = Point(cost, rate, f"{shown.name}: {rate:.1f}% for {price}", shown.link(), low, high)
            series.append(Series(shown.name, shown.colour, [point]))
    caption = "All roles and building the memory, with unpaired 95% intervals."
    if len(series) < len(group):
        caption += " Runs whose cost is unknown are left out."
    unit = "dollars" if priced else "tokens"
    return plot("Success against cost", series, f"{unit} for each task", "success %", caption)


def _growth(group: Sequence[ShownRow]) -> Chart:
    streamed = any(row.get("verdict") for shown in group for row in shown.runs[0].run.rows)
    series = [_success_by_position(shown) for shown in group] if streamed else []
    caption = (
        "Runs with the same seeds meet the same tasks at each point, so compare the lines with each other."
    )
    return plot("Success as the bank grows", series, "tasks played", "success %", caption, whole_x=True)


def _success_by_position(shown: ShownRow) -> Series:
    """A point for each stretch of whole batches in the order of play."""
    run, points = shown.runs[0].run, []
    rows = [row for member in shown.runs for row in member.run.rows]
    banks = sum(len(member.run.seeds) for member in shown.runs)
    batch, count = run.settings.get("batch_size", 1), len(run.tasks)
    size = batch * math.ceil(count / batch / _BINS)
    for start in range(0, count, size):
        stop = min(start + size, count)
        inside = [row["success"] for row in rows if start <= row.get("position", -1) < stop]
        if inside:
            earlier = [row.get("verdict") or {} for row in rows if row["position"] < start]
            banked = sum(bool(verdict.get("success")) for verdict in earlier) / banks
            tip = f"{shown.name}: {figure(fmean(inside))}% of {len(inside)}, after {banked:.0f} were admitted"
            link = shown.link({"from": start, "to": stop})
            points.append(Point((start + stop) / 2, 100 * fmean(inside), tip, link))
    return Series(shown.name, shown.colour, points)
