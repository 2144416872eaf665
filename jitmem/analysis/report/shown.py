"""The runs and rows of a comparison, with their places in the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from jitmem.analysis.compare.pooling import Compared
from jitmem.analysis.compare.tables import Row
from jitmem.analysis.stored import StoredRun


@dataclass(frozen=True)
class ShownRun:
    """An evaluation, and the number that links know it by."""

    run: StoredRun
    number: int
    colour: int

    def link(self, filters: Mapping[str, Any] | None = None) -> str:
        return f"#{urlencode({'run': self.number, **(filters or {})})}"


@dataclass(frozen=True)
class ShownRow:
    """A row of the comparison. It has several runs if it pools training seeds."""

    compared: Compared
    row: Row
    runs: Sequence[ShownRun]

    @property
    def name(self) -> str:
        return self.compared.name

    @property
    def colour(self) -> int:
        return self.runs[0].colour

    def link(self, filters: Mapping[str, Any] | None = None) -> str:
        """The list holds one run's episodes, so a pooled row leads to those of its first."""
        return self.runs[0].link(filters)

    def cell_link(self, text: str, filters: Mapping[str, Any] | None) -> str | None:
        """No one list stands behind a pooled figure. There, only the names of the runs are links."""
        if len(self.runs) > 1:
            return next((shown.link() for shown in self.runs if shown.run.name == text), None)
        return None if filters is None or text == "-" else self.link(filters)
