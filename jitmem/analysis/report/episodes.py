"""The browser's data: a small index of all episodes, and their text in chunks that open on demand."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from jitmem.analysis.report.charts import judged, right_verdict
from jitmem.analysis.report.memories import Memories, open_bank
from jitmem.analysis.report.packing import PackedList
from jitmem.analysis.report.shown import ShownRun
from jitmem.analysis.stored import task_key
from jitmem.memory.bank import Bank
from jitmem.runs.replies import EpisodeReplies


class Episodes:
    """Gathers the episodes of a report's evaluations, for browser/episodes.js."""

    def __init__(self, memories: Memories) -> None:
        self._runs: list[dict[str, Any]] = []
        self._wordings: dict[tuple[str, ...], int] = {}
        self._task_numbers: dict[tuple[str, str, str], int] = {}
        self._index: list[list[Any]] = []
        self._details, self._memories = PackedList(), memories

    def add(self, shown: ShownRun, group: str, baseline: int) -> None:
        run = shown.run
        self._runs.append({"name": run.name, "group": group, "baseline": baseline})
        with ExitStack() as stack:
            banks: dict[int, Bank | None] = {}
            for row in run.episodes():
                seed = row["seed"]
                if seed not in banks:
                    banks[seed] = open_bank(run.folder / "memory" / f"seed-{seed}", stack)
                self._index.append(self._index_entry(shown, row))
                self._details.add(self._detail(row, banks[seed]))

    def _index_entry(self, shown: ShownRun, row: dict[str, Any]) -> list[Any]:
        """In the order in which episodes.js reads them."""
        # A simulated customer words one task differently in each episode, so wordings are numbered apart.
        wording = (str(row["task_id"]), row.get("task") or "", row.get("kind") or "")
        return [
            shown.number,
            self._wordings.setdefault(wording, len(self._wordings)),
            row["seed"],
            row.get("position"),
            row["success"],
            row["score"],
            len(row["steps"]),
            judged(row),
            right_verdict(shown.run, row),
            self._task_numbers.setdefault(task_key(row), len(self._task_numbers)),
            _marks(EpisodeReplies.from_row(row)),
        ]

    def _detail(self, row: Mapping[str, Any], bank: Bank | None) -> dict[str, Any]:
        names = ("payload", "opening", "steps", "stop_reason", "verdict", "cuts", "usage", "error", "metrics")
        refused = EpisodeReplies.from_row(row).refused or ()
        retrieved = self._memories.retrieved([bank], row.get("retrieved") or (), row.get("sources") or ())
        detail = {name: row.get(name) for name in names} | {"retrieved": retrieved, "refused": refused}
        briefings = row.get("briefings") or ()
        if any(briefing["abstained"] and not briefing["step"] for briefing in briefings):
            detail["abstained"] = True
        if later := [briefing for briefing in briefings if briefing["step"]]:
            detail["later"] = [self._later_briefing(briefing, bank) for briefing in later]
        return detail

    def _later_briefing(self, briefing: Mapping[str, Any], bank: Bank | None) -> dict[str, Any]:
        retrieved = self._memories.retrieved([bank], briefing["retrieved"], briefing["sources"])
        return {name: briefing[name] for name in ("step", "text", "abstained", "cuts")} | {
            "retrieved": retrieved
        }

    def data(self) -> dict[str, Any]:
        return {"runs": self._runs, "tasks": list(self._wordings), "episodes": self._index}

    def chunks(self) -> dict[str, str]:
        return self._details.chunks("details")


def _marks(replies: EpisodeReplies) -> list[str]:
    """The shares that an episode counts towards, for the browser's filters."""
    marks = {
        "refused": replies.refused,
        "spoiled": replies.spoiled,
        "empty_briefings": replies.briefing == "empty",
        "abstained": "abstained" in (replies.briefing, *replies.later),
        "briefed_again": replies.later,
        "no_action": replies.no_action,
        "rescued": replies.rescued,
    }
    return [name for name, applies in marks.items() if applies]
