"""`jitmem bank import` and `jitmem bank judge`."""

import math
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import jitmem
from jitmem.cli.bank_options import AnyNamespace, BankPath, Namespace, Redact, RedactPatterns, pairs
from jitmem.cli.record_warnings import RecordWarnings, summed_up
from jitmem.cli.reporting import INCOMPLETE, Settings, reported
from jitmem.errors import InputError
from jitmem.support.database_urls import EXPORT_FIRST, names_a_database
from jitmem.support.terminal import log, one_line, printable, progress

if TYPE_CHECKING:
    from jitmem.cli.bank_judging import Judging
    from jitmem.library.importing.batches import BatchWriter
    from jitmem.library.importing.importer import Findings, Importer

Planning = Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and stop.")]
_SHOWN_FILES = 10
_NO_OUTCOME = (
    "%d episodes have no outcome, and cannot be recalled yet. Run this again with --assume-success, "
    "or with a judge such as judge.model=openai:gpt-5.4."
)
_STORED = {
    "added": "Added {}.",
    "present": "{} were there already.",
    "completed": "{} were there already, and now have their user or time.",
    "labelled": "{} that were waiting now have an outcome.",
    "replaced": "Replaced {}.",
    "restored": "Restored {} that were damaged.",
    "erased": "{} had been erased, and were left out. --restore-erased brings them back.",
    "differs": "{} were imported before with other flags, and were left. --replace overwrites them.",
}


def _field(what: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="FIELD", help=what)
    return option


def _part_of(counted_place: tuple[tuple[str, str], int]) -> str:
    (part, _), _ = counted_place
    return part


def _show(name: str, found: "Findings") -> None:
    counts = found.outcomes
    lines = [
        f"{name}: {counts.total()} episodes, {counts[True]} successes, {counts[False]} failures, "
        f"{counts[None]} with no outcome, {found.bad} unreadable"
    ]
    for (part, place), times in sorted(found.places.most_common(), key=_part_of):
        how_often = f" (in {times})" if times < counts.total() else ""
        lines.append(f"  {part}: {place}{how_often}")
    if found.example:
        example = found.example.trajectory
        lines.append(f"  first task: {one_line(example.task.description, 200)}")
        if example.steps:
            lines.append(f"  first action: {one_line(example.steps[0].action, 200)}")
    guesses = found.all_guesses()
    about_files = summed_up(guess for guess, times in guesses.items() if not times)
    lines += [f"  Check: {guess}" for guess in about_files]
    lines += [f"  Check ({times} episodes): {guess}" for guess, times in guesses.items() if times]
    print(printable("\n".join(lines)))


def _read(
    files: Sequence[Path],
    importer: "Importer",
    batch_writer: "BatchWriter",
    judging: "Judging | None",
    warnings: RecordWarnings,
) -> bool:
    """Returns whether every record could be read."""
    from jitmem.library.importing.batches import batches
    from jitmem.library.importing.importer import Findings

    found: dict[str, Findings] = {}
    with progress("import", None) as bar:
        for path in files:
            name = str(path) if len(files) <= _SHOWN_FILES else f"{len(files)} files"
            for batch in batches(importer.records(path, found.setdefault(name, Findings()))):
                for waiting in batch_writer.add(batch):
                    if judging:
                        judging.expect(waiting)
                bar.advance(len(batch))
    warnings.sum_up()
    for name, findings in found.items():
        _show(name, findings)
    if not any(findings.outcomes for findings in found.values()):
        raise InputError("No episode could be read. See `jitmem bank import --help` for the flags.")
    return not any(findings.bad for findings in found.values())


def _is_setting(argument: str) -> bool:
    if argument.lower().endswith((".yaml", ".yml")):
        return True
    return "=" in argument and not Path(argument[:255]).exists()


def _paths_and_settings(arguments: Sequence[str]) -> tuple[list[Path], list[str]]:
    if any(map(names_a_database, arguments)):
        raise InputError(f"{EXPORT_FIRST}.")
    settings = list(filter(_is_setting, arguments))
    paths = [Path(argument).expanduser() for argument in arguments if argument not in settings]
    if not paths:
        raise InputError("Name a file or a folder to import.")
    return paths, settings


