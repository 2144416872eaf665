"""A comparison as text. Names and notes come from users and models, so each format escapes them."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence

from jitmem.analysis.compare import latex
from jitmem.analysis.compare.paper import paper_table
from jitmem.analysis.compare.tables import Row, Table, sections
from jitmem.config import flatten
from jitmem.errors import InputError
from jitmem.support.terminal import printable, table_text

FORMAT = 1
SUFFIXES = {".txt": "table", ".md": "markdown", ".csv": "csv", ".tex": "latex", ".json": "json"}

_MARKDOWN = re.compile(r"[\\`*|<>&~$#{}!]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])")


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _texts(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [table.headers, *([cell.text for cell in cells] for _, cells in table.lines)]
    return [[escape(_one_line(text)) for text in row] for row in rows]


def _terminal(rows: Sequence[Row]) -> Iterator[str]:
    for section in sections(rows):
        if section.name:
            yield f"===== {_one_line(section.name)}\n"
        for table in section.tables:
            headers, *lines = _texts(table, str)
            yield f"{_one_line(table.title)}\n{table_text(headers, lines, table.labels)}\n"
        yield "".join(f"Note: {_one_line(note)}\n" for note in section.notes)


def _markdown(rows: Sequence[Row]) -> Iterator[str]:
    def escape(text: str) -> str:
        entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
        return _MARKDOWN.sub(lambda match: entities.get(match[0], f"\\{match[0]}"), _one_line(text))

    for section in sections(rows):
        if section.name:
            yield f"## {escape(section.name)}\n"
        for table in section.tables:
            headers, *lines = _texts(table, escape)
            rule = ["---"] * table.labels + ["--:"] * (len(headers) - table.labels)
            body = "".join(f"| {' | '.join(line)} |\n" for line in (headers, rule, *lines))
            yield f"**{escape(table.title)}**\n\n{body}"
        yield "".join(f"- {escape(note)}\n" for note in section.notes)


def _latex(rows: Sequence[Row]) -> Iterator[str]:
    yield "% Needs \\usepackage{booktabs}"
    for section in sections(rows):
        for table in section.tables:
            headers, *lines = (f"{' & '.join(line)} \\\\" for line in _texts(table, latex.escape))
            columns = "l" * table.labels + "r" * (len(table.headers) - table.labels)
            notes = latex.escape(" ".join(section.notes)) if table is section.tables[0] else ""
            yield from (r"\begin{table}[htbp]", r"\centering\small")
            caption = f"{section.name}. {table.title}" if section.name else table.title
            yield rf"\caption{{{latex.escape(caption)}}}"
            yield from (rf"\begin{{tabular}}{{{columns}}}", r"\toprule", headers, r"\midrule", *lines)
            yield from (r"\bottomrule", r"\end{tabular}")
            if notes:
                yield rf"\par\smallskip{{\footnotesize {notes}}}"
            yield "\\end{table}\n"
        yield "\\clearpage\n"


def _csv(rows: Sequence[Row]) -> Iterator[str]:
    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = _one_line(value)
        # A spreadsheet would run these as formulas.
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text

    flat = []
    for row in rows:
        differs = "; ".join(f"{key}={change}" for key, change in row["differs"].items())
        texts = {"published": row["published"] or {}, "differs": differs, "flags": " ".join(row["flags"])}
        texts["pooled"] = "; ".join(member["run"] for member in row["pooled"])
        texts["method_varies_in"] = "; ".join(row["method_varies_in"])
        flat.append(flatten({**row, **texts}))
    columns, file = list(dict.fromkeys(key for row in flat for key in row)), io.StringIO()
    lines: list[Sequence[object]] = [columns, *([row.get(key) for key in columns] for row in flat)]
    csv.writer(file, lineterminator="\n").writerows(map(cell, line) for line in lines)
    yield file.getvalue()


def _json(rows: Sequence[Row]) -> Iterator[str]:
    yield json.dumps({"format": FORMAT, "runs": rows}, indent=2)


_WRITERS = {
    "table": _terminal,
    "markdown": _markdown,
    "csv": _csv,
    "latex": _latex,
    "json": _json,
    "paper": paper_table,
}


def format_named(name: str) -> str:
    name = SUFFIXES.get(f".{name.lower()}", name.lower())
    if name not in _WRITERS:
        raise InputError(f"The format {name} is unknown. Choose from: {', '.join(_WRITERS)}.")
    return name


def render(rows: Sequence[Row], name: str) -> str:
    return "\n".join(filter(None, _WRITERS[format_named(name)](rows))).rstrip("\n") + "\n"
