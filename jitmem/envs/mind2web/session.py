"""One task in play. A step of the trajectory is a recorded step, however many questions it took."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from jitmem.envs.mind2web.recordings import RecordedStep, Recording
from jitmem.envs.mind2web.scoring import RIGHT, Marks, task_outcome
from jitmem.types import Action, Ask, Observation, Outcome

NOT_ASKED, NO_CHOICE = "(not asked)", "(no element chosen)"
_LONGEST_VALUE = 200


@dataclass(frozen=True)
class Prediction:
    """What the executor's replies came to at one step."""

    description: str
    """It is the step's action in the trajectory, so it says nothing of the marks."""
    marks: Marks


def describe(label: str, operation: str, value: str) -> str:
    """In the form of the recorded actions."""
    shown = " ".join(value.split())[:_LONGEST_VALUE]
    return f"{label} -> {operation or '(no operation)'}" + (f": {shown}" if shown else "")


class Examiner(Protocol):
    """One way to put a recording's steps to the executor, and to mark its replies."""

    def asks_about(self, step: RecordedStep) -> bool:
        """If not, the step is wrong, and costs no call."""

    def history(self, position: int) -> range:
        """The earlier steps whose true actions the questions about this one show."""

    async def predict(self, position: int, ask: Ask) -> Prediction: ...


class Session:
    """The Env. Whatever the executor chooses, the next step follows the person's own action."""

    def __init__(self, recording: Recording, examiner: Examiner) -> None:
        self._heading, self._steps, self._examiner = recording.heading, recording.steps, examiner
        asked = [position for position, step in enumerate(self._steps) if examiner.asks_about(step)]
        self._revealed = {earlier for position in asked for earlier in examiner.history(position)}
        self._marks: list[Marks] = []
        self._prediction: Prediction | None = None

    async def reset(self) -> Observation:
        self._marks, self._prediction = [], None
        heading = self._heading
        return Observation(f"The website is {heading.website} ({heading.domain}, {heading.subdomain}).")

    async def decide(self, ask: Ask) -> str:
        position = len(self._marks)
        if self._examiner.asks_about(self._steps[position]):
            self._prediction = await self._examiner.predict(position, ask)
        else:
            self._prediction = Prediction(NOT_ASKED, Marks())
        return self._prediction.description

    async def step(self, action: str | Action) -> Observation:
        """Takes what `decide` returned. Without that, only the recorded action's own words are right."""
        position = len(self._marks)
        if position == len(self._steps):
            return Observation("", done=True)
        recorded = self._steps[position].description
        if self._prediction:
            self._marks.append(self._prediction.marks)
        else:
            text = action if isinstance(action, str) else action.text
            self._marks.append(RIGHT if text == recorded else Marks())
        self._prediction = None
        # Memory learns no more of the answers than the questions themselves give away.
        text = f"The person did: {recorded}" if position in self._revealed else ""
        return Observation(text, done=len(self._marks) == len(self._steps))

    async def result(self) -> Outcome:
        return task_outcome(self._marks, len(self._steps))

    async def solution(self) -> Sequence[str]:
        return [step.description for step in self._steps]
