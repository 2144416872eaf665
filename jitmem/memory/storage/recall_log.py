"""The recalls that were made under a holdout: each one's arm, cost and outcome, and none of its text."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from jitmem.memory.storage.store import FORMAT, Store
from jitmem.support.hashing import derive_seed

_PAGE = 10_000
_BEGIN = """INSERT INTO recalls (
    id, namespace, at, holdout, held_out,
    seconds, curator_calls, input_tokens, output_tokens, dollars, briefing_tokens
) VALUES (?, ?, ?, ?, 0, 0, 0, 0, 0, 0, 0)"""
# A later briefing adds its cost to the episode's first. What is unknown stays unknown.
_END = """UPDATE recalls SET status = coalesce(status, ?), seconds = seconds + ?,
    curator_calls = curator_calls + ?, input_tokens = input_tokens + ?, output_tokens = output_tokens + ?,
    dollars = dollars + ?, briefing_tokens = briefing_tokens + ? WHERE id = ?"""


class RecallCost(NamedTuple):
    """What one briefing took. None is unknown."""

    seconds: float
    curator_calls: int
    input_tokens: int | None
    output_tokens: int | None
    dollars: float | None
    briefing_tokens: int


class LoggedRecall(NamedTuple):
    """One episode's recall. Times are POSIX seconds."""

    id: str
    namespace: str
    at: float
    holdout: float
    """The chance that it had of being held out."""
    held_out: bool
    status: str | None
    """None if it never ended, and then its cost is not known either."""
    seconds: float
    curator_calls: int
    input_tokens: int | None
    output_tokens: int | None
    dollars: float | None
    briefing_tokens: int
    answered_at: float | None
    """When a record was first linked to it."""
    success: bool | None
    score: float | None
    steps: int | None


class RecallLog:
    """Draws each recall's arm, and keeps it. Storing a linked record fills in the outcome."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def draw(self, recall_id: str, namespace: str, holdout: float, seed: int) -> bool:
        """Whether this recall is held out.

        The draw follows the bank's own count of recalls. A count in the process would begin again at each
        start, and a hash of the task would keep a repeated task in one arm.
        """
        with self._store.writing(()) as db:
            position = self._store.insert_numbered(db, _BEGIN, (recall_id, namespace, time.time(), holdout))
            held_out = derive_seed("holdout", seed, position) < holdout * 2**31
            if held_out:
                db.execute("UPDATE recalls SET held_out = 1, status = 'held_out' WHERE id = ?", (recall_id,))
        return held_out

    def was_held_out(self, recall_id: str, namespace: str) -> bool | None:
        """None if the namespace has no such recall."""
        if self._store.format < FORMAT:
            return None
        with self._store.reading() as db:
            query = "SELECT held_out FROM recalls WHERE id = ? AND namespace = ?"
            row = db.execute(query, (recall_id, namespace)).fetchone()
        return bool(row[0]) if row else None

    def end(self, recall_id: str, status: str, cost: RecallCost) -> None:
        with self._store.writing(()) as db:
            db.execute(_END, (status, *cost, recall_id))

    def rows(self, namespace: str | None = None) -> Iterator[LoggedRecall]:
        """Oldest first, and a page at a time, so that a slow reader holds no writer up."""
        condition, names = ("", ()) if namespace is None else ("AND namespace = ?", (namespace,))
        query = f"""SELECT position, {", ".join(LoggedRecall._fields)} FROM recalls
                    WHERE position > ? {condition} ORDER BY position LIMIT {_PAGE}"""
        after = 0
        while self._store.format == FORMAT:
            with self._store.reading() as db:
                page = db.execute(query, (after, *names)).fetchall()
            if not page:
                return
            after = page[-1][0]
            for _, id_, name, at, holdout, held_out, *middle, success, score, steps in page:
                outcome = (None if success is None else bool(success), score, steps)
                yield LoggedRecall._make((id_, name, at, holdout, bool(held_out), *middle, *outcome))
