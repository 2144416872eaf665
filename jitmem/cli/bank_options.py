"""The options that the `bank` commands and `mcp` share."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from jitmem.cli.reporting import reported
from jitmem.errors import InputError
from jitmem.support.files import storable

if TYPE_CHECKING:
    from jitmem.memory.bank import Bank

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
    str | None,
    typer.Option(
        metavar="FILE.py:FUNCTION",
        help='A function from text to text, or "standard" for keys and personal data.',
    ),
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


@contextmanager
def opened_bank(place: str, namespace: str | None = None) -> Iterator["Bank"]:
    with reported():
        from jitmem.memory.bank import Bank
        from jitmem.memory.storage.places import bank_place

        with closing(Bank(bank_place(place), writable=False)) as bank:
            if namespace is not None and namespace not in (counts := bank.counts()):
                known = ", ".join(counts)[:500] or "none"
                raise InputError(f"It has no namespace {namespace}. It has: {known}.")
            yield bank


def known_id(bank: "Bank", typed: str, namespace: str | None = None) -> str:
    as_typed = storable(typed).strip()
    for record_id in (as_typed, as_typed.lower()):
        if bank.holds(record_id, namespace):
            return record_id
    raise InputError(f"There is no record {typed}. `jitmem bank list` shows the ids.")
