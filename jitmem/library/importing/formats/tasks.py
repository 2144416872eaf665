"""Telling the real task from the greetings, instructions and worked examples around it."""

import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from jitmem.errors import InputError
from jitmem.library.importing.formats.messages import Turn, require_steps
from jitmem.library.importing.formats.pairing import steps_of
from jitmem.library.importing.formats.react import ACTION_LINE, read_react
from jitmem.library.importing.formats.values import Reading
from jitmem.types import Step

_MARKERS = tuple(
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        r"your\stask\sis(?:\sto)?:\s{0,9}(\S.*?)(?= (?:available|admissible) (?:actions|commands):|$)",
        r"instruction: ?\[SEP\] ?(\S.*?)(?= ?\[SEP\]|$)",
        r"^(?:your |new |the )?(?:task|question|goal|objective|instruction):\s{0,9}"
        r"(\S.*(?:\n(?![\w ]{1,30}:|>)\S.*)*)",
    )
)
_ON_EVERY_PAGE = _MARKERS[1]
"""WebShop's marker. It repeats the task on each page, so a repeat begins no new episode."""
_LABELLED = _MARKERS[2]
_SMALL_TALK = """
a afternoon again agent am an any anybody anyone are assist assistance assistant available bit
bonjour bot buenas buenos can chat ciao could day dear do doing días evening folks for from get
going good got greetings guten guys hallo have hello help hey hi hiya hola hope hoping how howdy i
i'd i'm i've if im is issue it it's just like little m ma'am may me morning need ok okay olá out
please problem question quick s sir so some someone something support tag team thank thanks there to
today up was we well what what's with wondering would yes yo you you're your привет здравствуйте こ ん
に ち は 你 您 好
"""
_PLEASANTRIES = frozenset(_SMALL_TALK.split())
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:'\w+)?")
_AGREEMENT = re.compile(
    r"(?:ok|okay|sure|understood|got it|yes|ready|i understand|i'm ready)\b[^?]{0,150}", re.I
)
_PERSONA = re.compile(r"\s{0,9}(?:you are|you're|act as) (?:an?|the)\b", re.IGNORECASE)
_BOUNDARY = re.compile(r"\W*(?:here is|here's|now|end of)\b.{0,60}\b(?:task|turn|examples?)\b", re.IGNORECASE)
_LONG_INSTRUCTIONS = 200
_MOST_OPENING_LINES = 50

EXAMPLES = "An earlier task was taken for a worked example, and left out."
NO_TASK = "No task was found. Name its field with --task, or its wording with --task-pattern."


def is_greeting(text: str) -> bool:
    return len(text) < 200 and _PLEASANTRIES.issuperset(_WORD.findall(text.casefold().replace("\u2019", "'")))


def is_persona(text: str) -> bool:
    return bool(_PERSONA.match(text))


class Statement(NamedTuple):
    """A place where a text says what the task is, such as "Your task is to: ..."."""

    source: int
    """Which of the searched texts it is in."""
    match: re.Match[str]

    @property
    def task(self) -> str:
        return (self.match[1 if self.match.re.groups else 0] or "").strip()

    @property
    def found(self) -> str:
        """Where the task was found, in words for the user."""
        match = self.match
        if not match.re.groups:
            return 'after "the pattern"'
        return f'after "{match.string[match.start() : match.start(1)].strip()[:40]}"'

    @property
    def episode_start(self) -> int:
        """Where in its text this statement's episode begins: with the paragraph that leads up to it."""
        text = self.match.string
        start = text.rfind("\n", 0, self.match.start()) + 1
        line_starts, follows_a_gap = [start], False
        while start and len(line_starts) < _MOST_OPENING_LINES:
            before = text.rfind("\n", 0, start - 1) + 1
            line = text[before : start - 1]
            if ACTION_LINE.match(line):
                # In labelled text, a blank line before the task ends the earlier episode, trailer and all.
                if follows_a_gap and self.match.re is _LABELLED and not line.lstrip().startswith(">"):
                    return line_starts[0]
                # The line after an earlier episode's action is its observation.
                return line_starts[-2] if len(line_starts) > 1 else line_starts[0]
            if _BOUNDARY.match(line) or (not line.strip() and len(line_starts) > 1):
                break
            start = before
            if line.strip():
                line_starts.append(start)
            else:
                follows_a_gap = True
        return line_starts[-1]


