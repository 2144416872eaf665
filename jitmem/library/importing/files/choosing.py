"""Choosing the files to import, and the reader for each."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from jitmem.errors import InputError
from jitmem.library.importing.files.documents import JsonDocument
from jitmem.library.importing.files.lines import has_json_lines, json_lines
from jitmem.library.importing.files.log_file import DAMAGED_TEXT, UNDECODED, LogEntry, LogFile
from jitmem.library.importing.files.named_rows import TELLING_ROWS, named_episodes, row_layout
from jitmem.library.importing.files.rows import grouped
from jitmem.library.importing.files.shapes import is_episode, is_part
from jitmem.library.importing.files.tables import csv_rows
from jitmem.library.importing.formats.own import exported
from jitmem.library.importing.formats.react import ACTION_LINE
from jitmem.library.importing.formats.tasks import TaskFinder
from jitmem.library.importing.formats.values import MAX_CHARACTERS, TOO_LARGE
from jitmem.library.importing.hints import Hints
from jitmem.memory.bank import Bank
from jitmem.memory.damage import DamagedRecord

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt", ".log", ".traj")
_JSON_START = re.compile(r'\{|\[\s*(?:[\[{"\]]|$)')
_BEFORE_THE_DATA = re.compile(r"(?:\s|```.*|//.*)*")
_SQLITE = "SQLite format 3\0"
_EARLY_VALUES, _MOST_EARLY_ENTRIES = 3, 1000


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _in_folder(folder: Path, left_out: list[Path]) -> Iterator[Path]:
    def leave_out(error: OSError) -> None:
        left_out.append(Path(error.filename))

    for root, folders, names in os.walk(folder, onerror=leave_out):
        if "manifest.json" in names and "config.yaml" in names:  # A run of ours.
            folders.clear()
            names = [name for name in names if name == "episodes.jsonl"]
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        paths = [Path(root, name) for name in sorted(names) if not name.startswith(".")]
        for path in paths:
            if _suffix(path) in _SUFFIXES and path.is_file():
                yield path
            else:
                left_out.append(path)


def find_files(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The files to read, and those in the folders that were left out."""
    files: list[Path] = []
    left_out: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or folder at {path}. Check the path.")
        files += _in_folder(path, left_out) if path.is_dir() else [path]
    if not files:
        raise InputError(
            f"There are no logs in {paths[0]}. Their names end in {', '.join(_SUFFIXES)} or .gz."
        )
    return files, left_out


def _text(log: LogFile, hints: Hints, guess: Callable[[str], None]) -> Iterator[LogEntry]:
    text = log.peek(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS or UNDECODED in text:
        yield LogEntry(1, problem=TOO_LARGE if len(text) > MAX_CHARACTERS else DAMAGED_TEXT)
        return
    episodes = TaskFinder(pattern=hints.task_pattern).split(text)
    if len(episodes) > 1:
        guess("Each task in the text was taken for an episode.")
    entries = [LogEntry(line + log.line - 1, {"text": episode}) for line, episode in episodes]
    if log.damage and entries:
        entries[-1] = LogEntry(entries[-1].line, problem="This episode may be cut off, so it was not read.")
    log.move_to(len(log.text))
    yield from entries


def _bank(path: Path) -> Iterator[LogEntry]:
    damaged: list[DamagedRecord] = []
    with closing(Bank(path, writable=False)) as bank:
        try:
            for number, record in enumerate(bank.records(on_damage=damaged.append), 1):
                yield LogEntry(number, exported(record))
            if not damaged:
                bank.check_pages()
        except InputError as error:
            yield LogEntry(1, problem=str(error))
    yield from (LogEntry(damage.position, problem=str(damage)) for damage in damaged)


def _json(log: LogFile) -> Iterator[LogEntry]:
    if not has_json_lines(log):
        return JsonDocument(log).entries()
    entries = json_lines(log)
    early = list(islice(entries, 2))
    if len(early) == 1 and early[0].problem and log.path.is_file():
        # The only line may be a whole array, in which one damaged record should not cost the others.
        again = LogFile(log.path)
        again.skip(_BEFORE_THE_DATA)
        return JsonDocument(again).entries()
    return chain(early, entries)


def _early(entries: Iterator[LogEntry]) -> list[LogEntry]:
    """The first few entries that could be read, and the problems among them."""
    early, values = [], 0
    for entry in islice(entries, _MOST_EARLY_ENTRIES):
        early.append(entry)
        values += not entry.problem
        if values == _EARLY_VALUES:
            break
    return early


def _are_rows(early: Sequence[LogEntry]) -> bool:
    """Whether the entries are parts of episodes. One stray message among whole episodes is no such sign."""
    objects = [entry.value for entry in early if isinstance(entry.value, dict)]
    has_episodes = any(is_episode(entry.value) and not is_part(entry.value) for entry in early)
    return any(map(is_part, objects)) and not has_episodes


def _entries(log: LogFile, hints: Hints, guess: Callable[[str], None]) -> Iterator[LogEntry]:
    log.skip(_BEFORE_THE_DATA)
    start, suffix = log.peek(2**16), _suffix(log.path)
    if start.startswith(_SQLITE):
        yield from _bank(log.path)
        return
    if start[:1024].count("\0") > 4:
        raise InputError("It is not text. Unpack it, or save it as JSON, JSONL or CSV.")
    is_json = bool(_JSON_START.match(start)) or suffix in (".json", ".jsonl", ".ndjson")
    if is_json:
        entries = _json(log)
    elif suffix in (".csv", ".tsv") or not ACTION_LINE.search(start):
        entries = csv_rows(log, guess)
    else:
        entries = _text(log, hints, guess)
    if is_json and not (hints.steps or hints.episode):
        telling = list(islice(entries, TELLING_ROWS))
        entries = chain(telling, entries)
        if layout := row_layout(telling):
            yield from named_episodes(entries, layout, guess)
            return
    early = _early(entries)
    if not early and not log.damage:
        guess(f"A file holds no records ({log.path}).")
    entries = chain(early, entries)
    if hints.episode or (_are_rows(early) and not hints.steps):
        entries = grouped(entries, hints.episode, guess, is_table=not is_json)
    yield from entries


def read_file(path: Path, hints: Hints, guess: Callable[[str], None]) -> Iterator[LogEntry]:
    """A file's entries, whatever its layout. `guess` is told what had to be guessed."""
    log = LogFile(path)
    try:
        yield from _entries(log, hints, guess)
    except InputError as error:
        yield LogEntry(log.line, problem=str(error))
    if log.damage:
        yield LogEntry(log.line, problem=log.damage)
