"""Calls and tokens as ranges, and what they come to in dollars."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from jitmem.config import Config, ModelSettings
from jitmem.models.providers import is_hosted
from jitmem.models.spending import Cost, dollars
from jitmem.types import Role, Usage

_FINE = 10**6
"""`Usage` holds whole tokens, so a mean is priced as so many copies of itself."""


@dataclass(frozen=True)
class Tokens:
    """Like `Usage`, but for means and forecasts, which are not whole numbers."""

    calls: float = 0
    input: float = 0
    output: float = 0
    cached: float = 0
    written: float = 0
    """The parts of the input that are read from a cache, and written to one."""

    @classmethod
    def of(cls, usage: Usage) -> "Tokens | None":
        """None where the server sent no counts. As for a budget, an unknown cache saved nothing."""
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        cached = usage.cached_tokens or 0
        return cls(usage.calls, usage.input_tokens, usage.output_tokens, cached, usage.cache_write_tokens)

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            self.calls + other.calls,
            self.input + other.input,
            self.output + other.output,
            self.cached + other.cached,
            self.written + other.written,
        )

    def __mul__(self, factor: float) -> "Tokens":
        parts = (self.calls, self.input, self.output, self.cached, self.written)
        return Tokens(*(part * factor for part in parts))

    @property
    def total(self) -> float:
        return self.input + self.output

    def dollars(self, settings: ModelSettings) -> float | None:
        fine = self * _FINE
        usage = Usage(1, round(fine.input), round(fine.output), round(fine.cached), 0, round(fine.written))
        amount = dollars(usage, settings)
        return None if amount is None else amount / _FINE


@dataclass(frozen=True)
class Range:
    """The low and the high end of a figure."""

    low: float = 0
    high: float = 0

    def __add__(self, other: "Range") -> "Range":
        return Range(self.low + other.low, self.high + other.high)


@dataclass(frozen=True)
class TokenRange:
    """What some work takes, at the low end and at the high end."""

    low: Tokens = Tokens()
    high: Tokens = Tokens()

    def __add__(self, other: "TokenRange") -> "TokenRange":
        return TokenRange(self.low + other.low, self.high + other.high)

    def times(self, factor: Range) -> "TokenRange":
        return TokenRange(self.low * factor.low, self.high * factor.high)


def exactly(count: float) -> Range:
    return Range(count, count)


def is_free(settings: ModelSettings) -> bool:
    """A script, or a model on the user's own machines, unless they gave it a price."""
    return settings.prices is None and not is_hosted(settings.provider)


@dataclass(frozen=True)
class Charge:
    """What is left for one role to do in one run."""

    role: str
    model: str
    tokens: TokenRange | None
    dollars: Range | None
    unknown: tuple[str, ...] = ()
    """Where there are no dollars: why, and what would give them."""

    @classmethod
    def of(cls, role: Role, config: Config, tokens: TokenRange | None, prefix: str = "") -> "Charge":
        """`prefix` is what comes before the role in the names of its settings."""
        settings: ModelSettings = getattr(config, role)
        is_agent = role == "executor" and config.agent.is_set
        model = "your agent" if is_agent else settings.model or ""
        if is_free(settings) and not is_agent:
            return cls(role, model, tokens, Range())
        reasons = []
        if tokens is None:
            reasons.append(
                f"A dry run runs no code of yours, so the {role}'s tokens are unknown until "
                "some episodes that report their usage are finished."
            )
        if settings.prices is None:
            reasons.append(
                f"There is no price for {model}. Set {prefix}{role}.prices.input and "
                f"{prefix}{role}.prices.output, in dollars for a million tokens."
            )
        if tokens is None or reasons:
            return cls(role, model, tokens, None, tuple(reasons))
        ends = sorted(end.dollars(settings) or 0 for end in (tokens.low, tokens.high))
        return cls(role, model, tokens, Range(*ends))


@dataclass
class RunCost:
    """What one run has spent, and what finishing it will cost."""

    name: str
    episodes: Range = Range()
    """Those that are left."""
    charges: list[Charge] = field(default_factory=list)
    spent: Cost = field(default_factory=Cost)
    basis: list[str] = field(default_factory=list)
    """Sentences that say what the range rests on."""
    is_measured: bool = False
    """The executor's part comes from finished episodes, and not from assumptions."""

    def add(self, config: Config, work: Mapping[Role, TokenRange | None], prefix: str = "") -> None:
        for role, tokens in work.items():
            if tokens is None or tokens.high.total:
                self.charges.append(Charge.of(role, config, tokens, prefix if role == "executor" else ""))


def known_dollars(charges: Iterable[Charge]) -> Range:
    return sum((charge.dollars for charge in charges if charge.dollars), Range())


def known_tokens(charges: Iterable[Charge]) -> TokenRange:
    return sum((charge.tokens for charge in charges if charge.tokens), TokenRange())
