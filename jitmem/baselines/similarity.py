"""Ranking texts and measuring how alike they are: by embeddings, or with no model by their words."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from jitmem.config.settings import RERANKERS
from jitmem.errors import InputError
from jitmem.memory.methods import MethodContext
from jitmem.memory.retrievers import BM25, FunctionRetriever, embed, require_dense, top_k
from jitmem.memory.terms import terms
from jitmem.support.hashing import derive_seed

Matrix = NDArray[np.float64]
T = TypeVar("T")


@lru_cache(maxsize=2**16)
def _unit_words(text: str) -> dict[str, float]:
    counts = Counter(terms(text))
    length = math.hypot(*counts.values())
    return {word: count / length for word, count in counts.items()}


def _word_cosines(left: Sequence[str], right: Sequence[str]) -> Matrix:
    words = dict.fromkeys(word for text in min(left, right, key=len) for word in _unit_words(text))
    column = {word: index for index, word in enumerate(words)}

    def vectors(texts: Sequence[str]) -> Matrix:
        result = np.zeros((len(texts), len(column)))
        for row, text in enumerate(texts):
            for word, weight in _unit_words(text).items():
                if word in column:
                    result[row, column[word]] = weight
        return result

    return vectors(left) @ vectors(right).T


@lru_cache(maxsize=16)
def _index(texts: tuple[str, ...]) -> BM25:
    index = BM25()
    index.add(texts)
    return index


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

    def cosines(self, left: Sequence[str], right: Sequence[str]) -> Matrix:
        """Rounded, so that no threshold or tie depends on a last bit."""
        if not (self.is_dense and left and right):
            return _word_cosines(left, right).round(6)
        name = self._settings.embedder
        rows = np.array([embed(name, text) for text in left], dtype=float)
        columns = np.array([embed(name, text) for text in right], dtype=float)
        cosines: Matrix = (rows @ columns.T).round(6)
        return cosines

    def closest_first(self, query: str, entries: Sequence[T], texts: Sequence[str]) -> list[T]:
        """The entries, ordered by how close their texts are. Ties are drawn from the seed and the query."""
        scores: Matrix = np.zeros(len(texts))
        if texts and self._scorer:
            passed = FunctionRetriever(self._scorer)
            passed.add(texts)
            scores = passed.scores(query)
        elif self.is_dense:
            scores = self.cosines([query], texts)[0]
        elif self._settings.retriever == "bm25":
            scores = _index(tuple(texts)).scores(query).round(9)
        return [entries[index] for index in top_k(scores, len(texts), derive_seed(self._seed, query))]


def components(linked: NDArray[np.bool_]) -> list[list[int]]:
    """The connected components of a graph, given as a matrix. A link in either direction counts."""
    linked, unseen, found = linked | linked.T, np.ones(len(linked), dtype=bool), []
    for start in range(len(linked)):
        if not unseen[start]:
            continue
        component, unseen[start] = [start], False
        for node in component:  # It grows as nodes are reached.
            reached = np.flatnonzero(linked[node] & unseen)
            unseen[reached] = False
            component.extend(reached.tolist())
        found.append(sorted(component))
    return found
