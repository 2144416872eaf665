"""Finding the next sound record of a JSON file, after a damaged one.

Damage may add or remove a quote or a bracket, so counting brackets from it finds nothing reliable. Instead,
each later object is tried as the next record. The danger is to take something inside the damaged record, such
as a message or a worked example, for a record. So an object is judged by what stands before it, by how its
list ends, and by whether it looks like the records so far. In doubt it is passed, and reported as not read.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain
from typing import Any, NamedTuple

from jitmem.library.importing.files.log_file import LogFile
from jitmem.library.importing.files.shapes import is_episode, is_part
from jitmem.library.importing.formats.values import MAX_CHARACTERS
from jitmem.support.json_stream import BRACKETS, JsonReader

_OBJECT_START = re.compile(r'\{(?=\s*")')
_LIST_START = re.compile(r"\[(?=\s*[\[{])")
_DOCUMENT_START = re.compile(rf"{_OBJECT_START.pattern}|^{_LIST_START.pattern}", re.MULTILINE)
_FIRST_KEY = re.compile(r'[\[{\s]*"([^"]*)"')
_NEXT_KEY = re.compile(r'[\s,]*(?:"([^"]*)|(\w+))"\s*:')
_GAP = re.compile(r"[\s,]*")
_NEAR, _FAR = 256, 2**16
_MOST_SHAPES = 1000

Shape = frozenset[str]


def _shape(value: Any) -> Shape:
    """An object's keys. A list has those of its first item, and a mark."""
    if isinstance(value, list):
        return Shape(["[]", *(value[0] if value and isinstance(value[0], dict) else ())])
    return Shape(value if isinstance(value, dict) else ())


def _items_inside(value: Any) -> Iterator[Any]:
    """The items of every list in a value, at any depth."""
    waiting = [value]
    while waiting:
        part = waiting.pop()
        if isinstance(part, list):
            yield from part
            waiting += part
        elif isinstance(part, dict):
            waiting += part.values()


class _Ending(Enum):
    """How a run of values ends."""

    WITH_THE_FILE = auto()
    INSIDE_A_RECORD = auto()
    AT_DAMAGE = auto()
    OUT_OF_SIGHT = auto()


class _Item(NamedTuple):
    """A sound value that lies `offset` characters ahead."""

    offset: int
    value: Any


@dataclass(frozen=True)
class _Run:
    """Sound values that follow each other, as the items of a list do."""

    items: list[_Item]
    length: int
    ending: _Ending


@dataclass(frozen=True)
class _Damaged:
    """What the start of the damaged record tells of its neighbours."""

    first_key: str | None
    indent: str | None
    """None if the record does not start its line."""


