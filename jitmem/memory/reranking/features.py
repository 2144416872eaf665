"""What the learned retriever knows of a candidate. Nothing names the record, so new ones are scored alike."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from jitmem.memory.matching import Match
from jitmem.memory.terms import overlap, terms
from jitmem.types import Task

CLOSENESS = "closeness"
WORD = "word "
"""Starts the name of a feature that stands for a word. It is hashed, so a card holds none of the data."""
_WORD_FEATURES = 2**14

Features = dict[str, float]


def describe(task: Task, shortlist: Sequence[Match]) -> list[Features]:
    """The features of each candidate. Some compare it with the others."""
    wanted = set(terms(task.description or ""))
    trajectories = [match.record.trajectory for match in shortlist]
    actions = [_words(step.action for step in trajectory.steps) for trajectory in trajectories]
    closeness = _from_0_to_1([match.score for match in shortlist])
    described = []
    for place, trajectory in enumerate(trajectories):
        own, did = set(terms(trajectory.task.description or "")), actions[place]
        saw = _words(step.observation for step in trajectory.steps)
        features = {
            CLOSENESS: closeness[place],
            "task words in common": overlap(wanted, own),
            "task words in its task": _share(wanted, own),
            "task words in its actions": _share(wanted, did),
            "task words in its observations": _share(wanted, saw),
            "agreement with the others": _agreement(place, actions, closeness),
            "length": math.log1p(len(trajectory.steps)) / 3,
            "success": float(shortlist[place].record.verdict.success),
        }
        families = {"shared": wanted & own, "other": own - wanted, "did": did, "did for": wanted & did}
        described.append(features | _word_features(families))
    return described


def _words(texts: Iterable[str]) -> set[str]:
    return set(terms("\n".join(texts)))


def _from_0_to_1(scores: Sequence[float]) -> list[float]:
    low, high = min(scores, default=0), max(scores, default=0)
    return [(score - low) / (high - low) if high > low else 0.0 for score in scores]


def _share(wanted: set[str], among: set[str]) -> float:
    return len(wanted & among) / max(len(wanted), 1)


def _agreement(place: int, actions: Sequence[set[str]], closeness: Sequence[float]) -> float:
    """How like the other candidates' its actions are. The closer ones count for more."""
    others = [other for other in range(len(actions)) if other != place]
    weights = [closeness[other] + 0.1 for other in others]
    alike = (
        overlap(actions[place], actions[other]) * weight
        for other, weight in zip(others, weights, strict=True)
    )
    return sum(alike) / sum(weights) if others else 0.0


def _word_features(families: dict[str, set[str]]) -> Features:
    features: Features = defaultdict(float)
    for family, words in families.items():
        for word in sorted(words):
            number = zlib.crc32(f"{family} {word}".encode()) % _WORD_FEATURES
            features[f"{WORD}{number}"] += len(words) ** -0.5
    return features
