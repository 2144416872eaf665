"""What calls cost, and keeping runs within budget_usd and budget_tokens."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from typing import Any

from jitmem.config import Config, ModelSettings
from jitmem.errors import InputError
from jitmem.models.counting import K
from jitmem.models.providers import is_hosted
from jitmem.types import Usage

_CACHE_WRITE_SURCHARGE = 1.25
"""Times the input price: for Anthropic's five-minute cache, and for OpenAI's from GPT-5.6 on."""


def _surcharges_cache_writes(settings: ModelSettings) -> bool:
    if settings.provider != "openai":
        return settings.provider == "anthropic"
    # A name with no version, as an Azure deployment's, is judged by the writes that its server reports.
    version = re.search(r"gpt-(\d+)(?:\.(\d+))?", settings.name.lower())
    return version is None or (int(version[1]), int(version[2] or 0)) >= (5, 6)


def dollars(usage: Usage, settings: ModelSettings) -> float | None:
    prices = settings.prices
    if usage.input_tokens == usage.output_tokens == 0:
        return 0.0
    if prices is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    total = usage.input_tokens * prices.input + usage.output_tokens * prices.output
    if prices.cached is not None:
        if usage.cached_tokens is None:
            return None
        total -= usage.cached_tokens * (prices.input - prices.cached)
    usual = prices.input * (_CACHE_WRITE_SURCHARGE if _surcharges_cache_writes(settings) else 1)
    writing = usual if prices.cache_write is None else prices.cache_write
    return (total + usage.cache_write_tokens * (writing - prices.input)) / 1e6


def priced(usage: Mapping[K, Usage], settings: Mapping[K, ModelSettings]) -> dict[str, dict[str, Any]]:
    return {role: asdict(used) | {"dollars": dollars(used, settings[role])} for role, used in usage.items()}


@dataclass(frozen=True)
class Cost:
    """What some calls count towards a budget."""

    dollars: float = 0
    tokens: int = 0
    is_known: bool = True

    @classmethod
    def of(cls, usage: Mapping[K, Usage], settings: Mapping[K, ModelSettings]) -> "Cost":
        """For a budget: a role with no prices is free, and an unknown cache saved nothing."""
        total = cls()
        for role, used in usage.items():
            read, written = used.input_tokens or 0, used.output_tokens or 0
            known = Usage(1, read, written, used.cached_tokens or 0, 0, used.cache_write_tokens)
            is_known = None not in (used.input_tokens, used.output_tokens)
            total += cls(dollars(known, settings[role]) or 0, read + written, is_known)
        return total

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.dollars + other.dollars, self.tokens + other.tokens, self.is_known and other.is_known
        )

    def times(self, count: int) -> "Cost":
        return Cost(self.dollars * count, self.tokens * count)

    def at_least(self, other: "Cost") -> "Cost":
        return Cost(max(self.dollars, other.dollars), max(self.tokens, other.tokens))


@dataclass(frozen=True)
class Allowance:
    """The most that may be spent: budget_usd and budget_tokens. It is false if neither is set."""

    dollars: float | None
    tokens: int | None

    @classmethod
    def of(cls, config: Config) -> "Allowance":
        return cls(config.budget_usd, config.budget_tokens)

    def __bool__(self) -> bool:
        return self.dollars is not None or self.tokens is not None

    def check(self, in_use: Mapping[K, ModelSettings]) -> None:
        paid = {
            role: settings for role, settings in in_use.items() if settings.provider not in ("scripted", "hf")
        }
        unpriced = [role for role, settings in paid.items() if settings.prices is None]
        if self.dollars is None or not unpriced:
            return
        hosted = [role for role in unpriced if is_hosted(paid[role].provider)]
        if hosted or not any(settings.prices for settings in in_use.values()):
            role = (hosted or unpriced)[0]
            raise InputError(
                f"budget_usd needs the prices of {paid[role].model}. Set {role}.prices.input and "
                f"{role}.prices.output, in dollars for a million tokens, or use budget_tokens."
            )

    def used_up_by(self, cost: Cost) -> str | None:
        """Why nothing more may start, if so."""
        if self and not cost.is_known:
            return "A server or agent sent no token counts, so the budget cannot be kept. Remove it to go on."
        if self.dollars is not None and cost.dollars >= self.dollars:
            return f"budget_usd={self.dollars:g} is spent (${cost.dollars:,.4f}). Raise it to go on."
        if self.tokens is not None and cost.tokens >= self.tokens:
            return f"budget_tokens={self.tokens} is spent ({cost.tokens:,}). Raise it to go on."
        return None


class Account:
    """What one run has spent from a wallet, and how many of its episodes are in play."""

    def __init__(self, spent: Callable[[], Cost]) -> None:
        self.spent = spent
        self.in_play = self.finished = 0
        self.dearest = Cost()

    def note(self, episode: Cost) -> None:
        self.finished += 1
        self.dearest = self.dearest.at_least(episode)


class Wallet:
    """A budget that runs share. It never cuts an episode off, so it sets money aside for those in play."""

    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self._accounts: list[Account] = []
        self._changed = asyncio.Event()

    def open_account(self, spent: Callable[[], Cost]) -> Account:
        self._accounts.append(Account(spent))
        return self._accounts[-1]

    def spent(self) -> Cost:
        return sum((account.spent() for account in self._accounts), Cost())

    def refusal(self) -> str | None:
        return self.allowance.used_up_by(self.spent()) if self.allowance else None

    def _has_room(self, account: Account) -> bool:
        if not any(other.in_play for other in self._accounts):
            return True
        # Short episodes end first, so the estimate is trusted only for as many as it has seen.
        if account.in_play > account.finished or not any(other.finished for other in self._accounts):
            return False
        dearest_anywhere = Cost()
        for other in self._accounts:
            dearest_anywhere = dearest_anywhere.at_least(other.dearest)
        expected = self.spent()
        for other in self._accounts:
            each = other.dearest if other.finished else dearest_anywhere
            episodes = other.in_play + 1 if other is account else other.in_play
            expected += each.times(episodes)
        return self.allowance.used_up_by(expected) is None

    @asynccontextmanager
    async def admission(self, account: Account) -> AsyncIterator[str | None]:
        """Wait until there is room for one more episode. Gives the refusal, if the budget is spent."""
        if not self.allowance:
            yield None
            return
        while not (refusal := self.refusal()) and not self._has_room(account):
            await self._changed.wait()
        account.in_play += 1
        try:
            yield refusal
        finally:
            account.in_play -= 1
            self._changed.set()
            self._changed = asyncio.Event()
