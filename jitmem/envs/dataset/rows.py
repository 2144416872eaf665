"""From records to rows: which field is the task, and which are its id, split, kind and answer."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jitmem.envs.dataset.options import Columns
from jitmem.envs.dataset.records import Record, missing_column
from jitmem.errors import InputError
from jitmem.support.files import storable
from jitmem.support.names import folded

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


@dataclass(frozen=True)
class Row:
    """One task as the data gives it. What the data leaves out is empty."""

    place: str
    task: str
    id: str
    split: str
    kind: str
    data: Mapping[str, Any]
    """The other fields, with the answer under `answer`."""

    @property
    def wording(self) -> str:
        """Rows that differ only in letter case and spacing ask the same thing."""
        return " ".join(self.task.casefold().split())


def is_blank(value: object) -> bool:
    """pandas writes a missing value as NaN."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_text(value: object) -> str:
    """A spreadsheet or a data frame may have saved 3 as 3.0, and macOS an accent apart from its letter."""
    if is_blank(value):
        return ""
    text = (
        json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else str(value)
    )
    whole = _WHOLE_NUMBER.fullmatch(text.strip())
    return whole[1] if whole else storable(unicodedata.normalize("NFC", text.strip()))


def read_rows(source: object, records: Sequence[Record], columns: Columns) -> list[Row]:
    """The rows of one file, or of one split of a hub data set."""
    if not records:
        raise InputError(f"{source} holds no tasks. Give it a row for each.")
    present = dict.fromkeys(name for record in records for name in record.fields)
    names = {field: folded(column) for field, column in columns}
    for field in sorted({"task", *columns.model_fields_set}):
        if names[field] not in map(folded, present):
            raise missing_column(source, field, getattr(columns, field), present)
    rows = [_row(record, names) for record in records]
    _refuse_gaps("id", [row for row in rows if not row.id], len(rows))
    _refuse_gaps("split", [row for row in rows if not row.split], len(rows))
    return rows


def _row(record: Record, names: Mapping[str, str]) -> Row:
    by_name = {folded(name): value for name, value in record.fields.items()}
    task, id_, split, kind, answer = (by_name.get(names[field]) for field in Columns.model_fields)
    if is_blank(task):
        raise InputError(f"{record.place}, has no task. Fill it in, or remove the row.")
    if isinstance(task, dict | list):
        raise InputError(f"{record.place}, has a list or an object as its task. Write the task as text.")
    ours = {*names.values(), "answer"}
    data = {name.strip(): value for name, value in record.fields.items() if folded(name) not in ours}
    if not is_blank(answer):
        data["answer"] = answer
    split = unicodedata.normalize("NFKC", as_text(split)).lower().removesuffix(".")
    return Row(record.place, as_text(task), as_text(id_), split, as_text(kind), data)


def _refuse_gaps(field: str, lacking: Sequence[Row], total: int) -> None:
    if 0 < len(lacking) < total:
        raise InputError(f"{lacking[0].place}, has no {field}, though other rows have. Fill it in.")
