"""The options that the `bank` commands and `mcp` share."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from jitmem.errors import InputError

BankPath = Annotated[
    str,
    typer.Option(
        "--bank", metavar="PATH", help="The bank's file, or a postgresql:// URL.", show_default=False
    ),
]
Namespace = Annotated[str | None, typer.Option(help='A part of the bank. Unset, it is "default".')]
AnyNamespace = Annotated[str | None, typer.Option(help="Only this part of the bank.")]
Where = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only records with this metadata.")
]
Redact = Annotated[
    str | None, typer.Option(metavar="FILE.py:FUNCTION", help="A function from text to text, for all text.")
]
RedactPatterns = Annotated[
    list[str] | None, typer.Option(metavar="REGEX", help="Replace what matches with the word redacted.")
]


def pairs(texts: Sequence[str] | None, flag: str) -> dict[str, str]:
    values = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{flag} takes KEY=VALUE, not {text}.")
        values[key] = value
    return values


def matches(metadata: Any, wanted: dict[str, str]) -> bool:
    """A flag has no types, so 7 matches both the number and the text."""
    return all(
        key in metadata and text in (metadata[key], json.dumps(metadata[key])) for key, text in wanted.items()
    )
