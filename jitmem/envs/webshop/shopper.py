"""`scripted:shopper`: a rule-based executor that reads the same prompt as a model would.

It searches once, opens one result, sets the options that the task names, and buys. Among results that it can
afford, it takes the first whose ASIN the payload names, or else the title that best fits task and payload.
"""

import json
import re
from collections.abc import Sequence

from jitmem.envs.webshop.session import SEPARATOR
from jitmem.envs.webshop.wording import Wish
from jitmem.errors import FatalModelError
from jitmem.types import Reply, Request, Usage

_LISTING = re.compile(r"\[SEP\] ([A-Z0-9]{10}) \[SEP\] (?:(.*?) \[SEP\] )??\$(\d+\.\d+)")
_ITEM = re.compile(r"(?:.*\[SEP\] )(.*?) \[SEP\] Price: \$(\d+\.\d+)")
_PAYLOAD_WEIGHT = 0.5


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[a-z]{3,}", text.lower())} - {
        "with",
        "for",
        "and",
        "the",
    }


class Shopper:
    async def complete(self, request: Request) -> Reply:
        prompt = "\n" + "\n".join(message.content for message in request.messages)
        # The payload may hold transcripts too. The one in play is always the last.
        payload, marker, current = prompt.rpartition("\nTask: ")
        if not marker:
            raise FatalModelError(
                "scripted:shopper needs a prompt that ends with `Task: ...` and the transcript."
            )
        start, *steps = current.removesuffix("\n>").split("\n> ")
        wish = Wish.read(start.partition("\n")[0])
        text = (
            json.dumps(_marks(wish, steps)) if request.schema else _act(wish, payload, steps, request.choices)
        )
        return Reply(text, usage=Usage(calls=1))


def _act(wish: Wish, payload: str, steps: Sequence[str], choices: Sequence[str]) -> str:
    if "click[buy now]" in choices:
        return next((it for value in wish.options if (it := f"click[{value}]") in choices), "click[buy now]")
    listed = [
        it for it in _LISTING.findall(steps[-1] if steps else "") if f"click[{it[0].lower()}]" in choices
    ]
    if not listed:
        return "click[back to search]" if "click[back to search]" in choices else choices[0]
    # The first line is the prompt's own, and a remembered page of results names products that nobody chose.
    advice = re.sub(r".*\(Total results: .*", "", payload.lstrip().partition("\n")[2]).lower()
    wanted, advised = _words(wish.product), _words(advice)

    def appeal(result: tuple[str, str, str]) -> tuple[bool, int, float]:
        asin, title, price = result
        named = -advice.index(asin.lower()) if asin.lower() in advice else -len(advice)
        fit = len(_words(title) & wanted) + _PAYLOAD_WEIGHT * len(_words(title) & advised - wanted)
        return float(price) <= wish.bound, named, fit

    return f"click[{max(listed, key=appeal)[0].lower()}]"


def _marks(wish: Wish, steps: Sequence[str]) -> dict[str, object]:
    """The shopper as judge: it goes by the last product's page and the receipt."""
    pages = [match for step in steps if (match := _ITEM.match(step.partition("\n")[2]))]
    title, price = pages[-1].groups() if pages else ("", "inf")
    receipt = steps[-1].partition(f"\nPurchased{SEPARATOR}")[2] if steps else ""
    wanted = _words(wish.product)
    met = len(wanted & _words(title)) + sum(json.dumps(it) in receipt for it in wish.options)
    return {
        "reason": "Checked by rule.",
        "product_type": bool(wanted & _words(title)),
        "attributes": met / max(len(wanted) + len(wish.options), 1),
        "price": float(price) <= wish.bound and bool(pages),
        "purchase": bool(receipt),
    }
