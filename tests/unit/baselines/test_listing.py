"""Fitting a long list into a prompt."""

import random

import pytest

from jitmem.baselines.listing import Listing
from jitmem.models.tokens import TokenLimit
from jitmem.types import Message


def listing(sizes, limit, rendered):
    def messages(count):
        rendered.append(count)
        return (Message("user", "x" * (10 + sum(sizes[:count]))),)

    return Listing(len(sizes), messages, TokenLimit(limit, lambda messages: len(messages[0].content)))


@pytest.mark.parametrize("sizes", [[1, 2], [20, 21, 22], [1] * 50 + [900]])
def test_as_many_items_are_shown_as_fit(sizes):
    rng = random.Random(0)
    for _ in range(100):
        drawn = rng.choices(sizes, k=rng.randrange(300))
        limit = rng.randrange(sum(drawn) + 40)
        fitting = [count for count in range(len(drawn) + 1) if 10 + sum(drawn[:count]) <= limit]
        assert listing(drawn, limit, []).most_that_fit() == max(fitting, default=None)


def test_a_list_that_is_far_too_long_is_rendered_a_few_times_and_never_whole():
    sizes, rendered = random.Random(0).choices(range(20, 60), k=100_000), []
    assert listing(sizes, 32_000, rendered).longest()
    assert sum(rendered) < 5 * 32_000 / 40
