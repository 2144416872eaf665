"""The keys and values of recent prompts, so that the start of a similar prompt is not read again."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jitmem.models.local.attention import Lanes

_RETOKENISED_TAIL = 8
"""A prompt that continues another may still differ from it in so many of the last tokens."""
_MOST_PREFIXES = 1024
"""Each prompt is compared with all of them, and a very small model's would otherwise pile up."""


@dataclass(eq=False)
class Prefix:
    """A prompt, and the single lane that holds its keys and values."""

    tokens: NDArray[np.int64]
    lanes: Lanes
    in_use: bool = True
    """A sequence may still write in the lane, so no other prompt can take it over."""

    def shared_with(self, tokens: NDArray[np.int64]) -> int:
        span = min(len(tokens), len(self.tokens))
        differing = np.flatnonzero(tokens[:span] != self.tokens[:span])
        return int(differing[0]) if len(differing) else span


class PrefixCache:
    """Holds so many bytes of prompts. The least recently used go first, and each episode's latest last."""

    def __init__(self, capacity: int, layers: int) -> None:
        self._capacity, self._layers = capacity, layers
        self._prefixes: list[Prefix] = []
        self._latest: dict[Hashable, Prefix] = {}

    def longest(self, tokens: NDArray[np.int64]) -> tuple[int, Prefix | None]:
        """The longest known start of a prompt, short of its last token, whose logits are needed."""
        length, best = 0, None
        for prefix in self._prefixes:
            if (shared := prefix.shared_with(tokens[:-1])) > length:
                length, best = shared, prefix
        return length, best

    def start(self, tokens: NDArray[np.int64]) -> Prefix:
        """A lane for a prompt, which holds as much of it as is known. `add` it once the rest is read."""
        length, known = self.longest(tokens)
        if known is None:
            lanes = Lanes(self._layers)
        elif length >= len(known.tokens) - _RETOKENISED_TAIL and not known.in_use:
            self._remove(known)  # This prompt supersedes it, and goes on in its memory.
            lanes = known.lanes
            lanes.cut(length)
        else:
            self._prefixes.remove(known)
            self._prefixes.append(known)
            lanes = Lanes.copy_of([(known.lanes, length)], expected=len(tokens))
        lanes.reserve(len(tokens))
        return Prefix(tokens, lanes)

    def add(self, prefix: Prefix, episodes: Collection[Hashable]) -> None:
        self._prefixes.append(prefix)
        self._latest.update(dict.fromkeys(episodes, prefix))

    def favour(self, episodes: Collection[Hashable]) -> None:
        """Only these episodes are expected to call again soon."""
        self._latest = {episode: prefix for episode, prefix in self._latest.items() if episode in episodes}

    def release(self) -> None:
        """The batch is over, and what it wrote after its prompts is of no more use."""
        for prefix in self._prefixes:
            if prefix.in_use:
                prefix.lanes.cut(len(prefix.tokens))
                prefix.in_use = False
        self.trim()

    def trim(self) -> None:
        favoured = set(self._latest.values())
        excess = sum(prefix.lanes.nbytes for prefix in self._prefixes) - self._capacity
        # To drop one that is in use would free nothing.
        idle = [prefix for prefix in self._prefixes if not prefix.in_use]
        for prefix in sorted(idle, key=favoured.__contains__):
            if excess <= 0 and len(self._prefixes) <= _MOST_PREFIXES:
                break
            excess -= prefix.lanes.nbytes
            self._remove(prefix)

    def _remove(self, prefix: Prefix) -> None:
        self._prefixes.remove(prefix)
        self._latest = {episode: other for episode, other in self._latest.items() if other is not prefix}
