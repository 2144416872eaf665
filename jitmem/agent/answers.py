"""Finding the answer in a reply to a one-turn task."""

import re
from collections.abc import Sequence

from jitmem.agent.actions import plain_form
from jitmem.agent.players import Decision
from jitmem.types import Action, Reply

_MARKER = re.compile(
    r"(?:^[ \t#>*_]{0,20}|(?<=[.!?] )\*{0,2})(?:final )?answer[*_ ]{0,3}:(?:\*\*|__)?", re.IGNORECASE | re.M
)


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
    return " ".join(text.replace("_", " ").split()).casefold()


def _only_label_in(text: str, labels: Sequence[str]) -> str | None:
    """The label that a text names, unless it names several or denies it. A long label hides its parts."""
    by_words = {_words(label): label for label in labels}
    words = _words(text)
    if words in by_words or not labels:
        return by_words.get(words)
    # Labels such as A and I are also words, so a single letter counts only at the start, as in "B) Paris".
    patterns = [
        re.escape(label) if len(label) > 1 or label.isdigit() else rf"(?<!..){re.escape(label)}(?=[).:])"
        for label in sorted(by_words, key=len, reverse=True)
    ]
    mentions = list(re.finditer(rf"(?<![\w-])(?:{'|'.join(patterns)})(?![\w-]|\.\d)", words))
    named = {mention[0] for mention in mentions}
    if len(named) != 1 or re.search(r"(?:\bnot|n't|\bno) (?:\w+ )?\W?$", words[: mentions[0].start()][-40:]):
        return None
    return by_words[named.pop()]
