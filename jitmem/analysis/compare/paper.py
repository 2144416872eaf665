"""The paper's table in LaTeX: a line for each method, and a column for each executor and benchmark."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

from jitmem.analysis.compare.flags import unknown_costs
from jitmem.analysis.compare.latex import escape
from jitmem.analysis.compare.tables import Row, figure

_HEADERS = {"score": "score", "success_rate": "success"}
"""By the key of a row. Published figures have the headers as their keys."""
_MISSING = "--"


@dataclass(frozen=True)
class _Column:
    """The rows that played the same tasks with one executor, by their method."""

    executor: str
    benchmark: str
    rows: dict[str, Row]
    measures: Sequence[str]

    def best(self, measure: str) -> str | None:
        """As it is printed, so that figures which look equal are a tie. One run alone beats nothing."""
        values = [row[measure] for row in self.rows.values() if row["complete"]]
        return figure(max(values)) if len(values) > 1 else None


def _has_partial_credit(row: Row) -> bool:
    return row["score"] != row["success_rate"] or "score" in (row["published"] or {})


def _columns(rows: Sequence[Row]) -> list[_Column]:
    by_place: dict[tuple[str, str, str], dict[str, Row]] = {}
    for row in rows:
        place = row["executor"], row["benchmark"], row["group"]
        by_place.setdefault(place, {})[row["method"]] = row
    executors, benchmarks = ([row[key] for row in rows] for key in ("executor", "benchmark"))
    scored = {row["benchmark"] for row in rows if _has_partial_credit(row)}
    columns: list[tuple[tuple[int, int, int], _Column]] = []
    for (executor, benchmark, group), members in by_place.items():
        is_repeated = sum(place[:2] == (executor, benchmark) for place in by_place) > 1
        header = f"{benchmark} ({group})" if is_repeated and group else benchmark
        measures = list(_HEADERS) if benchmark in scored else ["success_rate"]
        order = executors.index(executor), benchmarks.index(benchmark), len(columns)
        columns.append((order, _Column(executor, header, members, measures)))
    return [column for _, column in sorted(columns)]


def _caveats(row: Row) -> list[str]:
    """The table has no costs, and says in its own way that a run is incomplete."""
    about_costs = set(unknown_costs(row))
    notes = [flag for flag in row["flags"] if flag not in about_costs and not flag.startswith("INCOMPLETE")]
    if keys := row["method_varies_in"]:
        notes.append(f"The runs on this line are not alike. They differ in: {', '.join(keys)}.")
    return notes


class _Notes:
    """The rows' caveats. Each gets a letter, which stands on the widest header that it holds for."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.of_all = self.shared_by(rows)
        others = dict.fromkeys(note for row in rows for note in _caveats(row) if note not in self.of_all)
        letters = (
            "".join(word)
            for size in itertools.count(1)
            for word in itertools.product(ascii_lowercase, repeat=size)
        )
        self.letters = dict(zip(others, letters, strict=False))

    @staticmethod
    def shared_by(rows: Sequence[Row]) -> list[str]:
        """A run that has not started has no caveats yet, and no figure for them to be about."""
        each = [_caveats(row) for row in rows if row["scored"]]
        return [note for note in each[0] if all(note in notes for notes in each)] if each else []

    def marks(self, rows: Sequence[Row], *marked_above: Sequence[Row]) -> str:
        known = {note for wider in marked_above for note in self.shared_by(wider)}
        letters = [
            self.letters[note] for note in self.shared_by(rows) if note in self.letters and note not in known
        ]
        return rf"$^{{\mathrm{{{','.join(sorted(letters))}}}}}$" if letters else ""


