"""Several addresses of one model. An episode stays on one, where its prompt is cached, until that fails."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass

from jitmem.models.connection import Connection
from jitmem.models.counting import episode_notes

_SECONDS_OUT = 30


@dataclass(eq=False)
class Replica:
    url: str
    connection: Connection
    ever_answered: bool = False
    out_until: float = 0

    @property
    def is_up(self) -> bool:
        return self.out_until <= time.monotonic()


class Replicas:
    def __init__(self, replicas: Sequence[Replica]) -> None:
        self.all = replicas
        self._turns = itertools.cycle(self.all)

    def any_up(self) -> bool:
        return any(it.is_up for it in self.all)

    def pick(self) -> Replica:
        notes = episode_notes()
        home: Replica | None = notes.get(self)
        if home is None or not home.is_up:
            turns = itertools.islice(self._turns, len(self.all))
            home = notes[self] = next((it for it in turns if it.is_up), None) or next(self._turns)
        return home

    def failed(self, replica: Replica) -> bool:
        """Rest it for a while. True if that is news, and another can take its work."""
        was_up, replica.out_until = replica.is_up, time.monotonic() + _SECONDS_OUT
        return was_up and self.any_up()
