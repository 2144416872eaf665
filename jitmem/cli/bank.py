"""`jitmem bank`: looking into a bank, and taking records out."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jitmem.cli import bank_effect, bank_import
from jitmem.cli.bank_options import (
    AnyNamespace,
    BankPath,
    Namespace,
    Where,
    matches,
    pairs,
)
from jitmem.cli.reporting import INCOMPLETE, reported
from jitmem.errors import InputError
from jitmem.memory.damage import Skipped
from jitmem.support.files import storable, writing
from jitmem.support.terminal import log, one_line, printable, table_text

if TYPE_CHECKING:
    from jitmem.memory.bank import Bank, Record

app = typer.Typer(help="Fill a bank from logs, and look into it.", no_args_is_help=True)
app.command("import")(bank_import.import_logs)
app.command()(bank_import.judge)
app.command()(bank_effect.effect)

_OUTCOMES = {True: "success", False: "failure", None: "waiting"}


@contextmanager
def _opened(place: str, namespace: str | None = None) -> Iterator["Bank"]:
    with reported():
        from jitmem.memory.bank import Bank
        from jitmem.memory.storage.places import bank_place

        with closing(Bank(bank_place(place), writable=False)) as bank:
            if namespace is not None and namespace not in (counts := bank.counts()):
                known = ", ".join(counts)[:500] or "none"
                raise InputError(f"It has no namespace {namespace}. It has: {known}.")
            yield bank


def _chosen(
    bank: "Bank", namespace: str | None, where: list[str] | None, skipped: Skipped
) -> Iterator["Record"]:
    wanted = pairs(where, "--where")
    records = bank.records(namespace, on_damage=skipped.note)
    return (record for record in records if matches(record.metadata, wanted))


def _known_id(bank: "Bank", typed: str, namespace: str | None = None) -> str:
    as_typed = storable(typed).strip()
    for record_id in (as_typed, as_typed.lower()):
        if bank.holds(record_id, namespace):
            return record_id
    raise InputError(f"There is no record {typed}. `jitmem bank list` shows the ids.")


def _show_table(records: list["Record"]) -> None:
    rows = []
    for record in records:
        task = one_line(record.trajectory.task.description, 90)
        rows.append(
            [record.id, record.namespace, _OUTCOMES[record.success], task, len(record.trajectory.steps)]
        )
    print(table_text(["id", "namespace", "outcome", "task", "steps"], rows, labels=4))


@app.command("list")
def list_records(
    bank: BankPath,
    namespace: AnyNamespace = None,
    where: Where = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many to show.")] = 50,
) -> None:
    """List records, oldest first."""
    with _opened(bank, namespace) as opened:
        records = list(islice(_chosen(opened, namespace, where, Skipped()), limit + 1))
        _show_table(records[:limit])
        if len(records) > limit:
            log.info("There are more. Raise --limit to see them.")


@app.command()
def show(
    record_id: Annotated[str, typer.Argument(metavar="ID")], bank: BankPath, namespace: AnyNamespace = None
) -> None:
    """Print one record in full."""
    with _opened(bank, namespace) as opened:
        record = opened.find(_known_id(opened, record_id, namespace), namespace=namespace)
        if record is None:
            raise InputError(f"The record {record_id} has expired, or has just been deleted.")
        trajectory, verdict = record.trajectory, record.verdict
        lines = [
            f"Task: {trajectory.task.description}",
            f"Outcome: {_OUTCOMES[record.success]} (labelled by: {verdict.source}). {verdict.reason}".strip(),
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
    with _opened(bank, namespace) as opened:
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
    with _opened(bank) as opened:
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
    if path.exists():
        raise InputError(f"{path} exists already. Delete it, or choose another name.")
    try:
        with writing(path) as file:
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
    with _opened(bank, namespace) as opened:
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


@app.command()
def delete(
    bank: BankPath,
    ids: Annotated[list[str] | None, typer.Argument(help="Records' ids.", show_default=False)] = None,
    namespace: AnyNamespace = None,
    where: Where = None,
    everything: Annotated[bool, typer.Option("--all", help="Every record of --namespace.")] = False,
) -> None:
    """Erase records from the file: by id, by metadata, or a whole namespace."""
    with _opened(bank, namespace) as opened:
        if [bool(ids), bool(where), everything].count(True) != 1 or (everything and not namespace):
            raise InputError("Say what to delete: ids, or --where KEY=VALUE, or --all with --namespace.")
        skipped = Skipped()
        chosen: dict[str | None, list[str]] = {}
        if ids:
            chosen[namespace] = [_known_id(opened, typed, namespace) for typed in ids]
        else:
            for record in _chosen(opened, namespace, where, skipped):
                chosen.setdefault(record.namespace, []).append(record.id)
        undecided = []
        for damage in skipped.records.values():
            if everything and damage.namespace == namespace:
                chosen.setdefault(namespace, []).append(damage.name)
            else:
                undecided.append(damage.name)
        print(f"Deleted {sum(opened.delete(some, name) for name, some in chosen.items())}.")
        if undecided:
            log.error(
                "These are too damaged to tell whether they match, and are kept: %s.", ", ".join(undecided)
            )
            raise typer.Exit(INCOMPLETE)
