"""Fitting a list into a prompt. A playbook can fill the whole budget, so it is rendered only a few times."""

from collections.abc import Callable
from functools import cache

from jitmem.memory.truncation import all_fit, largest
from jitmem.models.tokens import TokenLimit
from jitmem.types import Message

_FIRST_TRY, _GUESSES, _MOST_GROWTH = 64, 6, 32


class Listing:
    """A prompt that shows the first so many of `total` items."""

    def __init__(self, total: int, messages: Callable[[int], tuple[Message, ...]], limit: TokenLimit) -> None:
        self._total, self._limit, self.messages = total, limit, cache(messages)
        self._sizes: dict[int, int] = {}

    def _size(self, count: int) -> int:
        if count not in self._sizes:
            self._sizes[count] = self._limit.count(self.messages(count))
        return self._sizes[count]

    def _fits(self, count: int) -> bool:
        return self._size(count) <= self._limit.tokens

    def whole(self) -> tuple[Message, ...] | None:
        """The prompt with every item, if that fits."""
        return self.messages(self._total) if all_fit(self._total, self._fits) else None

    def longest(self) -> tuple[Message, ...] | None:
        """The prompt with as many items as fit, unless it is too long even with none."""
        count = self.most_that_fit()
        return None if count is None else self.messages(count)

    def most_that_fit(self) -> int | None:
        fitting = tried = min(self._total, _FIRST_TRY)
        if not self._fits(tried):
            return largest(0, tried - 1, self._fits)
        # Items are of much the same size, so the room that is left says about how many more will fit.
        too_many = self._total + 1
        for _ in range(_GUESSES):
            if too_many == fitting + 1:
                break
            item_size = max(self._size(tried) - self._size(0), 1) / tried
            guess = tried + int((self._limit.tokens - self._size(tried)) // item_size)
            tried = min(max(guess, fitting + 1), too_many - 1, _MOST_GROWTH * fitting)
            if self._fits(tried):
                fitting = tried
            else:
                too_many = tried
        return largest(fitting + 1, too_many - 1, self._fits) or fitting
