"""The decision: a race on some tasks, then a test of three finalists on fresh ones."""

import math
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from jitmem.analysis.statistics import Estimate, Scores, difference

Stage = Literal["selection", "fresh"]
Benefit = Literal["helps", "does not help", "unknown"]
NONE = "none"

_FINALISTS = 3
MOST_ON_FRESH_TASKS = _FINALISTS + 1
"""No memory may play beside the finalists, as the control."""
_ROUNDS = 4
_FEWEST_IN_A_ROUND = 20
_CLEAR, _PLAUSIBLE, _EARLY, _FINAL = 0.99, 0.8, 0.998, 0.95
"""Two-sided levels. Looks before the last are strict, so that they hardly add to its error rate."""


@dataclass(frozen=True)
class Trial:
    """One setting on some tasks, with a value for each task."""

    scores: Scores
    costs: Scores
    words: Scores
    """The briefing's length, which orders settings that cost the same."""

    def __add__(self, other: "Trial") -> "Trial":
        return Trial(
            np.append(self.scores, other.scores),
            np.append(self.costs, other.costs),
            np.append(self.words, other.words),
        )

    def cost(self, tasks: int) -> tuple[float, float]:
        return float(self.costs[:tasks].mean()), float(self.words[:tasks].mean())


Play = Callable[[Sequence[str], Stage, range], Awaitable[Mapping[str, Trial]]]


@dataclass(frozen=True)
class Loss:
    """A finalist on the fresh tasks, against the one that it could lose most to."""

    name: str
    rival: str
    gap: Estimate
    tasks_needed: int | None
    """Roughly how many fresh tasks would show it to be under the margin, if the observed loss held."""


@dataclass(frozen=True)
class Recommendation:
    """The setting that a calibration chose, and the trials behind the choice."""

    choice: Loss
    shown: bool
    """Whether that loss was shown to be under the margin. If not, the choice is a guess."""
    memory: Benefit
    undecided: Sequence[Loss]
    """Cheaper finalists that were shown neither to be within the margin nor outside it."""
    selection: Mapping[str, Trial]
    fresh: Mapping[str, Trial]


def rounds(tasks: int) -> Iterator[range]:
    """Each round doubles the tasks so far."""
    halves = (tasks >> times for times in range(_ROUNDS - 1, 0, -1))
    ends = [*(end for end in halves if end >= _FEWEST_IN_A_ROUND), tasks]
    yield from map(range, [0, *ends], ends)


def most_episodes(settings: int, selection_tasks: int, fresh_tasks: int) -> int:
    return settings * selection_tasks + min(settings, MOST_ON_FRESH_TASKS) * fresh_tasks


def _gap(ours: Trial, theirs: Trial, level: float) -> Estimate:
    shared = min(len(ours.scores), len(theirs.scores))
    return difference(
        ours.scores[None, :shared], theirs.scores[None, :shared], seeds_matter=False, level=level
    )


def _cheapest_first(names: Sequence[str], trials: Mapping[str, Trial]) -> list[str]:
    shared = min(len(trials[name].scores) for name in names)
    return sorted(names, key=lambda name: trials[name].cost(shared))


def _extend(trials: dict[str, Trial], played: Mapping[str, Trial]) -> None:
    for name, trial in played.items():
        trials[name] = trials[name] + trial if name in trials else trial


async def _race(
    names: Sequence[str], play: Play, tasks: int, margin: float
) -> tuple[list[str], dict[str, Trial]]:
    """Drop the settings that clearly lose, round by round. Returns the finalists, and every trial."""
    alive: list[str] = list(names)
    trials: dict[str, Trial] = {}
    for span in rounds(tasks):
        _extend(trials, await play(alive, "selection", span))
        ranked = sorted(_cheapest_first(alive, trials), key=lambda name: -float(trials[name].scores.mean()))
        leader = trials[ranked[0]]
        # The runner-up stays, so that the winner has a rival on fresh tasks.
        alive = ranked[:2] + [name for name in ranked[2:] if _gap(trials[name], leader, _CLEAR).high >= 0]
        if len(alive) == 2:
            break
    plausible = [name for name in alive if _gap(trials[name], leader, _PLAUSIBLE).high > -margin]
    cheap = [name for name in _cheapest_first(plausible, trials) if trials[name] is not leader]
    return list(dict.fromkeys([alive[0], *cheap, *alive]))[:_FINALISTS], trials


def _is_settled(trials: Mapping[str, Trial], margin: float) -> bool:
    """Whether the cheapest finalist that is not clearly outside the margin is clearly inside it."""
    for name in _cheapest_first(list(trials), trials):
        others = [_gap(trials[name], trial, _EARLY) for other, trial in trials.items() if other != name]
        if all(gap.high > -margin for gap in others):
            return all(gap.low > -margin for gap in others)
    return False


def _beats_none(trials: Mapping[str, Trial]) -> bool:
    return NONE in trials and any(_gap(trial, trials[NONE], _CLEAR).low > 0 for trial in trials.values())


def _loss(name: str, trials: Mapping[str, Trial], level: float, margin: float) -> Loss:
    gaps = {other: _gap(trials[name], trial, level) for other, trial in trials.items() if other != name}
    rival, gap = min(gaps.items(), key=lambda pair: pair[1].low)
    room, tasks = gap.mean + margin, len(trials[name].scores)
    needed = math.ceil(tasks * ((gap.mean - gap.low) / room) ** 2) if room > 0 else None
    return Loss(name, rival, gap, needed)


async def decide(
    names: Sequence[str], play: Play, selection_tasks: int, fresh_tasks: int, margin: float
) -> Recommendation:
    finalists, selection = await _race(names, play, selection_tasks, margin)
    fresh: dict[str, Trial] = {}
    helps = False
    for span in rounds(fresh_tasks):
        # No memory plays on as the control, until something is shown to beat it.
        control = [] if helps or NONE in finalists else [NONE]
        _extend(fresh, await play([*finalists, *control], "fresh", span))
        helps, final = helps or _beats_none(fresh), {name: fresh[name] for name in finalists}
        level = _FINAL if span.stop == fresh_tasks else _EARLY
        if _is_settled(final, margin):
            break
    losses = [_loss(name, final, level, margin) for name in _cheapest_first(finalists, final)]
    shown = [loss for loss in losses if loss.gap.low > -margin]
    best = max(trial.scores.mean() for trial in final.values())
    guessed = [loss for loss in losses if final[loss.name].scores.mean() > best - margin]
    choice = (shown or guessed)[0]
    undecided = [loss for loss in losses[: losses.index(choice)] if loss.gap.high > -margin]
    memory: Benefit = "helps" if helps else "unknown"
    if choice.name == NONE:
        memory = "does not help" if shown else "unknown"
    return Recommendation(choice, bool(shown), memory, undecided, selection, fresh)
