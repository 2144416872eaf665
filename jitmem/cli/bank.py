"""`jitmem bank`: looking into a bank, and taking records out."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jitmem.cli import bank_delete, bank_effect, bank_import
from jitmem.cli.bank_options import (
    AnyNamespace,
    BankPath,
    Namespace,
    Where,
    known_id,
    opened_bank,
    pairs,
)
from jitmem.cli.reporting import INCOMPLETE
from jitmem.errors import InputError
from jitmem.memory.damage import Skipped
from jitmem.support.database_urls import names_a_database
from jitmem.support.files import writing
from jitmem.support.terminal import log, one_line, printable, table_text

if TYPE_CHECKING:
    from jitmem.memory.bank import Bank, Record

app = typer.Typer(help="Fill a bank from logs, and look into it.", no_args_is_help=True)
app.command("import")(bank_import.import_logs)
app.command()(bank_import.judge)
app.command()(bank_effect.effect)
app.command()(bank_delete.delete)

_OUTCOMES = {True: "success", False: "failure", None: "waiting"}


def _chosen(
    bank: "Bank", namespace: str | None, where: list[str] | None, skipped: Skipped
) -> Iterator["Record"]:
    from jitmem.library.erasing import Wanted
    from jitmem.library.redaction import Redactor

    wanted = [Wanted(key, text, Redactor()) for key, text in pairs(where, "--where").items()]
    records = bank.records(namespace, on_damage=skipped.note)
    return (record for record in records if all(piece.is_in(record) for piece in wanted))


def _when(seconds: float | None) -> str:
    return "-" if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"


def _score(record: "Record") -> str:
    return "-" if record.verdict.score is None else f"{record.verdict.score:.3g}"


def _show_table(records: list["Record"]) -> None:
    rows = []
    for record in records:
        task = one_line(record.trajectory.task.description, 90)
        labels = [record.id, record.namespace, _when(record.created_at), _OUTCOMES[record.success], task]
        rows.append([*labels, _score(record), len(record.trajectory.steps)])
    print(table_text(["id", "namespace", "time (UTC)", "outcome", "task", "score", "steps"], rows, labels=5))


@app.command("list")
def list_records(
    bank: BankPath,
    namespace: AnyNamespace = None,
    where: Where = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many to show.")] = 50,
) -> None:
    """List records, oldest first."""
    with opened_bank(bank, namespace) as opened:
        records = list(islice(_chosen(opened, namespace, where, Skipped()), limit + 1))
        _show_table(records[:limit])
        if len(records) > limit:
            log.info("There are more. Raise --limit to see them.")


@app.command()
def show(
    record_id: Annotated[str, typer.Argument(metavar="ID")], bank: BankPath, namespace: AnyNamespace = None
) -> None:
    """Print one record in full."""
    with opened_bank(bank, namespace) as opened:
        record = opened.find(known_id(opened, record_id, namespace), namespace=namespace)
        if record is None:
            raise InputError(f"The record {record_id} has expired, or has just been deleted.")
        trajectory, verdict = record.trajectory, record.verdict
        lines = [
            f"Task: {trajectory.task.description}",
            f"Outcome: {_OUTCOMES[record.success]} (labelled by: {verdict.source}). {verdict.reason}".strip(),
            f"Score: {_score(record)}",
            f"Time (UTC): {_when(record.created_at)}",
            "" if record.expires_at is None else f"Expires (UTC): {_when(record.expires_at)}",
            f"Namespace: {record.namespace}",
            f"Metadata: {json.dumps(record.metadata, ensure_ascii=False)}",
            f"From: {json.dumps(record.provenance, ensure_ascii=False)}\n",
            trajectory.opening,
        ]
        for step in trajectory.steps:
            if step.reasoning:
                lines.append(f"(thinking: {step.reasoning})")
            lines += [f"> {step.action}", step.observation]
        print(printable("\n".join(filter(None, lines))))


@app.command()
def search(
    task: Annotated[str, typer.Argument(help="A task, as you would pass it to recall.")],
    bank: BankPath,
    namespace: Namespace = None,
    k: Annotated[int, typer.Option("-k", "--k", min=1, help="How many to show.")] = 3,
) -> None:
    """Show the successes that a task would recall, closest first."""
    with opened_bank(bank, namespace) as opened:
        from jitmem.library.closeness import ByWords
        from jitmem.library.shelf import Preference, Shelf
        from jitmem.memory.bank import DEFAULT_NAMESPACE
        from jitmem.memory.index import USER
        from jitmem.memory.storage.headings import Scope
        from jitmem.types import Task

        shelf = Shelf(opened, Scope(namespace or DEFAULT_NAMESPACE), ByWords(), Skipped().note)
        _show_table([match.record for match in shelf.matches(Task(USER, "", "", task), k, Preference())])


@app.command()
def stats(bank: BankPath) -> None:
    """Count each namespace's records by outcome."""
    with opened_bank(bank) as opened:
        rows = [[name, sum(counts), *counts] for name, counts in opened.counts().items()]
        print(table_text(["namespace", "records", "successes", "failures", "waiting"], rows))
        print(f"{opened.store.size() / 1e6:,.1f} MB")


def _print_lines(lines: Iterable[str]) -> None:
    try:
        for line in lines:
            # Unbuffered, Python overlooks a write that only partly fits. The newline's own write then fails.
            print(line)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        with suppress(OSError):  # Python would otherwise try the same write again as it exits.
            sys.stdout.close()
        raise InputError(f"The export is cut off: {error.strerror}. Make room, and run it again.") from None


def _save_lines(path: Path, lines: Iterable[str]) -> None:
    if names_a_database(path):
        raise InputError("--output is a file. Export to one, then run `jitmem bank import FILE --bank URL`.")
    if path.exists():
        raise InputError(f"{path} exists already. Delete it, or choose another name.")
    try:
        with writing(path, private=True) as file:
            file.writelines(f"{line}\n" for line in lines)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Check the path, its permissions and the free space."
        ) from None


@app.command()
def export(
    bank: BankPath,
    output: Annotated[Path | None, typer.Option(help="A new JSONL file. Unset, it is printed.")] = None,
    namespace: AnyNamespace = None,
    where: Where = None,
) -> None:
    """Write records as JSONL, which `import` reads back whole."""
    with opened_bank(bank, namespace) as opened:
        from jitmem.library.importing.formats.own import exported

        skipped = Skipped()
        lines = (json.dumps(exported(record)) for record in _chosen(opened, namespace, where, skipped))
        if output is None:
            _print_lines(lines)
        else:
            _save_lines(output.expanduser(), lines)
        if skipped.records:
            log.error("The export is incomplete. Damaged records left out: %d.", len(skipped.records))
            raise typer.Exit(INCOMPLETE)
        try:
            opened.check_pages()
        except InputError as error:
            log.error("The export may be incomplete. %s", error)
            raise typer.Exit(INCOMPLETE) from None
