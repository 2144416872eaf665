"""The protocol of Agent Workflow Memory: one call for each step, on a page that shows the target."""

import re
import string
from dataclasses import dataclass

from jitmem.envs.mind2web.pages import Page, PrunedPage
from jitmem.envs.mind2web.recordings import RecordedStep, Recording
from jitmem.envs.mind2web.scoring import Marks, word_f1
from jitmem.envs.mind2web.session import NO_CHOICE, Prediction, describe
from jitmem.models.counting import count_malformed
from jitmem.types import Ask, Message, Question

_ELEMENTS_IN_HISTORY = 3
_STOP = re.compile("Task:|obs:")
"""The original has its server end a reply at these."""
_QUOTED = re.compile("`([^`]*)`")
_LONGEST_COMMAND = 2000
"""Characters. The time to search one grows with the square of its length."""
_COMMAND = re.compile(
    r"(?:^|\s)(?P<operation>CLICK|SELECT|TYPE)?\s?\[(?P<node>.+?)\](?:\s\[(?P<value>.+?)\])?"
)


@dataclass(frozen=True)
class Command:
    """The parts of a command such as `TYPE [12] [Oban]`. Each is empty if it is missing."""

    operation: str = ""
    node: str = ""
    value: str = ""

    @classmethod
    def read(cls, text: str) -> "Command":
        match = _COMMAND.search(text[:_LONGEST_COMMAND])
        return cls(**match.groupdict("")) if match else cls()

    def words(self) -> set[str]:
        """As in the original, a word is dropped if it is a run of characters of `string.punctuation`."""
        text = self.operation if self.operation == "CLICK" else f"{self.operation} {self.value}"
        return {word for word in text.split() if word not in string.punctuation}


def _true_command(step: RecordedStep, node: str) -> str:
    return f"{step.operation} [{node}]" + ("" if step.operation == "CLICK" else f" [{step.value}]")


def _prune(step: RecordedStep, elements: int) -> PrunedPage:
    candidates = (*step.positives[:1], *step.negatives[: elements - 1])
    return Page(step.page).prune([candidate.node for candidate in candidates], real_ids=True)


def _as_turns(step: RecordedStep) -> tuple[Message, Message]:
    page, node = _prune(step, _ELEMENTS_IN_HISTORY).text, "?"
    if step.positives:
        node = step.positives[0].node
    elif step.lost_target:
        page, node = page.replace("</html>", f"{step.lost_target.text} </html>"), step.lost_target.node
    action = f"Action: `{_true_command(step, node)}` ({step.description})"
    return Message("user", f"Page: {page}"), Message("assistant", action)


class OneCall:
    """Asks about one recording's steps as turns of a conversation."""

    def __init__(self, recording: Recording, top_k: int) -> None:
        self._request, self._steps, self._top_k = recording.heading.request, recording.steps, top_k
        self._turns: list[tuple[Message, Message]] = []

    def asks_about(self, step: RecordedStep) -> bool:
        return step.has_target_within(self._top_k)

    def history(self, position: int) -> range:
        return range(position)

    async def predict(self, position: int, ask: Ask) -> Prediction:
        step = self._steps[position]
        self._turns += map(_as_turns, self._steps[len(self._turns) : position])
        pruned = _prune(step, self._top_k)
        question = Question(
            task=self._request,
            observation=pruned.text,
            earlier=tuple(message for turn in self._turns[:position] for message in turn),
            replies=tuple(f"Action: `CLICK [{choice.node}]`" for choice in pruned.choices),
        )
        quoted = _QUOTED.search(_STOP.split(await ask(question))[0])
        text = quoted[1] if quoted else ""
        given = Command.read(text)
        if not given.node:
            count_malformed("executor")
            return Prediction(NO_CHOICE, Marks())

        target = step.positives[0].node
        true = _true_command(step, target)
        marks = Marks(given.node == target, word_f1(given.words(), Command.read(true).words()), text == true)
        labels = {choice.node: choice.label for choice in pruned.choices}
        label = labels.get(given.node, "(an element that was not offered)")
        return Prediction(describe(label, given.operation, given.value), marks)
