"""Other stores, given the same records and queries as in scripts/bench_bank.py. Each returns CPU seconds."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import Any

from jitmem.config import MemorySettings
from jitmem.memory.retrievers import embed_together
from jitmem.memory.terms import terms

Episode = dict[str, Any]
TICKET = " Ticket "


def median_seconds(search: Callable[[Episode], Sequence[object]], queries: Sequence[Episode]) -> float:
    times = []
    for query in queries:
        start = time.process_time()
        assert search(query)
        times.append(time.process_time() - start)
    return median(times)


def fts5(episodes: Iterable[Episode], queries: Sequence[Episode]) -> float:
    """SQLite's own index, with no scope."""
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE tasks USING fts5(text)")
    db.executemany("INSERT INTO tasks VALUES (?)", ((episode["task"],) for episode in episodes))

    def search(query: Episode) -> list[Any]:
        words = " OR ".join(f'"{term}"' for term in set(terms(query["task"])))
        return db.execute(
            "SELECT rowid FROM tasks WHERE tasks MATCH ? ORDER BY rank LIMIT 3", (words,)
        ).fetchall()

    return median_seconds(search, queries)


def langmem_store(episodes: Sequence[Episode], queries: Sequence[Episode]) -> tuple[float, float]:
    """LangGraph's InMemoryStore, which LangMem's guides use: unscoped, and with a namespace for each user.

    It searches by embeddings. They are computed beforehand, and without the ticket, so they cost it nothing.
    """
    from langgraph.store.memory import InMemoryStore

    tasks = list({episode["task"].rpartition(TICKET)[0] for episode in [*episodes, *queries]})
    vectors = dict(zip(tasks, embed_together(MemorySettings().embedder, tasks).tolist(), strict=True))

    def embed(texts: Sequence[str]) -> list[list[float]]:
        return [vectors[text.rpartition(TICKET)[0]] for text in texts]

    store = InMemoryStore(index={"dims": len(vectors[tasks[0]]), "embed": embed, "fields": ["task"]})
    for number, episode in enumerate(episodes):
        store.put(("memories", episode["user_id"]), str(number), episode)
    return (
        median_seconds(lambda query: store.search(("memories",), query=query["task"], limit=3), queries[:5]),
        median_seconds(
            lambda query: store.search(("memories", query["user_id"]), query=query["task"], limit=3), queries
        ),
    )
