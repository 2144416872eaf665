"""Clusters of texts. Both kinds need every pair compared, so that is done once, and remembered."""

import threading
from collections.abc import Sequence

import numpy as np

from jitmem.baselines.corpus import Corpus, Rows


class _Groups:
    """Texts that are joined into groups, by their places: a union-find."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts, self._parents = texts, list(range(len(texts)))

    def _root(self, place: int) -> int:
        parents = self._parents
        while parents[place] != place:
            parents[place] = parents[parents[place]]
            place = parents[place]
        return place

    def join(self, place: int, other: int) -> None:
        self._parents[self._root(place)] = self._root(other)

    def all(self) -> list[list[str]]:
        """The texts keep their order, and the groups are in the order of their first texts."""
        groups: dict[int, list[str]] = {}
        for place, text in enumerate(self._texts):
            groups.setdefault(self._root(place), []).append(text)
        return list(groups.values())


class ThresholdClusters:
    """Two texts are in one cluster if a chain leads from one to the other, with each link so similar."""

    def __init__(self, corpus: Corpus, threshold: float) -> None:
        self._corpus, self._threshold = corpus, threshold
        self._links: list[Rows] = []
        """For each row of the corpus, the earlier rows that it is linked to."""
        self._lock = threading.Lock()

    def of(self, texts: Sequence[str]) -> list[list[str]]:
        """The clusters of these distinct texts. A text from an earlier call is no link, unless it is here."""
        with self._lock:
            rows = self._corpus.rows(texts)
            places = np.full(len(self._corpus), -1)
            places[rows] = np.arange(len(rows))
            for row in range(len(self._links), len(places)):
                cosines = self._corpus.cosines(self._corpus.texts[row], np.arange(row))
                self._links.append(np.flatnonzero(cosines >= self._threshold))
        return self._connected(texts, places)

    def _connected(self, texts: Sequence[str], places: Rows) -> list[list[str]]:
        groups, parts = _Groups(texts), places.copy()
        # Nearly every pair may be linked. So a row takes on the part of one that it is joined to, and the
        # links of a later row come down to a few parts.
        for row in np.flatnonzero(places >= 0).tolist():
            if len(self._links[row]):
                linked = parts[self._links[row]]
                for part in np.unique(linked[linked >= 0]).tolist()[::-1]:
                    groups.join(int(places[row]), part)
                    parts[row] = part
        return groups.all()


class NearestClusters:
    """FINCH's first partition: each text joins its nearest, which is the first among equals."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._texts: list[str] = []
        self._nearest: Rows = np.empty(0, dtype=np.intp)
        self._cosines = np.empty(0)
        """For each of the texts: the place of its nearest, and the cosine with that."""
        self._lock = threading.Lock()

    def of(self, texts: Sequence[str]) -> list[list[str]]:
        """The clusters of these distinct texts. It is quick if they begin with those of the last call."""
        with self._lock:
            known = len(self._texts) if list(texts[: len(self._texts)]) == self._texts else 0
            rows = self._corpus.rows(texts)
            nearest, best = np.arange(len(texts)), np.full(len(texts), -np.inf)
            nearest[:known], best[:known] = self._nearest[:known], self._cosines[:known]
            for place in range(max(known, 1), len(texts)):
                cosines = self._corpus.cosines(texts[place], rows[:place])
                closer = np.flatnonzero(cosines > best[:place])
                nearest[closer], best[closer] = place, cosines[closer]
                nearest[place], best[place] = cosines.argmax(), cosines.max()
            self._texts, self._nearest, self._cosines = list(texts), nearest, best
        groups = _Groups(texts)
        for place, other in enumerate(nearest.tolist()):
            groups.join(place, other)
        return groups.all()
