"""What the user says of a log's layout, where it cannot be guessed."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Hints:
    """The flags of `bank import` that say where things are. In a dotted path, a number picks from a list."""

    task: str | None = None
    steps: str | None = None
    outcome: str | None = None
    task_pattern: re.Pattern[str] | None = None
    min_score: float | None = None
    episode: str | None = None
    user: str | None = None
    time: str | None = None
