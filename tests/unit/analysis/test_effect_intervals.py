"""The interval of `jitmem bank effect` holds however often one looks."""

import runpy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import logsumexp

from jitmem.analysis.effect.intervals import Trial
from tests.support.helpers import ROOT

check = SimpleNamespace(**runpy.run_path(ROOT / "scripts/check_effect.py"))
CASES = {case.name: case for case in check.CASES + check.INCOMPLETE_CASES}
BREAKS_THE_ASSUMPTION = "30% of outcomes are missing, and those failures too"


def shorter(name):
    return replace(CASES[name], days=20, daily=min(CASES[name].daily, 30))


@pytest.mark.parametrize("name", [name for name in CASES if name != BREAKS_THE_ASSUMPTION])
def test_daily_looks_rarely_ever_miss_the_truth(name):
    assert check.simulate(shorter(name), 200).ever_wrong.mean() <= 0.05


def test_an_ordinary_interval_fails_the_same_check():
    assert check.simulate(shorter("half held out"), 200, check.ordinary).ever_wrong.mean() > 0.15


def test_the_widest_interval_holds_where_the_missing_outcomes_mislead():
    case = replace(
        CASES[BREAKS_THE_ASSUMPTION], days=20, share=(0.5, 0.5), lost=0, lost_failures_with_memory=0.6
    )
    assert check.simulate(case, 50, Trial.among_known).ever_wrong.mean() > 0.9
    assert not check.simulate(case, 50, Trial.whatever_is_missing).ever_wrong.any()


@pytest.mark.parametrize("name", ["half held out", "10% held out", "graded scores"])
def test_it_is_less_than_twice_as_wide_as_an_interval_for_one_look(name):
    ours, ordinary = (check.simulate(CASES[name], 10, method) for method in (check.ours, check.ordinary))
    assert np.median(ours.last_half_width / ordinary.last_half_width) < 1.85


def test_the_low_end_is_where_the_published_wealth_reaches_40():
    """Row by row, and in the form of the author's code, microsoft/csrobust."""
    random = np.random.default_rng(0)
    share = np.repeat([0.5, 0.1, 0.8], 100)
    held_out, outcomes = random.random(300) < share, random.random(300)
    outcomes[::7] = np.nan
    earlier = {False: [], True: []}
    total, weights, errors = 0, 0, []
    for chance, held, outcome in zip(share, held_out.tolist(), outcomes, strict=True):
        if np.isnan(outcome):
            continue
        both = earlier[False] + earlier[True]
        overall = (sum(both) + 0.5) / (len(both) + 1)
        guess = {arm: (sum(seen) + 5 * overall) / (len(seen) + 5) for arm, seen in earlier.items()}
        error = (outcome - guess[held]) / (-chance if held else 1 - chance)
        weight = min(chance, 1 - chance)
        total += weight * (guess[False] - guess[True] + error)
        weights += weight
        errors.append(weight * error)
        earlier[held].append(outcome)

    bets = 0.9 / 1.6 ** np.arange(16)
    scaled = np.outer(bets, errors)

    def log_wealth_over_40(effect):
        each = bets * (total - weights * effect) - (scaled - np.log1p(scaled)).sum(axis=1)
        return logsumexp(each, b=bets**0.5 / (bets**0.5).sum()) - np.log(40)

    low, _ = Trial(held_out, share, (300,)).among_known(outcomes)
    assert low[0] == pytest.approx(brentq(log_wealth_over_40, -1, 1), abs=1e-9)


def test_swapping_the_arms_mirrors_the_interval():
    random = np.random.default_rng(1)
    share = np.full(400, 0.2)
    held_out, outcomes = random.random(400) < share, random.random(400)
    low, high = Trial(held_out, share, (400,)).among_known(outcomes)
    mirrored = Trial(~held_out, 1 - share, (400,)).among_known(outcomes)
    assert np.ravel(mirrored) == pytest.approx([-high[0], -low[0]])


def test_a_look_along_the_way_is_what_the_command_would_have_shown_then():
    random = np.random.default_rng(2)
    share = np.full(400, 0.3)
    held_out, outcomes = random.random(400) < share, random.random(400)
    along_the_way = np.array(Trial(held_out, share, (50, 150, 400)).among_known(outcomes))[:, 1]
    then = Trial(held_out[:150], share[:150], (150,)).among_known(outcomes[:150])
    assert along_the_way == pytest.approx(np.ravel(then))


@pytest.mark.filterwarnings("error")
def test_with_no_outcome_anything_is_possible():
    trial = Trial(np.array([True, False]), np.full(2, 0.5), (2,))
    assert np.ravel(trial.among_known(np.full(2, np.nan))).tolist() == [-1, 1]
