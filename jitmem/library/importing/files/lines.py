"""The entries of a JSONL file, one line at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jitmem.library.importing.files.log_file import DAMAGED_TEXT, UNDECODED, LogEntry, LogFile
from jitmem.library.importing.files.problems import json_problem
from jitmem.library.importing.formats.values import TOO_LARGE
from jitmem.support.json_stream import ForgivingDecoder

_DECODER = ForgivingDecoder()
_SPACE = re.compile(r"[\s\ufeff]*")
_NEXT_RECORD = re.compile(r"[\s,\ufeff]*(?=\{)")
_LONGEST_LINE_TO_TRY = 2**20


def has_json_lines(log: LogFile) -> bool:
    """By the name, or else by whether one of the first lines holds a whole value and others follow."""
    lines = [line for line in log.peek(_LONGEST_LINE_TO_TRY).split("\n", 50)[:50] if line.strip()]
    if not lines or lines[0].rstrip().endswith((",", "[", "{")):
        return False
    if any(suffix.lower() in (".jsonl", ".ndjson") for suffix in log.path.suffixes):
        return True
    return len(lines) > 1 and all(line.startswith(("{", "[")) for line in lines[:3])


def json_lines(log: LogFile) -> Iterator[LogEntry]:
    while log.skip(_SPACE):
        number, line = log.line, log.read_line()
        if line is None:
            yield LogEntry(number, problem=TOO_LARGE)
        elif UNDECODED in line:
            yield LogEntry(number, problem=DAMAGED_TEXT)
        elif not line.startswith(("```", "//", "#")):
            try:
                values = _values(line.rstrip().removesuffix(","))
            except (ValueError, RecursionError) as error:
                yield LogEntry(number, problem=json_problem(error))
            else:
                yield from (LogEntry(number, value) for value in values)


def _values(line: str) -> list[Any]:
    """A line holds two records where files were joined, and the first had no newline at its end."""
    values, start = [], 0
    while True:
        value, end = _DECODER.raw_decode(line, start)
        values.append(value)
        if end == len(line):
            return values
        if not (gap := _NEXT_RECORD.match(line, end)):
            raise json.JSONDecodeError("Extra data", line, end)
        start = gap.end()
