"""Ranking texts and measuring how alike they are: by embeddings, or with no model by their words."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Generic, TypeVar

import numpy as np

from jitmem.baselines.corpus import Corpus, DenseCorpus, Rows, Vector, WordCorpus
from jitmem.config.settings import RERANKERS
from jitmem.errors import InputError
from jitmem.memory.methods import MethodContext
from jitmem.memory.retrievers import FunctionRetriever, require_dense
from jitmem.support.hashing import derive_seed

T = TypeVar("T")

_SORTED_AT_FIRST, _SPARE_TEXTS = 32, 1024


def _contenders(scores: Vector, count: int) -> Rows:
    """The places of the highest so many scores, and of all that tie with them."""
    if count >= len(scores):
        return np.arange(len(scores))
    return np.flatnonzero(scores >= np.partition(scores, -count)[-count])


def highest(scores: Vector, count: int) -> Rows:
    """The places of the highest so many scores, highest first. Among equals, the earlier comes first."""
    best = _contenders(scores, count)
    return best[np.argsort(-scores[best], kind="stable")[:count]]


class Ranking(Generic[T]):
    """Entries, highest score first, with ties drawn by lot. They are sorted only as far as they are read."""

    def __init__(self, entries: Sequence[T], scores: Vector, seed: int) -> None:
        self._entries, self._scores = entries, scores
        self._lots = np.random.PCG64(seed).random_raw(len(scores))

    def __iter__(self) -> Iterator[T]:
        scores, given = self._scores, 0
        while given < len(scores):
            best = _contenders(scores, max(8 * given, _SORTED_AT_FIRST))
            for place in best[np.lexsort((self._lots[best], -scores[best]))[given:]]:
                yield self._entries[place]
            given = len(best)

    def first(self, count: int, wanted: Callable[[T], bool]) -> list[T]:
        return list(islice(filter(wanted, self), count))


class Similarity:
    """Compares texts as memory.retriever says. Its methods block, and any thread may call them."""

    def __init__(self, context: MethodContext) -> None:
        if not (context.retriever is None or callable(context.retriever)):
            raise InputError(
                f"{context.settings.method} retrieves no trajectories, so its retriever must be a function "
                "from a query and texts to their scores."
            )
        if context.settings.retriever in RERANKERS:
            raise InputError(
                f"{context.settings.method} retrieves no trajectories, so it has none to rerank. "
                "Set memory.retriever to bm25 or dense."
            )
        self._settings, self._seed, self._scorer = context.settings, context.seed, context.retriever
        self.is_dense = context.settings.retriever == "dense"
        if self.is_dense:
            require_dense(context.settings.embedder)
        self._ranked = self.new_corpus()

    def new_corpus(self) -> Corpus:
        return DenseCorpus(self._settings.embedder) if self.is_dense else WordCorpus()

    def cosines(self, query: str, texts: Sequence[str]) -> Vector:
        """For texts that are ranked too. Others are better kept in a corpus of their own."""
        corpus = self._ranked
        return corpus.cosines(query, corpus.rows(texts))

    def closest_first(self, query: str, entries: Sequence[T], texts: Sequence[str]) -> Ranking[T]:
        """The entries, ordered by how close their texts are. Ties are drawn from the seed and the query."""
        return Ranking(entries, self._scores(query, texts), derive_seed(self._seed, query))

    def _scores(self, query: str, texts: Sequence[str]) -> Vector:
        if texts and self._scorer:
            passed = FunctionRetriever(self._scorer)
            passed.add(texts)
            return passed.scores(query)
        if len(self._ranked) > 2 * len(texts) + _SPARE_TEXTS:  # Most of its texts have been deleted.
            self._ranked = self.new_corpus()
        corpus = self._ranked
        if self.is_dense:
            return corpus.cosines(query, corpus.rows(texts))
        if self._settings.retriever == "bm25" and isinstance(corpus, WordCorpus):
            return corpus.bm25(query, corpus.rows(texts)).round(9)
        return np.zeros(len(texts))
