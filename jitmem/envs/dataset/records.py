"""From files and hub data sets to records: named fields, and the place that they came from."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from jitmem.errors import InputError, Outage
from jitmem.support.extras import require
from jitmem.support.files import read_text
from jitmem.support.names import folded

MAX_BYTES = 2**29
_TABLES = (".csv", ".tsv", ".txt")
_JSON = (".jsonl", ".ndjson", ".json")
SUFFIXES = (*_TABLES, *_JSON, ".parquet")

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20
_JSON_SEPARATORS = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class Record:
    """One row as its file has it."""

    place: str
    """Such as "tasks.csv, line 7", for messages."""
    fields: Mapping[str, Any]


def missing_column(source: object, field: str, column: str, present: Iterable[str]) -> InputError:
    return InputError(
        f"{source} has no column {column}. It has: {', '.join(present)[:300]}. "
        f"Name the right one with env.options.columns.{field}=NAME."
    )


def read_file(path: Path, task_column: str) -> list[Record]:
    """A table's header is the row that names `task_column`."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not named .csv, .tsv, .jsonl, .json or .parquet. Save it as one.")
    if suffix == ".parquet":
        return _read_parquet(path)
    text = read_text(path, MAX_BYTES)
    if not text.strip():
        return []
    return list(json_records(path, text) if suffix in _JSON else _table_records(path, text, task_column))


def _csv_reader(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=strict)


def _find_header(path: Path, text: str, task_column: str) -> tuple[int, str]:
    """How many lines stand above the header, and the delimiter."""
    top = list(islice(io.StringIO(text), _MOST_TITLE_LINES))
    names_by_reading = {}
    for titles, line in enumerate(top):
        for delimiter in _DELIMITERS:
            names = [folded(cell) for cell in next(_csv_reader([line], delimiter)) if cell.strip()]
            if folded(task_column) in names:
                names_by_reading[titles, delimiter] = len(names)
    if names_by_reading:  # A title may be the word "Task" too, but the header has more beside it.
        return max(names_by_reading, key=names_by_reading.__getitem__)
    first = next((line for line in top if line.strip()), "")
    present = next(_csv_reader([first], max(_DELIMITERS, key=first.count)))
    raise missing_column(path, "task", task_column, present)


def _table_records(path: Path, text: str, task_column: str) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    titles, delimiter = _find_header(path, text, task_column)
    reader = _csv_reader(islice(io.StringIO(text), titles, None), delimiter, strict=True)
    header: list[str] = []
    while True:
        place = f"{path}, line {titles + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{place}, is not valid CSV ({error}). Check its quotation marks.") from None
        if not header:
            header = cells
            _refuse_repeated_names(place, header)
        elif any(cells[_width(header) :]):
            raise InputError(
                f"{place}, has more cells than the header has names. "
                f"Put quotation marks around a cell that holds {delimiter!r}."
            )
        elif any(cells) and cells != header:
            yield Record(place, {name: cell or "" for name, cell in zip_longest(header, cells) if name})


def _width(header: list[str]) -> int:
    """A spreadsheet may save empty columns after the last one."""
    return max(number for number, name in enumerate(header, 1) if name)


def _refuse_repeated_names(place: str, header: list[str]) -> None:
    names = [folded(name) for name in header if name]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{place}, names the column {name} twice. Rename one.")


def json_records(path: Path, text: str) -> Iterator[Record]:
    """Objects one after another, as JSONL has them, or in one list."""
    if text.lstrip().startswith("[") and text.rstrip().endswith("]"):
        text = text.replace("[", " ", 1).rstrip().removesuffix("]")
    decoder = json.JSONDecoder(strict=False)
    line, counted_to, end = 1, 0, 0
    while (gap := _JSON_SEPARATORS.match(text, end)) and (start := gap.end()) < len(text):
        line += text.count("\n", counted_to, start)
        counted_to, place = start, f"{path}, line {line}"
        try:
            fields, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{place}, is not valid JSON ({error}). Correct or remove it.") from None
        if not isinstance(fields, dict):
            raise InputError(f'{place}, is not a JSON object. Write a row as {{"task": "..."}}.')
        yield Record(place, fields)


def _read_parquet(path: Path) -> list[Record]:
    require("dataset", "datasets", purpose="Reading Parquet")
    import datasets
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(path)
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Copy or save it again.") from None
    return _arrow_records(str(path), table, datasets.Features.from_arrow_schema(table.schema))


def read_hub(name: str, subset: str | None, revision: str | None) -> dict[str, list[Record]]:
    """The records of each split."""
    require("dataset", "datasets", purpose="A hub data set")
    import datasets

    try:
        splits = datasets.load_dataset(name, subset, revision=revision)
    except ConnectionError as error:
        raise Outage(f"Could not download the data set {name}: {error}") from None
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise InputError(
            f"Cannot load the data set {name}: {error}\nCheck env.data, env.options.subset and .revision."
        ) from None
    return {
        str(split): _arrow_records(f"{name}, split {split}", rows.data, rows.features)
        for split, rows in splits.items()
    }


def _arrow_records(source: str, table: Any, features: Mapping[str, Any]) -> list[Record]:
    """The hub stores a class as its number, where a model needs its name. -1 is a hidden label."""
    from datasets import ClassLabel

    rows = table.to_pylist()
    for column, feature in features.items():
        if isinstance(feature, ClassLabel):
            names = dict(enumerate(feature.names))
            for row in rows:
                row[column] = names.get(row[column])
    return [Record(f"{source}, row {number}", row) for number, row in enumerate(rows, 1)]
