"""The intervals, against SciPy and against simulations in which the truth is known."""

import numpy as np
import pytest
import scipy.stats

from jitmem.analysis.statistics import difference, level_of, student_t, won_and_lost
from tests.support.simulation import simulation


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 11, 139, 1600])
def test_t_quantiles_match_scipy(freedom):
    for level in (0.8, 0.95, 0.998):
        assert student_t(level, freedom) == pytest.approx(scipy.stats.t.ppf((1 + level) / 2, freedom))


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "tasks"), [(3, 140), (4, 50), (3, 500)])
@pytest.mark.parametrize("order_effect", [0, 0.25, 0.6])
def test_the_interval_covers_the_true_difference(seeds, tasks, order_effect):
    assert simulation.coverage(seeds, tasks, order_effect, 1000)[0] >= 0.93


def test_the_interval_is_narrow_enough_to_be_of_use():
    assert simulation.coverage(5, 140, 0, 300)[1] < 7


def test_an_order_effect_that_tasks_alone_would_miss_widens_it():
    ours = np.array([[1.0] * 60 + [0.0] * 40, [0.0] * 100, [0.0] * 40 + [1.0] * 60])
    baseline = np.zeros((3, 100))
    assert difference(ours, baseline, seeds_matter=False).low > 0.3
    assert difference(ours, baseline, seeds_matter=True).low < 0
    assert difference(ours, baseline[:1], seeds_matter=True, same_seeds=False).low < 0


def test_a_few_ties_are_not_certainty():
    assert difference(np.ones((3, 6)), np.ones((3, 6)), seeds_matter=True).high > 0.4


def test_one_task_gives_the_widest_interval():
    lone = difference(np.ones((1, 1)), np.zeros((1, 1)), seeds_matter=True)
    assert (lone.low, lone.high) == (-1, 1)


def test_tasks_won_and_lost_are_averaged_over_seeds():
    ours, baseline = np.array([[1, 1, 0, 1], [1, 0, 0, 0]]), np.array([[0, 1, 1, 0], [0, 0, 0, 0]])
    assert won_and_lost(ours, baseline, same_seeds=True) == (1.5, 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("both_pooled", [False, True])
def test_a_pooled_interval_covers_where_one_that_ignores_training_seeds_does_not(both_pooled):
    found = simulation.pooled_coverage(3, 140, 1, 200, both_pooled=both_pooled)
    assert found["ours"] >= 0.92
    assert found["as one run"] < 0.8


def test_where_only_training_seeds_vary_the_pooled_interval_is_scipys():
    means = np.array([0.50, 0.56, 0.59])
    curators = means[:, None] + np.zeros(5000)
    found = level_of(curators.mean(0, keepdims=True), seeds_matter=False, curators=curators)
    expected = scipy.stats.ttest_1samp(means, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high), abs=1e-5)
