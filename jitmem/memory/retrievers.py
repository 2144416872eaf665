"""Scoring stored task descriptions against a new one."""

import math
import threading
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import count
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from jitmem.config import MemorySettings
from jitmem.errors import InputError
from jitmem.memory.terms import terms
from jitmem.support.building import MODEL_BUILDING
from jitmem.support.extras import require

_TIE = 1e-8


class Retriever(Protocol):
    """Scores the texts that it has been given against a query. Higher is closer."""

    def add(self, texts: Sequence[str]) -> None: ...

    def scores(self, query: str, best: int) -> NDArray[np.float64]:
        """One for each text, in order. Below the `best` highest and their ties, -inf will do."""


def top_k(scores: NDArray[np.float64], k: int, seed: int) -> list[int]:
    """The places of the k highest scores, highest first. Ties are drawn by lot."""
    if k == 0:
        return []
    contenders = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    lots = np.random.PCG64(seed).random_raw(len(contenders))
    return [int(place) for place in contenders[np.lexsort((lots, -scores[contenders]))[:k]]]


class _Segment(NamedTuple):
    """Postings, sorted by term and then by text."""

    terms: NDArray[np.int64]
    rows: NDArray[np.int64]
    counts: NDArray[np.float64]


class BM25:
    """Lucene's formula, which stays positive in any bank. docs/memory.md says why no library serves."""

    K1, B = 1.5, 0.75

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._segments: list[_Segment] = []
        self._lengths: array[int] = array("q")
        self._total_length = 0
        self._dampings: NDArray[np.float64] = np.empty(0)
        """For each text, until another is added."""

    def add(self, texts: Sequence[str]) -> None:
        first, numbers = len(self._lengths), list[int]()
        for found in map(terms, texts):
            numbers += map(self._numbers.__getitem__, found)
            self._lengths.append(len(found))
        self._total_length += len(numbers)
        if not numbers:
            return
        # In place, since opening a large bank spends its time here.
        pairs = np.fromiter(numbers, np.int64, len(numbers))
        del numbers
        pairs <<= 32
        pairs |= np.repeat(np.arange(first, len(self._lengths)), self._lengths[first:])
        pairs.sort()
        starts = np.flatnonzero(np.concatenate(([True], pairs[1:] != pairs[:-1], [True])))
        pairs = pairs[starts[:-1]]
        counts = np.subtract(starts[1:], starts[:-1], dtype=np.float64)
        new = _Segment(pairs >> 32, np.bitwise_and(pairs, 0xFFFFFFFF, out=pairs), counts)
        # Each stays under half the size of the one before, so there are few, and large merges are rare.
        while self._segments and len(self._segments[-1].rows) < max(2 * len(new.rows), 4096):
            both = [np.concatenate(columns) for columns in zip(self._segments.pop(), new, strict=True)]
            order = both[0].argsort(kind="stable")
            new = _Segment(*(column[order] for column in both))
        self._segments.append(new)

    def scores(self, query: str, best: int = 0) -> NDArray[np.float64]:
        scores = np.zeros(len(self))
        self.add_scores(terms(query), scores)
        return scores

    def add_scores(self, query: Iterable[str], scores: NDArray[np.float64]) -> None:
        """Add what these terms give to the score of each text."""
        if not self._segments:
            return
        if len(self._dampings) != len(self):
            lengths = np.array(self._lengths)
            self._dampings = self.K1 * (1 - self.B + self.B * lengths / self._mean_length())
        repeats = Counter(query)
        for term, spans in self._spans(repeats).items():
            weight = repeats[term] * self._rarity(spans)
            for segment, span in zip(self._segments, spans, strict=True):
                if span.stop > span.start:
                    rows, counts = segment.rows[span], segment.counts[span]
                    # In place, since a recall spends its time here.
                    gains = self._dampings.take(rows, mode="clip")
                    gains += counts
                    np.add.at(scores, rows, np.divide(weight * counts, gains, out=gains))

    def own_score(self, query: Sequence[str]) -> float:
        """What a text of just these terms would score against itself."""
        damping = self.K1 * (1 - self.B + self.B * len(query) / (self._mean_length() or 1))
        repeats = Counter(query)
        spans = self._spans(repeats)
        return sum(
            times * self._rarity(spans.get(term, ())) * times / (times + damping)
            for term, times in repeats.items()
        )

    def _spans(self, wanted: Iterable[str]) -> dict[str, list[slice]]:
        """For each of these terms that is known, where its postings are in each segment."""
        known = [term for term in wanted if term in self._numbers]
        numbers = np.array([self._numbers[term] for term in known], np.int64)
        spans: dict[str, list[slice]] = {term: [] for term in known}
        for segment in self._segments:
            starts, stops = segment.terms.searchsorted((numbers, numbers + 1)).tolist()
            for term, start, stop in zip(known, starts, stops, strict=True):
                spans[term].append(slice(start, stop))
        return spans

    def _rarity(self, spans: Iterable[slice]) -> float:
        return self.rarity(sum(span.stop - span.start for span in spans), len(self))

    @staticmethod
    def rarity(having: int, texts: int) -> float:
        """The weight of a term that so many of the texts have."""
        return math.log(1 + (texts - having + 0.5) / (having + 0.5))

    def _mean_length(self) -> float:
        return self._total_length / len(self)

    def __len__(self) -> int:
        return len(self._lengths)


