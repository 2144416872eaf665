"""Mind2Web's four metrics: for a step, for a task, and as macro and micro averages over tasks."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from statistics import fmean

from jitmem.types import Outcome

_STEP_METRICS = {
    "element_accuracy": "element accuracy",
    "operation_f1": "operation F1",
    "step_success": "step success",
}
"""Each one's name among an episode's metrics, and in tables."""


@dataclass(frozen=True)
class Marks:
    """How one step went. By default, as a step that was never answered."""

    element: bool = False
    operation_f1: float = 0.0
    success: bool = False


RIGHT = Marks(True, 1.0, True)


def word_f1(given: Set[str], true: Set[str]) -> float:
    return 2 * len(given & true) / (len(given) + len(true)) if given or true else 1.0


def task_outcome(marks: Sequence[Marks], steps: int) -> Outcome:
    """The steps that have no marks count as wrong."""
    right = sum(mark.success for mark in marks)
    metrics = {
        "element_accuracy": sum(mark.element for mark in marks) / steps,
        "operation_f1": sum(mark.operation_f1 for mark in marks) / steps,
        "step_success": right / steps,
        "recorded_steps": steps,
    }
    return Outcome(right / steps, right == steps, metrics)


def averages(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """A macro average gives each task the same weight, and a micro average each step."""
    steps = [outcome.metrics["recorded_steps"] for outcome in outcomes]
    macro, micro = {}, {}
    for name, title in _STEP_METRICS.items():
        values = [outcome.metrics[name] for outcome in outcomes]
        macro[f"macro {title}"], micro[f"micro {title}"] = fmean(values), fmean(values, steps)
    return {**macro, "task success": fmean(outcome.success for outcome in outcomes), **micro}