class Recovery:
    """Learns what the records of one list look like, and finds the next of them after damage.

    `depth` counts the lists and objects around the records. At 0, they are the file's documents.
    """

    def __init__(self, log: LogFile, reader: JsonReader, depth: int) -> None:
        self._log, self._reader, self._depth = log, reader, depth
        self._shapes: set[Shape] = set()
        self._has_parts = self._has_lists = False

    def learn(self, record: Any) -> None:
        shape = _shape(record)
        if shape and shape not in self._shapes and len(self._shapes) < _MOST_SHAPES:
            self._shapes.add(shape)
            self._has_parts |= is_part(record)
            self._has_lists |= isinstance(record, list)

    def doubt_end(self, record: Any, length: int) -> str | None:
        """Why a value that ends this far ahead is no whole record, though it is valid JSON. Usually None."""
        log = self._log
        is_last = log.fill(length + _NEAR) < length + _NEAR
        after = log.text[log.at + length : log.at + length + _NEAR].lstrip()
        # If the record has that key already, it is the next record that lost its opening bracket.
        key = _NEXT_KEY.match(after) if isinstance(record, dict | list) else None
        if after.startswith(":") or (key and (key[1] or key[2]) not in record):
            return "a field stands outside its record"
        if after.startswith("}") and _shape(record) not in self._shapes:
            return "a bracket too many"
        if is_last and after.count("]") + after.count("}") < self._depth and self._may_have_run_on(record):
            return "a bracket too few"
        return None

    def _may_have_run_on(self, record: Any) -> bool:
        """Whether a record that was cut short may have taken in the brackets around it, and later records."""
        if isinstance(record, dict) and self._depth == 1:
            return False  # Only a square bracket stands around it, and it ends in a curly one.
        if not self._shapes:
            return any(map(is_episode, _items_inside(record)))
        return _shape(record) not in self._shapes or any(
            _shape(item) in self._shapes for item in _items_inside(record)
        )

    def pass_record(self) -> bool:
        """Move from the start of a damaged record to the next record. False if the file ends first."""
        log = self._log
        before = log.line_so_far()
        damaged = _Damaged(self._first_key(0), None if before.strip() else before)
        is_list = self._has_lists if self._shapes else log.peek(1) == "["
        log.advance()
        return self._search(_LIST_START if is_list else _OBJECT_START, damaged)

    def find_document(self) -> bool:
        """Move to the next document, which may start right here. False if the file ends first."""
        return self._search(_DOCUMENT_START, _Damaged(None, ""))

    def _search(self, start: re.Pattern[str], damaged: _Damaged) -> bool:
        log = self._log
        while _move_to_match(log, start):
            before = log.text[max(log.at - _NEAR, 0) : log.at].rstrip()[-1:]
            if self._depth == 0 and before not in (",", "[", ":") and self._is_in_line(0, damaged):
                return True
            opens_a_list = before == "["
            is_in_line = self._is_in_line(0, damaged) and not opens_a_list
            if before == ":" and not is_in_line:  # A field's value.
                log.advance()
                continue
            try:
                run = self._run()
            except RecursionError:
                pass_brackets(log)
                continue
            if not run.length and is_in_line and self._starts_alike(0, damaged):
                return True  # It is damaged too, and gets a report of its own.
            offset = self._first_record(run, damaged, opens_a_list=opens_a_list)
            log.move_to(log.at + (max(run.length, 1) if offset is None else offset))
            if offset is not None:
                return True
        return False

    def _first_record(self, run: _Run, damaged: _Damaged, *, opens_a_list: bool) -> int | None:
        """The offset of the run's first item that can be trusted to be a record."""
        if run.ending is _Ending.INSIDE_A_RECORD:
            return None
        are_parts = all(is_part(item.value) for item in run.items)
        parts_fit = self._has_parts or (are_parts and not self._shapes and self._depth > 0)
        for offset, value in run.items:
            if _shape(value) in self._shapes:
                return offset
            if is_part(value) and not parts_fit:
                continue
            is_alike, is_in_line = self._starts_alike(offset, damaged), self._is_in_line(offset, damaged)
            if opens_a_list:
                # It is an inner list. It holds records only if it was cut short, and they ran on into it.
                is_first = not self._shapes and run.ending is not _Ending.AT_DAMAGE
                is_of_the_list = is_part(value) or _shape(value) == _shape(run.items[0].value)
                is_record = (is_first and is_alike and not is_of_the_list) or (is_in_line and offset > 0)
            else:
                stands_clear = is_episode(value) or run.ending is _Ending.WITH_THE_FILE
                # A stray bracket makes an object of the damaged record's later fields.
                shapes = chain(self._shapes, (_shape(item.value) for item in run.items[1:2]))
                is_remnant = offset == 0 and any(_shape(value) < shape for shape in shapes)
                is_record = is_alike or is_in_line or (stands_clear and not is_remnant)
            if is_record:
                return offset
        return None

    def _is_in_line(self, offset: int, damaged: _Damaged) -> bool:
        """Whether a value is indented as the damaged record is, and its own fields are indented further."""
        if damaged.indent is None:
            return False
        text, start = self._log.text, self._log.at + offset
        is_flat = text.startswith(('\n"', "\n{"), start + 1)
        return text.endswith(f"\n{damaged.indent}", 0, start) and not is_flat

    def _first_key(self, offset: int) -> str | None:
        self._log.fill(offset + _NEAR)
        start = self._log.at + offset
        match = _FIRST_KEY.match(self._log.text, start, start + _NEAR)
        return match[1] if match else None

    def _starts_alike(self, offset: int, damaged: _Damaged) -> bool:
        return damaged.first_key is not None and self._first_key(offset) == damaged.first_key

    def _run(self) -> _Run:
        """The values from here on, without moving. A list inside a record ends within a record's limit."""
        log, offset = self._log, 0
        items: list[_Item] = []
        while offset <= MAX_CHARACTERS:
            try:
                value, end = self._reader.peek_value(offset)
            except (ValueError, RecursionError) as error:
                if isinstance(error, RecursionError) and not items:
                    raise
                return _Run(items, offset, _Ending.AT_DAMAGE)
            after, character = self._past_gap(end - log.at)
            if character not in ("{", "[", "]", ""):
                return _Run(items, after, _Ending.AT_DAMAGE)
            items.append(_Item(offset, value))
            if character in ("]", ""):
                return _Run(items, after, self._ending(after))
            offset = after
        return _Run(items, offset, _Ending.OUT_OF_SIGHT)

    def _past_gap(self, offset: int) -> tuple[int, str]:
        """The offset of the first character past spaces and commas, and that character."""
        log = self._log
        log.fill(offset + _FAR)
        gap = _GAP.match(log.text, log.at + offset)
        assert gap
        return gap.end() - log.at, log.text[gap.end() : gap.end() + 1]

    def _ending(self, offset: int) -> _Ending:
        """Close as many brackets as stand around the records. If more are open, the run lay deeper."""
        log, depth = self._log, self._depth
        log.fill(offset + _FAR)
        for match in BRACKETS.finditer(log.text, log.at + offset, log.at + offset + _FAR):
            depth += bool(match["opens"]) - bool(match["closes"])
            if depth <= 0:
                offset = match.end() - log.at
                has_comma = log.text.startswith(",", match.end())
                _, character = self._past_gap(offset)
                if not character:
                    return _Ending.WITH_THE_FILE
                is_deeper = has_comma or character in "]}"
                return _Ending.INSIDE_A_RECORD if is_deeper else _Ending.OUT_OF_SIGHT
        return _Ending.AT_DAMAGE


def _move_to_match(log: LogFile, pattern: re.Pattern[str]) -> bool:
    """False, at the file's end, if there is none."""
    while True:
        is_last = log.fill(_FAR) < _FAR
        if match := pattern.search(log.text, log.at):
            log.move_to(match.start())
            return True
        # A match may lie across the window's end.
        log.move_to(len(log.text) if is_last else len(log.text) - _NEAR)
        if is_last:
            return False


def pass_brackets(log: LogFile) -> None:
    """Pass a value by counting its brackets. It stops at the file's end, or at a string over the limit."""
    depth, wanted = 0, _FAR
    while ahead := log.fill(wanted):
        for match in BRACKETS.finditer(log.text, log.at):
            if match["cut"]:
                # A string goes on past the window. Start again from it, with more in view if need be.
                is_stuck = match.start() == log.at
                if is_stuck and (ahead < wanted or ahead > 8 * MAX_CHARACTERS):
                    return
                wanted = 2 * ahead if is_stuck else _FAR
                log.move_to(match.start())
                break
            if match["opens"]:
                depth += 1
            elif match["closes"]:
                depth -= 1
            if depth <= 0:
                log.move_to(match.end())
                return
        else:
            log.move_to(len(log.text))
