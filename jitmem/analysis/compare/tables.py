"""A comparison's rows, laid out as tables for people."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean, stdev
from typing import Any

from jitmem.runs.own_metrics import metric_text
from jitmem.runs.replies import share_text

Row = Mapping[str, Any]

_SHARES = {
    "refused": "refused calls",
    "empty_briefings": "empty briefings",
    "no_action": "no usable action",
    "rescued": "rescued by lenient reading",
}
_OPTIONAL_SHARES = {"abstained": "abstained", "briefed_again": "briefed again"}
_RESULTS = {"success": "success %", "score": "score", "steps": "steps"}
_TOKENS = {"input_tokens": "executor tokens in", "output_tokens": "executor tokens out"}


@dataclass(frozen=True)
class TableCell:
    """A cell's text, and where it leads in the report."""

    text: str
    episodes: Mapping[str, str] | None = None
    """Which of its run's episodes lie behind it, as filters of the report's browser."""


Cells = dict[str, TableCell]
"""One run's cells in a table, by their headers."""


@dataclass(frozen=True)
class Table:
    """A table in no format yet. Each line has its cells, and the row of the run that they describe."""

    title: str
    headers: Sequence[str]
    lines: Sequence[tuple[Row, Sequence[TableCell]]]
    labels: int = 1
    """How many columns, from the left, hold words."""
    headline: bool = False
    """Whether the report shows it above the charts."""


@dataclass(frozen=True)
class TableSection:
    """The tables and notes of one group of runs."""

    name: str
    rows: Sequence[Row]
    tables: Sequence[Table]
    notes: Sequence[str]


def figure(value: float | None, spread: float | None = None, scale: float = 100) -> str:
    if value is None:
        return "-"
    return f"{value * scale:.1f}" + ("" if spread is None else f" ± {spread * scale:.1f}")


def gain(middle: float | None, low: float | None, high: float | None) -> str:
    if middle is None or low is None or high is None:
        return "-"
    return f"{100 * middle:+z.1f} [{100 * low:+.1f}, {100 * high:+.1f}]"


def amount(value: float | None) -> str:
    return "unknown" if value is None else f"{value:,.0f}"


def money(value: float | None) -> str:
    """To three significant digits, since a task may cost a fraction of a cent."""
    if value is None:
        return "unknown"
    return f"{value:,.{max(2, 2 - math.floor(math.log10(value)))}f}" if value else "0"


def _name(row: Row) -> TableCell:
    return TableCell(str(row["run"]) + ("" if row["complete"] else " (INCOMPLETE)"), {})


def _gain(row: Row, name: str) -> str:
    return gain(*(row[f"{name}_difference{end}"] for end in ("", "_low", "_high")))


def _table(title: str, rows: Sequence[Row], cells_of: Callable[[Row], Cells]) -> Table:
    """A line for each run. A table with nothing to show has no lines."""
    headers = list(cells_of(rows[0])) if rows else []
    lines = [(row, [_name(row), *cells_of(row).values()]) for row in rows] if headers else []
    return Table(title, ["run", *headers], lines)


def _results(rows: Sequence[Row]) -> Table:
    def cells_of(row: Row) -> Cells:
        success = figure(row["success_rate"], row["success_rate_std"])
        cells = {
            "seeds × tasks": TableCell(f"{row['seeds']} × {row['tasks']}" if row["complete"] else "-", {}),
            "success %": TableCell(success, {"outcome": "success"}),
        }
        if _has_partial_credit(rows):
            cells["score"] = TableCell(figure(row["score"], row["score_std"]), {})
        cells["on every seed %"] = TableCell(figure(row["every_seed"]), {"outcome": "always"})
        cells["steps"] = TableCell(figure(row["steps"], row["steps_std"], scale=1), {})
        return cells | _published(row, rows, _RESULTS, partial(figure, scale=1))

    return _table("Results: mean ± standard deviation over seeds", rows, cells_of)


def _published(
    row: Row, rows: Sequence[Row], headers: Mapping[str, str], as_text: Callable[[float], str]
) -> Cells:
    """This run's cells, for each figure that was published for any of the runs."""
    own = row["published"] or {}
    return {
        f"published {header}": TableCell("-" if own.get(name) is None else as_text(own[name]))
        for name, header in headers.items()
        if any(name in (other["published"] or {}) for other in rows)
    }