def import_logs(
    logs: Annotated[
        list[str],
        typer.Argument(
            help="Files or folders. Then settings for a judge, such as judge.model=openai:gpt-5.4."
        ),
    ],
    bank: BankPath,
    namespace: Namespace = None,
    task: Annotated[str | None, _field("The task's field, as a dotted path.")] = None,
    steps: Annotated[str | None, _field("The field of the messages, steps or ReAct text.")] = None,
    outcome: Annotated[str | None, _field('The outcome\'s field, or "none" to ignore it.')] = None,
    episode: Annotated[str | None, _field("With one row for each message: the episode's column.")] = None,
    user: Annotated[str | None, _field('The user\'s field, or "none" to keep no user.')] = None,
    time: Annotated[str | None, _field('The time\'s field, or "none" to keep no time.')] = None,
    task_pattern: Annotated[
        str | None, typer.Option(metavar="REGEX", help="Finds the task in the text, in its first group.")
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(help="The least score of a success. Unset, it is 1.")
    ] = None,
    assume_success: Annotated[
        bool, typer.Option("--assume-success", help="Take episodes with no outcome as successes.")
    ] = False,
    metadata: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="For every record.")] = None,
    redact: Redact = None,
    redact_pattern: RedactPatterns = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite records imported before.")] = False,
    restore_erased: Annotated[
        bool, typer.Option("--restore-erased", help="Also store records that were erased from this bank.")
    ] = False,
    dry_run: Planning = False,
) -> None:
    """Add other agents' logs, a run, or another bank. Importing twice adds nothing."""
    with reported():
        from jitmem.cli.bank_judging import Judging
        from jitmem.library.importing.batches import BatchWriter
        from jitmem.library.importing.files.choosing import find_files
        from jitmem.library.importing.hints import Hints
        from jitmem.library.importing.importer import Importer
        from jitmem.library.redaction import Redactor, compiled, from_flags
        from jitmem.memory.bank import checked_namespace
        from jitmem.memory.storage.places import bank_place

        paths, settings = _paths_and_settings(logs)
        if min_score is not None and not math.isfinite(min_score):
            raise InputError("--min-score takes a number, such as 0.5.")
        if settings and assume_success:
            raise InputError("With --assume-success, a judge would have nothing to do. Remove one of them.")
        place = bank_place(bank)
        files, left_out = find_files(paths)
        if isinstance(place, Path) and place.exists() and any(map(place.samefile, files)):
            raise InputError(f"{bank} is both the bank and a file to import. Give --bank another path.")
        judging = Judging(jitmem.load_config(*settings), dry_run=dry_run) if settings else None
        pattern = compiled(task_pattern, "--task-pattern") if task_pattern else None
        warnings = RecordWarnings()
        importer = Importer(
            Hints(task, steps, outcome, pattern, min_score, episode, user, time),
            Redactor(from_flags(redact, redact_pattern or ())),
            None if namespace is None else checked_namespace(namespace),
            assume_success,
            dict(pairs(metadata, "--metadata")),
            warnings.warn,
        )
        if left_out:
            print(printable(f"Left out {len(left_out)} other files, such as {left_out[0]}."))
        batch_writer = BatchWriter(place, overwrite=replace, dry_run=dry_run, restore_erased=restore_erased)
        with closing(batch_writer):
            all_read = _read(files, importer, batch_writer, judging, warnings)
            counts = (_STORED[what].format(number) for what, number in batch_writer.stored.items())
            print("Nothing was stored." if dry_run else " ".join(counts))
            undecided = len(batch_writer.waiting)
            if undecided and judging:
                undecided -= judging.run(batch_writer.bank, batch_writer.waiting_records(), importer.redactor)
            elif undecided:
                log.warning(_NO_OUTCOME, undecided)
        if not dry_run and (undecided or not all_read or batch_writer.stored["differs"]):
            raise typer.Exit(INCOMPLETE)


def judge(
    bank: BankPath,
    settings: Settings = None,
    namespace: AnyNamespace = None,
    redact: Redact = None,
    redact_pattern: RedactPatterns = None,
    dry_run: Planning = False,
) -> None:
    """Ask a judge about the records that have no outcome. Each verdict is saved as it comes."""
    with reported():
        from jitmem.cli.bank_judging import Judging
        from jitmem.library.redaction import Redactor, from_flags
        from jitmem.memory.bank import Bank
        from jitmem.memory.damage import Skipped
        from jitmem.memory.storage.places import bank_place

        redactor = Redactor(from_flags(redact, redact_pattern or ()))
        with closing(Bank(bank_place(bank), writable=False)) as opened:
            judging = Judging(jitmem.load_config(*settings or ()), dry_run=dry_run)
            skipped = Skipped()
            waiting = partial(opened.records, namespace, waiting=True, on_damage=skipped.note)
            for record in waiting():
                judging.expect(record)
            judged = judging.run(opened, waiting(), redactor)
        if (judged < judging.expected or skipped.records) and not dry_run:
            raise typer.Exit(INCOMPLETE)