class Indifferent:
    """Everything ties, so the seeded tie-break draws at random."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, texts: Sequence[str]) -> None:
        self._count += len(texts)

    def scores(self, query: str, best: int = 0) -> NDArray[np.float64]:
        return np.zeros(self._count)


class FunctionRetriever:
    """A user's function, which scores all the stored texts each time."""

    def __init__(self, score: Callable[[str, Sequence[str]], Iterable[float]]) -> None:
        self._score = score
        self._texts: tuple[str, ...] = ()

    def add(self, texts: Sequence[str]) -> None:
        self._texts += tuple(texts)

    def scores(self, query: str, best: int = 0) -> NDArray[np.float64]:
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
        with MODEL_BUILDING:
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


def embed_together(model: str, texts: Sequence[str]) -> Any:
    """Several times faster, where the last bits do not matter."""
    with _embedding:
        return _embedder(model).encode(list(texts), normalize_embeddings=True, show_progress_bar=False)


class Dense:
    """Cosine similarity of sentence embeddings, by exact search."""

    def __init__(self, model: str) -> None:
        require_dense(model)
        import faiss

        self._model = model
        self._index = faiss.IndexFlatIP(self._embed("").shape[1])
        self._row_of_text: dict[str, int] = {}
        self._rows = array("q")

    def _embed(self, text: str) -> Any:
        return embed(self._model, text)[None]

    def add(self, texts: Sequence[str]) -> None:
        for text in texts:
            if text not in self._row_of_text:
                self._index.add(self._embed(text))
                self._row_of_text[text] = self._index.ntotal - 1
            self._rows.append(self._row_of_text[text])

    def scores(self, query: str, best: int) -> NDArray[np.float64]:
        vector, total = self._embed(query), self._index.ntotal
        wanted = min(best + 1, total)
        [found], [rows] = self._index.search(vector, wanted)
        # Ask for more while the last one found still ties, or faiss would be breaking the tie.
        while wanted < total and found[best - 1] - found[-1] < _TIE:
            wanted = min(2 * wanted, total)
            [found], [rows] = self._index.search(vector, wanted)
        by_row = np.full(total, -np.inf)
        by_row[rows] = found
        return by_row.take(self._rows)


def make_retriever(settings: MemorySettings) -> Retriever:
    if settings.first_retriever == "dense":
        return Dense(settings.embedder)
    return BM25() if settings.first_retriever == "bm25" else Indifferent()
