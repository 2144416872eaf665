"""Files in which a named format spreads each episode over many rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from jitmem.errors import InputError
from jitmem.library.importing.files.log_file import LogEntry
from jitmem.library.importing.files.rows import grouped
from jitmem.library.importing.formats.readers import FORMATS
from jitmem.library.importing.formats.transcript import EPISODE_KEY, Row, RowLayout
from jitmem.library.importing.formats.values import TOO_DEEP, keyed

TELLING_ROWS = 20
"""How many rows may pass before one shows the format."""


def row_layout(early: Sequence[LogEntry]) -> RowLayout | None:
    rows = [entry.value for entry in early if isinstance(entry.value, dict)]
    layouts = [log_format.rows for log_format in FORMATS if log_format.rows]
    try:
        return next((layout for layout in layouts if any(map(layout.recognises, rows))), None)
    except RecursionError:  # The row is refused for its depth later.
        return None


def _kept(entries: Iterable[LogEntry], layout: RowLayout, guess: Callable[[str], None]) -> Iterator[LogEntry]:
    header: Row = {EPISODE_KEY: None}
    kept_any = False
    for entry in entries:
        if not isinstance(entry.value, dict):
            yield entry
            continue
        try:
            rows = layout.kept(entry.value)
        except (InputError, RecursionError) as error:
            yield LogEntry(entry.line, problem=str(error) if isinstance(error, InputError) else TOO_DEEP)
            continue
        for row in rows:
            if row.keys() == {EPISODE_KEY}:
                header = row
            else:
                kept_any = True
                yield LogEntry(entry.line, row if EPISODE_KEY in keyed(row) else header | row)
    if not kept_any:
        guess("Every row was left out, as bookkeeping or as a helper agent's.")


def named_episodes(
    entries: Iterable[LogEntry], layout: RowLayout, guess: Callable[[str], None]
) -> Iterator[LogEntry]:
    return grouped(_kept(entries, layout, guess), EPISODE_KEY, guess, is_table=False)
