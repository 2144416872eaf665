"""Keeping a model's thinking out of its answer."""

import re

_TAG = re.compile(r"<(/?)(?:think|thinking|thought)>", re.IGNORECASE)


def split_thinking(text: str, *, cut_while_thinking: bool = False) -> tuple[str, str]:
    """Return (answer, reasoning).

    Some chat templates open the tag themselves, so the text may hold only the closing one. If such a
    reply is cut off before that, it holds no tag at all, and the caller has to say so.
    """
    tags = list(_TAG.finditer(text))
    if not tags:
        return ("", text.strip()) if cut_while_thinking else (text.strip(), "")
    answer: list[str] = []
    reasoning: list[str] = []
    inside, start = False, 0
    for tag in tags:
        closing = bool(tag[1])
        (reasoning if inside or closing else answer).append(text[start : tag.start()])
        inside, start = not closing, tag.end()
    (reasoning if inside else answer).append(text[start:])
    return "".join(answer).strip(), "\n".join(filter(None, map(str.strip, reasoning)))
