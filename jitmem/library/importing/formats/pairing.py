"""From a chat's turns to steps, with each tool's result beside the call that asked for it."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from jitmem.library.importing.formats.messages import Turn
from jitmem.library.importing.formats.parts import Part
from jitmem.library.importing.formats.react import observed, without_label
from jitmem.types import Step


class _Seen(NamedTuple):
    """A piece of a step's observation."""

    text: str
    turn: int
    call: int | None
    """Which of the step's calls it answers."""


def _with_observation(step: Step, pieces: Sequence[_Seen]) -> Step:
    """Results take the order of their calls. Anything else stays where it came."""
    results = iter(sorted((piece for piece in pieces if piece.call is not None), key=attrgetter("call")))
    ordered = [piece if piece.call is None else next(results) for piece in pieces]
    for _, of_one_turn in groupby(ordered, key=attrgetter("turn")):
        if text := "\n".join(piece.text for piece in of_one_turn if piece.text).strip():
            step = observed(step, without_label(text))
    return step


def steps_of(turns: Sequence[Turn]) -> tuple[str, list[Step]]:
    """What came before the first action, and the steps. A result with no known id follows the last action."""
    opening: list[str] = []
    steps: list[Step] = []
    seen: list[list[_Seen]] = []
    thoughts: list[str] = []
    unanswered: dict[str, tuple[int, int]] = {}
    for number, turn in enumerate(turns):
        if turn.role == "system":
            continue
        if turn.role == "assistant":
            if turn.reasoning:
                thoughts.append(turn.reasoning)
            if turn.text:
                # Some servers number each reply's calls anew, so an id means the latest call that has it.
                ids = [call.call_id for call in turn.calls]
                if len(set(ids)) == len(ids):
                    unanswered |= {id_: (len(steps), place) for place, id_ in enumerate(ids) if id_}
                steps.append(Step(turn.text, "", "\n".join(thoughts)))
                seen.append([])
                thoughts = []
        elif steps:
            for part in turn.results or [Part("text", turn.text)]:
                step, call = unanswered.pop(part.call_id, (-1, None))
                seen[step].append(_Seen(part.text, number, call))
        else:
            opening.append(turn.text)
    return "\n".join(opening), list(map(_with_observation, steps, seen))
