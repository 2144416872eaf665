"""Reading BigCodeBench's tasks from a file."""

import ast
import gzip
import lzma
import warnings
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from jitmem.envs.bigcodebench.splits import FULL
from jitmem.envs.dataset.records import Record, json_records
from jitmem.errors import InputError
from jitmem.support.extras import require
from jitmem.support.files import storable
from jitmem.support.names import folded
from jitmem.support.text import decode_file

MAX_BYTES = 2**26
"""Of text. The official tasks are about a tenth of this."""

_OPENERS: dict[str, Callable[..., Any]] = {".xz": lzma.open, ".gz": gzip.open}
_OFFICIAL_IDS = {id_.lower(): id_ for id_ in FULL}


@dataclass(frozen=True)
class Problem:
    """One task with the official fields. Its solution and its test are kept out of messages and prompts."""

    task_id: str
    complete_prompt: str
    instruct_prompt: str
    code_prompt: str
    entry_point: str
    canonical_solution: str = field(repr=False)
    test: str = field(repr=False)

    @property
    def number(self) -> int:
        return int(self.task_id.partition("/")[2])

    @property
    def canonical_program(self) -> str:
        return f"{self.complete_prompt}\n{self.canonical_solution}"

    def calibrated(self, code: str) -> str:
        """Officially, the task's imports and an empty function come first, in case the answer forgot any."""
        return f"{self.code_prompt}\n    pass\n{code}"

    @cached_property
    def modules(self) -> frozenset[str]:
        """The top-level names that its prompt, its solution and its test import."""
        try:
            with warnings.catch_warnings(action="ignore"):  # Many have invalid escapes in their strings.
                tree = ast.parse(self.calibrated(f"{self.canonical_program}\n{self.test}"))
        except (SyntaxError, ValueError):
            raise InputError(
                f"The code or the test of {self.task_id} is not valid Python. Restore the tasks file."
            ) from None
        names = []
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module:
                names.append(node.module)
        return frozenset(name.partition(".")[0] for name in names)


def read_problems(path: Path) -> dict[str, Problem]:
    """By id, in the official order."""
    problems: dict[str, Problem] = {}
    for record in _records(path):
        problem = _problem(record)
        if problem.task_id in problems:
            raise InputError(f"{record.place}, repeats {problem.task_id}. Keep one row for each task.")
        problems[problem.task_id] = problem
    if not problems:
        raise InputError(f"{path} holds no tasks. Check env.data.")
    return dict(sorted(problems.items(), key=lambda item: item[1].number))


def _problem(record: Record) -> Problem:
    given = {folded(name): value for name, value in record.fields.items()}
    texts = {}
    for name in (wanted.name for wanted in fields(Problem)):
        text = given.get(folded(name))
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"{record.place}, has no text in {name}. Use a file with the official fields.")
        texts[name] = storable(text)
    task_id = _OFFICIAL_IDS.get(texts["task_id"].strip().lower())
    if task_id is None:
        raise InputError(
            f"{record.place}, has the id {texts['task_id'][:40]!r}. "
            f"The official ones run from BigCodeBench/0 to BigCodeBench/{len(FULL) - 1}."
        )
    return Problem(**texts | {"task_id": task_id, "entry_point": texts["entry_point"].strip()})


def _records(path: Path) -> Iterable[Record]:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return _parquet_records(path)
    try:
        with _OPENERS.get(suffix, open)(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}. Copy or save it again.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} holds over {MAX_BYTES:,} bytes. Check that it is the right file.")
    return json_records(path, "".join(decode_file(path, [data])))


def require_parquet() -> None:
    require("bigcodebench", "pyarrow", purpose="Reading BigCodeBench's Parquet file")


def _parquet_records(path: Path) -> list[Record]:
    require_parquet()
    import pyarrow.parquet

    try:
        rows = pyarrow.parquet.ParquetFile(path).read().to_pylist()
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Copy or save it again.") from None
    return [Record(f"{path}, row {number}", row) for number, row in enumerate(rows, 1)]
