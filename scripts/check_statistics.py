"""Simulate compare's intervals and calibrate's choices, where the truth is known. All is seeded.

python scripts/check_statistics.py [--repeats 2000]

A task's chance of success is a logistic function of its difficulty, of how memory suits it, and of the
seed's order effect. Episodes are drawn independently, which is the noisiest that an executor can be.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import scipy.stats

from jitmem.analysis.statistics import Scores, difference
from jitmem.experiments.calibration.deciding import NONE, Recommendation, Stage, Trial, decide
from jitmem.support.aio import run_sync

WORDS = {NONE: 0} | {f"curated-k{k}-{words}": words + k for k in (1, 3, 5) for words in (40, 150, 300)}
WORDS |= {f"raw-k{k}": 400 * k for k in (1, 3, 5)}


def is_short(words: int) -> bool:
    return 0 < words < 100


def is_long(words: int) -> bool:
    return words > 1000


def is_none(words: int) -> bool:
    return words == 0


def gain_by_length(words: int, *, short: float = 0, medium: float = 0, long: float = 0) -> float:
    """What a briefing of so many words adds to the log-odds of success."""
    if is_none(words):
        return 0
    if is_short(words):
        return short
    return long if is_long(words) else medium


# Each kind of executor: what it gains from a briefing, and the lengths that are then right.
EXECUTORS: dict[str, tuple[Callable[[int], float], Callable[[int], bool]]] = {
    "wants none": (partial(gain_by_length, short=-0.5, medium=-0.5, long=-0.5), is_none),
    "is indifferent": (gain_by_length, is_none),
    "wants a little": (partial(gain_by_length, short=0.8), is_short),
    "gains from any": (partial(gain_by_length, short=0.8, medium=0.8, long=0.8), is_short),
    "wants a lot": (partial(gain_by_length, short=0.3, medium=0.3, long=1.0), is_long),
}


def chance(log_odds: Scores) -> Scores:
    return 1 / (1 + np.exp(-log_odds))


def coverage(
    seeds: int, tasks: int, order_effect: float, repeats: int, base: float = 0.3
) -> tuple[float, float]:
    """The share of intervals that hold the true difference, and their median half-width in points."""
    rng = np.random.default_rng(0)

    def chances(count: int, seeds: int, tasks: int) -> tuple[Scores, Scores]:
        plain = base + rng.normal(0, 1.5, (count, 1, tasks)) + np.zeros((seeds, 1))
        memory = 0.5 + rng.normal(0, 0.5, (count, 1, tasks)) + rng.normal(0, order_effect, (count, seeds, 1))
        return chance(plain + memory), chance(plain)

    truth = float(np.subtract(*chances(1_000_000, 1, 1)).mean())
    ours, baseline = (
        1.0 * (rng.random(chance_of_win.shape) < chance_of_win)
        for chance_of_win in chances(repeats, seeds, tasks)
    )
    intervals = [difference(*pair, seeds_matter=True) for pair in zip(ours, baseline, strict=True)]
    width = np.median([interval.high - interval.low for interval in intervals])
    return float(np.mean([interval.low <= truth <= interval.high for interval in intervals])), 50 * float(
        width
    )


def pooled_coverage(
    curators: int, tasks: int, training_effect: float, repeats: int, *, both_pooled: bool = False
) -> dict[str, float]:
    """For a row that pools training seeds, each evaluated under 3 seeds with an order effect of 0.2.

    The share of intervals that hold the true difference, for ours and for two simpler ones, and our median
    half-width in points. The baseline has no memory, or with `both_pooled` is another recipe's curators.
    """
    rng = np.random.default_rng(0)

    def chances(count: int, curators: int, seeds: int, tasks: int) -> tuple[Scores, Scores]:
        plain = 0.3 + rng.normal(0, 1.5, (count, 1, 1, tasks)) + np.zeros((seeds, 1))

        def with_memory(gain: float) -> Scores:
            suits_task = rng.normal(0, 0.5, (count, 1, 1, tasks)) + rng.normal(
                0, 0.3, (count, curators, 1, tasks)
            )
            order = rng.normal(0, 0.2, (count, 1, seeds, 1)) + rng.normal(0, 0.1, (count, curators, seeds, 1))
            return chance(
                plain + gain + suits_task + order + rng.normal(0, training_effect, (count, curators, 1, 1))
            )

        return with_memory(0.8), with_memory(0.5) if both_pooled else chance(plain)

    truth = float(np.subtract(*chances(500_000, 1, 1, 1)).mean())
    held, widths = Counter[str](), []
    for _ in range(repeats):
        ours, baseline = (1.0 * (rng.random(odds.shape) < odds)[0] for odds in chances(1, curators, 3, tasks))
        sides = ours.mean(0), baseline.mean(0)
        pooled = difference(*sides, seeds_matter=True, curators=[ours.mean(1), baseline.mean(1)])
        as_one_run = difference(*sides, seeds_matter=True)
        seeds_alone = scipy.stats.ttest_1samp(ours.mean((1, 2)) - baseline.mean(), 0).confidence_interval()
        for name, interval in (("ours", pooled), ("as one run", as_one_run), ("SciPy's t", seeds_alone)):
            held[name] += bool(interval.low <= truth <= interval.high)
        widths.append(50 * (pooled.high - pooled.low))
    return {name: count / repeats for name, count in held.items()} | {"half-width": float(np.median(widths))}


def calibrate(
    gain: Callable[[int], float], seed: int, selection: int = 320, fresh: int = 1600
) -> Recommendation:
    rng = np.random.default_rng(seed)

    async def play(names: Sequence[str], stage: Stage, span: range) -> dict[str, Trial]:
        tasks = rng.normal(0, 1.5, len(span))
        sizes = {name: np.full(len(span), float(WORDS[name])) for name in names}
        wins = {name: rng.random(len(span)) < chance(tasks + gain(WORDS[name])) for name in names}
        return {name: Trial(1.0 * wins[name], sizes[name], sizes[name]) for name in names}

    return run_sync(decide(list(WORDS), play, selection, fresh, 0.03))


def choices(executor: str, repeats: int) -> dict[str, float]:
    gain, is_right = EXECUTORS[executor]
    best, tally = max(map(gain, WORDS.values())), Counter[str]()
    for seed in range(repeats):
        found = calibrate(gain, seed)
        words = WORDS[found.choice.name]
        trials = [*found.selection.values(), *found.fresh.values()]
        tally["right"] += is_right(words)
        tally["shown"] += found.shown
        tally["shown_but_loses"] += found.shown and gain(words) < best
        tally["says_memory_helps"] += found.memory == "helps"
        tally["episodes"] += sum(len(trial.scores) for trial in trials)
    return {name: count / repeats for name, count in tally.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=2000)
    repeats = parser.parse_args().repeats
    for seeds, tasks in ((3, 140), (5, 140), (3, 500), (3, 12)):
        for effect in (0, 0.2, 0.5, 1):
            covered, half = coverage(seeds, tasks, effect, repeats)
            print(f"{seeds} seeds, {tasks} tasks, order effect {effect}: {covered:.1%}, ±{half:.1f} points")
    for curators, tasks, both in (
        (2, 140, False),
        (3, 140, False),
        (5, 140, False),
        (3, 500, False),
        (3, 140, True),
    ):
        for effect in (0, 0.2, 0.5, 1):
            found = pooled_coverage(curators, tasks, effect, repeats, both_pooled=both)
            about = (
                f"{curators} training seeds{' on both sides' if both else ''}, {tasks} tasks, effect {effect}"
            )
            half = found.pop("half-width")
            shares = ", ".join(f"{name} {share:.1%}" for name, share in found.items())
            print(f"{about}: {shares}; ours is ±{half:.1f} points")
    for executor in EXECUTORS:
        print(executor, {name: round(value, 3) for name, value in choices(executor, repeats // 5).items()})
