"""A measured effect in words and tables."""

from collections.abc import Callable
from datetime import UTC, datetime

from jitmem.analysis.compare.tables import amount, figure, money
from jitmem.analysis.effect.measuring import Arm, Cost, Difference, Effect, Outcomes
from jitmem.support.terminal import table_text


def as_text(effect: Effect) -> str:
    parts = [_heading(effect), _arms_table(effect), _differences_table(effect), conclusion(effect)]
    return "\n\n".join(parts)


def conclusion(effect: Effect) -> str:
    """It is about success alone: taking the better of two measures would be wrong up to twice as often."""
    difference = effect.success
    if difference.finding in ("helps", "hurts"):
        some_missing = effect.with_memory.success.missing or effect.held_out.success.missing
        proviso = ", whatever the missing outcomes were" if some_missing else ""
        return f"Memory {_change(difference.whatever_is_missing)}{proviso}."
    if difference.interval is None:
        return f"No effect on success is shown: {_why_no_interval(effect)}."
    if difference.finding == "not_shown":
        span = _span(difference.interval)
        return f"No effect on success is shown so far: the difference may be anything from {span} points."
    change = _change(difference.interval)
    return f"Among recalls with an outcome, memory {change}, but the missing outcomes could overturn that."


def warnings(effect: Effect) -> list[str]:
    found = []
    arms = {
        "success": (effect.with_memory.success, effect.held_out.success),
        "score": (effect.with_memory.score, effect.held_out.score),
    }
    for name, difference in _measures(effect).items():
        if difference.unevenly_missing:
            with_memory, held_out = map(_missing, arms[name])
            found.append(
                f"The arms differ in how often {name} is missing: {with_memory} with memory, and {held_out} "
                "held out. The known outcomes may then not be comparable, so their difference is left out. "
                f"Give record its {name} and recall= for every episode, also when the briefing is empty."
            )
    return found


def _measures(effect: Effect) -> dict[str, Difference]:
    if effect.score is None:
        return {"success": effect.success}
    return {"success": effect.success, "score": effect.score}


def _change(interval: tuple[float, float]) -> str:
    least, most = sorted(100 * abs(end) for end in interval)
    return f"{'raised' if interval[0] > 0 else 'lowered'} success by {least:.1f} to {most:.1f} points"


def _why_no_interval(effect: Effect) -> str:
    if not effect.held_out.recalls:
        return "no recall has been held out yet, so wait for more or raise holdout"
    if not effect.with_memory.recalls:
        return "every recall was held out, so wait for more or lower holdout"
    if effect.success.unevenly_missing:
        span = _span(effect.success.whatever_is_missing)
        return f"with outcomes missing unevenly, the difference may be anything from {span} points"
    return "each arm needs outcomes, which record(..., recall=payload) gives it"


def _heading(effect: Effect) -> str:
    first, last = (
        f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}" for at in (effect.first_at, effect.last_at)
    )
    period = f"Recalls from {first} to {last} UTC"
    least, most = effect.holdout
    if least == most:
        return f"{period}, with holdout {least:g}."
    return (
        f"{period}, with holdout from {least:g} to {most:g}.\n"
        "Success, score and steps are weighted, so that both arms have the same mix of periods."
    )


def _arms_table(effect: Effect) -> str:
    with_memory, held_out = (_cells(arm, effect) for arm in (effect.with_memory, effect.held_out))
    rows = [[label, cell, held_out[label]] for label, cell in with_memory.items()]
    return table_text(["", "with memory", "held out"], rows)


def _cells(arm: Arm, effect: Effect) -> dict[str, str]:
    cells = {
        "recalls": amount(arm.recalls),
        "  empty": amount(arm.empty),
        "  outages": amount(arm.outages),
        "  unfinished": amount(arm.unfinished),
        "outcomes": amount(arm.success.known),
        "missing outcomes": _missing(arm.success),
        "success, %": figure(arm.success.mean),
    }
    if effect.score:
        cells["scores"] = amount(arm.score.known)
        cells["missing scores"] = _missing(arm.score)
        cells["score, of 100"] = figure(arm.score.mean)
    return cells | {
        "steps of an episode": figure(arm.steps, scale=1),
        "for each recall:": "",
        "  curator calls": _cost(arm.cost["curator_calls"], "{:,.2f}".format),
        "  input tokens": _cost(arm.cost["input_tokens"], amount),
        "  output tokens": _cost(arm.cost["output_tokens"], amount),
        "  dollars": _cost(arm.cost["dollars"], money),
        "  briefing tokens, about": _cost(arm.cost["briefing_tokens"], amount),
        "  seconds": _cost(arm.cost["seconds"], "{:,.3f}".format),
    }


def _differences_table(effect: Effect) -> str:
    rows = []
    for name, difference in _measures(effect).items():
        estimate = "-" if difference.estimate is None else f"{100 * difference.estimate:+z.1f}"
        interval = "-" if difference.interval is None else _span(difference.interval)
        rows.append([name, estimate, interval, _span(difference.whatever_is_missing)])
    return table_text(["in points", "difference", "95% interval", "whatever is missing"], rows)


def _missing(outcomes: Outcomes) -> str:
    if not outcomes.missing:
        return "0"
    return f"{outcomes.missing:,} ({outcomes.missing / (outcomes.missing + outcomes.known):.1%})"


def _span(interval: tuple[float, float]) -> str:
    return " to ".join(f"{100 * end:+.1f}" for end in interval)


def _cost(cost: Cost, written: Callable[[float], str]) -> str:
    if cost.mean is None:
        return "unknown"
    return written(cost.mean) + (f" ({cost.unknown:,} unknown)" if cost.unknown else "")
