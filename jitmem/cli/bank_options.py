"""The options that the `bank` commands and `mcp` share."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from jitmem.errors import InputError

BankPath = Annotated[Path, typer.Option("--bank", help="The bank's file.", show_default=False)]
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
    for text in (it for it in texts or () if "=" not in it):
        raise InputError(f"{flag} takes KEY=VALUE, not {text}.")
    return {key: value for key, _, value in (it.partition("=") for it in texts or ())}


def matches(metadata: Any, wanted: dict[str, str]) -> bool:
    """A flag has no types, so 7 is the number or the text."""
    return all(
        key in metadata and it in (metadata[key], json.dumps(metadata[key])) for key, it in wanted.items()
    )
