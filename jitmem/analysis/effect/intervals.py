"""95% intervals for the difference between the arms, which hold at every look at once.

Each recall gives a surprise: its outcome less a guess made from earlier recalls, over the chance of its arm.
The surprise's expectation is the true effect less the guessed one. As 1 + x <= exp(x), for any fixed bet

    product of (1 + bet * surprise) / exp(bet * sum of (true effect - guessed effect))

is a nonnegative supermartingale, and so is an average over bets. By Ville's inequality it ever reaches 40
with a chance of at most 2.5%. The effects that would take it so high lie below the interval. This is
Mineiro's sequence for a changing mean (arXiv:2210.11133), on doubly robust estimates of each recall's effect.

In every array the last axis is the recalls, oldest first. Axes before it are independent simulated runs.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_RISK_AT_EACH_END = 0.025
# Large bets pay after few outcomes, and small ones after many. They must not be fitted to the data.
_BETS = 0.9 / 1.6 ** np.arange(16)
_LOG_STAKES = np.log(np.sqrt(_BETS) / np.sqrt(_BETS).sum())
# An arm's guess starts from both arms' mean, which counts as this many outcomes.
_BORROWED_OUTCOMES = 5


class Interval(NamedTuple):
    """The ends of an interval, at each look."""

    low: Floats
    high: Floats


@dataclass(frozen=True)
class Trial:
    """How recalls were split between the arms. Its methods take outcomes from 0 to 1, NaN where missing."""

    held_out: Flags
    share: Floats
    """The chance that each recall had of being held out."""
    looks: tuple[int, ...]
    """The numbers of recalls, rising and ending with all of them, after which to give an interval."""

    @cached_property
    def _weight(self) -> Floats:
        """A recall's part in the average effect. It keeps surprises within 1, however the share changes."""
        return np.minimum(self.share, 1 - self.share)

    @cached_property
    def weight_in_arm(self) -> Floats:
        """With these, both arms' means are over the same mix of periods, even if the share was changed."""
        weight_in_arm: Floats = self._weight / np.where(self.held_out, self.share, 1 - self.share)
        return weight_in_arm

    def among_known(self, outcomes: Floats) -> Interval:
        """For the recalls that have an outcome. It assumes that the arm does not affect which those are."""
        return self._ends(outcomes, outcomes)

    def whatever_is_missing(self, outcomes: Floats) -> Interval:
        """For all recalls. Each end takes the missing outcomes to be as bad for it as they can be."""
        missing = np.isnan(outcomes)
        return self._ends(
            np.where(missing, self.held_out, outcomes), np.where(missing, ~self.held_out, outcomes)
        )

    def unevenly_missing(self, outcomes: Floats) -> Flags:
        """Whether one arm misses more outcomes than the other, beyond chance."""
        low, high = self.among_known(np.isnan(outcomes).astype(float))
        return (low > 0) | (high < 0)

    def _ends(self, for_low: Floats, for_high: Floats) -> Interval:
        return Interval(self._low_end(for_low), -self._low_end(1 - for_high))

    def _low_end(self, outcomes: Floats) -> Floats:
        known = ~np.isnan(outcomes)
        outcomes = np.nan_to_num(outcomes)
        overall = _earlier_mean(outcomes, known, 0.5, 1)
        with_memory = _earlier_mean(outcomes, known & ~self.held_out, overall, _BORROWED_OUTCOMES)
        without = _earlier_mean(outcomes, known & self.held_out, overall, _BORROWED_OUTCOMES)

        surprise = np.where(self.held_out, without - outcomes, outcomes - with_memory)
        surprise *= known * self.weight_in_arm
        log_wealth = np.stack([self._totals(np.log1p(bet * surprise)) for bet in _BETS], axis=-1)

        weight = known * self._weight
        total = self._totals(weight * (with_memory - without)) + _least_excess(log_wealth)
        with np.errstate(divide="ignore"):  # With no outcome yet the total is negative, and the end is -1.
            return np.clip(total / self._totals(weight), -1, 1)

    def _totals(self, values: Floats) -> Floats:
        """The sum up to each look."""
        return np.add.reduceat(values, (0, *self.looks[:-1]), axis=-1).cumsum(axis=-1)


def _earlier_mean(outcomes: Floats, counted: Flags, start: Floats | float, start_counts_as: int) -> Floats:
    """For each recall, the mean of the counted outcomes before it. Its own must play no part."""
    values = outcomes * counted
    total, count = values.cumsum(axis=-1) - values, counted.cumsum(axis=-1) - counted
    mean: Floats = (total + start * start_counts_as) / (count + start_counts_as)
    return mean


def _least_excess(log_wealth: Floats) -> Floats:
    """The least sum of (true effect - guessed effect) that the bets on the last axis leave standing.

    The log of their average is convex and falling in that sum. So Newton's method, started from what the best
    bet rules out alone, rises to the answer and never passes it.
    """
    log_wealth = log_wealth + _LOG_STAKES + np.log(_RISK_AT_EACH_END)
    excess: Floats = (log_wealth / _BETS).max(axis=-1)
    for _ in range(8):
        parts = np.exp(log_wealth - _BETS * excess[..., None])
        whole = parts.sum(axis=-1)
        excess = excess + np.log(whole) * whole / (parts @ _BETS)
    return excess
