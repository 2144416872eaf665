import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jitmem.config import TrainSettings
from jitmem.train.batches import last_to_begin
from jitmem.train.choosing import predict_spreads


@given(st.integers(0, 8), st.integers(1, 30), st.sets(st.integers(1, 29), max_size=3))
def test_each_step_begins_as_early_as_its_lag_and_its_bank_allow(lag, steps, refreshes):
    refreshes = [step for step in refreshes if step < steps]
    settings = TrainSettings(lag=lag, steps=steps, refresh_bank_at=refreshes)
    horizons = [last_to_begin(settings, updates) for updates in range(steps)]
    assert max(horizons) == steps - 1
    for step in range(steps):
        begins_at = next(updates for updates, last in enumerate(horizons) if last >= step)
        assert begins_at == max(0, step - lag, *(refresh for refresh in refreshes if refresh <= step))


def test_a_kind_that_taught_lately_leads_and_an_unknown_one_beats_one_that_ties():
    played = [{"once": 1.0}] * 20 + [{"once": 1.0}, {"lately": 1.0}, {"never": 1.0}] * 10
    spreads = np.array([0.5] * 20 + [0, 0.5, 0] * 10)
    offered = [{"lately": 1.0}, {"unknown": 1.0}, {"once": 1.0}, {"never": 1.0}]
    lately, unknown, once, never = predict_spreads(played, spreads, np.arange(50.0, 0, -1), offered)
    assert lately > unknown > once
    assert unknown > never
