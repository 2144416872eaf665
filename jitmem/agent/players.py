"""What an executor is shown at each step, and what it answers."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from jitmem.types import Action, LaterBriefing, Observation, Step


@dataclass(frozen=True)
class ExecutorView:
    """All that the executor may use to choose its next action."""

    task: str
    briefing: str
    opening: Observation
    steps: Sequence[Step]
    seen: Observation
    """The latest observation."""
    max_steps: int
    later: Sequence[LaterBriefing] = ()

    @property
    def last_stable_text(self) -> str:
        """The end of the part of the prompt that every step repeats, which a server can cache."""
        return self.briefing.strip() or self.task


@dataclass(frozen=True)
class Decision:
    """What one reply came to. With no action, the flags say why."""

    action: Action | None
    reasoning: str = ""
    truncated: bool = False
    refused: bool = False
    rescued: bool = False
    """Only a lenient reading found this action."""


Player = Callable[[ExecutorView], Awaitable[Decision]]
