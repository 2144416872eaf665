"""Finding a data set's rows, giving each its id and its split, and saying what repeats."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from jitmem.envs.dataset.options import Options
from jitmem.envs.dataset.records import SUFFIXES, read_file, read_hub
from jitmem.envs.dataset.rows import Row, read_rows
from jitmem.errors import InputError
from jitmem.support.hashing import derive_seed, digest

HUB = "hf:"
ALL = "all"
"""The split that holds every row, where the others were drawn."""

_SPLIT_IN_NAME = re.compile(r"(?:.*[-_. ])?(train|test|dev|val|valid|validation)(?:-\d+-of-\d+.*)?")


@dataclass(frozen=True)
class Splits:
    """A data set's rows, by split."""

    source: str
    rows: Mapping[str, Sequence[Row]]
    is_drawn: bool
    """The data has no test split, so one was drawn."""

    def __getitem__(self, split: str) -> Sequence[Row]:
        if rows := self.rows.get(split.lower()):
            return rows
        present = ", ".join(f"{name} ({len(rows)})" for name, rows in self.rows.items() if rows)
        fix = "change env.options.test_share" if self.is_drawn else "name that split in the data"
        raise InputError(
            f"{self.source} has no tasks in the split {split}. It has: {present[:300]}. "
            f"Set env.split to one of these, or {fix}."
        )

    def every_row(self) -> Sequence[Row]:
        return self.rows[ALL] if self.is_drawn else [row for rows in self.rows.values() for row in rows]

    def reuses_ids(self) -> bool:
        """Whether one id stands for different tasks, as where each file counts from 1."""
        rows = self.every_row()
        return len({(row.id, row.wording) for row in rows}) > len({row.id for row in rows})

    def notes(self, split: str) -> list[str]:
        """What a reader of this split's results must know."""
        rows, notes = self[split], []
        if self.is_drawn and split.lower() != ALL:
            notes.append(
                f"The data has no test split, so {len(self.rows['test'])} of its {len(self.rows[ALL])} tasks "
                "were drawn for one, by a hash of their text."
            )
        if repeats := len(rows) - len({row.wording for row in rows}):
            notes.append(f"{repeats} of the {len(rows)} tasks in {split} repeat the text of another.")
        if not self.is_drawn and split.lower() != "train":
            trained_on = {row.wording for row in self.rows.get("train", ())}
            if shared := sum(row.wording in trained_on for row in rows):
                notes.append(f"{shared} of the {len(rows)} tasks in {split} are in the train split too.")
        for other in get_close_matches(split.lower(), self.rows.keys() - {split.lower()}, cutoff=0.72):
            notes.append(f"Rows whose split is spelt {other} ({len(self.rows[other])}) are not in {split}.")
        return notes


def read_splits(data: str, options: Options) -> Splits:
    """A row's split is in its column, or else in the name of its file. Failing both, it is drawn."""
    parts = _parts(data, options)
    if options.test_data:
        # A lone file is for training, whatever its name. Among several, the test split is replaced.
        parts = [("train", parts[0][1])] if len(parts) == 1 else [part for part in parts if part[0] != "test"]
        parts += [("test", rows) for _, rows in _parts(str(options.test_data), options)]
    by_split: dict[str, list[Row]] = defaultdict(list)
    for split, rows in parts:
        for row in rows:
            by_split[row.split or split].append(row)
    has_column = any(row.split for _, rows in parts for row in rows)
    if has_column or by_split.keys() != {"train"}:
        return Splits(data, {split: _with_ids(rows) for split, rows in by_split.items()}, is_drawn=False)
    return Splits(data, _drawn(_with_ids(by_split["train"]), options.test_share), is_drawn=True)


def _parts(data: str, options: Options) -> list[tuple[str, list[Row]]]:
    """The rows of each file, with the split that they are in unless they name their own."""
    columns = options.columns
    if data.startswith(HUB):
        hub = read_hub(data.removeprefix(HUB), options.subset, options.revision)
        return [(name.lower(), read_rows(data, records, columns)) for name, records in hub.items()]
    return [
        (_split_in_name(path) or "train", read_rows(path, read_file(path, columns.task), columns))
        for path in _files(Path(data).expanduser())
    ]


def data_name(data: str) -> str:
    """What tables call the data: tickets for tickets.csv, and also for tickets/test.csv."""
    if data.startswith(HUB):
        return data.removeprefix(HUB)
    path = Path(data).expanduser().resolve()
    if path.is_dir():
        return path.name
    return path.parent.name if path.stem.lower() == _split_in_name(path) else path.stem


def _split_in_name(path: Path) -> str | None:
    match = _SPLIT_IN_NAME.fullmatch(path.stem.lower())
    return match[1] if match else None


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(
            f"There is no file or folder {path}. Check the path, or write {HUB}OWNER/NAME for a hub data set."
        )
    if not path.is_dir():
        return [path]
    tables = [file for file in sorted(path.glob("[!.~]*")) if file.suffix.lower() in SUFFIXES]
    files = [file for file in tables if _split_in_name(file)]
    if not files:
        raise InputError(
            f"{path} holds no file named as train.csv or test.jsonl are. Set env.data to a file."
        )
    return files


def _with_ids(rows: Sequence[Row]) -> list[Row]:
    """An id of ours comes from the task's text, so that it stays when rows are added, removed or sorted."""
    seen: Counter[str] = Counter()
    by_id: dict[str, Row] = {}
    for row in rows:
        seen[row.wording] += 1
        copy = f"-{seen[row.wording]}" if seen[row.wording] > 1 else ""
        id_ = row.id or digest(row.wording)[:12] + copy
        if id_ in by_id:
            raise InputError(f"{row.place}, has the id {id_}, as {by_id[id_].place}, does. Change one.")
        by_id[id_] = replace(row, id=id_)
    return list(by_id.values())


def _drawn(rows: list[Row], test_share: float) -> dict[str, list[Row]]:
    """Each task's own text decides, so a new row moves no other, and copies of a task stay together."""
    splits: dict[str, list[Row]] = {"train": [], "test": [], ALL: rows}
    for row in rows:
        is_test = derive_seed("split", row.wording) < test_share * 2**31
        splits["test" if is_test else "train"].append(row)
    return splits
