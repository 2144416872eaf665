"""Scoring stored task descriptions against a new one."""

import math
import re
import threading
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import count
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from jitmem.config import MemorySettings
from jitmem.errors import InputError
from jitmem.support.extras import require

# Chinese and Japanese put no spaces between words, so each of their characters is a term.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TERM = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_ASCII_TERMS = {code: chr(code).lower() if _TERM.match(chr(code)) else " " for code in range(128)}


class Retriever(Protocol):
    def add(self, texts: Sequence[str]) -> None: ...

    def scores(self, query: str) -> NDArray[np.float64]:
        """One for each text, in the order that they were added. Higher is closer."""


def terms(text: str) -> list[str]:
    return text.translate(_ASCII_TERMS).split() if text.isascii() else _TERM.findall(text.casefold())


class BM25:
    """Lucene's formula, which stays positive in any bank. docs/memory.md says why no library serves."""

    K1, B = 1.5, 0.75

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._postings: list[tuple[array[int], array[float]]] = []
        """For each term's number, the texts that have it, and how often."""
        self._lengths: array[int] = array("q")

    def add(self, texts: Sequence[str]) -> None:
        """In bulk, since opening a bank adds all of it."""
        first, numbers = len(self._lengths), array("q")
        for found in map(terms, texts):
            numbers.extend(map(self._numbers.__getitem__, found))
            self._lengths.append(len(found))
        if not numbers:
            return
        self._postings += [(array("q"), array("f")) for _ in range(len(self._postings), len(self._numbers))]
        rows = np.repeat(np.arange(first, len(self._lengths)), self._lengths[first:])
        pairs, counts = np.unique(np.asarray(numbers) << 32 | rows, return_counts=True)
        term_of, row_bytes, count_bytes = (
            pairs >> 32,
            (pairs & 0xFFFFFFFF).tobytes(),
            counts.astype("f").tobytes(),
        )
        starts = np.flatnonzero(np.diff(term_of, prepend=-1))
        ends = [*starts[1:].tolist(), len(pairs)]
        for number, start, end in zip(term_of[starts].tolist(), starts.tolist(), ends, strict=True):
            self._postings[number][0].frombytes(row_bytes[8 * start : 8 * end])
            self._postings[number][1].frombytes(count_bytes[4 * start : 4 * end])

    def scores(self, query: str) -> NDArray[np.float64]:
        lengths = np.array(self._lengths)
        scores = np.zeros(len(lengths))
        if not self._postings:
            return scores
        damping = self.K1 * (1 - self.B + self.B * lengths / lengths.mean())
        for term, repeats in Counter(terms(query)).items():
            if term in self._numbers:
                rows, counts = map(np.array, self._postings[self._numbers[term]])
                rarity = math.log(1 + (len(lengths) - len(rows) + 0.5) / (len(rows) + 0.5))
                np.add.at(scores, rows, counts / (counts + damping.take(rows)) * (rarity * repeats))
        return scores


class Indifferent:
    """Everything ties, so the seeded tie-break draws at random."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, texts: Sequence[str]) -> None:
        self._count += len(texts)

    def scores(self, query: str) -> NDArray[np.float64]:
        return np.zeros(self._count)


class Passed:
    """A user's function, which scores all the stored texts each time."""

    def __init__(self, score: Callable[[str, Sequence[str]], Iterable[float]]) -> None:
        self._score = score
        self._texts: tuple[str, ...] = ()

    def add(self, texts: Sequence[str]) -> None:
        self._texts += tuple(texts)

    def scores(self, query: str) -> NDArray[np.float64]:
        returned = self._score(query, self._texts)
        with suppress(TypeError, ValueError):
            scores = np.array(list(returned), dtype=float)
            if scores.shape == (len(self._texts),) and np.isfinite(scores).all():
                return scores
        raise InputError(f"The retriever must return a finite number for each of {len(self._texts)} tasks.")


@cache
def _embedder(name: str) -> Any:
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(name)
    except Exception as error:
        raise InputError(f"Cannot load memory.embedder={name}: {error}. Check the name.") from error


def require_dense(model: str) -> None:
    require("dense", "faiss", "sentence_transformers", purpose="memory.retriever=dense")
    _embedder(model)


_embedding = threading.Lock()


@lru_cache(maxsize=2**16)
def embed(model: str, text: str) -> Any:
    # One at a time: a vector's last bits depend on its batch, and batches differ after a resume.
    with _embedding:
        return _embedder(model).encode([text], normalize_embeddings=True, show_progress_bar=False)[0]


class Dense:
    """Cosine similarity of sentence embeddings, by exact search."""

    def __init__(self, model: str) -> None:
        require_dense(model)
        import faiss

        self._model = model
        self._index = faiss.IndexFlatIP(self._embed("").shape[1])
        self._row_of_text: dict[str, int] = {}
        self._rows: list[int] = []

    def _embed(self, text: str) -> Any:
        return embed(self._model, text)[None]

    def add(self, texts: Sequence[str]) -> None:
        for text in texts:
            if text not in self._row_of_text:
                self._index.add(self._embed(text))
                self._row_of_text[text] = self._index.ntotal - 1
            self._rows.append(self._row_of_text[text])

    def scores(self, query: str) -> NDArray[np.float64]:
        found, rows = self._index.search(self._embed(query), self._index.ntotal)
        by_row = np.empty(self._index.ntotal)
        by_row[rows[0]] = found[0]
        return by_row[self._rows]


def make_retriever(settings: MemorySettings) -> Retriever:
    if settings.retriever == "dense":
        return Dense(settings.embedder)
    return BM25() if settings.retriever == "bm25" else Indifferent()
