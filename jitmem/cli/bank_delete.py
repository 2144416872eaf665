"""`jitmem bank delete`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from jitmem.cli.bank_options import (
    AnyNamespace,
    BankPath,
    Redact,
    RedactPatterns,
    Where,
    known_id,
    opened_bank,
    pairs,
)
from jitmem.cli.reporting import INCOMPLETE
from jitmem.errors import ErasureIncomplete, InputError
from jitmem.memory.damage import Skipped
from jitmem.support.terminal import log

if TYPE_CHECKING:
    from jitmem.memory.bank import Bank

_DAY = 86_400


def _unless_damaged(deleted: int, names: list[str]) -> int:
    if names:
        message = f"These are too damaged to tell whether they match, and are kept: {', '.join(names)}."
        raise ErasureIncomplete(message, deleted, tuple(names))
    return deleted


def _delete_namespace(bank: "Bank", namespace: str | None) -> int:
    skipped = Skipped()
    ids = [record.id for record in bank.records(namespace, expired=True, on_damage=skipped.note)]
    ids += [damage.name for damage in skipped.records.values() if damage.namespace == namespace]
    undecided = [damage.name for damage in skipped.records.values() if damage.namespace != namespace]
    return _unless_damaged(bank.delete(ids, namespace), undecided)


def _delete_older(bank: "Bank", namespace: str | None, days: float) -> int:
    from jitmem.library.erasing import Selection

    if not days > 0:
        raise InputError("--older-than takes a number of days above 0.")
    selection, skipped, timeless, cutoff = Selection(), Skipped(), 0, time.time() - days * _DAY
    for record in bank.records(namespace, expired=True, on_damage=skipped.note):
        if record.created_at is None:
            timeless += 1
        elif record.created_at < cutoff:
            selection.add(record.id, record.namespace)
    if timeless:
        log.warning("Records with no time, which are kept: %d.", timeless)
    return _unless_damaged(selection.erase_from(bank), [damage.name for damage in skipped.records.values()])


def _one_value_each(where: list[str]) -> dict[str, str]:
    wanted = pairs(where, "--where")
    if len(wanted) < len(set(where)):
        raise InputError("--where has two values for one key. Run this once for each.")
    return wanted


def delete(
    bank: BankPath,
    ids: Annotated[list[str] | None, typer.Argument(help="Records' ids.", show_default=False)] = None,
    namespace: AnyNamespace = None,
    where: Where = None,
    everything: Annotated[bool, typer.Option("--all", help="Every record of --namespace.")] = False,
    expired: Annotated[bool, typer.Option("--expired", help="The records that have expired.")] = False,
    older_than: Annotated[
        float | None, typer.Option(metavar="DAYS", help="The records from more than so many days ago.")
    ] = None,
    redact: Redact = None,
    redact_pattern: RedactPatterns = None,
) -> None:
    """Erase records for good. With --where, --redact names what older records were redacted with."""
    with opened_bank(bank, namespace) as opened:
        from jitmem.library.erasing import erase
        from jitmem.library.redaction import Redactor, from_flags

        ways = [bool(ids), bool(where), everything, expired, older_than is not None]
        if ways.count(True) != 1 or (everything and not namespace):
            raise InputError(
                "Say what to delete: ids, or --where KEY=VALUE, or --expired, or --older-than DAYS, "
                "or --all with --namespace."
            )
        try:
            if ids:
                deleted = opened.delete([known_id(opened, typed, namespace) for typed in ids], namespace)
            elif where:
                redactor = Redactor(from_flags(redact, redact_pattern or ()))
                deleted = erase(opened, _one_value_each(where), namespace, redactor)
            elif older_than is not None:
                deleted = _delete_older(opened, namespace, older_than)
            elif expired:
                deleted = opened.delete_expired(namespace)
            else:
                deleted = _delete_namespace(opened, namespace)
        except ErasureIncomplete as error:
            print(f"Deleted {error.erased}.")
            log.error("%s", error)
            raise typer.Exit(INCOMPLETE) from None
        print(f"Deleted {deleted}.")
