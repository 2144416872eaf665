"""One split of the reduced data: its tasks, and whether they are the official ones."""

from collections.abc import Mapping
from pathlib import Path

from jitmem.envs.mind2web import official
from jitmem.envs.mind2web.recordings import Heading, Recording
from jitmem.envs.mind2web.reduced import Index, read_recording
from jitmem.errors import InputError
from jitmem.support.hashing import digest


class Split:
    """The headings of a split's tasks. Their pages stay on disk until a task is played."""

    def __init__(self, name: str, indexes: Mapping[Path, Index]) -> None:
        self._name, self._indexes = name, list(indexes.values())
        self.content_hash = digest([index.content_hash for index in self._indexes])
        self.headings: dict[str, Heading] = {}
        self._places: dict[str, tuple[Path, int]] = {}
        for path, index in indexes.items():
            for position, heading in enumerate(index.headings):
                if heading.id in self.headings:
                    raise InputError(f"{path.stem} repeats the task {heading.id}. Keep one copy of it.")
                self.headings[heading.id], self._places[heading.id] = heading, (path, position)

    def recording(self, task_id: str) -> Recording:
        return read_recording(*self._places[task_id])

    def notes(self) -> list[str]:
        """Loose test files have no published checksum, so they are known only by their number of tasks."""
        origins = [origin for index in self._indexes for origin in (index.source, index.ranks)]
        changed = [
            origin.name
            for origin in origins
            if origin.sha256 != official.SHA256.get(origin.name, origin.sha256)
        ]
        reasons = []
        if len(self.headings) != official.TASKS[self._name]:
            reasons.append(f"{self._name} has {len(self.headings)} tasks, not {official.TASKS[self._name]:,}")
        if changed:
            reasons.append(f"the checksum differs for {', '.join(dict.fromkeys(changed))}")
        if not reasons:
            return []
        return [f"This is not Mind2Web's official data: {', and '.join(reasons)}."]
