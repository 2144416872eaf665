"""The advantages of a group with a forced silence, against the exact gradient of the expected reward."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitmem.train.silence import advantages_with_silence

SAMPLED = 3
THREE_NUMBERS = st.lists(st.floats(-3, 3), min_size=3, max_size=3).map(np.array)


def expected_gradient(logits, rewards, floor):
    """Over every group that a policy of three replies can sample. Reply 0 is silence."""
    chances = np.exp(logits) / np.exp(logits).sum()
    total = np.zeros(3)
    for sampled in product(range(3), repeat=SAMPLED):
        group = [0, *sampled]
        advantages = advantages_with_silence([[reply] for reply in group], rewards[group], chances[0], floor)
        total += chances[list(sampled)].prod() * (advantages @ (np.eye(3)[group] - chances))
    return total, (SAMPLED - 1) * chances * (rewards - chances @ rewards)


@given(THREE_NUMBERS, THREE_NUMBERS)
def test_with_no_floor_the_gradient_is_unbiased(logits, rewards):
    estimated, exact = expected_gradient(logits, rewards, floor=0)
    np.testing.assert_allclose(estimated, exact, atol=1e-9)


@given(st.floats(-0.5, 2.5), THREE_NUMBERS)
def test_the_floor_changes_nothing_while_silence_is_neither_rare_nor_nearly_certain(logit, rewards):
    estimated, exact = expected_gradient(np.array([logit, 0, 0]), rewards, floor=0.2)
    np.testing.assert_allclose(estimated, exact, atol=1e-9)


def test_the_floor_lifts_a_very_rare_silence_only_where_it_does_better():
    rare = np.array([-20.0, 0, 0])
    assert expected_gradient(rare, np.array([1.0, 0, 0]), floor=0.2)[0][0] == pytest.approx(0.4)
    assert expected_gradient(rare, np.array([0.0, 1, 1]), floor=0.2)[0][0] == pytest.approx(0, abs=1e-6)


def test_a_nearly_certain_silence_is_pushed_no_further_but_can_still_lose_ground():
    sure = np.array([4.0, 0, 0])
    assert expected_gradient(sure, np.array([1.0, 0, 0]), floor=0.2)[0][0] == 0
    assert expected_gradient(sure, np.array([0.0, 1, 1]), floor=0.2)[0][0] < 0


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [([None, 1, 0, None], [0, 0.5, -0.5, 0]), ([1, 0, None, None], [0, 0, 0, 0]), ([0.1] * 4, [0] * 4)],
)
def test_errors_and_ties_teach_nothing(rewards, expected):
    assert advantages_with_silence([[0], [0], [1], [2]], rewards, 0.5, 0.2) == expected