@dataclass(frozen=True)
class TaskFinder:
    """Finds an entry's task in its text or its turns, and leaves out what came before that task."""

    given: str | None = None
    """The task, if a field or the caller has said it."""
    pattern: re.Pattern[str] | None = None
    skip: int = 0
    """How many leading turns all of the file's entries share."""

    def statements(self, texts: Sequence[str]) -> list[Statement]:
        """The statements of a task in these texts, under the most telling marker that any has."""
        for marker in (self.pattern,) if self.pattern else _MARKERS:
            found = [
                Statement(index, match) for index, text in enumerate(texts) for match in marker.finditer(text)
            ]
            if found:
                return found
        return []

    def split(self, text: str) -> list[tuple[int, str]]:
        """The episodes of a text file, each with its line. After the word "example", there is only one."""
        actions = _action_starts(text)
        if not actions or "example" in text[: actions[0]].lower():
            return [(1, text)]
        starts = {
            statement.episode_start
            for statement in self.statements([text])
            if actions[0] < statement.match.start() < actions[-1] and statement.match.re is not _ON_EVERY_PAGE
        }
        episodes = [text[start:end] for start, end in pairwise([*sorted({0, *starts}), len(text)])]
        lines = accumulate((episode.count("\n") for episode in episodes), initial=1)
        return list(zip(lines, episodes, strict=False))

    def _statements_like(self, openings: Sequence[str], texts: Sequence[str]) -> list[Statement]:
        """Those with the openings' marker. One that comes only later is part of what the agent saw."""
        if self.pattern:
            return self.statements(texts)
        early = self.statements(openings)
        return replace(self, pattern=early[0].match.re).statements(texts) if early else []

    def _real(self, statements: Sequence[Statement], actions_before: Sequence[int]) -> Statement:
        """The last statement begins the episode, unless it repeats one from a step ago."""
        wanted = [index for index, statement in enumerate(statements) if statement.task in (self.given or "")]
        index = wanted[-1] if wanted else len(statements) - 1
        while index and statements[index - 1].task == statements[index].task:
            actions_between = actions_before[index] - actions_before[index - 1]
            if actions_between > 1 and statements[index].match.re is not _ON_EVERY_PAGE:
                break
            index -= 1
        return statements[index]

    def in_text(self, text: str) -> Reading:
        """Read ReAct text."""
        actions = _action_starts(text)
        statements = self._statements_like([text[: actions[0]]], [text]) if actions else []
        statements = [statement for statement in statements if statement.match.start() < actions[-1]]
        if not statements:
            opening, steps = read_react(text)
            task = "" if self.pattern or is_persona(opening) else opening
            return _reading(self.given or task, opening, steps, "the text before the first action")
        real = self._real(statements, [bisect(actions, statement.match.start()) for statement in statements])
        has_examples = real is not statements[0]
        opening, steps = read_react(text[real.episode_start :] if has_examples else text)
        return _reading(
            self.given or real.task, opening, steps, real.found, [EXAMPLES] if has_examples else []
        )

    def in_turns(self, turns: Sequence[Turn]) -> Reading:
        """Read a chat."""
        requests, guesses = _requests(turns), []
        if len(requests) > 1 and _is_preamble(*turns[requests[0] : requests[0] + 3]):
            requests = requests[1:]
            guesses.append("Instructions that the agent only agreed to were left out.")
        texts = [turns[index].text for index in requests]
        openings = texts[:2] if texts and is_persona(texts[0]) else texts[:1]
        statements = self._statements_like(openings, texts)
        start = requests[0] if requests else 0
        task, found = "", "the first user message that is no greeting"
        if statements:
            real = self._real_in_turns(statements, turns, requests)
            start, task, found = requests[real.source], real.task, real.found
            if real is not statements[0]:
                guesses.append(EXAMPLES)
                if sum(statement.source == real.source for statement in statements) > 1:
                    turns = list(turns)
                    turns[start] = replace(turns[start], text=turns[start].text[real.episode_start :])
        elif requests and not self.pattern:
            if self.skip > start and self.skip in requests and not self.given:
                start = self.skip
                guesses.append("Turns that every record starts with were taken for an example, and left out.")
            task = turns[start].text
            if is_persona(task) and not self.given:
                guesses.append("The task reads like a system prompt. If so, pass --task or --task-pattern.")
        elif in_system := self.statements([turn.text for turn in turns if turn.role == "system"]):
            task, found = in_system[-1].task, "the last one stated in the system prompt"
        if self.given and not statements and not guesses and self.given not in task:
            start = 0  # That message may be no more than the first observation.
        if not guesses and any(map(_is_an_act, turns[:start])):
            guesses.append("What the agent did before the task was left out. Is the first message missing?")
        opening, steps = steps_of(turns[start:])
        return _reading(self.given or task, opening, steps, found, [*guesses, *_strange_roles(turns)])

    def _real_in_turns(
        self, statements: Sequence[Statement], turns: Sequence[Turn], requests: Sequence[int]
    ) -> Statement:
        # Statements within one message are an example and the task, and never a repeat.
        if statements[0].source == statements[-1].source:
            return statements[-1]
        actions = list(accumulate(turn.role == "assistant" for turn in turns))
        return self._real(statements, [actions[requests[statement.source]] for statement in statements])