def _has_partial_credit(rows: Sequence[Row]) -> bool:
    return any(row["score"] != row["success_rate"] for row in rows)


def _paired(rows: Sequence[Row]) -> Table:
    def cells_of(row: Row) -> Cells:
        cells = {"success [95%]": TableCell(_gain(row, "success"), {"outcome": "differs"})}
        if _has_partial_credit(rows):
            cells["score [95%]"] = TableCell(_gain(row, "score"), {})
        return cells | {
            "tasks won": TableCell(figure(row["won"], scale=1), {"outcome": "won"}),
            "lost": TableCell(figure(row["lost"], scale=1), {"outcome": "lost"}),
            "net": TableCell("-" if row["net"] is None else f"{row['net']:+z.1f}", {"outcome": "differs"}),
        }

    return _table(f"Against {rows[0]['baseline']}, paired by task", rows[1:], cells_of)


def _replies(rows: Sequence[Row]) -> Table:
    headers = dict(_SHARES)
    for name, header in _OPTIONAL_SHARES.items():
        if any(row["replies"][name]["count"] for row in rows):
            headers[name] = header

    def cells_of(row: Row) -> Cells:
        shares = row["replies"]
        return {
            header: TableCell(share_text(shares[name]), {"outcome": name} if shares[name]["count"] else None)
            for name, header in headers.items()
        }

    return _table("Replies that can explain a score", rows, cells_of)


def _served_models(rows: Sequence[Row]) -> Table:
    lines = [
        (row, [_name(row), TableCell(role), TableCell(model["asked"]), TableCell(model["named"])])
        for row in rows
        for role, model in row["served_by"].items()
    ]
    return Table("Models that the replies named", ["run", "role", "asked for", "named"], lines, labels=4)


def _by_kind(rows: Sequence[Row]) -> Table | None:
    kinds = sorted({kind for row in rows for kind in row["by_kind"]})

    def cells_of(row: Row) -> Cells:
        return {kind: TableCell(figure(row["by_kind"].get(kind)), {"kind": kind}) for kind in kinds}

    return _table("Success % by task type", rows, cells_of) if len(kinds) > 1 else None


def _measures(rows: Sequence[Row]) -> Table:
    unknown: dict[str, Any] = {name: {} for row in rows for name in row["measures"]}

    def cells_of(row: Row) -> Cells:
        return {
            name: TableCell(figure(measure.get("mean"), measure.get("std")), {})
            for name, measure in (unknown | row["measures"]).items()
        }

    return _table("The benchmark's own figures, in %", rows, cells_of)


def _metrics(rows: Sequence[Row]) -> Table:
    """A metric's name is a cell and never a header, so it cannot be taken for one of our figures."""
    lines = []
    for name in sorted({name for row in rows for name in row["metrics"]}):
        for row in rows:
            figures = row["metrics"].get(name)
            mean, count = (metric_text(figures), figures["episodes"]) if figures else ("-", 0)
            texts = [name, mean, f"{count:,} of {row['scored']:,}"]
            lines.append((row, [_name(row), *map(TableCell, texts)]))
    headers = ["run", "metric", "mean", "episodes that have it"]
    return Table("Metrics that the benchmark or the agent reported", headers, lines, labels=2)


def _training_seeds(rows: Sequence[Row]) -> Table:
    lines, with_score = [], _has_partial_credit(rows)
    for row in rows:
        for member in row["pooled"]:
            seed = "unknown" if member["training_seed"] is None else str(member["training_seed"])
            texts = [_name(member).text, seed, figure(member["success_rate"])]
            if with_score:
                texts.append(figure(member["score"]))
            lines.append((row, [_name(row), *map(TableCell, texts)]))
    headers = ["run", "pooled from", "training seed", "success %"]
    return Table("Each training seed", [*headers, "score"] if with_score else headers, lines, labels=2)


def _domain(row: Row) -> str:
    return str(row["part_of"]["part"])


