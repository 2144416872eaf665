"""Forecasts from finished episodes."""

import json
import random
from statistics import fmean

import pytest

from jitmem.config import ModelSettings
from jitmem.costs.amounts import Tokens
from jitmem.costs.evidence import PastRun, forecast


@pytest.mark.parametrize("seen", [5, 10, 40])
def test_the_range_holds_the_mean_of_skewed_episodes_nine_times_in_ten(seen):
    draws, hits = random.Random(seen), 0
    for _ in range(200):
        # Most episodes are short, and some run to the step limit.
        steps = [30 if draws.random() < 0.3 else draws.randint(4, 14) for _ in range(seen + 60)]
        ends = forecast([Tokens(count, 600 * count) for count in steps[:seen]], ModelSettings(), 60)
        hits += ends.low.calls <= fmean(steps[seen:]) <= ends.high.calls
    assert hits >= 180


def test_too_few_episodes_or_one_with_no_counts_give_no_forecast():
    assert forecast([Tokens(1, 10, 1)] * 4, ModelSettings(), 10) is None
    assert forecast([Tokens(1, 10, 1)] * 9 + [None], ModelSettings(), 10) is None


def test_episodes_that_overtook_an_unfinished_one_are_done_but_are_no_evidence(tmp_path):
    row = {"benchmark": "b", "variant": "", "task_id": "t", "task": "t", "opening": "", "payload": ""}
    row |= {"steps": [], "score": 1, "success": True, "usage": {}}
    places = [(0, 1, None), (0, 0, None), (0, 2, "outage"), (0, 3, None), (1, 1, None)]
    lines = [json.dumps(row | {"seed": seed, "position": at, "error": error}) for seed, at, error in places]
    (tmp_path / "episodes.jsonl").write_text("\n".join(lines))
    run = PastRun(tmp_path)
    assert len(run.episodes) == 4
    assert [(episode.seed, episode.position) for episode in run.fair_sample] == [(0, 0), (0, 1)]
