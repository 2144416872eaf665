"""`memory.rebriefs`: when an executor counts as stuck. The rule reads only what the executor did and saw."""

from collections.abc import Sequence
from dataclasses import dataclass

from jitmem.memory.terms import terms
from jitmem.types import NO_ACTION, LaterBriefing, Trajectory


def fruitless_in_a_row(so_far: Trajectory) -> int:
    """How many of the latest steps got nowhere.

    A step gets somewhere if its observation is a new one, and either it is the first with its verb or tool,
    or that observation is the first to mention some word of the task.
    """
    unmentioned = set(terms(so_far.task.description or ""))
    observations: set[str] = set()
    verbs: set[str] = set()
    in_a_row = 0
    for step in so_far.steps:
        mentioned = unmentioned.intersection(terms(step.observation))
        tried = {call.name for call in step.tool_calls} or set(terms(step.action)[:1])
        is_new = step.action != NO_ACTION and step.observation not in observations
        in_a_row = 0 if is_new and (mentioned or tried - verbs) else in_a_row + 1
        unmentioned -= mentioned
        observations.add(step.observation)
        verbs |= tried
    return in_a_row


@dataclass(frozen=True)
class RebriefRule:
    """How often, and how soon, memory is asked again during an episode."""

    most: int = 0
    stuck_after: int = 3

    def is_due(self, so_far: Trajectory, given: Sequence[LaterBriefing]) -> bool:
        """Each briefing gets `stuck_after` steps to take effect."""
        steps_since = len(so_far.steps) - (given[-1].step if given else 0)
        if len(given) >= self.most or steps_since < self.stuck_after:
            return False
        return fruitless_in_a_row(so_far) >= self.stuck_after
