"""What the reader of a named format gives, and the turns that it builds that from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jitmem.library.importing.formats.messages import Turn, read_turns
from jitmem.library.importing.formats.parts import call_part, result_part, text_of
from jitmem.library.importing.formats.values import keyed

EPISODE_KEY = "session_id"
"""The field by which rows are put into episodes. A row with no other field is a header for those below."""
Row = dict[str, Any]


@dataclass(frozen=True)
class Transcript:
    """One episode of a named format."""

    turns: Sequence[Turn]
    task: str = ""
    """Left empty, it is looked for as in any chat."""
    scores: Mapping[str, Any] = field(default_factory=dict)
    """By the name that `--outcome` takes."""
    outcomes: Sequence[str] = ()
    """Which of the scores say whether it succeeded, the likeliest first."""
    guesses: Sequence[str] = ()


@dataclass(frozen=True)
class RowLayout:
    """How a format spreads an episode over the rows of a file."""

    recognises: Callable[[Row], bool]
    """Whether this row, from near the top of a file, shows the file to be of the format."""
    kept: Callable[[Row], list[Row]]
    """The rows to keep in this one's place: none for bookkeeping, and several for a batch."""


@dataclass(frozen=True)
class LogFormat:
    """A named format of logs."""

    name: str
    recognises: Callable[[Any], bool]
    read: Callable[[Any], Transcript]
    rows: RowLayout | None = None


def objects(value: Any) -> list[Row]:
    """The objects in a list, with folded keys. Any other value holds none."""
    return [keyed(item) for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def rows_of(entry: Any) -> list[Row]:
    """The rows that were put together into this entry, as they were kept."""
    rows = entry.get("messages") or entry.get("steps")
    return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []


def rows_under(key: str, entry: Any) -> list[Row]:
    """Rows that were kept under `key`, so that no field of theirs is taken for the episode's outcome."""
    return [keyed(row[key]) for row in rows_of(entry) if key in row]


def said(role: Any, content: Any) -> list[Turn]:
    """The turn of a message, or none if it is empty."""
    return read_turns([{"role": role, "content": content}])


def thought(content: Any) -> list[Turn]:
    text = text_of(content).strip()
    return [Turn("assistant", "", text)] if text else []


def called(name: Any, arguments: Any, call_id: Any = None) -> Turn:
    call = call_part(name, arguments, call_id)
    return Turn("assistant", call.text, calls=(call,))


def answered(content: Any, call_id: Any = None, *, failed: bool = False) -> Turn:
    result = result_part(content, call_id, failed=failed)
    return Turn("tool", result.text, results=(result,))


def with_asides(turns: Sequence[Turn]) -> list[Turn]:
    """What the agent says just before a call is reasoning, as it is where one message holds both."""
    backwards: list[Turn] = []
    call_follows = False
    for turn in reversed(turns):
        call_follows = turn.role == "assistant" and (call_follows or bool(turn.calls))
        is_aside = call_follows and not turn.calls
        backwards += thought(f"{turn.reasoning}\n{turn.text}") if is_aside else [turn]
    return backwards[::-1]
