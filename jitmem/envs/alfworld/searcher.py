"""`scripted:searcher`: a rule-based executor that reads the same prompt as a model would.

It knows each task type's procedure, but not where anything is. It searches the places that the briefing
names, in that order, and then the rest of the room. So under a tight step limit, memory decides the game.
The places of a later briefing come first.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from jitmem.envs.alfworld.transcripts import THING, Aim, Knowledge, kind_of, read_aim
from jitmem.errors import FatalModelError
from jitmem.types import Reply, Request, Usage

_APPLIANCES = {"clean": ("sinkbasin", "bathtubbasin"), "heat": ("microwave",), "cool": ("fridge",)}
_SHORT_NAMES = {"sinkbasin": "sink", "bathtubbasin": "bathtub", "countertop": "counter"}
_ROOM_LISTING = re.compile(r"Looking quickly around you, you see.*")
_LATER_BRIEFING = "New notes"
_NO_TOKENS = Usage(calls=1)


class Searcher:
    """Plays ALFWorld by rule. Asked for a verdict, it judges a transcript by rule."""

    async def complete(self, request: Request) -> Reply:
        prompt = "\n" + "\n".join(message.content for message in request.messages)
        # The briefing may hold transcripts too. The game in play is always the last.
        briefing, marker, game = prompt.rpartition("\nTask: ")
        sentence, *lines = game.splitlines() or [""]
        aim = read_aim(sentence)
        if not marker or aim is None or not lines:
            raise FatalModelError(
                "scripted:searcher found no task that it knows. Its prompt must end with a line "
                "`Task: ...` in ALFWorld's own wording, and then the transcript."
            )
        known = Knowledge()
        for line in lines[1:]:
            if line.startswith(_LATER_BRIEFING):
                briefing = f"{line}\n{briefing}"
            elif not line.startswith(">"):
                known.observe(line)
        if request.schema is not None:
            verdict = {"reason": "Checked by rule.", "step": None, "success": _achieved(aim, known)}
            return Reply(json.dumps(verdict), usage=_NO_TOKENS)
        order = _search_order(briefing, tuple(THING.findall(lines[0])))
        wishes = _wishes(aim, known, order, request.choices)
        action = next((wish for wish in wishes if wish in request.choices), request.choices[-1])
        return Reply(action, usage=_NO_TOKENS)


def _achieved(aim: Aim, known: Knowledge) -> bool:
    """The searcher as judge: what the observations show, with no help from the verifier."""
    if aim.kind == "look":
        return known.lamp_lit and kind_of(known.held or "") == aim.thing
    needed = 2 if aim.kind == "pick2" else 1
    return any(
        sum(kind_of(thing) == aim.thing and _is_ready(aim, known, thing) for thing in things) >= needed
        for place, things in known.contents.items()
        if kind_of(place) == aim.target
    )


def _is_ready(aim: Aim, known: Knowledge, thing: str) -> bool:
    return aim.kind not in _APPLIANCES or (aim.kind, thing) in known.treated


@lru_cache(maxsize=1024)
def _search_order(briefing: str, room: tuple[str, ...]) -> tuple[str, ...]:
    # A remembered list of a room's furniture says nothing about where to look.
    text = _ROOM_LISTING.sub("", briefing).lower()
    rest = sorted(room, key=lambda place: (kind_of(place), int(place.split()[1])))
    mentions = []
    for kind in dict.fromkeys(map(kind_of, rest)):
        # People write "dining table" and "shelves" for diningtable and shelf.
        spellings = ["[ -]?".join(kind), _SHORT_NAMES.get(kind, kind), kind.replace("shelf", "shelve")]
        for match in re.finditer(rf"\b(?:{'|'.join(spellings)})s?\b(?: (\d+))?", text):
            mentions.append((match.start(), kind, match[1]))
    named, alike = [], []
    for _, kind, number in sorted(mentions):
        of_kind = [place for place in rest if kind_of(place) == kind]
        named += [f"{kind} {number}"] if f"{kind} {number}" in room else of_kind
        alike += of_kind
    return tuple(dict.fromkeys(named + alike + rest))


def _wishes(aim: Aim, known: Knowledge, order: Sequence[str], choices: Sequence[str]) -> Iterator[str]:
    """Actions from most to least wanted. The first one on offer is taken."""
    held = known.held
    target = next((place for thing, place in known.placed.items() if kind_of(thing) == aim.thing), None)
    if held is None:
        for choice in choices:
            take = re.fullmatch(rf"take ({aim.thing} \d+) from (.*)", choice)
            if take and take[1] not in known.placed and take[2] != target:
                yield choice
        yield from _find(aim.thing, known, order, skip=target)
    elif aim.kind == "look":
        yield from (choice for choice in choices if choice.startswith(f"use {aim.target} "))
        yield from _find(aim.target, known, order, skip=None)
    elif not _is_ready(aim, known, held):
        yield from (choice for choice in choices if choice.startswith(f"{aim.kind} {held} "))
        for kind in _APPLIANCES[aim.kind]:
            yield from (f"go to {place}" for place in order if kind_of(place) == kind)
    else:
        # Sorted afresh, so that the briefing decides where to search and nothing else.
        places = [target] if target else sorted(place for place in order if kind_of(place) == aim.target)
        for wording in ("move {} to {}", "put {} in/on {}", "open {1}", "go to {1}"):
            yield from (wording.format(held, place) for place in places)


def _find(kind: str, known: Knowledge, order: Sequence[str], skip: str | None) -> Iterator[str]:
    for place, things in known.contents.items():
        if place != skip and any(kind_of(thing) == kind and thing not in known.placed for thing in things):
            yield f"go to {place}"
    for place in order:
        if place not in known.contents:
            # A receptacle that shares the agent's location cannot be gone to, only examined.
            yield from (f"open {place}", f"go to {place}", f"examine {place}")
