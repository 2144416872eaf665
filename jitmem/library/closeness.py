"""How close stored tasks are to a new one, on a scale that means the same for every tenant."""

import math
from array import array
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from jitmem.config import MemorySettings
from jitmem.errors import BankUnavailable, InputError
from jitmem.memory.bank import Bank
from jitmem.memory.methods import Scorer
from jitmem.memory.retrievers import BM25, FunctionRetriever, Indifferent, Retriever, embed, embed_together
from jitmem.memory.storage.headings import DatedHeading
from jitmem.memory.terms import terms
from jitmem.support.terminal import log

_FUNCTION_WORDS = frozenset(
    """a about am an and any are as at be been but by can could d did do does for from had has have he her his
    how i if in into is it its ll m me my of on or our please re s she should so some t that the their them
    then there these they this those to us ve was we were what when where which who why will with would you
    your
    """.split()  # noqa: SIM905
)
_SAVED_AT_ONCE = 512


class Closeness(Protocol):
    """Scores the tasks that it has been given against a new one."""

    @property
    def floor(self) -> float:
        """Below this, two tasks have nothing in common."""

    def add(self, headings: Sequence[DatedHeading]) -> None: ...

    def scores(self, task: str) -> NDArray[np.float64]:
        """A new array, with one for each task in order."""


class ByWords:
    """BM25, divided by what the task would score against itself. So the same words give 1."""

    floor = 1e-9

    def __init__(self) -> None:
        self._bm25 = BM25()

    def add(self, headings: Sequence[DatedHeading]) -> None:
        self._bm25.add([heading.description for heading in headings])

    def scores(self, task: str) -> NDArray[np.float64]:
        words, scores = terms(task), np.zeros(len(self._bm25))
        slight = [word for word in words if word in _FUNCTION_WORDS]
        telling = [word for word in words if word not in _FUNCTION_WORDS]
        self._bm25.add_scores(telling or slight, scores)
        if telling and slight:
            # These help to rank, but "the" alone is not something in common.
            is_related = scores > 0
            self._bm25.add_scores(slight, scores)
            scores *= is_related
        scores /= self._bm25.own_score(words) or 1
        return scores


class ByMeaning:
    """The cosine of sentence embeddings, which the bank keeps."""

    floor = 0.3
    """With the default embedder, 95% of the pairs of Banking77's requests that share an intent reach this."""

    def __init__(self, bank: Bank, namespace: str, model: str) -> None:
        self._bank, self._namespace, self._model = bank, namespace, model
        self._vectors = array("f")
        self._width = len(embed(model, ""))
        self._is_saving = True

    def add(self, headings: Sequence[DatedHeading]) -> None:
        vectors = self._bank.embeddings.load(self._model, [heading.position for heading in headings])
        size = self._width * self._vectors.itemsize
        lacking = [heading for heading in headings if len(vectors.get(heading.position, b"")) != size]
        for start in range(0, len(lacking), _SAVED_AT_ONCE):
            vectors |= self._compute(lacking[start : start + _SAVED_AT_ONCE])
        self._vectors.frombytes(b"".join(vectors[heading.position] for heading in headings))

    def _compute(self, headings: Sequence[DatedHeading]) -> dict[int, bytes]:
        tasks = list(dict.fromkeys(heading.description for heading in headings))
        by_task = dict(zip(tasks, embed_together(self._model, tasks).astype(np.float32), strict=True))
        vectors = {heading.position: by_task[heading.description].tobytes() for heading in headings}
        try:
            if self._is_saving:
                self._bank.embeddings.save(self._model, self._namespace, vectors)
        except InputError as error:  # A bank that can only be read still serves.
            self._is_saving = isinstance(error, BankUnavailable)
            log.warning("Embeddings are not saved, and will be computed again at the next start. %s", error)
        return vectors

    def scores(self, task: str) -> NDArray[np.float64]:
        vectors = np.frombuffer(self._vectors, np.float32).reshape(-1, self._width)
        # Rounded, since a vector's last bits depend on the batch that it was computed in.
        cosines: NDArray[np.float64] = (vectors @ embed(self._model, task)).astype(np.float64).round(5)
        return cosines


class OnItsOwnScale:
    """A retriever whose scores say nothing of how much two tasks have in common."""

    floor = -math.inf

    def __init__(self, retriever: Retriever) -> None:
        self._retriever = retriever

    def add(self, headings: Sequence[DatedHeading]) -> None:
        self._retriever.add([heading.description for heading in headings])

    def scores(self, task: str) -> NDArray[np.float64]:
        return self._retriever.scores(task, 0)


def make_closeness(bank: Bank, settings: MemorySettings, scorer: Scorer | None, namespace: str) -> Closeness:
    if scorer is not None:
        return OnItsOwnScale(FunctionRetriever(scorer))
    if settings.first_retriever == "dense":
        return ByMeaning(bank, namespace, settings.embedder)
    return ByWords() if settings.first_retriever == "bm25" else OnItsOwnScale(Indifferent())
