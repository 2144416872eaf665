"""Which episodes may call the model now, so that the prefix cache holds all of their prompts.

If more play than it holds, each evicts the prompt of the next, and every turn reads a whole transcript again.
"""

from dataclasses import dataclass

from jitmem.models.local.attention import with_room

PATIENCE = 2.0
"""Seconds for which a seat is kept between calls. After that, its episode may be waiting for another."""
_FULL_FOR_NEWCOMERS = 0.75
"""The rest of the room is for the transcripts to grow in."""


@dataclass(eq=False)
class Seat:
    """One episode's claim on the prefix cache."""

    tokens: int = 0
    """In its latest prompt."""
    calls: int = 0
    """Those that are waiting, or being decoded."""
    answered_at: float = 0.0
    is_admitted: bool = False


class Admission:
    """Admits episodes in the order of their first calls. The earliest always plays, so each gets its turn."""

    def __init__(self) -> None:
        self._seats: list[Seat] = []

    def join(self, seat: Seat) -> None:
        self._seats.append(seat)

    def leave(self, seat: Seat) -> None:
        self._seats.remove(seat)

    def admitted(self) -> set[Seat]:
        return {seat for seat in self._seats if seat.is_admitted}

    def held_back(self, room: int, now: float) -> set[Seat]:
        """Admit the episodes that fit in so many tokens, and return the rest.

        When transcripts outgrow the room, the episode that came last has to wait again.
        """
        present = [seat for seat in self._seats if seat.calls or now - seat.answered_at <= PATIENCE]
        taken = 0
        for number, seat in enumerate(present):
            taken += with_room(seat.tokens)
            if number and taken > (room if seat.is_admitted else room * _FULL_FOR_NEWCOMERS):
                for later in present[number:]:
                    later.is_admitted = False
                return set(present[number:])
            seat.is_admitted = True
        return set()
