"""Taking the briefing out of an agent's messages, since a briefing never enters a bank.

Only words are compared, so a copy is found however it was quoted, indented or escaped. An action that the
briefing suggested stays, and so does an observation that it foretold: those are the agent's real steps.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

MARK = "[briefing]"

_WORD = re.compile(r"\\[nrt]|([\u3040-\u9fff]|[^\W\u3040-\u9fff]+)")
_WORDS_OF_AN_ANSWER = 3
"""A briefing as short as this may be the very action to take."""
_WORDS_OF_A_COPY = 30
"""Text that starts with so much of the briefing is a copy, even if it was cut short."""
_WORDS_OF_A_QUOTE = 8

_Span = tuple[int, int]


def _words(text: str) -> list[re.Match[str]]:
    return [match for match in _WORD.finditer(text) if match[1]]


def _spelt(words: Sequence[re.Match[str]]) -> tuple[str, ...]:
    return tuple(word[1].casefold() for word in words)


def _copies(text: str, briefing: tuple[str, ...]) -> Iterator[_Span]:
    head, words = briefing[:_WORDS_OF_A_COPY], _words(text)
    spelt, start = _spelt(words), 0
    while start < len(spelt):
        length = 0
        if spelt[start] == head[0] and spelt[start : start + len(head)] == head:
            most = min(len(briefing), len(spelt) - start)
            while length < most and spelt[start + length] == briefing[length]:
                length += 1
            yield words[start].start(), words[start + length - 1].end()
        start += length or 1


class Echoes:
    """Finds the places where a text repeats one briefing."""

    def __init__(self, briefing: str, task: str) -> None:
        self._task, briefing = task, briefing.strip()
        words = _words(briefing)
        self._words = _spelt(words)
        # JSON may write the letters of other alphabets as escapes.
        spellings = [self._words, _spelt(_words(json.dumps(briefing)))] if words else []
        self._spellings = list(dict.fromkeys(spellings))
        repeats_the_task = f" {' '.join(self._words)} " in f" {' '.join(_spelt(_words(task)))} "
        self._may_be_a_step = repeats_the_task or len(words) <= _WORDS_OF_AN_ANSWER
        self._before = briefing[: words[0].start()] if words else ""
        self._after = briefing[words[-1].end() :] if words else ""

    def out_of_value(self, value: Any) -> Any:
        """For messages that are not read yet. Reading may split a copy into a thought and an action."""
        if isinstance(value, dict):
            return {key: self.out_of_value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.out_of_value(item) for item in value]
        return self.out_of_text(value) if isinstance(value, str) else value

    def out_of_text(self, text: str) -> str:
        return text if self._may_be_a_step else self._out_of(text)

    def out_of_reasoning(self, text: str) -> str:
        text = self.out_of_text(text)
        return self._marked(text, self._quotes(text))

    def out_of_opening(self, text: str) -> str:
        """Before the agent has acted, even the shortest briefing is no step of its own."""
        parts = [self._out_of(part) for part in text.split(self._task)]
        opening = self._task.join(parts).replace(MARK, "").strip()
        return "" if opening == self._task.strip() else opening

    def _out_of(self, text: str) -> str:
        for spelling in self._spellings:
            text = self._marked(text, _copies(text, spelling))
        return text

    def _quotes(self, text: str) -> Iterator[_Span]:
        size, words = _WORDS_OF_A_QUOTE, _words(text)
        spelt = _spelt(words)
        if len(spelt) < size:
            return
        quotes = {self._words[start : start + size] for start in range(len(self._words) - size + 1)}
        for start in range(len(spelt) - size + 1):
            if spelt[start : start + size] in quotes:
                yield words[start].start(), words[start + size - 1].end()

    def _marked(self, text: str, spans: Iterator[_Span]) -> str:
        """Spans that overlap share one mark, which also covers the briefing's outer punctuation."""
        pieces, done = [], 0
        for start, end in spans:
            if start >= done:
                pieces += [text[done:start].removesuffix(self._before), MARK]
            done = end + (len(self._after) if text.startswith(self._after, end) else 0)
        return "".join(pieces) + text[done:]
