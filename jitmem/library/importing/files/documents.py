"""The entries of a JSON file, one at a time, so that a file may be far larger than memory."""

import json
import re
from collections.abc import Generator, Iterator
from typing import Any

from jitmem.library.importing.files.log_file import DAMAGED_TEXT, UNDECODED, LogEntry, LogFile, Place
from jitmem.library.importing.files.problems import json_problem, not_json, unread
from jitmem.library.importing.files.recovery import Recovery, pass_brackets
from jitmem.library.importing.files.shapes import is_episode, is_part
from jitmem.library.importing.formats.values import MAX_CHARACTERS, TOO_DEEP, TOO_LARGE
from jitmem.support.json_stream import LOOSE_SEPARATORS, BrokenArray, JsonReader
from jitmem.support.names import folded

_WRAPPER_NAMES = """
simulations episodes trajectories records data results runs conversations items rows samples
examples logs traces sessions
"""
_WRAPPERS = frozenset(_WRAPPER_NAMES.split())
_WORKED_EXAMPLES = re.compile("shot|demo|example", re.IGNORECASE)
_SPACE = re.compile(r"[\s\ufeff]*")
_BETWEEN_DOCUMENTS = re.compile(r"[\s,`\ufeff]*")
_NEAR = 4096
_DEEPEST_WRAPPER = 4
_CUT_OFF = "The file is cut off here, so whatever came after was not read."
_LEFT_OUT = (
    "The field {} was not read, since the episodes were taken from another. Import it as a file of its own."
)
_UNREADABLE = object()
"""Stands for an item that is damaged."""
_YIELDED = object()
"""Stands for a field whose records were yielded one by one."""


class _Damage(Exception):
    """What stands here cannot be read. The text says why."""


class _Ended(Exception):
    """The file ended inside a list, and that has been reported."""


