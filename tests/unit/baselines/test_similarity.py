"""The incremental indexes give what comparing everything afresh gives."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitmem.baselines.clustering import NearestClusters, ThresholdClusters
from jitmem.baselines.corpus import WordCorpus
from jitmem.baselines.similarity import Ranking, highest
from jitmem.memory.retrievers import BM25, top_k

TEXT = st.lists(st.sampled_from("abcde"), max_size=4).map(" ".join)
DISTINCT_TEXTS = st.lists(TEXT, unique=True, max_size=10)
SCORES = st.lists(st.integers(0, 40), max_size=120).map(lambda scores: np.array(scores, dtype=float))


def cosine(left, right):
    left, right = Counter(left.split()), Counter(right.split())
    lengths = math.hypot(*left.values()) * math.hypot(*right.values())
    return round(sum(left[word] * right[word] for word in left) / (lengths or 1), 6)


def connected(texts, links):
    group = {text: {text} for text in texts}
    for left, right in links:
        joined = group[left] | group[right]
        group |= dict.fromkeys(joined, joined)
    in_order = (tuple(other for other in texts if other in group[text]) for text in texts)
    return list(map(list, dict.fromkeys(in_order)))


@given(st.lists(st.lists(TEXT, max_size=8), max_size=4), TEXT)
def test_a_selection_is_scored_as_if_no_other_text_had_been_seen(selections, query):
    corpus = WordCorpus()
    for texts in selections:
        fresh, rows = BM25(), corpus.rows(texts)
        fresh.add(texts)
        assert corpus.bm25(query, rows).tolist() == fresh.scores(query).tolist()
        assert corpus.cosines(query, rows).tolist() == pytest.approx([cosine(query, text) for text in texts])


@given(SCORES, st.integers(0, 9))
def test_a_ranking_is_that_of_sorting_everything(scores, seed):
    assert list(Ranking(range(len(scores)), scores, seed)) == top_k(scores, len(scores), seed)


@given(SCORES, st.integers(1, 50))
def test_among_equal_scores_the_earlier_is_higher(scores, count):
    assert highest(scores, count).tolist() == np.argsort(-scores, kind="stable")[:count].tolist()


@given(st.lists(DISTINCT_TEXTS, max_size=4), st.sampled_from([0, 0.5, 0.8]))
def test_threshold_clusters_follow_only_the_texts_at_hand(calls, threshold):
    clusters = ThresholdClusters(WordCorpus(), threshold)
    for texts in calls:
        links = [pair for pair in product(texts, texts) if cosine(*pair) >= threshold]
        assert clusters.of(texts) == connected(texts, links)


@given(DISTINCT_TEXTS, DISTINCT_TEXTS)
def test_each_text_joins_its_nearest_as_texts_are_added_or_replaced(growing, others):
    clusters = NearestClusters(WordCorpus())
    for texts in (growing[:1], growing[:4], growing, others):
        links = []
        for text in texts:
            cosines = {other: cosine(text, other) for other in texts if other != text}
            links.append((text, max(cosines, key=cosines.get, default=text)))
        assert clusters.of(texts) == connected(texts, links)
