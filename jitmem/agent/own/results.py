"""Checking what the user's agent returned. Anything that cannot be read is an error, and never a loss."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from jitmem.agent.own.echoes import Echoes
from jitmem.errors import InputError, Outage
from jitmem.library.importing.formats.given import given_steps, read_given
from jitmem.library.importing.formats.messages import NoAction
from jitmem.library.importing.formats.values import plain
from jitmem.support.files import storable
from jitmem.types import AgentResult, Outcome, Step, Task, Trajectory, Usage

_USAGE = TypeAdapter(Usage)
_UNKNOWN = {"input_tokens": None, "output_tokens": None, "cached_tokens": None}


def read_work(task: Task, steps: Any, *briefings: str) -> Trajectory:
    """The agent's steps, without its briefings. An agent that gave up at once has none, and is scored."""
    description, task = task.description or "", replace(task, data={})
    of_briefings = [Echoes(briefing, description) for briefing in briefings]
    try:
        steps = given_steps(steps)
        for echoes in of_briefings:
            steps = echoes.out_of_value(steps)
        reading = read_given(description, steps)
    except NoAction:
        return Trajectory(task, "", ())
    except InputError as error:
        raise Outage(f"The agent's steps cannot be read. {error}") from None
    trajectory = Trajectory(task, reading.opening, reading.steps)
    for echoes in of_briefings:
        trajectory = _without(echoes, trajectory)
    return trajectory


def _without(echoes: Echoes, trajectory: Trajectory) -> Trajectory:
    steps = tuple(
        Step(
            storable(echoes.out_of_text(step.action)),
            storable(echoes.out_of_text(step.observation)),
            storable(echoes.out_of_reasoning(step.reasoning)),
        )
        for step in trajectory.steps
    )
    return Trajectory(trajectory.task, storable(echoes.out_of_opening(trajectory.opening)), steps)


def outcome_of(result: AgentResult) -> Outcome:
    score, success = _number("score", result.score), plain(result.success)
    if success not in (True, False, None):
        raise Outage("The agent's success is neither true nor false. Give one of them, or leave it out.")
    if not isinstance(result.metrics, Mapping):
        raise Outage('The agent\'s metrics are not named numbers. Give them as {"seconds": 3.5}.')
    metrics = {
        storable(str(name)): _number(f"metric {name}", value) for name, value in result.metrics.items()
    }
    return Outcome(score, score >= 1 if success is None else bool(success), metrics)


def _number(name: str, value: Any) -> float:
    number = plain(value)
    if not isinstance(number, int | float) or not math.isfinite(number):
        raise Outage(f"The agent's {name} is {str(number)[:40]!r}. Give a finite number.")
    return float(number)


def checked_usage(usage: Any) -> Usage:
    """From a `Usage`, or a mapping of its fields. What was left out of a mapping is unknown."""
    fields = {} if usage is None else plain(usage)
    try:
        checked = _USAGE.validate_python(_UNKNOWN | fields if isinstance(fields, dict) else fields)
    except ValidationError:
        checked = None
    if checked is None or fields.keys() - vars(checked).keys() or _has_negative(checked):
        raise Outage(
            "The agent's usage cannot be read. Give whole numbers of 0 or more for input_tokens and "
            "output_tokens, and optionally for calls and cached_tokens."
        )
    has_tokens = checked.input_tokens != 0 or checked.output_tokens != 0
    return replace(checked, calls=max(checked.calls, int(has_tokens)))


def _has_negative(usage: Usage) -> bool:
    return any(isinstance(count, int) and count < 0 for count in vars(usage).values())