class JsonDocument:
    """A log of JSON arrays and objects. Whatever it passes over, it reports with its place."""

    def __init__(self, log: LogFile) -> None:
        self._log = log
        self._reader = JsonReader(log, MAX_CHARACTERS, strict=False)
        self._read_up_to = log.place
        """Where the text starts that would be lost if this document proved damaged."""

    def entries(self) -> Iterator[LogEntry]:
        """The messages of one conversation come out one by one, like the rows of a table."""
        log = self._log
        recovery = Recovery(log, self._reader, depth=0)
        while character := log.skip(_BETWEEN_DOCUMENTS):
            start = self._read_up_to = log.place
            try:
                if character == "[":
                    yield from self._records(depth=1)
                elif character != "{":
                    raise _Damage("This is not JSON.")
                elif (record := (yield from self._object(depth=1))) is not None:
                    self._check_end(record, 0, recovery)
                    recovery.learn(record)
                    yield LogEntry(start.line, record)
            except _Damage as damage:
                yield self._passed(self._read_up_to, damage, went_on=recovery.find_document())
            except _Ended:
                return

    def _passed(self, start: Place, damage: _Damage, *, went_on: bool) -> LogEntry:
        if start == self._log.place and not went_on:
            return LogEntry(start.line, problem=_CUT_OFF)
        return LogEntry(start.line, problem=f"{damage} {unread(start, self._log.place if went_on else None)}")

    def _peek(self) -> tuple[Any, int]:
        """The value that starts here, and its length."""
        log = self._log
        try:
            value, end = self._reader.peek_value()
        except json.JSONDecodeError as error:
            raise _Damage(json_problem(error, log.place_of(error.pos))) from None
        except (ValueError, RecursionError) as error:
            raise _Damage(json_problem(error)) from None
        return value, end - log.at

    def _take(self, length: int) -> bool:
        """Pass these characters, and return whether they are all sound text."""
        log = self._log
        is_sound = log.text.find(UNDECODED, log.at, log.at + length) < 0
        log.move_to(log.at + length)
        return is_sound

    def _value(self) -> Any:
        """The value that starts here. If it is damaged, the window stays where it is."""
        value, length = self._peek()
        if UNDECODED in self._log.peek(length):
            raise _Damage(DAMAGED_TEXT)
        self._log.move_to(self._log.at + length)
        return value

    def _check_end(self, record: Any, length: int, recovery: Recovery) -> None:
        if cause := recovery.doubt_end(record, length):
            raise _Damage(not_json(cause, self._log.place_of(self._log.at + length)))

    # Lists

    def _records(self, depth: int) -> Iterator[LogEntry]:
        """The items of the list that starts here. `depth` counts it and the objects around it."""
        log = self._log
        recovery = Recovery(log, self._reader, depth)
        self._read_up_to = log.place
        try:
            for _ in self._reader.item_starts():
                start = log.place
                try:
                    record, length = self._peek()
                    self._check_end(record, length, recovery)
                except _Damage as damage:
                    went_on = self._pass_record(recovery, damage)
                    yield self._passed(start, damage, went_on=went_on)
                    if not went_on:
                        raise _Ended from None
                else:
                    recovery.learn(record)
                    is_sound = self._take(length)
                    yield (
                        LogEntry(start.line, record)
                        if is_sound
                        else LogEntry(start.line, problem=DAMAGED_TEXT)
                    )
        except BrokenArray:
            yield LogEntry(log.line, problem=_CUT_OFF)
            raise _Ended from None
        self._read_up_to = log.place

    def _pass_record(self, recovery: Recovery, damage: _Damage) -> bool:
        if str(damage) != TOO_DEEP:
            return recovery.pass_record()
        pass_brackets(self._log)
        return bool(self._log.skip(_SPACE))

    def _first_item(self) -> Any:
        """The first item of the list that starts here, without moving. It is None if there is none."""
        start = self._log.peek(_NEAR)
        offset = len(start) - len(start[1:].lstrip(" \t\n,"))
        if start.startswith("]", offset):
            return None
        try:
            item, end = self._reader.peek_value(offset)
        except (ValueError, RecursionError):
            return _UNREADABLE
        is_a_key = self._log.text.startswith(":", end)  # Its record has lost its opening bracket.
        return _UNREADABLE if is_a_key else item

    def _parts(self) -> list[Any]:
        """A list of one episode's messages or steps. One that is damaged costs the episode."""
        parts, size = [], 0
        try:
            for _ in self._reader.item_starts():
                parts.append(self._value())
                size += len(str(parts[-1]))
                if size > MAX_CHARACTERS:
                    raise _Damage(TOO_LARGE)
        except BrokenArray:
            raise _Damage(not_json("a list is not closed")) from None
        return parts

    def _wrapped_records(self, depth: int) -> Iterator[LogEntry]:
        """The records of a wrapper's list whose first item is damaged. The list may yet hold one episode."""
        damaged: list[LogEntry] = []
        entries = self._records(depth)
        try:
            for entry in entries:
                if entry.problem:
                    damaged.append(entry)
                    continue
                if is_part(entry.value):
                    raise _Damage(not_json("the first item of a list is damaged"))
                yield from (*damaged, entry)
                damaged.clear()
                yield from entries
        except _Ended:
            yield from damaged
            raise
        yield from damaged

    # Objects

    def _key(self) -> str:
        log, start = self._log, self._log.place
        key = self._value() if log.peek(1) == '"' else None
        if key is None or log.skip(_SPACE) != ":":
            raise _Damage(not_json("Expecting a field's name", start))
        log.advance()
        return str(key)

    def _object(self, depth: int) -> Generator[LogEntry, None, dict[str, Any] | None]:
        """Returns the object that starts here. If it is a wrapper, it yields the records and returns None."""
        log = self._log
        size, is_wrapper, read_before = 0, False, self._read_up_to
        members: dict[str, Any] = {}
        left_out: list[LogEntry] = []
        log.advance()
        try:
            while log.skip(LOOSE_SEPARATORS) != "}":
                line, key = log.line, self._key()
                is_list = log.skip(_SPACE) == "["
                if is_list and key == "tasks" and "timestamp" in members and "info" in members:
                    pass_brackets(log)  # tau2 lists its hidden scenarios before its simulations.
                    continue
                if is_list and depth == 1 and folded(key) in _WRAPPERS:
                    value = yield from self._named_list(is_wrapper)
                else:
                    value = yield from self._member(key, depth)
                is_wrapper |= value is _YIELDED
                if _holds_episodes(key, value):
                    left_out.append(LogEntry(line, problem=_LEFT_OUT.format(key[:80])))
                size += 0 if is_wrapper else len(str(value))
                if size > MAX_CHARACTERS:
                    raise _Damage(TOO_LARGE)
                members[key] = None if is_wrapper else value
        except (_Damage, _Ended):
            if self._read_up_to != read_before:  # Or else the whole object is reported.
                yield from left_out
            raise
        log.advance()
        if not is_wrapper:
            return members
        yield from left_out
        return None

    def _named_list(self, is_in_wrapper: bool) -> Generator[LogEntry, None, Any]:
        """A list named `data` or the like holds episodes, or the parts of one. Its first item says which."""
        first = self._first_item()
        if is_in_wrapper or (first is not _UNREADABLE and not is_part(first)):
            yield from self._records(depth=2)
        elif first is _UNREADABLE:
            yield from self._wrapped_records(depth=2)
        else:
            return self._parts()
        return _YIELDED

    def _member(self, key: str, depth: int) -> Generator[LogEntry, None, Any]:
        """A field's value. If it cannot be read whole, but wraps episodes, they are yielded one by one."""
        try:
            return self._value()
        except _Damage:
            opening = self._log.peek(1)
            may_wrap = depth < _DEEPEST_WRAPPER and not _WORKED_EXAMPLES.search(key)
            if not (may_wrap and (opening == "{" or (opening == "[" and is_episode(self._first_item())))):
                raise
        if opening == "[":
            yield from self._records(depth + 1)
            return _YIELDED
        inner = yield from self._object(depth + 1)
        return _YIELDED if inner is None else inner


def _holds_episodes(key: str, value: Any) -> bool:
    """Whether a wrapper that passed over this field would lose an episode."""
    is_list_of_them = isinstance(value, list) and any(map(is_episode, value[:1]))
    return (is_list_of_them or is_episode({key: value})) and not _WORKED_EXAMPLES.search(key)
