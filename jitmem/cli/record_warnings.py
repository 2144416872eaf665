"""Warnings about bad records: the first few of each kind in full, and the rest summed up."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from jitmem.support.terminal import log

_IN_FULL, _PLACES_NAMED, _MOST_KINDS = 3, 10, 20
_DETAILS = re.compile(r"\(.*\)|\d+")
"""Problems that differ only in these are of one kind."""


@dataclass
class _Kind:
    """The records that have one kind of problem."""

    example: str
    count: int = 0
    places: dict[tuple[Path, int], None] = field(default_factory=dict)
    """The first few lines whose records got no warning of their own. One line may hold many."""


class RecordWarnings:
    """Warns of the bad records of one import."""

    def __init__(self) -> None:
        self._kinds: dict[str, _Kind] = {}
        self._of_other_kinds = 0

    def warn(self, path: Path, line: int, problem: str) -> None:
        name = _DETAILS.sub("", problem)
        if name not in self._kinds and len(self._kinds) == _MOST_KINDS:
            self._of_other_kinds += 1
            return
        kind = self._kinds.setdefault(name, _Kind(problem))
        kind.count += 1
        if kind.count <= _IN_FULL:
            log.warning("%s, line %d: %s", path, line, problem)
        elif len(kind.places) <= _PLACES_NAMED:
            kind.places[path, line] = None

    def sum_up(self) -> None:
        for kind in self._kinds.values():
            if kind.places:
                more = kind.count - _IN_FULL
                named = list(kind.places)[:_PLACES_NAMED]
                where = _listed(named) + ("; and later" if len(kind.places) > len(named) else "")
                log.warning('%d more like "%s": %s.', more, _gist(kind.example), where)
        if self._of_other_kinds:
            log.warning("%d more have other problems. Mend those above to see them.", self._of_other_kinds)


def summed_up(remarks: Iterable[str]) -> Iterator[str]:
    """The first few remarks of each kind, and the number of the others."""
    kinds: dict[str, list[str]] = {}
    for remark in remarks:
        kinds.setdefault(_DETAILS.sub("", remark), []).append(remark)
    for alike in kinds.values():
        yield from alike[:_IN_FULL]
        if len(alike) > _IN_FULL:
            yield f'{len(alike) - _IN_FULL} more like "{_gist(alike[0])}".'


def _gist(problem: str) -> str:
    """Its first sentence, without the details of one record."""
    return re.split(r" \(|\.(?:\s|$)", problem, maxsplit=1)[0]


def _listed(places: list[tuple[Path, int]]) -> str:
    files = []
    for path, of_one_file in groupby(places, key=itemgetter(0)):
        lines = [str(line) for _, line in of_one_file]
        files.append(f"{path}, {'line' if len(lines) == 1 else 'lines'} {', '.join(lines)}")
    return "; ".join(files)
