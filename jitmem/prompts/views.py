"""What templates are shown."""

from dataclasses import dataclass, replace
from typing import Any

from jitmem.types import Step, Trajectory


@dataclass(frozen=True)
class Recollection:
    """A trajectory as a template sees it. Whatever is hidden is already gone, so no template can leak it."""

    task: str
    opening: str = ""
    steps: tuple[Step, ...] = ()
    lessons: tuple[str, ...] = ()
    success: bool | None = None
    source: str = ""
    """The id of the record that it came from."""

    @classmethod
    def of(
        cls, trajectory: Trajectory, *, reasoning: bool = False, success: bool | None = None
    ) -> "Recollection":
        steps = tuple(step if reasoning else replace(step, reasoning="") for step in trajectory.steps)
        return cls(trajectory.task.description or "", trajectory.opening, steps, success=success)


_STEP = Step("action", "observation", "reasoning")
_MEMORY = Recollection("task", "opening", (_STEP,), ("lesson",), success=True)
_PLAYING = {"task": "task", "payload": "payload", "instructions": "instructions"}

SAMPLES: dict[str, dict[str, Any]] = {
    "executor.j2": {
        **_PLAYING,
        "step": 2,
        "max_steps": 30,
        "history": [{"number": 1, "observation": "observation", "action": "action"}],
        "observation": "observation",
        "actions": ["action"],
    },
    "transcript.j2": {**_PLAYING, "opening": "opening", "steps": [_STEP], "actions": ["action"]},
    "chat.j2": {**_PLAYING, "opening": "opening"},
    "curator.j2": {"task": "task", "memories": [_MEMORY], "words": 50},
    "rag.j2": {"task": "task", "memories": [_MEMORY]},
    "judge.j2": {"memory": _MEMORY},
    "distill.j2": {"memory": _MEMORY},
    "trajectory.j2": {"memory": _MEMORY},
}
"""Each template and its variables, with values to try it on before a run starts."""
