"""The order in which the episodes of several runs start."""

from itertools import pairwise
from statistics import fmean

from hypothesis import given
from hypothesis import strategies as st

from jitmem.experiments.timetable import Workload, shifts, starting_order

WORKLOADS = st.lists(
    st.builds(
        Workload,
        st.integers(1, 20),
        st.lists(st.integers(0, 9), min_size=1, max_size=3, unique=True),
        st.frozensets(st.sampled_from("abcde"), max_size=2),
    ),
    min_size=1,
    max_size=6,
)


@given(WORKLOADS)
def test_each_stream_keeps_its_own_order_so_that_none_waits_for_its_later_batch(workloads):
    order = starting_order(workloads, 2)
    for number, workload in enumerate(workloads):
        for seed in workload.seeds:
            positions = [position for *stream, position in order if stream == [number, seed]]
            assert positions == list(range(workload.tasks))


@given(WORKLOADS)
def test_no_shift_loads_more_models_than_it_may(workloads):
    numbers = shifts(workloads, 2)
    for shift in set(numbers):
        members = [workload for workload, number in zip(workloads, numbers, strict=True) if number == shift]
        assert len({engine for workload in members for engine in workload.engines}) <= 2


@given(st.integers(2, 7), st.integers(1, 3), st.integers(1, 7))
def test_equal_runs_start_their_episodes_at_the_same_mean_time(runs, seeds, most_engines):
    order = starting_order(
        [Workload(16, range(seeds), frozenset([run])) for run in range(runs)], most_engines
    )
    means = {fmean(time for time, place in enumerate(order) if place[0] == run) for run in range(runs)}
    assert len(means) == 1


def test_models_that_do_not_fit_together_change_only_between_rounds():
    order = starting_order([Workload(500, [0, 1, 2], frozenset([name])) for name in "abc"], 1)
    assert sum(before[0] != after[0] for before, after in pairwise(order)) == 16
