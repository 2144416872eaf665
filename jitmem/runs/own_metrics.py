"""The numbers that a benchmark or a user's agent reports with an episode, and their means over a run."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import mean, stdev
from typing import Any

MetricFigures = dict[str, dict[str, Any]]
"""By the metric's name: `mean`, `std` over seeds, and how many `episodes` have it."""


def finite_metrics(metrics: Mapping[str, float]) -> dict[str, float]:
    """A NaN or an infinity is no measurement, and JSON cannot hold one."""
    return {str(name): value for name, value in metrics.items() if math.isfinite(value)}


def metric_figures(episodes: Iterable[tuple[int, Mapping[str, float]]], *, complete: bool) -> MetricFigures:
    """From each scored episode's seed and metrics. An episode that lacks a metric is not in its mean."""
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed, metrics in episodes:
        for name, value in finite_metrics(metrics).items():
            values[name][seed].append(value)
    figures = {}
    for name, by_seed in sorted(values.items()):
        together = [value for of_seed in by_seed.values() for value in of_seed]
        spread = stdev(map(mean, by_seed.values())) if complete and len(by_seed) > 1 else None
        figures[name] = {"mean": mean(together), "std": spread, "episodes": len(together)}
    return figures


def metric_text(figures: Mapping[str, Any]) -> str:
    """The mean and its spread to four significant digits, since a metric may be on any scale."""
    numbers = [figures[name] for name in ("mean", "std") if figures[name] is not None]
    return " ± ".join(
        f"{number:,.0f}" if 1e3 <= abs(number) < 1e12 else f"{number:z.4g}" for number in numbers
    )
