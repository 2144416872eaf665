"""The entries of JSON and JSONL files, one at a time, so that a file may be far larger than memory."""

import json
import re
from collections.abc import Generator, Iterator
from typing import Any

from jitmem.library.importing.files.log_file import DAMAGED_TEXT, REST_OF_LINE, UNDECODED, LogEntry, LogFile
from jitmem.library.importing.formats.messages import is_message, is_step
from jitmem.library.importing.formats.values import MAX_CHARACTERS, TOO_DEEP, TOO_LARGE
from jitmem.support.json_stream import LOOSE_SEPARATORS, BrokenArray, JsonReader, TooLarge
from jitmem.support.names import folded

_WRAPPER_NAMES = """
simulations episodes trajectories records data results runs conversations items rows samples
examples logs traces sessions
"""
_WRAPPERS = frozenset(_WRAPPER_NAMES.split())
_LINE_DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"[\s\ufeff]*")
_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"|(?P<opens>[\[{])|(?P<closes>[\]}])|(?P<cut>")', re.DOTALL)
_LONGEST_LINE_TO_TRY = 2**20


def _problem(error: ValueError | RecursionError) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, TooLarge):
        return TOO_LARGE
    cause = error.msg if isinstance(error, json.JSONDecodeError) else "a number is too long"
    return f"It is not valid JSON, or is cut off ({cause})."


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
                value = _LINE_DECODER.decode(line.rstrip().removesuffix(","))
            except (ValueError, RecursionError) as error:
                yield LogEntry(number, problem=_problem(error))
            else:
                yield LogEntry(number, value)


def is_part(value: Any) -> bool:
    """Whether this is a part of an episode, such as a message, and not a whole one."""
    if isinstance(value, list):
        return not any(isinstance(item, dict | list) for item in value)
    if not isinstance(value, dict):
        return True
    lists = [field for field in value.values() if isinstance(field, list) and field]
    holds_turns = any(is_message(items[0]) for items in lists)
    return (is_message(value) or is_step(value)) and not holds_turns


class JsonDocument:
    """A log of JSON arrays and objects. It reports a bad entry, and goes on with the next where it can."""

    def __init__(self, log: LogFile) -> None:
        self._log = log
        self._reader = JsonReader(log, MAX_CHARACTERS, strict=False)

    def entries(self) -> Iterator[LogEntry]:
        """The messages of one conversation come out one by one, like the rows of a table."""
        while character := self._log.skip(LOOSE_SEPARATORS):
            if character not in "[{":
                yield LogEntry(self._log.line, problem="This is not JSON. The rest was not read.")
                return
            was_whole = yield from (self._array() if character == "[" else self._object())
            if not was_whole:
                return

    def _value(self) -> LogEntry:
        """The value that starts here. If it has a problem, the window stays where it is."""
        log, line = self._log, self._log.line
        try:
            value, end = self._reader.peek_value()
        except (ValueError, RecursionError) as error:
            return LogEntry(line, problem=_problem(error))
        if log.text.find(UNDECODED, log.at, end) >= 0:
            return LogEntry(line, problem=DAMAGED_TEXT)
        log.move_to(end)
        return LogEntry(line, value)

    def _array(self) -> Generator[LogEntry, None, bool]:
        """Returns whether the array came to its end."""
        try:
            for _ in self._reader.item_starts():
                entry = self._value()
                yield entry
                if entry.problem and not _recover(self._log, entry.problem):
                    return False
        except BrokenArray:
            yield LogEntry(self._log.line, problem="The file is cut off here.")
            return False
        return True

    def _object(self) -> Generator[LogEntry, None, bool]:
        """One entry, or a wrapper around a list of them. Returns whether it came to its end."""
        log, line = self._log, self._log.line
        size, is_wrapper = 0, False
        members: dict[str, Any] = {}
        log.advance()
        while log.skip(LOOSE_SEPARATORS) != "}":
            key = self._value()
            if not isinstance(key.value, str) or log.skip(_SPACE) != ":":
                problem = "It is not valid JSON, or is cut off. The rest was not read."
                yield LogEntry(key.line, problem=problem)
                return False
            log.advance()
            is_list = log.skip(_SPACE) == "["
            if is_list and key.value == "tasks" and "timestamp" in members and "info" in members:
                _pass_brackets(log)  # tau2 lists its hidden scenarios before its simulations.
            elif is_list and folded(key.value) in _WRAPPERS:
                # The list holds episodes, or else the parts of this one. Its first item says which.
                parts = members[key.value] = []
                entry = LogEntry(line)
                for entry in self._array():
                    if not parts and (is_wrapper or entry.problem or not is_part(entry.value)):
                        is_wrapper = True
                        yield entry
                        continue
                    size += len(str(entry.value))
                    if entry.problem or size > MAX_CHARACTERS:
                        yield LogEntry(entry.line, problem=entry.problem or TOO_LARGE)
                        return False
                    parts.append(entry.value)
                if entry.problem and not log.skip(_SPACE):
                    return False
            else:
                entry = self._value()
                if not is_wrapper:
                    size += len(str(entry.value))
                if entry.problem or size > MAX_CHARACTERS:
                    yield LogEntry(entry.line, problem=entry.problem or TOO_LARGE)
                    return False
                members[key.value] = None if is_wrapper else entry.value
        log.advance()
        if not is_wrapper:
            yield LogEntry(line, members)
        return True


def _recover(log: LogFile, problem: str) -> bool:
    """Move to the next entry: past balanced brackets, or to the next line that is indented the same."""
    indent = log.line_so_far()
    if problem in (TOO_LARGE, TOO_DEEP, DAMAGED_TEXT) or indent.strip():
        return _pass_brackets(log)
    start = indent + log.peek(1)
    while log.skip(REST_OF_LINE):
        log.advance()
        if log.peek(len(start)) == start:
            return True
    return False


def _pass_brackets(log: LogFile) -> bool:
    """Pass a value by counting its brackets. False if the file, or a string over the limit, comes first."""
    depth, wanted = 0, 2**16
    while ahead := log.fill(wanted):
        for match in _BRACKETS.finditer(log.text, log.at):
            if match["cut"]:
                # A string goes on past the window. Start again from it, with more in view if need be.
                is_stuck = match.start() == log.at
                if is_stuck and (ahead < wanted or ahead > 8 * MAX_CHARACTERS):
                    return False
                wanted = 2 * ahead if is_stuck else 2**16
                log.move_to(match.start())
                break
            if match["opens"]:
                depth += 1
            elif match["closes"]:
                depth -= 1
            if depth <= 0:
                log.move_to(match.end())
                return True
        else:
            log.move_to(len(log.text))
    return False
