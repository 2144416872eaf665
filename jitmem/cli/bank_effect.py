"""`jitmem bank effect`: whether memory helps, from the recalls that were held out."""

import json
import math
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated

import typer

from jitmem.cli.bank_options import AnyNamespace, BankPath
from jitmem.cli.reporting import reported
from jitmem.errors import InputError
from jitmem.support.terminal import log

_JSON_FORMAT = 1
_HOW_TO_START = (
    "Make the Memory with holdout=0.1, so that a tenth of recalls get no memory. "
    "Then link each outcome with memory.record(..., recall=payload)."
)

Since = Annotated[str | None, typer.Option(metavar="DATE", help="Only recalls from this date or time on.")]
Before = Annotated[str | None, typer.Option(metavar="DATE", help="Only recalls before this date or time.")]


def effect(
    bank: BankPath,
    namespace: AnyNamespace = None,
    since: Since = None,
    before: Before = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Show whether memory helps, by comparing recalls that got it with those that were held out."""
    with reported():
        from jitmem.analysis.effect.describing import as_text, conclusion, warnings
        from jitmem.analysis.effect.measuring import measure
        from jitmem.memory.bank import Bank, checked_namespace
        from jitmem.memory.storage.places import bank_place

        start = -math.inf if since is None else _moment(since, "--since")
        end = math.inf if before is None else _moment(before, "--before")
        if start >= end:
            raise InputError("--since must be earlier than --before.")
        with closing(Bank(bank_place(bank), writable=False)) as opened:
            if next(opened.recalls.rows(), None) is None:
                raise InputError(f"This bank has no held-out recalls to compare with. {_HOW_TO_START}")
            recalls = opened.recalls.rows(None if namespace is None else checked_namespace(namespace))
            measured = measure(recall for recall in recalls if start <= recall.at < end)
        if measured is None:
            raise InputError(
                "The bank has recalls that were made under a holdout, but none of them fits. "
                "Check --namespace, --since and --before, or leave them out."
            )
        if as_json:
            words = {"conclusion": conclusion(measured), "warnings": warnings(measured)}
            print(json.dumps({"format": _JSON_FORMAT} | asdict(measured) | words, indent=2))
        else:
            print(as_text(measured), flush=True)
        for warning in warnings(measured):
            log.warning("%s", warning)


def _moment(text: str, flag: str) -> float:
    """POSIX seconds. A time with no offset is in UTC, like those that the command prints."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(
            f"{flag} takes a date or time such as 2026-03-31 or 2026-03-31T14:00, not {text}."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
