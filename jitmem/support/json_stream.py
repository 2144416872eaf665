"""Reading a JSON array item by item, so that a file may be far larger than memory.

This is on the standard decoder, which takes what `json.load` takes: NaN, and halves of surrogate pairs.
"""

import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from jitmem.errors import InputError
from jitmem.support.text import BLOCK_BYTES, TextWindow, decode_file

_SPACE = re.compile(r"\s*")
LOOSE_SEPARATORS = re.compile(r"[\s,`]*")
BRACKETS = re.compile(
    r'"(?:[^"\\]++|\\.)*+"|(?P<opens>[\[{])|(?P<closes>[\]}])|(?P<stray_comma>,(?=\s*[\]}]))|(?P<cut>")',
    re.DOTALL,
)
"""Finds the brackets outside strings, a comma before a closing one, and a string that does not end."""
_LOOKAHEAD = 2**14
_LONGEST_TOKEN = 16
"""An error this near the window's end may be only a word or an escape that the window cuts."""
_LONGEST_ITEM = 2**24


class TooLarge(ValueError):
    """A value goes on past the reader's limit."""


class BrokenArray(ValueError):
    """An array is cut off, or lacks a comma."""


class ForgivingDecoder(json.JSONDecoder):
    """Also takes raw control characters in strings, and a comma after the last item or field."""

    def __init__(self) -> None:
        super().__init__(strict=False)

    def raw_decode(self, s: str, idx: int = 0) -> tuple[Any, int]:
        try:
            return super().raw_decode(s, idx)
        except json.JSONDecodeError as error:
            # Python 3.13 points at the comma, and earlier versions at the bracket.
            if not s.startswith((",", "]", "}"), error.pos):
                raise
        try:
            value, length = super().raw_decode(_without_stray_commas(s, idx))
        except json.JSONDecodeError as error:
            raise json.JSONDecodeError(error.msg, s, idx + error.pos) from None
        return value, idx + length


def _without_stray_commas(text: str, start: int) -> str:
    """The value that starts here. A space stands for each stray comma, so that positions stay the same."""
    pieces, depth, end = [], 0, len(text)
    for match in BRACKETS.finditer(text, start):
        depth += bool(match["opens"]) - bool(match["closes"])
        if match["stray_comma"]:
            pieces.append(text[start : match.start()])
            start = match.end()
        elif depth <= 0:
            end = match.end()
            break
    return " ".join([*pieces, text[start:end]])


class JsonReader:
    """Reads JSON values from a window on a text.

    Unless it is `strict`, it forgives what pasted logs have: stray or missing commas, and raw control
    characters in strings.
    """

    def __init__(self, window: TextWindow, limit: int, *, strict: bool) -> None:
        self._window, self._limit, self._strict = window, limit, strict
        self._decoder = json.JSONDecoder() if strict else ForgivingDecoder()

    def peek_value(self, offset: int = 0) -> tuple[Any, int]:
        """The value that starts this far ahead, and its end in the window.

        Raises ValueError or RecursionError.
        """
        window, wanted = self._window, _LOOKAHEAD
        while True:
            ahead = window.fill(offset + wanted) - offset
            try:
                value, end = self._decoder.raw_decode(window.text, window.at + offset)
            except json.JSONDecodeError as error:
                ran_out = "Unterminated" in error.msg or error.pos > len(window.text) - _LONGEST_TOKEN
                if ahead < wanted or not ran_out:
                    raise
                self._check_size(ahead)
                wanted = min(ahead * 4, self._limit + 1)
            else:
                self._check_size(end - window.at - offset)
                return value, end

    def _check_size(self, characters: int) -> None:
        if characters > self._limit:
            raise TooLarge(f"it is over {self._limit:,} characters")

    def item_starts(self) -> Iterator[None]:
        """Walk the array that starts here, pausing at each item. The caller moves the window past it."""
        window = self._window
        separators = _SPACE if self._strict else LOOSE_SEPARATORS
        window.advance()
        character = window.skip(separators)
        while character != "]":
            if not character:
                raise BrokenArray
            yield
            character = window.skip(separators)
            if self._strict and character != "]":
                if character != ",":
                    raise BrokenArray
                window.advance()
                window.skip(_SPACE)
        window.advance()


def stream_array(path: Path, on_progress: Callable[[int], None]) -> Generator[Any, None, None]:
    """The items of a file that holds one JSON array. Progress is in bytes, and damage is an InputError."""
    return stream_items(path, _blocks(path, on_progress), _LONGEST_ITEM)


def stream_items(path: Path, blocks: Iterable[bytes], longest_item: int) -> Generator[Any, None, None]:
    """The same from any source of bytes. `path` names it in errors."""
    window = TextWindow(decode_file(path, blocks))
    reader = JsonReader(window, longest_item, strict=True)
    count = 0
    try:
        if window.skip(_SPACE) != "[":
            raise BrokenArray
        for _ in reader.item_starts():
            item, end = reader.peek_value()
            window.move_to(end)
            count += 1
            yield item
        if window.skip(_SPACE):
            raise BrokenArray
    except BrokenArray:
        raise _damaged(path, f"it should be one JSON list, which goes wrong after {count} items") from None
    except json.JSONDecodeError as error:
        raise _damaged(path, f"item {count + 1} cannot be read ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"item {count + 1} cannot be read ({error})") from None


def _blocks(path: Path, on_progress: Callable[[int], None]) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(4 * BLOCK_BYTES):
            on_progress(file.tell())
            yield block


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged: {cause}. Move it away, and put a sound copy in its place.")
