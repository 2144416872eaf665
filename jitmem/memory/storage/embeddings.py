"""The embeddings of a bank's tasks, kept so that each is computed once. They go with their record."""

from collections.abc import Mapping, Sequence

from jitmem.memory.storage.store import FORMAT, Store

_AT_ONCE = 500
# Unless the record has been deleted meanwhile.
_SAVE = """INSERT INTO embeddings SELECT position, ?, ? FROM headings WHERE position = ?
           ON CONFLICT (position, model) DO UPDATE SET vector = excluded.vector"""


class Embeddings:
    """Vectors as bytes, by the embedder's name and the record's position."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def load(self, model: str, positions: Sequence[int]) -> dict[int, bytes]:
        vectors: dict[int, bytes] = {}
        if self._store.format < FORMAT:
            return vectors
        for start in range(0, len(positions), _AT_ONCE):
            some = positions[start : start + _AT_ONCE]
            marks = ", ".join("?" * len(some))
            query = f"SELECT position, vector FROM embeddings WHERE model = ? AND position IN ({marks})"
            with self._store.reading() as db:
                vectors.update(db.execute(query, (model, *some)).fetchall())
        return vectors

    def save(self, model: str, namespace: str, vectors: Mapping[int, bytes]) -> None:
        with self._store.writing([namespace]) as db:
            db.executemany(_SAVE, [(model, vector, position) for position, vector in vectors.items()])
