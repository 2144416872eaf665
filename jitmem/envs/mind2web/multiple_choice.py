"""The official protocol (MindAct): a step's candidates meet in rounds of five, until one is left."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from jitmem.envs.mind2web.pages import Choice, Page
from jitmem.envs.mind2web.recordings import RecordedStep, Recording
from jitmem.envs.mind2web.scoring import Marks, word_f1
from jitmem.envs.mind2web.session import NO_CHOICE, Prediction, describe
from jitmem.models.counting import count_malformed
from jitmem.support.hashing import digest
from jitmem.types import Ask, Question

_LETTERS = "BCDEF"
"""Those of the candidates. A is for none of them."""
_HISTORY = 5
_LETTER = re.compile("Answer: ([A-F])")
_OPERATION = re.compile("Action: (CLICK|SELECT|TYPE)")
_VALUE = re.compile("Value: (.*)")


@dataclass(frozen=True)
class Answer:
    """What a reply says. Each part is empty if it is missing."""

    letter: str
    operation: str
    value: str

    @classmethod
    def read(cls, reply: str) -> "Answer":
        matches = (pattern.search(reply) for pattern in (_LETTER, _OPERATION, _VALUE))
        return cls(*(match[1].strip() if match else "" for match in matches))


def most_rounds(top_k: int) -> int:
    """A round that has a winner takes four candidates out of the queue."""
    return ceil((top_k - 1) / (len(_LETTERS) - 1))


def shuffled(nodes: Sequence[str], seed: int, step_id: str) -> list[str]:
    """By hash, so that the order is the same in every version of Python."""
    return sorted(nodes, key=lambda node: digest(seed, step_id, node))


class MultipleChoice:
    """Asks about one recording's steps in lettered questions."""

    def __init__(self, recording: Recording, top_k: int, seed: int) -> None:
        self._request, self._steps = recording.heading.request, recording.steps
        self._top_k, self._seed = top_k, seed

    def _candidates(self, step: RecordedStep) -> list[str]:
        ranked = (*step.positives, *step.negatives)
        return [candidate.node for candidate in ranked if candidate.rank < self._top_k]

    def asks_about(self, step: RecordedStep) -> bool:
        """Officially, a lone candidate is never asked about, and so is never chosen."""
        return step.has_target_within(self._top_k) and len(self._candidates(step)) > 1

    def history(self, position: int) -> range:
        return range(max(position - _HISTORY, 0), position)

    async def predict(self, position: int, ask: Ask) -> Prediction:
        winner = await self._tournament(position, ask)
        if winner is None:
            return Prediction(NO_CHOICE, Marks())
        step, (choice, answer) = self._steps[position], winner
        true_value = "" if step.operation == "CLICK" else step.value.partition("\n")[0]
        f1 = word_f1(
            {*answer.operation.split(), *answer.value.split()}, {step.operation, *true_value.split()}
        )
        is_target = any(target.node == choice.node and target.rank < self._top_k for target in step.positives)
        marks = Marks(is_target, f1, is_target and f1 == 1)
        return Prediction(describe(choice.label, answer.operation, answer.value), marks)

    async def _tournament(self, position: int, ask: Ask) -> tuple[Choice, Answer] | None:
        """The latest choice stands if any candidate is left at the end, even if that is another one."""
        step = self._steps[position]
        page, queue = Page(step.page), shuffled(self._candidates(step), self._seed, step.id)
        history = tuple(self._steps[earlier].description for earlier in self.history(position))
        latest = None
        while len(queue) > 1:
            pruned, queue = page.prune(queue[: len(_LETTERS)]), queue[len(_LETTERS) :]
            lettered = dict(zip(_LETTERS, pruned.choices, strict=False))
            question = Question(
                task=self._request,
                observation=pruned.text,
                history=history,
                options=tuple(f"{letter}. {choice.text}" for letter, choice in lettered.items()),
                replies=tuple(f"Answer: {letter}.\nAction: CLICK" for letter in lettered),
            )
            answer = Answer.read(await ask(question))
            if answer.letter in lettered:
                latest = lettered[answer.letter], answer
                queue.append(lettered[answer.letter].node)
            elif not answer.letter:
                count_malformed("executor")  # It counts as A.
            elif answer.letter != "A":
                latest = None
        return latest if queue else None
