"""Placing values in a chart's frame. templates/charts.html turns the result into SVG."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

WIDTH, LEFT, RIGHT, TOP, BELOW = 400, 62, 18, 12, 44
ROW = 34
"""The height of one line in a chart of intervals."""
APART = 9
"""The least distance between the centres of two dots."""
_PLOT_HEIGHT, _CURVES_HEIGHT = 260, 220


@dataclass(frozen=True)
class Point:
    """A value in a chart, with the text that hovering shows and the link that a click follows."""

    x: float
    y: float
    tip: str = ""
    link: str = ""
    low: float | None = None
    high: float | None = None
    """An interval: along x in a chart of rows, and along y in any other."""
    shift: tuple[float, float] = (0, 0)
    """The pixels by which its dot stands aside, so as not to cover another."""


@dataclass(frozen=True)
class Series:
    """Points that share a colour, and are joined by a line."""

    name: str
    colour: int
    points: Sequence[Point]
    dots: bool = True
    faint: bool = False
    hollow: bool = False


@dataclass(frozen=True)
class Axis:
    """A scale, which runs from its first tick at the pixel `start` to its last at `end`."""

    title: str
    ticks: Sequence[float]
    start: float
    end: float

    def at(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)

    @staticmethod
    def label(value: float) -> str:
        return f"{value / 1000:g}k" if abs(value) >= 10_000 else f"{value:zg}"


def _ticks(values: Iterable[float | None], *, whole: bool = False) -> list[float]:
    """About five round numbers that span the values."""
    known = [value for value in values if value is not None] or [0]
    low, high = min(known), max(known)
    # Values that differ only by rounding are one value.
    span = 0 if math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-9) else high - low
    rough = max((span or abs(high) or 1) / 5, 1 if whole else 1e-9)
    power = 10 ** math.floor(math.log10(rough))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return [round(number * step, 12) for number in range(first, last + 1)]


@dataclass(frozen=True)
class Reading:
    """What hovering over one step of a chart of curves shows."""

    step: int
    x: float
    lines: Sequence[str]


@dataclass(frozen=True)
class Chart:
    """All that the template needs to draw one chart."""

    title: str
    series: Sequence[Series]
    x: Axis
    y: Axis | None
    """None for a chart of rows, one for each series."""
    height: int
    caption: str = ""
    readings: Sequence[Reading] = ()


def _points(series: Sequence[Series]) -> list[Point]:
    return [point for line in series for point in line.points]


def _shifts() -> Iterable[tuple[float, float]]:
    """Ever further from a dot's own place, and sideways first, since height is what a reader compares."""
    yield 0, 0
    for ring in itertools.count(1):
        around = itertools.product(range(-ring, ring + 1), repeat=2)
        edge = [(abs(down), down, across) for across, down in around if ring in (abs(across), abs(down))]
        for _, down, across in sorted(edge):
            yield across * APART, down * APART


def _moved_apart(series: Sequence[Series], x: Axis, y: Axis) -> list[Series]:
    taken: list[tuple[float, float]] = []

    def placed(point: Point) -> Point:
        for shift in _shifts():
            place = x.at(point.x) + shift[0], y.at(point.y) + shift[1]
            inside = place[0] < WIDTH - APART and place[1] > APART / 2
            if inside and all(math.dist(place, other) >= APART - 0.01 for other in taken):
                break
        taken.append(place)
        return replace(point, shift=shift)

    return [replace(line, points=[placed(point) for point in line.points]) for line in series]


def plot(
    title: str, series: Sequence[Series], x_title: str, y_title: str, caption: str, *, whole_x: bool = False
) -> Chart:
    """Dots that a reader can select, on axes that start at zero."""
    points = _points(series)
    heights = [value for point in points for value in (point.y, point.low, point.high)]
    x = Axis(x_title, _ticks([0, *(point.x for point in points)], whole=whole_x), LEFT, WIDTH - RIGHT)
    y = Axis(y_title, _ticks([0, *heights]), _PLOT_HEIGHT - BELOW, TOP)
    series = _moved_apart(series, x, y)
    if any(any(point.shift) for point in _points(series)):
        caption += " A point that would cover another stands beside it."
    return Chart(title, series, x, y, _PLOT_HEIGHT, caption)


def curves(title: str, series: Sequence[Series], y_title: str, caption: str = "") -> Chart:
    """Values over the steps of training. The axes span only those, so that a small change can be seen."""
    points = _points(series)
    x = Axis("step", _ticks((point.x for point in points), whole=True), LEFT, WIDTH - RIGHT)
    y = Axis(y_title, _ticks(point.y for point in points), _CURVES_HEIGHT - BELOW, TOP)
    lines: dict[int, list[str]] = {}
    for line in series:
        for point in line.points:
            lines.setdefault(int(point.x), []).append(f"{line.name or y_title}: {point.y:z.4g}")
    readings = [Reading(step, x.at(step), lines[step]) for step in sorted(lines)]
    return Chart(title, series, x, y, _CURVES_HEIGHT, caption, readings)


def intervals(title: str, series: Sequence[Series], x_title: str, caption: str) -> Chart:
    """A chart of rows, each with the interval of one series."""
    ends = [end for point in _points(series) for end in (point.low, point.high)]
    x = Axis(x_title, _ticks([0, *ends]), RIGHT, WIDTH - RIGHT)
    return Chart(title, series, x, None, TOP + ROW * len(series) + BELOW, caption)