class _Table:
    """Lays the rows of a comparison out in columns, and writes the lines of the LaTeX."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows, self._columns, self._notes = rows, _columns(rows), _Notes(rows)
        self._methods = _in_order([list(column.rows) for column in self._columns])
        self._width = sum(len(column.measures) for column in self._columns)

    def _having(self, key: str, value: str) -> list[Row]:
        return [row for row in self._rows if row[key] == value]

    def lines(self) -> Iterator[str]:
        yield r"% Needs \usepackage{booktabs,graphicx}"
        yield from (
            r"\begin{table}[htbp]",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{self._caption()}}}",
            r"\smallskip",
        )
        yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        yield from (rf"\begin{{tabular}}{{l{'c' * self._width}}}", r"\toprule")
        yield from self._headers()
        yield r"\midrule"
        yield from map(self._measured, self._methods)
        yield from self._published()
        yield from (r"\bottomrule", r"\end{tabular}}")
        yield r"\par\smallskip{\footnotesize\raggedright"
        yield from (rf"{note}\par" for note in self._footnotes())
        yield from ("}", r"\end{table}")

    def _caption(self) -> str:
        has_score = any("score" in column.measures for column in self._columns)
        shown = r"Score ($\times$100) and success (\%)" if has_score else r"Success (\%)"
        return (
            f"{shown} by executor and benchmark: "
            r"mean $\pm$ standard deviation over seeds. The highest mean in each column is in bold, ties "
            "included. Bold is not a test of significance."
        )

    def _headers(self) -> Iterator[str]:
        executors, benchmarks = [], []
        for executor in dict.fromkeys(column.executor for column in self._columns):
            own, rows = (
                [column for column in self._columns if column.executor == executor],
                self._having("executor", executor),
            )
            executors.append(
                (escape(executor) + self._notes.marks(rows), sum(len(column.measures) for column in own))
            )
            for column in own:
                marks = self._notes.marks(list(column.rows.values()), rows)
                benchmarks.append((escape(column.benchmark) + marks, len(column.measures)))
        yield from _spanning(executors)
        yield from _spanning(benchmarks)
        yield _line("method", [_HEADERS[measure] for column in self._columns for measure in column.measures])

    def _measured(self, method: str) -> str:
        cells, of_method = [], self._having("method", method)
        for column in self._columns:
            row = column.rows.get(method)
            if row is None:
                cells += [_MISSING] * len(column.measures)
            elif not row["complete"]:
                cells.append(rf"\multicolumn{{{len(column.measures)}}}{{c}}{{\scriptsize INCOMPLETE}}")
            else:
                cells += [_cell(row, measure, column) for measure in column.measures]
                cells[-1] += self._notes.marks([row], of_method, list(column.rows.values()))
        return _line(escape(method) + self._notes.marks(of_method), cells)

    def _published(self) -> Iterator[str]:
        """In a block of their own, where they compete with nothing."""
        methods = [
            method
            for method in self._methods
            if any(row["published"] for row in self._having("method", method))
        ]
        if methods:
            yield r"\midrule"
            yield rf"\multicolumn{{{self._width + 1}}}{{l}}{{\emph{{Published, not measured here}}}} \\"
        for method in methods:
            cells = []
            for column in self._columns:
                figures = column.rows.get(method, {}).get("published") or {}
                values = [figures.get(_HEADERS[measure]) for measure in column.measures]
                cells += [_MISSING if value is None else rf"\emph{{{value:.1f}}}" for value in values]
            yield _line(rf"\emph{{{escape(method)}}}", cells)

    def _footnotes(self) -> Iterator[str]:
        sizes: dict[str, set[tuple[int, int]]] = {}
        for row in self._rows:
            if row["complete"]:
                sizes.setdefault(row["benchmark"], set()).add((row["seeds"], row["tasks"]))
        if sizes:
            parts = (
                f"{benchmark} {' or '.join(f'{seeds} × {tasks}' for seeds, tasks in sorted(shapes))}"
                for benchmark, shapes in sizes.items()
            )
            yield escape(f"Seeds × tasks: {'; '.join(parts)}.")
        if any(len(column.rows) < len(self._methods) for column in self._columns):
            yield f"{_MISSING} means that there is no such run, or no such figure."
        if not all(row["complete"] for row in self._rows):
            yield "An INCOMPLETE run has no figure, and might yet be the best of its column."
        yield from map(escape, self._notes.of_all)
        for note, letter in self._notes.letters.items():
            yield rf"$^{{\mathrm{{{letter}}}}}$~{escape(note)}"
        for source in dict.fromkeys(row["published"]["source"] for row in self._rows if row["published"]):
            yield escape(f"Published figures: {source}")


def _in_order(orders: Sequence[Sequence[str]]) -> list[str]:
    """All the names. One that earlier columns lack goes before the next name of its own column."""
    merged: list[str] = []
    for names in orders:
        place = len(merged)
        for name in reversed(names):
            if name not in merged:
                merged.insert(place, name)
            place = merged.index(name)
    return merged


def _line(label: str, cells: Sequence[str]) -> str:
    return rf"{' & '.join([label, *cells])} \\"


def _spanning(headers: Sequence[tuple[str, int]]) -> Iterator[str]:
    """A line of headers that each span so many columns, and the rules under them."""
    yield _line("", [rf"\multicolumn{{{span}}}{{c}}{{{text}}}" for text, span in headers])
    starts = itertools.accumulate((span for _, span in headers), initial=2)
    yield " ".join(rf"\cmidrule(lr){{{start}-{end - 1}}}" for start, end in itertools.pairwise(starts))


def _cell(row: Row, measure: str, column: _Column) -> str:
    mean, spread = figure(row[measure]), row[f"{measure}_std"]
    text = rf"\textbf{{{mean}}}" if mean == column.best(measure) else mean
    return text if spread is None else rf"{text}{{\scriptsize\,$\pm$\,{figure(spread)}}}"


def paper_table(rows: Sequence[Row]) -> Iterator[str]:
    return _Table(rows).lines()
