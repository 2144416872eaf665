"""Logs with one row for each message or step: putting an episode's rows together."""

import json
import math
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.files.log_file import LogEntry
from jitmem.library.importing.formats.messages import ACTION_KEYS, CONTENT_KEYS, ROLE_KEYS, is_message
from jitmem.library.importing.formats.values import MAX_CHARACTERS, TOO_LARGE, as_text, first, keyed
from jitmem.support.names import folded

_EPISODES = ("conversation", "episode", "trajectory", "session", "thread", "chat", "dialogue", "trace", "run")
EPISODE_KEYS = (*(f"{name}_id" for name in (*_EPISODES, "conv", "ticket")), *_EPISODES, "task_id", "task")
_ORDER_KEYS = ("turn", "turn_idx", "turn_index", "message_index", "step", "seq", "sequence", "order", "index")
_ATTEMPT_KEYS = ("trial", "attempt", "seed")
_IN_EPISODES = """
SELECT min(rowid) OVER same, line, row FROM rows WINDOW same AS (PARTITION BY episode)
ORDER BY 1, CASE WHEN count(turn) OVER same = count(*) OVER same THEN turn END, rowid
"""
"""Episodes come in the order of their first rows, and rows in the order of their turns if all have one."""
_ROW_LOST = (
    "A row could not be read, so its episode may lack a step, its task or its outcome. Mend the row before "
    "you import, or else delete that episode's record and import again."
)
_OF_ONE_ROW = frozenset((*ROLE_KEYS, *CONTENT_KEYS, *ACTION_KEYS, *_ORDER_KEYS, "observation", "result"))


def _number(value: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    return None


def _episode(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """A field takes its last value, since an outcome may be written on every row, or on one."""
    is_chat = any(map(is_message, rows[:3]))
    of_one_row = _OF_ONE_ROW - {"result"} if is_chat else _OF_ONE_ROW
    fields = {
        key: value
        for row in rows
        for key, value in row.items()
        if folded(key) not in of_one_row and not isinstance(value, dict | list) and value not in (None, "")
    }
    return fields | {"messages" if is_chat else "steps": rows}


@contextmanager
def _temporary_database() -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect("")) as db:
            yield db
    except sqlite3.OperationalError as error:
        # Not an InputError, which would count as one bad record and let the import go on.
        raise OSError(
            f"Cannot keep the rows in a temporary file: {error}. TMPDIR says which folder is used"
        ) from error


def grouped(
    entries: Iterable[LogEntry], column: str | None, guess: Callable[[str], None], *, is_table: bool
) -> Iterator[LogEntry]:
    """One entry for each episode's rows. Episodes may be interleaved, so rows wait in a temporary file."""
    # A bare `id` names the episode in a table, but in JSON it is the message's own.
    candidates = (*EPISODE_KEYS, "id") if is_table else EPISODE_KEYS
    key = folded(column) if column else None
    episode_name = ""
    with _temporary_database() as db:
        db.execute("CREATE TABLE rows (episode TEXT, turn REAL, line INTEGER, row TEXT)")
        for number, entry in enumerate(entries):
            if not isinstance(entry.value, dict):
                guess(_ROW_LOST)
                yield LogEntry(entry.line, problem=entry.problem or "It is no message or step.")
                continue
            fields = keyed(entry.value)
            if number == 0 and key and key not in fields:
                raise InputError(f"There is no column {column}. These exist: {', '.join(entry.value)[:300]}.")
            key = key or next((name for name in candidates if name in fields), None)
            # A row that names no episode belongs to that of the row above.
            episode_name = as_text(fields.get(key or "")).strip() or episode_name
            episode = json.dumps([episode_name, *map(fields.get, _ATTEMPT_KEYS)])
            row = (episode, _number(first(fields, _ORDER_KEYS)), entry.line, json.dumps(entry.value))
            db.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", row)
        if not column and (key or db.execute("SELECT 1 FROM rows").fetchone()):
            how = (
                f"Rows were put into episodes by {key}" if key else "The whole file was taken for one episode"
            )
            guess(f"{how}. If that is wrong, name the episode's column with --episode.")
        for _, stored_rows in groupby(db.execute(_IN_EPISODES), key=itemgetter(0)):
            yield _joined(stored_rows)


def _joined(stored_rows: Iterable[tuple[int, int, str]]) -> LogEntry:
    lines: list[int] = []
    rows, size = [], 0
    for _, line, text in stored_rows:
        size += len(text)
        if size > MAX_CHARACTERS:
            return LogEntry(min(lines, default=line), problem=TOO_LARGE)
        lines.append(line)
        rows.append(json.loads(text))
    return LogEntry(min(lines), _episode(rows))
