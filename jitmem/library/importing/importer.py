"""Turning a log's entries into a bank's records, and keeping count of what was found."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.files.choosing import read_file
from jitmem.library.importing.files.log_file import LogEntry
from jitmem.library.importing.formats import own
from jitmem.library.importing.formats.doubts import doubts_about
from jitmem.library.importing.formats.generic import flagged_label
from jitmem.library.importing.formats.outcomes import UNREADABLE, meaning, read_label
from jitmem.library.importing.formats.readers import episodes_in, shared_turns, understand
from jitmem.library.importing.formats.values import plain
from jitmem.library.importing.hints import Hints
from jitmem.library.importing.origins import find_origin
from jitmem.library.redaction import RedactionFailed, Redactor
from jitmem.memory.bank import DEFAULT_NAMESPACE, WAITING, Record
from jitmem.memory.index import USER
from jitmem.memory.records import USER_KEY
from jitmem.support.hashing import digest
from jitmem.support.names import folded
from jitmem.types import Task, Trajectory, Verdict

_SAMPLE, _MOST_KINDS = 8, 50
_SAME_TASK = "All the episodes have the same task. If it is a system prompt, pass --task or --task-pattern."


@dataclass
class Findings:
    """What was found in a file and what was guessed, so that the user can check the import."""

    outcomes: Counter[bool | None] = field(default_factory=Counter)
    places: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many times each part was found in each place."""
    guesses: Counter[str] = field(default_factory=Counter)
    bad: int = 0
    example: Record | None = None
    tasks_differ: bool = False

    def note(self, record: Record, places: dict[str, str], guesses: tuple[str, ...]) -> None:
        self.outcomes[record.success] += 1
        self.example = self.example or record
        self.tasks_differ |= record.trajectory.task.description != self.example.trajectory.task.description
        _count(self.places, places.items())
        _count(self.guesses, guesses)

    def note_guess(self, guess: str) -> None:
        """A guess about the whole file, which counts no episodes."""
        self.guesses.setdefault(guess, 0)

    def all_guesses(self) -> dict[str, int]:
        if self.outcomes.total() >= 5 and not self.tasks_differ:
            return {**self.guesses, _SAME_TASK: self.outcomes.total()}
        return dict(self.guesses)


def _count(counter: Counter[Any], kinds: Iterable[Any]) -> None:
    """Only so many kinds are kept, since a log may name its fields anew in each entry."""
    counter.update(kind for kind in kinds if kind in counter or len(counter) < _MOST_KINDS)


def _canonical(value: Any) -> Any:
    """The value that a record's id is made from. It is the same however the file spells keys and true."""
    if isinstance(value, dict):
        return {folded(key): _canonical(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_canonical, value))
    if (isinstance(value, str) and len(value) > 12) or (isinstance(value, int) and abs(value) > 2**50):
        return value  # A float would lose digits.
    meant = meaning(value, answers=False)
    return value if meant is None else float(meant)


@dataclass(frozen=True)
class _Episode(LogEntry):
    """One episode of an entry, which may hold several."""

    whole_entry: Any = None


@dataclass(frozen=True)
class Importer:
    """Reads log files into redacted records. A bad entry goes to `on_problem`, and the rest are read."""

    hints: Hints
    redactor: Redactor
    namespace: str | None
    assume_success: bool
    metadata: dict[str, Any]
    on_problem: Callable[[Path, int, str], None]

    def records(self, path: Path, findings: Findings) -> Iterator[Record]:
        entries = read_file(path, self.hints, findings.note_guess)
        episodes = chain.from_iterable(map(self._episodes, entries))
        early = list(islice(episodes, _SAMPLE))
        skip = shared_turns([entry.value for entry in early if not entry.problem], self.hints)
        for entry in chain(early, episodes):
            try:
                if entry.problem:
                    raise InputError(entry.problem)
                record, places, guesses = self._record(entry, path, skip)
                # An outcome that is there, but cannot be read, may well be a failure.
                if self.assume_success and record.success is None and places.get("outcome") != UNREADABLE:
                    record = replace(record, verdict=Verdict(True, "user", "Taken as a success at import."))
                record = self.redactor.record(replace(record, metadata={**record.metadata, **self.metadata}))
            except RedactionFailed as error:
                raise InputError(f"{path}, line {entry.line}: {error}") from None
            except InputError as error:
                findings.bad += 1
                self.on_problem(path, entry.line, str(error))
            else:
                findings.note(record, places, (*guesses, *doubts_about(record.trajectory)))
                yield record

    def _episodes(self, entry: LogEntry) -> list[_Episode]:
        if entry.problem:
            return [_Episode(entry.line, problem=entry.problem)]
        try:
            value = plain(entry.value)
        except InputError as error:
            return [_Episode(entry.line, problem=str(error))]
        is_one = self.hints.steps or own.is_export(value) or own.is_run_row(value)
        episodes = [value] if is_one else episodes_in(value)
        return [_Episode(entry.line, episode, whole_entry=value) for episode in episodes]

    def _record(
        self, entry: _Episode, path: Path, skip: int
    ) -> tuple[Record, dict[str, str], tuple[str, ...]]:
        """The record, where each of its parts was found, and what had to be guessed."""
        value, namespace = entry.value, self.namespace or DEFAULT_NAMESPACE
        if own.is_export(value):
            label = read_label("success", value.get("success"), None)
            places = {"format": "a jitmem bank or export"}
            return own.from_export(value, label.success, self.namespace), places, label.guesses
        id_ = digest(namespace, _canonical(value))
        provenance = {"command": "bank import", "file": self.redactor.text(path.name), "line": entry.line}
        if own.is_run_row(value):
            if value["stop_reason"] == "error":
                raise InputError("This episode ended in an error, so it has no result. Resume its run.")
            label = flagged_label(value, self.hints.outcome or "success", self.hints.min_score)
            record = own.from_run(value, label.success)
            places = {"format": "a jitmem run", "outcome": label.found}
            return replace(record, provenance=provenance, namespace=namespace, id=id_), places, label.guesses
        found = understand(value, self.hints, skip)
        reading, label = found.reading, found.label
        trajectory = Trajectory(Task(USER, "", id_, reading.task), reading.opening, reading.steps)
        verdict = WAITING if label.success is None else Verdict(label.success, "user", f"From {label.found}.")
        places = {"steps": found.steps_found, "task": reading.found, "outcome": label.found}
        hints = replace(self.hints, user="none") if USER_KEY in self.metadata else self.hints
        origin = find_origin(value, entry.whole_entry, hints, reading.task)
        metadata = {} if origin.user is None else {USER_KEY: origin.user}
        return (
            Record(trajectory, verdict, provenance, (), metadata, namespace, id_, origin.created_at),
            places | origin.places,
            (*reading.guesses, *label.guesses, *origin.guesses),
        )
