"""Retrieval in the middle of an episode, when its steps say more than its task did."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from jitmem.memory.bank import Record
from jitmem.memory.retrievers import BM25
from jitmem.types import Trajectory

_FEWEST_CANDIDATES = 32
_LATEST_STEPS = 5


def candidates_needed(so_far: Trajectory, k: int) -> int:
    """How many of the records with the closest tasks `closest_to_episode` chooses among."""
    return max(4 * k, _FEWEST_CANDIDATES) if so_far.steps and k else k


def closest_to_episode(candidates: Sequence[Record], so_far: Trajectory, k: int) -> list[Record]:
    """By turns, the record that is most like the latest steps, and the one with the closest task."""
    if not (so_far.steps and candidates):
        return list(candidates[:k])
    texts = BM25()
    texts.add([_whole_text(record.trajectory) for record in candidates])
    latest = [f"{step.action}\n{step.observation}" for step in so_far.steps[-_LATEST_STEPS:]]
    scores = texts.scores("\n".join([so_far.task.description or "", *latest])).round(9)
    by_steps = np.argsort(-scores, kind="stable").tolist()
    places = dict.fromkeys(chain.from_iterable(zip(by_steps, range(len(candidates)), strict=True)))
    return [candidates[place] for place in places][:k]


def _whole_text(trajectory: Trajectory) -> str:
    steps = (f"{step.action}\n{step.observation}" for step in trajectory.steps)
    return "\n".join([trajectory.task.description or "", trajectory.opening, *steps])
