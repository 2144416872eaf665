"""Finding the answer in a reply to a one-turn task."""

import re
from collections.abc import Sequence

from jitmem.agent.actions import plain_form
from jitmem.agent.players import Decision
from jitmem.types import Action, Reply

_MARKER = re.compile(
    r"(?:^(?:#{1,6} )?[*_]{0,2}|(?<=[.!?] )\*{0,2})(?:final )?answer[*_ ]{0,3}:(?:\*\*|__)?",
    re.IGNORECASE | re.M,
)
_DENIAL = re.compile(r"(?:\bnot|n't|\bno) (?:\w+ )?\W?$", re.IGNORECASE)


def read_answer(reply: Reply, labels: Sequence[str], *, lenient: bool) -> Decision:
    """The answer is what follows the last "Answer:", or else the whole reply."""
    if reply.refused:
        return Decision(None, refused=True)
    if reply.text in labels:
        return Decision(Action(reply.text), reply.reasoning)
    markers = list(_MARKER.finditer(reply.text))
    start, end = markers[-1].span() if markers else (0, 0)
    answer = reply.text[end:].strip()
    truncated = reply.finish_reason == "length"
    if truncated or not answer:  # A reply that was cut off at "12" may have been going on to "123".
        return Decision(None, f"{reply.reasoning}\n{reply.text}".strip(), truncated)
    reasoning = f"{reply.reasoning}\n{reply.text[:start]}".strip()
    spelt = [label for label in labels if plain_form(label) == plain_form(answer)]
    if spelt:
        return Decision(Action(spelt[0]), reasoning)
    if lenient and (named := _only_label_in(answer, labels)):
        return Decision(Action(named), reasoning, rescued=True)
    return Decision(Action(answer), reasoning)


def _words(text: str) -> str:
    return " ".join(text.replace("_", " ").split())


def _pattern(label: str) -> str:
    """A single letter counts only in its own case, and not where it is a word, as in "I think"."""
    if len(label) == 1 and label.isalpha():
        return label + (r"(?!'| (?!or |and |is )[a-z])" if label in "AaI" else "")
    return f"(?i:{re.escape(label)})"


def _only_label_in(text: str, labels: Sequence[str]) -> str | None:
    """The label that a text names, unless it names several or denies it. A long label hides its parts."""
    longest_first = sorted(filter(_words, labels), key=len, reverse=True)
    if not longest_first:
        return None
    any_label = "|".join(f"({_pattern(_words(label))})" for label in longest_first)
    words = _words(text)
    mentions = list(re.finditer(rf"(?<![\w-])(?<!\d\.)(?:{any_label})(?![\w-]|\.\d)", words))
    named = {mention.lastindex or 0 for mention in mentions}
    if len(named) != 1 or _DENIAL.search(words[: mentions[0].start()][-40:]):
        return None
    return longest_first[named.pop() - 1]