def read_whole_chat(task: str, turns: Sequence[Turn]) -> Reading:
    """A chat whose task is known, and whose turns the caller chose. Only a greeting is left out."""
    requests = _requests(turns)
    if requests:
        start = requests[0]
        if task in turns[start].text and not any(turn.calls for turn in turns[:start]):
            turns = turns[start:]
    return _reading(task, *steps_of(turns), guesses=_strange_roles(turns))


def _strange_roles(turns: Sequence[Turn]) -> list[str]:
    strange = sorted({turn.role for turn in turns} - {"system", "user", "assistant", "tool"})
    return [f"Messages from the role {role[:40]!r} were taken for observations." for role in strange]


def first_request(turns: Sequence[Turn]) -> str:
    """What the user first asked for, or "" if nothing."""
    requests = _requests(turns)
    return turns[requests[0]].text if requests else ""


def _action_starts(text: str) -> list[int]:
    return [match.start() for match in ACTION_LINE.finditer(text)]


def _requests(turns: Sequence[Turn]) -> list[int]:
    """Which turns could hold the task: the user's, before the agent's last, that are no greeting."""
    last = max((index for index, turn in enumerate(turns) if turn.role == "assistant"), default=0)
    return [
        index for index, turn in enumerate(turns[:last]) if turn.role == "user" and not is_greeting(turn.text)
    ]


def _is_an_act(turn: Turn) -> bool:
    """Whether the agent did more in this turn than greet the user or ask what they want."""
    only_asks = is_greeting(turn.text) or "?" in turn.text
    return turn.role == "assistant" and (bool(turn.calls) or not only_asks)


def _is_preamble(asked: Turn, answered: Turn, then: Turn | None = None) -> bool:
    """Whether the user gave general instructions, the agent only agreed, and the user went on."""
    agreed = answered.role == "assistant" and not answered.calls and _AGREEMENT.fullmatch(answered.text)
    is_long = len(asked.text) > _LONG_INSTRUCTIONS or is_persona(asked.text)
    return bool(agreed and is_long and then and then.role == "user")


def _reading(
    task: str, opening: str, steps: Sequence[Step], found: str = "", guesses: Sequence[str] = ()
) -> Reading:
    checked_steps, task = require_steps(steps), task.strip()
    if not task:
        raise InputError(NO_TASK)
    return Reading(task, "" if opening.strip() == task else opening, checked_steps, found, tuple(guesses))
