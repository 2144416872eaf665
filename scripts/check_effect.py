"""Simulate the interval of `jitmem bank effect`, looked at daily, where the truth is known. All is seeded.

python scripts/check_effect.py [--runs 1000]

A run counts as wrong if its interval leaves out the truth on any day. The ordinary interval beside it is
Agresti and Caffo's for two proportions, which is made for one look.
"""

import argparse
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from jitmem.analysis.effect.intervals import Flags, Floats, Interval, Trial

Z_95, Z_POWER = NormalDist().inv_cdf(0.975), NormalDist().inv_cdf(0.8)
RECALLS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Case:
    """Some traffic. A pair is a value at the start and at the end."""

    name: str
    days: int = 60
    daily: int = 100
    share: tuple[float, float] = (0.1, 0.1)
    """It changes halfway. The other pairs change steadily."""
    base: tuple[float, float] = (0.5, 0.5)
    effect: tuple[float, float] = (0.05, 0.05)
    graded: bool = False
    lost: float = 0
    """The share of outcomes that never arrive, in both arms."""
    lost_held_out: float = 0
    lost_failures_with_memory: float = 0
    failures_late_by: float = 0
    """Their mean delay, in days."""
    failures_look_like_successes: bool = False
    """Until their delay is over and feedback corrects them. Otherwise they are missing until then."""


NO_EFFECT = (0.0, 0.0)
CASES = [
    Case("half held out", share=(0.5, 0.5)),
    Case("10% held out"),
    Case("2% held out", share=(0.02, 0.02)),
    Case("2% held out, 3% succeed", share=(0.02, 0.02), base=(0.03, 0.03), effect=NO_EFFECT),
    Case("10% held out, 97% succeed", base=(0.97, 0.97), effect=NO_EFFECT),
    Case("2 recalls a day, half held out", daily=2, share=(0.5, 0.5)),
    Case("graded scores", graded=True),
    Case("success drifts from 20% to 80%", base=(0.2, 0.8)),
    Case("the effect grows from 0 to 30 points", effect=(0, 0.3)),
    Case("that drift, and the share goes from 50% to 5%", base=(0.2, 0.8), share=(0.5, 0.05)),
    Case("that growth, and the share goes from 5% to 50%", effect=(0, 0.3), share=(0.05, 0.5)),
]
LATE = Case("failures arrive 3 days late", days=20, daily=50, share=(0.5, 0.5), failures_late_by=3)
INCOMPLETE_CASES = [
    Case("30% of outcomes are missing", lost=0.3),
    Case("half the held-out outcomes are missing", lost_held_out=0.5),
    Case("30% of failures with memory are missing", lost_failures_with_memory=0.3),
    Case("30% of outcomes are missing, and those failures too", lost=0.3, lost_failures_with_memory=0.3),
    LATE,
    replace(LATE, name="feedback corrects failures 3 days late", failures_look_like_successes=True),
]


@dataclass(frozen=True)
class Traffic:
    """Some runs of a case, as runs by recalls."""

    trial: Trial
    outcomes: Floats
    arrival: Floats
    """How many recalls have been made when each outcome arrives."""
    truth: Floats
    """The average effect so far, at each look."""


@dataclass(frozen=True)
class Figures:
    """What one kind of interval did, in each run."""

    ever_wrong: Flags
    last_half_width: Floats
    first_shown: Floats
    """The recalls after which it first lay above zero, or infinity."""


def draw(case: Case, runs: int, random: np.random.Generator) -> Traffic:
    count = case.days * case.daily
    size, order = (runs, count), np.arange(count)
    share = np.where(order < count / 2, *case.share)
    held_out = random.random(size) < share
    effect = np.linspace(*case.effect, count)
    chance = np.linspace(*case.base, count) + effect * ~held_out
    if case.graded:
        outcomes = random.beta(4 * chance, 4 * (1 - chance))
    else:
        outcomes = (random.random(size) < chance).astype(float)

    failed = outcomes == 0
    arrival = order + failed * random.exponential(case.failures_late_by * case.daily, size)
    lost_in_arm = np.where(held_out, case.lost_held_out, failed * case.lost_failures_with_memory)
    outcomes[random.random(size) > (1 - case.lost) * (1 - lost_in_arm)] = np.nan

    looks = np.arange(1, case.days + 1) * case.daily
    weight = np.minimum(share, 1 - share)
    truth = (weight * effect).cumsum() / weight.cumsum()
    return Traffic(Trial(held_out, share, tuple(looks)), outcomes, arrival, truth[looks - 1])


