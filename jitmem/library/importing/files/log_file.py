"""A log file as a stream of text, however it was compressed and encoded."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from jitmem.library.importing.formats.values import MAX_CHARACTERS
from jitmem.support.text import BLOCK_BYTES, NOT_TEXT, TextWindow, decode

UNDECODED = "\udcff"
"""Marks damaged bytes, so that the record with them is refused and the others are read. No text has it."""
DAMAGED_TEXT = f"It {NOT_TEXT}"
REST_OF_LINE = re.compile(".*")
_GZIP = b"\x1f\x8b"
_MARK_DAMAGE = "jitmem.mark_damage"


def _mark_damage(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return UNDECODED, error.end


codecs.register_error(_MARK_DAMAGE, _mark_damage)


@dataclass(frozen=True)
class LogEntry:
    """A value that was read from a line of a log, or what is wrong at that line."""

    line: int
    value: Any = None
    problem: str | None = None


class Place(NamedTuple):
    """A place in a log's text, as an editor shows it."""

    line: int
    column: int

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}"


class LogFile(TextWindow):
    """A window on a log's text that knows its line and column."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: str | None = None
        """Set if the file could not be read to its end."""
        self.line = self._column = 1
        super().__init__(decode(self._blocks(), _MARK_DAMAGE))

    def _blocks(self) -> Iterator[bytes]:
        try:
            with self.path.open("rb") as raw:
                file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw
                while block := file.read1(BLOCK_BYTES):
                    yield block
        except EOFError:
            self.damage = "The gzip file is cut off here, so its rest was not read. Copy it again."
        except (zlib.error, gzip.BadGzipFile):
            # gzip's checksum comes last, so damage may show only long after the text that it changed.
            self.damage = (
                "The gzip file is damaged. Its rest was not read, and the records before this may be wrong. "
                "Copy it again."
            )
        except OSError as error:
            self.damage = f"It cannot be read: {error.strerror}. Check its permissions."

    @property
    def place(self) -> Place:
        return Place(self.line, self._column)

    def place_of(self, at: int) -> Place:
        """The place of a position that lies ahead in the window."""
        if newlines := self.text.count("\n", self.at, at):
            return Place(self.line + newlines, at - self.text.rfind("\n", self.at, at))
        return Place(self.line, self._column + at - self.at)

    def move_to(self, at: int) -> None:
        self.line, self._column = self.place_of(at)
        self.at = at

    def read_line(self) -> str | None:
        """With its newline, or "" at the end. A line over the limit is passed, and gives None."""
        wanted = 1024
        while (ahead := self.fill(wanted)) >= wanted and self.text.find("\n", self.at) < 0:
            if ahead > MAX_CHARACTERS:
                if self.skip(REST_OF_LINE):
                    self.advance()
                return None
            wanted = min(ahead * 4, MAX_CHARACTERS + 1)
        start = self.at
        newline = self.text.find("\n", start)
        self.move_to(len(self.text) if newline < 0 else newline + 1)
        return self.text[start : self.at] if self.at - start <= MAX_CHARACTERS + 1 else None
