import random

import pytest

from jitmem.memory.reranking.features import CLOSENESS, WORD
from jitmem.memory.reranking.fitting import Comparison, fit_weights
from jitmem.memory.reranking.valued import update_values
from jitmem.memory.silence import read_silence
from jitmem.types import Payload

NAMES = [CLOSENESS, "length", "success", *(f"{WORD}{number}" for number in range(30))]


def comparisons(seed, truth, count=200):
    draws, made = random.Random(seed), []
    for _ in range(count):
        features = {name: draws.gauss(0, 0.3) for name in NAMES}
        reward = sum(weight * features[name] for name, weight in truth.items()) + draws.gauss(0, 0.3)
        made.append(Comparison(features, reward))
    return made


@pytest.mark.parametrize("truth", [{CLOSENESS: -1, "length": 0.5}, {CLOSENESS: 0.4, f"{WORD}7": 1}])
def test_the_weights_behind_noisy_rewards_are_found(truth):
    weights = fit_weights(comparisons(0, truth), {})
    assert {name: weights.get(name, 0) for name in NAMES} == pytest.approx(
        {name: truth.get(name, 0) for name in NAMES}, abs=0.2
    )


def test_where_only_closeness_matters_the_shortlists_order_is_nearly_always_kept():
    fits = [fit_weights(comparisons(seed, {CLOSENESS: 0.3}, count=60), {}) for seed in range(40)]
    assert sum(list(weights) == [CLOSENESS] for weights in fits) >= 36


def test_rewards_that_all_tie_leave_the_starting_weights():
    assert fit_weights([Comparison({"length": 1}, 0)], {"success": 2}) == {"success": 2}


def test_a_running_value_moves_three_tenths_of_the_way_to_the_reward_less_the_mean():
    values = {}
    for keys, reward in ((["a"], 1), (["b"], 0), (["a"], 1)):
        update_values(values, keys, reward)
    assert (values["a"], values["b"]) == (0.15, -0.3)


@pytest.mark.parametrize(
    ("reply", "is_silent"),
    [
        ("No briefing", True),
        (" **no briefing.**\n", True),
        ("No briefing is needed, but look in the fridge.", False),
        ("none", False),
        ("", False),
    ],
)
def test_only_the_whole_phrase_is_silence(reply, is_silent):
    briefing = read_silence(Payload(reply, ("source",)))
    assert briefing == Payload("" if is_silent else reply, ("source",), abstained=is_silent)
