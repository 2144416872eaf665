"""Scoring the executor's answer: as text, as one of the labels, as a number, or by the user's function."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import Protocol, SupportsFloat

from jitmem.envs.dataset.options import Options
from jitmem.envs.dataset.rows import Row, as_text
from jitmem.errors import InputError, Outage
from jitmem.support.user_calls import call_with_timeout, check_callable
from jitmem.support.user_code import hash_of_code, load_code, names_code, source_file
from jitmem.types import Outcome, Task

MAX_LABELS = 1000

_DECORATION = " \t\n`*'\"“”"
_FULL_WIDTH = {0xFEE0 + code: code for code in range(ord("!"), ord("~") + 1)}
"""ASCII as an East Asian keyboard types it. NFKC would go further, and read x² as x2."""
_NUMBER = re.compile(
    r"(?<![\w.])-?(?:\d{1,50}/0{0,9}[1-9]\d{0,49}|(?:\d{1,3}(?:,\d{3}){1,16}(?!\d)|\d{1,50}|(?=\.\d))"
    r"(?:\.\d{1,50})?(?:[eE][-+]?\d{1,3})?)(?!\d)"
)
_FLOAT_ERROR = Fraction(1, 10**14)
"""A program may have saved 0.3 as 0.30000000000000004."""
_CURRENCY = re.compile(r"\\?[$€£]")


class Scorer(Protocol):
    """One way of scoring."""

    labels: Sequence[str]
    """What the executor chooses among, if it does."""
    code_hash: str
    """Changes when the user's code does."""

    def problem(self, task: Task) -> str | None:
        """Why this task cannot be scored, and the fix."""

    async def score(self, task: Task, given: str) -> Outcome: ...


def accepted(answer: object) -> list[str]:
    """A row's answer as text. A list holds several, of which any is right."""
    texts = map(as_text, answer if isinstance(answer, list) else [answer])
    return [text for text in texts if text]


def plain(text: str) -> str:
    """Letter case and width, spacing, quotation marks and a last full stop make no other answer."""
    bare = text.strip(_DECORATION).removesuffix(".").strip(_DECORATION) or text
    return " ".join(as_text(bare.translate(_FULL_WIDTH)).casefold().split())


def _outcome(right: bool) -> Outcome:
    return Outcome(float(right), right)


class Exact:
    """The answer must be the row's, but for what `plain` ignores."""

    labels: Sequence[str] = ()
    code_hash = ""

    def problem(self, task: Task) -> str | None:
        if accepted(task.data.get("answer")):
            return None
        return (
            "has no answer. Fill it in, or name its column with env.options.columns.answer=NAME. "
            "Rows need none with agent.function, or with a function in env.options.score."
        )

    async def score(self, task: Task, given: str) -> Outcome:
        return _outcome(plain(given) in map(plain, accepted(task.data["answer"])))


class Choice(Exact):
    """The executor is offered the labels, and must choose the row's."""

    def __init__(self, labels: Sequence[str], rows: Sequence[Row]) -> None:
        spellings = Counter(
            accepted(list(labels)) or [text for row in rows for text in accepted(row.data.get("answer"))]
        )
        self._by_plain: dict[str, str] = {}
        for spelling in sorted(spellings, key=lambda text: (-spellings[text], text)):
            self._by_plain.setdefault(plain(spelling), spelling)
        if len(self._by_plain) > MAX_LABELS:
            raise InputError(
                f"There are {len(self._by_plain):,} different answers, and env.options.score=choice takes up "
                f"to {MAX_LABELS:,}. Check the answer's column, or choose env.options.score=exact."
            )
        self.labels = [self._by_plain[key] for key in sorted(self._by_plain)]

    def problem(self, task: Task) -> str | None:
        for answer in accepted(task.data.get("answer")):
            if plain(answer) not in self._by_plain:
                return f"has the answer {answer[:80]!r}, which is not in env.options.labels. Correct one."
        return super().problem(task)


def read_number(text: str) -> Fraction | None:
    """The number that a one-line answer opens with, as in "12 apples (3 x 4)", or else the last one."""
    text = _CURRENCY.sub("", text.replace("\N{MINUS SIGN}", "-")).strip(_DECORATION)
    numbers = list(_NUMBER.finditer(text))
    if not numbers:
        return None
    opens = numbers[0].start() == 0 and "\n" not in text and "=" not in text
    return Fraction(numbers[0 if opens else -1][0].replace(",", ""))


class Number(Exact):
    """The number in the answer must lie within a tolerance of the row's."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = Fraction(str(tolerance))

    def problem(self, task: Task) -> str | None:
        for answer in accepted(task.data.get("answer")):
            # 1,234 is a thousand times as much in one country as in another.
            if "," in answer or not _NUMBER.fullmatch(answer):
                return (
                    f"has the answer {answer[:80]!r}. Write a number such as 1234.5, with no comma or unit."
                )
        return super().problem(task)

    async def score(self, task: Task, given: str) -> Outcome:
        number = read_number(given)
        answers = map(Fraction, accepted(task.data["answer"]))
        if number is None:
            return _outcome(False)
        return _outcome(any(self._is_close(number, answer) for answer in answers))

    def _is_close(self, number: Fraction, answer: Fraction) -> bool:
        rounding = 0 if answer.denominator == 1 else abs(answer) * _FLOAT_ERROR
        return abs(number - answer) <= self._tolerance + rounding


class OwnFunction:
    """The user's function of a task and an answer. If it fails, the episode is an error and not a loss."""

    labels: Sequence[str] = ()

    def __init__(self, reference: str, timeout: float) -> None:
        self._name, self._timeout = f"env.options.score={reference}", timeout
        self._function = load_code("env.options.score", reference)
        check_callable(self._name, self._function, "task", "answer")
        file = source_file(reference)
        self.code_hash = hash_of_code(file) if file else ""

    def problem(self, task: Task) -> str | None:
        return None

    async def score(self, task: Task, given: str) -> Outcome:
        scoring = partial(self._function, task, given)
        result = await call_with_timeout(scoring, self._name, self._timeout, "env.options.timeout")
        if isinstance(result, Outcome):
            return result
        if not isinstance(result, SupportsFloat) or not math.isfinite(result):
            raise Outage(f"{self._name} returned {result!r:.80}. Return a number, a bool or an Outcome.")
        return Outcome(float(result), float(result) >= 1)


def make_scorer(options: Options, rows: Sequence[Row]) -> Scorer:
    if options.labels and options.score != "choice":
        raise InputError("env.options.labels is for env.options.score=choice. Set that, or remove them.")
    if names_code(options.score):
        return OwnFunction(options.score, options.timeout)
    if options.score == "choice":
        return Choice(options.labels, rows)
    if options.score == "number":
        return Number(options.tolerance)
    if options.score == "exact":
        return Exact()
    raise InputError(
        f"env.options.score={options.score} is unknown. Choose from: exact, choice, number. "
        "Or name your own function, as FILE.py:NAME."
    )
