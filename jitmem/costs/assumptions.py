"""What is assumed of models until their episodes show better. docs/costs.md lists the same figures."""

from collections.abc import Mapping
from dataclasses import dataclass

from jitmem.config import ModelSettings
from jitmem.costs.amounts import Range
from jitmem.models.providers import is_hosted
from jitmem.types import Role

SHORTEST_CACHED = 1024
"""Tokens. A shorter prompt is taken never to be cached."""
OTHER_MEMORY = Range(0.6, 1.4)
"""An episode's cost, against one of the same executor with another memory or on another split."""
DRIFT = Range(0.8, 1.25)
"""Later work against earlier work of one run, where a curator is learning or a rival's memory is changing."""
GROWTH = 100
"""The most tokens that an episode adds to a memory that is shown whole, such as ACE's playbook."""


@dataclass(frozen=True)
class Assumptions:
    """One end of the range: how a mean episode goes. Lengths are in tokens."""

    steps: int
    replies: Mapping[Role, int]
    thinking: int
    hard_thinking: int
    observation: int
    """For a benchmark that a dry run does not play."""
    prompt_scale: float
    """Real tokens for each that we count. It allows for the tokenizer, and for a small sample of tasks."""
    is_cached: bool

    def thinking_tokens(self, settings: ModelSettings) -> int:
        if settings.thinking is False or settings.reasoning_effort in ("none", "minimal"):
            return 0
        if settings.reasoning_effort in ("high", "xhigh", "max"):
            return self.hard_thinking
        # A hosted model may think without being asked to.
        return self.thinking if settings.thinking or is_hosted(settings.provider) else 0

    def output_tokens(self, role: Role, settings: ModelSettings) -> int:
        return min(self.replies[role] + self.thinking_tokens(settings), settings.max_tokens)


LOW = Assumptions(
    steps=4,
    replies={"executor": 5, "curator": 50, "teacher": 50, "writer": 50, "judge": 20, "user": 10},
    thinking=0,
    hard_thinking=0,
    observation=10,
    prompt_scale=0.75,
    is_cached=True,
)
HIGH = Assumptions(
    steps=40,
    replies={"executor": 150, "curator": 600, "teacher": 600, "writer": 600, "judge": 200, "user": 100},
    thinking=600,
    hard_thinking=2000,
    observation=500,
    prompt_scale=1.35,
    is_cached=False,
)
