"""When a run's episodes may start, where it is played beside others."""

from collections.abc import Iterable
from typing import Protocol


class NoTurn(Exception):
    """The run is to play nothing in this command. Its streams end once they have learnt their pool."""


class Turns(Protocol):
    """One run's places in a queue: one for each position of each seed's stream."""

    async def wait(self, seed: int, position: int) -> None:
        """Return once the episode may start."""

    def pass_on(self, seed: int, positions: Iterable[int]) -> None:
        """These episodes have started, or will not. Saying so twice does no harm."""


class AnyTime:
    """The turns of a run that is played alone."""

    async def wait(self, seed: int, position: int) -> None:
        pass

    def pass_on(self, seed: int, positions: Iterable[int]) -> None:
        pass


class Never(AnyTime):
    """The turns of a run that only builds its memory."""

    async def wait(self, seed: int, position: int) -> None:
        raise NoTurn