def _averages(rows: Sequence[Row]) -> Table | None:
    """Averages over the domains of one benchmark, for the runs that have them all, with the same seeds."""
    domains, lines = sorted(set(map(_domain, rows))), []
    for run in dict.fromkeys(row["run"] for row in rows):
        own = sorted((row for row in rows if row["run"] == run), key=_domain)
        rates, sizes = [row["part_of"]["by_seed"] for row in own], [row["tasks"] for row in own]
        same_seeds = all(by_seed.keys() == rates[0].keys() for by_seed in rates)
        if same_seeds and list(map(_domain, own)) == domains:
            texts = [figure(row["success_rate"], row["success_rate_std"]) for row in own]
            for weights in (sizes, None):
                means = [fmean([by_seed[seed] for by_seed in rates], weights) for seed in rates[0]]
                texts.append(figure(fmean(means), stdev(means) if len(means) > 1 else None))
            texts.append(figure(fmean([row["every_seed"] for row in own], sizes)))
            lines.append((own[0], [TableCell(run), *map(TableCell, texts)]))
    headers = ["run", *domains, "micro average", "macro average", "on every seed %"]
    return Table("Success % over the domains", headers, lines) if lines and len(domains) > 1 else None


def _tokens(rows: Sequence[Row], priced: bool) -> Table:
    headers, lines = ["run", "role", "calls", "tokens in", "of them cached", "tokens out"], []
    for row in rows:
        for role, used in row["per_task"].items():
            texts = [figure(used["calls"], scale=1)]
            texts += [amount(used[f"{name}_tokens"]) for name in ("input", "cached", "output")]
            if priced:
                texts.append(money(used["dollars"]))
            lines.append((row, [_name(row), TableCell(role), *(TableCell(text, {}) for text in texts)]))
    return Table("Usage for each task", [*headers, "dollars"] if priced else headers, lines, labels=2)


def _costs(rows: Sequence[Row], priced: bool) -> Table:
    def cells_of(row: Row) -> Cells:
        cells = {}
        if priced:
            per_success = money(row["dollars_per_success"]) if row["success_rate"] else "-"
            cells["$ for each task"] = TableCell(money(row["dollars_per_task"]), {})
            cells["$ for each success"] = TableCell(per_success, {"outcome": "success"})
        if published := _published(row, rows, _TOKENS, amount):
            used = row["per_task"].get("executor", {})
            cells |= {header: TableCell(amount(used.get(name)), {}) for name, header in _TOKENS.items()}
        return cells | published

    return _table("Cost: dollars count every role, and building the memory", rows, cells_of)


def _differences(rows: Sequence[Row]) -> Table:
    lines = [
        (row, [_name(row), TableCell(key), TableCell(change)])
        for row in rows
        for key, change in row["differs"].items()
    ]
    return Table(
        f"Settings that differ from {rows[0]['baseline']}", ["run", "setting", "value"], lines, labels=3
    )


def _notes(rows: Sequence[Row]) -> Iterator[str]:
    for flag in dict.fromkeys(flag for row in rows for flag in row["flags"]):
        names = [row["run"] for row in rows if flag in row["flags"]]
        yield flag if 1 < len(names) == len(rows) else f"{', '.join(names)}: {flag}"
    for source in dict.fromkeys(row["published"]["source"] for row in rows if row["published"]):
        yield f"Published figures were not measured here. Source: {source}"


def sections(all_rows: Sequence[Row]) -> Iterator[TableSection]:
    for name in dict.fromkeys(row["group"] for row in all_rows):
        rows = [row for row in all_rows if row["group"] == name]
        priced = any(used["dollars"] for row in rows for used in row["per_task"].values())
        tables = [
            replace(_results(rows), headline=True),
            replace(_paired(rows), headline=True),
            replace(_replies(rows), headline=True),
            _training_seeds(rows),
            _measures(rows),
            _metrics(rows),
            _by_kind(rows),
            _tokens(rows, priced),
            _costs(rows, priced),
            _served_models(rows),
            _differences(rows),
        ]
        yield TableSection(
            name, rows, [table for table in tables if table and table.lines], list(_notes(rows))
        )
    of_domains = [row for row in all_rows if row["part_of"]]
    for name in dict.fromkeys(row["part_of"]["name"] for row in of_domains):
        if table := _averages([row for row in of_domains if row["part_of"]["name"] == name]):
            yield TableSection(name, [], [replace(table, headline=True)], [])
