"""Indexes that read each text once, and then compare a query with any selection of their texts in numpy."""

import math
import threading
from abc import ABC, abstractmethod
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from jitmem.memory.retrievers import BM25, embed
from jitmem.memory.terms import terms

Vector = NDArray[np.float64]
Rows = NDArray[np.intp]


class Corpus(ABC):
    """Distinct texts, each with a row that never changes. Any thread may call it."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._rows: dict[str, int] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.texts)

    def rows(self, texts: Sequence[str]) -> Rows:
        """The row of each text. Those that are new are added."""
        with self._lock:
            rows = np.fromiter(map(self._rows.get, texts, [-1] * len(texts)), np.intp, len(texts))
            for place in np.flatnonzero(rows < 0).tolist():
                text = texts[place]
                if text not in self._rows:
                    self._add(text)
                    self._rows[text] = len(self.texts)
                    self.texts.append(text)
                rows[place] = self._rows[text]
            return rows

    def cosines(self, query: str, rows: Rows) -> Vector:
        """Rounded, so that no threshold or tie depends on a last bit."""
        if not len(rows):
            return np.zeros(0)
        with self._lock:
            return self._cosines(query).take(rows).round(6)

    @abstractmethod
    def _add(self, text: str) -> None: ...

    @abstractmethod
    def _cosines(self, query: str) -> Vector:
        """With every row."""


class _Postings:
    """The rows that have a word, with its count in each, and its share of that text's unit vector."""

    def __init__(self) -> None:
        self.rows: array[int] = array("q")
        self.counts: array[int] = array("q")
        self.weights: array[float] = array("d")


class WordCorpus(Corpus):
    """Compares texts by their word counts."""

    def __init__(self) -> None:
        super().__init__()
        self._postings: dict[str, _Postings] = defaultdict(_Postings)
        self._lengths: array[int] = array("q")

    def _add(self, text: str) -> None:
        counts, row = Counter(terms(text)), len(self)
        norm = math.hypot(*counts.values())
        self._lengths.append(counts.total())
        for word, count in counts.items():
            postings = self._postings[word]
            postings.rows.append(row)
            postings.counts.append(count)
            postings.weights.append(count / norm)

    def _cosines(self, query: str) -> Vector:
        counts, cosines = Counter(terms(query)), np.zeros(len(self))
        norm = math.hypot(*counts.values())
        for word, count in counts.items():
            if postings := self._postings.get(word):
                np.add.at(cosines, np.array(postings.rows), count / norm * np.array(postings.weights))
        return cosines

    def bm25(self, query: str, rows: Rows) -> Vector:
        """What a BM25 index of just these rows would score. That one cannot forget a text, and rivals do."""
        with self._lock:
            copies, lengths = np.bincount(rows, minlength=len(self)), np.array(self._lengths)
            scores, total_length = np.zeros(len(self)), int(copies @ lengths)
            if not total_length:
                return scores.take(rows)
            dampings = BM25.K1 * (1 - BM25.B + BM25.B * lengths / (total_length / len(rows)))
            for word, repeats in Counter(terms(query)).items():
                if postings := self._postings.get(word):
                    found, counts = np.array(postings.rows), np.array(postings.counts)
                    weight = repeats * BM25.rarity(int(copies.take(found).sum()), len(rows))
                    np.add.at(scores, found, weight * counts / (counts + dampings.take(found)))
            return scores.take(rows)


class DenseCorpus(Corpus):
    """Compares texts by their embeddings."""

    def __init__(self, embedder: str) -> None:
        super().__init__()
        self._embedder = embedder
        self._vectors: Vector = np.empty((0, 0))

    def _add(self, text: str) -> None:
        vector, row = embed(self._embedder, text), len(self)
        if row == len(self._vectors):
            self._vectors = np.resize(self._vectors, (2 * row + 1, len(vector)))
        self._vectors[row] = vector

    def _cosines(self, query: str) -> Vector:
        cosines: Vector = self._vectors[: len(self)] @ np.array(embed(self._embedder, query), dtype=float)
        return cosines
