"""What the figures come to, in sentences: which run is best, and which differences may be noise."""

from collections.abc import Iterator, Sequence

from jitmem.analysis.compare.figures import paired_figures
from jitmem.analysis.compare.tables import Row, figure, gain
from jitmem.analysis.report.curves import TrainingLog
from jitmem.analysis.report.shown import ShownRow

_ROUNDING = 1e-9


def _difference(row: Row) -> tuple[float, float, float]:
    return row["success_difference"], row["success_difference_low"], row["success_difference_high"]


def _success(shown: ShownRow) -> float:
    return float(shown.row["success_rate"])


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def best_rows(group: Sequence[ShownRow]) -> list[ShownRow]:
    """Those with the highest success, where there are complete runs to choose between."""
    complete = [shown for shown in group if shown.compared.complete]
    if len(complete) < 2:
        return []
    highest = max(map(_success, complete))
    return [shown for shown in complete if highest - _success(shown) < _ROUNDING]


def _who_leads(group: Sequence[ShownRow]) -> Iterator[str]:
    best = best_rows(group)
    if not best:
        return
    names, rate = _listed([shown.name for shown in best]), figure(_success(best[0]))
    if len(best) > 1:
        yield f"{names} tie for the highest success, {rate}%."
        return
    second = max((shown for shown in group if shown.compared.complete and shown is not best[0]), key=_success)
    sentence = f"{names} has the highest success, {rate}%."
    middle, low, high = _difference(paired_figures(best[0].compared, second.compared))
    if middle is not None:
        meaning = "The 95% interval is above zero." if low > 0 else "That lead may be noise."
        sentence += f" It leads {second.name} by {gain(middle, low, high)} points. {meaning}"
    yield sentence


def _against_baseline(group: Sequence[ShownRow]) -> Iterator[str]:
    better, worse, unclear = [], [], []
    for shown in group:
        middle, low, high = _difference(shown.row)
        if middle is None:
            continue
        if low > 0:
            better.append(shown.name)
        elif high < 0:
            worse.append(shown.name)
        else:
            unclear.append(shown.name)
    baseline = group[0].name
    if better:
        yield f"Better than {baseline}, with a 95% interval above zero: {_listed(better)}."
    if worse:
        yield f"Worse than {baseline}, with a 95% interval below zero: {_listed(worse)}."
    if unclear:
        yield (
            f"No clear difference from {baseline}: {_listed(unclear)}. "
            "An interval that reaches across zero may be noise. More tasks or seeds would narrow it."
        )


def comparison_findings(group: Sequence[ShownRow]) -> list[str]:
    return [*_who_leads(group), *_against_baseline(group)] if group else []


def training_findings(log: TrainingLog) -> list[str]:
    rewards = log.curve("validation", "reward")
    if len(rewards) < 2:
        return []
    first, last, best = rewards[0], rewards[-1], max(rewards, key=lambda point: point.y)
    return [
        f"The validation reward went from {first.y:z.3f} at step {first.x} to {last.y:z.3f} at step "
        f"{last.x}. It was highest at step {best.x}, with {best.y:z.3f}.",
        "Each validation samples one briefing for each of its tasks, so a small change may be noise.",
    ]
