"""Finding whether a logged episode succeeded."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

from jitmem.support.names import folded

_FLAGS = ("success", "is_success", "successful", "succeeded", "won", "solved", "passed", "resolved")
_SCORES = ("reward", "final_reward", "score", "final_score")
_NAMES = (*_FLAGS, "correct", "is_correct", "outcome", *_SCORES, "win")
_VAGUE = ("result", "label", "status")
_SUFFIXES = ("_success", "_reward", "_score")
_NOT_THE_VERIFIERS = ("verdict", "config", "args", "arguments", "input", "expected", "task")
_WORDS = dict.fromkeys(("true", "success", "successful", "succeeded", "won", "win", "pass", "passed"), True)
_WORDS |= dict.fromkeys(("false", "failure", "fail", "failed", "lost", "loss", "unsuccessful"), False)
_ANSWERS = dict.fromkeys(("yes", "y", "solved", "resolved", "correct"), True)
_ANSWERS |= dict.fromkeys(("no", "n", "unsolved", "unresolved", "incorrect"), False)
_DEEPEST = 4
UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Label:
    """Whether an entry says that its episode succeeded, where it says so, and what had to be guessed."""

    success: bool | None = None
    found: str = "none"
    guesses: tuple[str, ...] = ()


def meaning(value: Any, *, answers: bool = True) -> bool | float | None:
    """The truth value or the number that a field spells. `answers` counts words such as "yes" too."""
    if isinstance(value, bool):
        return value
    if isinstance(value, str):
        text = value.strip().lower()
        if text in _WORDS or (answers and text in _ANSWERS):
            return (_WORDS | _ANSWERS)[text]
        value = text.replace(",", ".")
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    return None


def read_label(path: str, value: Any, min_score: float | None) -> Label:
    meant = meaning(value)
    if meant is None:
        guess = f"{path} holds something that is no outcome. Pass --outcome FIELD, or --outcome none."
        return Label() if value in (None, "") else Label(None, UNREADABLE, (guess,))
    if isinstance(meant, bool):
        return Label(meant, path)
    if min_score is not None:
        return Label(meant >= min_score, path)
    if meant > 1:
        return Label(None, UNREADABLE, (f"{path} is over 1, so its scale is unknown. Pass --min-score.",))
    if 0 < meant < 1:
        guess = f"{path} is between 0 and 1, which was taken for a failure. --min-score changes that."
        return Label(False, path, (guess,))
    return Label(meant == 1, path)


class _Rank(NamedTuple):
    """How likely a field is to hold the outcome. The lowest is the likeliest."""

    vagueness: int
    depth: int
    name_index: int = 0


def _scalar_fields(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not isinstance(value, dict) or len(path) >= _DEEPEST:
        return
    for key, field in value.items():
        if not isinstance(field, dict | list):
            yield (*path, key), field
        elif folded(key) not in _NOT_THE_VERIFIERS:
            yield from _scalar_fields(field, (*path, key))


def _candidates(entry: Any) -> Iterator[tuple[_Rank, str, Any]]:
    """Each field that may hold the outcome, with its rank and its dotted path."""
    for path, value in _scalar_fields(entry):
        name, meant = folded(path[-1]), meaning(value, answers=False)
        if name in _NAMES:
            yield _Rank(0, len(path), _NAMES.index(name)), ".".join(path), value
        elif name in _VAGUE and meant in (0, 1) and (name != "status" or isinstance(value, str)):
            yield _Rank(1 if name == "result" else 3, len(path)), ".".join(path), value
        elif name.endswith(_SUFFIXES) and meant is not None and not name.startswith(("max_", "min_")):
            yield _Rank(2, len(path)), ".".join(path), value


def find_label(entry: Any, min_score: float | None) -> Label:
    """The clearest name wins, and then the shallowest. "done" and "completed" say nothing of success."""
    candidates = sorted(_candidates(entry), key=itemgetter(0))
    if not candidates:
        return Label()
    (best, used, value), *rivals = candidates
    label = read_label(used, value, min_score)
    if label.success is None:
        return label
    guesses = list(label.guesses)
    if best.vagueness:
        guesses.append(f"{used} was taken for the outcome. If it is not, pass --outcome.")
    for rank, other, said in rivals:
        deepest = best.depth + 1 if rank.name_index < len(_FLAGS) else best.depth
        is_as_clear = rank.vagueness == best.vagueness and rank.depth <= deepest
        if is_as_clear and read_label(other, said, min_score).success == (not label.success):
            guesses.append(f"{other} disagrees with {used}, which was used. --outcome chooses.")
    return Label(label.success, label.found, tuple(guesses))