def ours(trial: Trial, outcomes: Floats) -> Interval:
    """The narrowest interval that the command shows."""
    among_known = trial.among_known(outcomes)
    if not np.isnan(outcomes).any():
        return among_known
    uneven = trial.unevenly_missing(outcomes)
    if not uneven.any():
        return among_known
    return Interval(*np.where(uneven, trial.whatever_is_missing(outcomes), among_known))


def ordinary(trial: Trial, outcomes: Floats) -> Interval:
    ends = np.array(trial.looks) - 1
    means, variances = [], []
    for arm in (~trial.held_out, trial.held_out):
        counted = arm & ~np.isnan(outcomes)
        values = np.where(counted, outcomes, 0)
        count = counted.cumsum(-1)[..., ends] + 2
        mean = (values.cumsum(-1)[..., ends] + 1) / count
        means.append(mean)
        variances.append((((values**2).cumsum(-1)[..., ends] + 1) / count - mean**2) / count)
    difference, margin = means[0] - means[1], Z_95 * np.sqrt(sum(variances))
    return Interval(difference - margin, difference + margin)


def watch(case: Case, traffic: Traffic, method) -> Floats:
    """Both ends of the interval, for each run and day."""
    trial = traffic.trial
    if not case.failures_late_by:
        return np.array(method(trial, traffic.outcomes))
    meanwhile = 1.0 if case.failures_look_like_successes else np.nan
    days = []
    for made in trial.looks:
        seen = np.where(traffic.arrival < made, traffic.outcomes, meanwhile)[:, :made]
        days.append(method(Trial(trial.held_out[:, :made], trial.share[:made], (made,)), seen))
    return np.concatenate(days, axis=-1)


def simulate(case: Case, runs: int, method=ours) -> Figures:
    random = np.random.default_rng(list(case.name.encode()))
    at_once = max(1, RECALLS_AT_ONCE // (case.days * case.daily))
    batches = []
    for done in range(0, runs, at_once):
        traffic = draw(case, min(at_once, runs - done), random)
        batches.append(watch(case, traffic, method))
    low, high = np.concatenate(batches, axis=1)
    return Figures(
        ever_wrong=((low > traffic.truth) | (high < traffic.truth)).any(axis=1),
        last_half_width=(high - low)[:, -1] / 2,
        first_shown=np.where(low > 0, traffic.trial.looks, np.inf).min(axis=1),
    )


def print_coverage(cases: list[Case], runs: int, methods: dict) -> None:
    print(f"| traffic | recalls | {' | '.join(methods)} |")
    print("|---" * (2 + len(methods)) + "|")
    for case in cases:
        cells = []
        for method in methods.values():
            figures = simulate(case, runs, method)
            cells.append(f"{figures.ever_wrong.mean():.1%} (±{100 * np.median(figures.last_half_width):.1f})")
        print(f"| {case.name} | {case.days * case.daily:,} | {' | '.join(cells)} |", flush=True)
    print()


def print_traffic_needed(runs: int) -> None:
    print("| effect | held out | half of runs | 80% of runs | one planned look, 80% |")
    print("|---|---|---|---|---|")
    for effect in (0.1, 0.05):
        for share in (0.5, 0.1, 0.02):
            variance = 0.25 / share + (0.25 - effect**2) / (1 - share)
            planned = (Z_95 + Z_POWER) ** 2 * variance / effect**2
            case = Case("traffic needed", share=(share, share), effect=(effect, effect))
            shown = simulate(replace(case, daily=round(2.5 * planned / case.days)), runs).first_shown
            needed = [*np.quantile(shown, [0.5, 0.8], method="higher"), planned]
            cells = " | ".join(f"{round(recalls, -2):,.0f}" for recalls in needed)
            print(f"| {100 * effect:.0f} points | {share:.0%} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000, help="for coverage; traffic takes half as many")
    chosen = parser.parse_args().runs
    print("The share of runs that were ever wrong, and the median half-width on the last day, in points.\n")
    print_coverage(CASES, chosen, {"95% interval": ours, "ordinary interval": ordinary})
    print_coverage(
        INCOMPLETE_CASES,
        chosen,
        {
            "95% interval": ours,
            "whatever is missing": Trial.whatever_is_missing,
            "ordinary interval": ordinary,
        },
    )
    print("The recalls until the interval first lies above zero, where 50% succeed without memory.\n")
    print_traffic_needed(chosen // 2)
