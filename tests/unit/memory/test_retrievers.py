"""BM25, held against the bm25s library."""

import random

import bm25s
import pytest

from jitmem.memory.retrievers import BM25
from jitmem.memory.terms import terms


def test_bm25_matches_bm25s_and_grows_without_a_rebuild():
    rng = random.Random(0)
    texts = [" ".join(rng.choices("abcdefghij", k=rng.randint(1, 9))) for _ in range(4000)]
    ours, theirs = BM25(), bm25s.BM25(k1=1.5, b=0.75, method="lucene")
    for text in texts:
        ours.add([text])
    theirs.index([terms(text) for text in texts], show_progress=False)
    for query in texts[:20]:
        assert ours.scores(query) == pytest.approx(theirs.get_scores(terms(query)), rel=1e-5)


def test_bm25_scores_stay_positive_in_a_bank_of_two():
    index = BM25()
    index.add(["Put a pen away", "put a mug away"])
    pen, mug = index.scores("put the PEN")
    assert pen > mug > 0
