"""An estimate in words and tables."""

import math
from collections.abc import Callable, Sequence

from jitmem.analysis.compare.tables import money
from jitmem.costs.amounts import Charge, Range, RunCost, TokenRange, known_dollars, known_tokens
from jitmem.models.spending import Allowance, Cost
from jitmem.support.terminal import table_text

_MOST_SOURCES = 6
_NARROW = (
    "To narrow the range, play ten episodes or more: run the command with a small budget_usd, and then "
    "repeat this dry run. A resume keeps them."
)


def _count(value: float) -> str:
    """To three significant digits, since more would claim too much."""
    return f"{round(value, min(0, 2 - math.floor(math.log10(value)))):,.0f}" if value >= 1 else "0"


def _dollars(value: float) -> str:
    return f"${_count(value) if value >= 100 else money(value)}"


def _between(ends: Range, spell: Callable[[float], str]) -> str:
    low, high = spell(ends.low), spell(ends.high)
    return low if low == high else f"{low} to {high}"


def _whole(value: float) -> str:
    return f"{value:,.0f}"


def _total(charges: Sequence[Charge]) -> str:
    known = known_dollars(charges)
    if all(charge.dollars is not None for charge in charges):
        return _between(known, _dollars)
    return f"{_between(known, _dollars)}, plus an unknown amount" if known.high else "unknown"


def _token_cells(tokens: TokenRange) -> list[str]:
    low, high = tokens.low, tokens.high
    columns = (Range(low.calls, high.calls), Range(low.input, high.input), Range(low.output, high.output))
    return [_between(ends, _count) for ends in columns]


def _by_role(charges: Sequence[Charge]) -> str:
    groups: dict[tuple[str, str], list[Charge]] = {}
    for charge in charges:
        groups.setdefault((charge.role, charge.model), []).append(charge)
    rows = []
    for (role, model), group in groups.items():
        is_counted = all(charge.tokens for charge in group)
        cells = _token_cells(known_tokens(group)) if is_counted else ["unknown"] * 3
        is_free = all(charge.dollars == Range() for charge in group)
        rows.append([role, model, *cells, "free" if is_free else _total(group)])
    return table_text(["role", "model", "calls", "input tokens", "output tokens", "dollars"], rows, labels=2)


def _by_run(costs: Sequence[RunCost]) -> str:
    rows = []
    for cost in costs:
        source = "episodes" if cost.is_measured else "assumptions"
        rows.append([cost.name, source, _between(cost.episodes, _whole), _total(cost.charges)])
    return table_text(["run", "rests on", "episodes left", "dollars"], rows, labels=2)


def _against(budget: str, limit: float, total: Range, spell: Callable[[float], str], *, whole: bool) -> str:
    if total.low > limit:
        return f"{budget} is too small: the work will stop early. It needs {_between(total, spell)} in all."
    if not whole:
        return f"{budget} may be too small, since part of the cost is unknown."
    if total.high <= limit:
        return f"{budget} covers the high end, of {spell(total.high)} in all."
    return f"{budget} lies within the range, of {_between(total, spell)} in all, so the work may stop early."


def describe_budget(costs: Sequence[RunCost], allowance: Allowance) -> list[str]:
    """A budget counts what earlier commands spent too."""
    charges = [charge for cost in costs for charge in cost.charges]
    spent, lines = sum((cost.spent for cost in costs), Cost()), []
    if not charges:
        return []
    if allowance.dollars is not None:
        total = known_dollars(charges) + Range(spent.dollars, spent.dollars)
        whole = spent.is_known and all(charge.dollars is not None for charge in charges)
        lines.append(
            _against(f"budget_usd={allowance.dollars:g}", allowance.dollars, total, _dollars, whole=whole)
        )
    if allowance.tokens is not None:
        tokens = known_tokens(charges)
        total = Range(tokens.low.total + spent.tokens, tokens.high.total + spent.tokens)
        whole = spent.is_known and all(charge.tokens for charge in charges)
        lines.append(
            _against(f"budget_tokens={allowance.tokens}", allowance.tokens, total, _count, whole=whole)
        )
    return lines


def describe(costs: Sequence[RunCost], allowance: Allowance, *, shares_budget: bool = True) -> str:
    """Without `shares_budget`, each run has the whole budget to itself."""
    charges = [charge for cost in costs for charge in cost.charges]
    lines, unfinished = [], [cost for cost in costs if cost.charges]
    if charges and len(costs) > 1:
        lines += [_by_run(unfinished), ""]
    if charges:
        lines += [_by_role(charges), ""]
        episodes = _between(sum((cost.episodes for cost in unfinished), Range()), _whole)
        lines.append(f"Estimated cost of what is left ({episodes} episodes): {_total(charges)}.")
    else:
        lines.append("Estimated cost of what is left: $0.")
    if spent := sum(cost.spent.dollars for cost in costs):
        lines.append(f"Spent so far, at these prices: {_dollars(spent)}.")
    lines += dict.fromkeys(reason for charge in charges for reason in charge.unknown)

    if shares_budget:
        lines += describe_budget(costs, allowance)
    else:
        lines += [f"For {cost.name}: {line}" for cost in costs for line in describe_budget([cost], allowance)]
    if charges and not allowance:
        lines.append("No budget is set. budget_usd sets a cap.")

    basis = list(dict.fromkeys(line for cost in unfinished or costs for line in cost.basis))
    lines += basis[:_MOST_SOURCES]
    if len(basis) > _MOST_SOURCES:
        lines.append(f"{len(basis) - _MOST_SOURCES} more such notes, on other runs, are left out.")
    if not all(cost.is_measured for cost in unfinished):
        lines.append(_NARROW)
    return "\n".join(lines)
