"""What a run has paid for, committed piece by piece so that nothing is paid for twice."""

import asyncio
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from jitmem.eval.folder import RUN_FORMAT
from jitmem.models.counting import add_usage
from jitmem.support.database import Database, Schema
from jitmem.types import Episode, Payload, Role, Usage, Verdict

Stage = Literal["payload", "episode", "verdict", "learning", "overhead"]
"""`overhead` is what produced no result: the checks before a run, and attempts that ended in an error."""

_SCHEMA = Schema(
    name="run journal",
    application_id=0x4A49544A,
    version=RUN_FORMAT,
    statements=("CREATE TABLE entries (stage TEXT, seed INTEGER, item INTEGER, entry TEXT NOT NULL)",),
)


@dataclass(frozen=True)
class Entry:
    usage: Mapping[Role, Usage] = field(default_factory=dict)
    payload: Payload | None = None
    episode: Episode | None = None
    verdict: Verdict | None = None


_ENTRY = TypeAdapter(Entry)


class Journal:
    """Append-only. An item is a task's position in its stream, or for learning the batch's number."""

    def __init__(self, path: Path) -> None:
        self._database = Database(path, _SCHEMA, writable=True)
        self._writer = ThreadPoolExecutor(1, "jitmem-journal")
        self._entries: dict[tuple[Stage, int, int], Entry] = {}
        self._usage: dict[Stage, dict[Role, Usage]] = {}
        self.spent: dict[Role, Usage] = {}
        """All that is on record, overhead included."""
        with self._database.reading() as db:
            for stage, seed, item, text in db.execute("SELECT * FROM entries ORDER BY rowid"):
                self._remember(stage, seed, item, _ENTRY.validate_json(text))

    def _remember(self, stage: Stage, seed: int, item: int, entry: Entry) -> None:
        self._entries[stage, seed, item] = entry
        self._usage[stage] = add_usage(self.usage(stage), entry.usage)
        played = entry.episode.usage if entry.episode and not entry.episode.error else {}
        self.spent = add_usage(self.spent, entry.usage, played)

    def get(self, stage: Stage, seed: int, item: int) -> Entry | None:
        return self._entries.get((stage, seed, item))

    def usage(self, stage: Stage) -> dict[Role, Usage]:
        return self._usage.get(stage, {})

    async def commit(self, stage: Stage, seed: int, item: int, entry: Entry) -> Entry:
        def write() -> None:
            with self._database.writing() as db:
                db.execute(
                    "INSERT INTO entries VALUES (?, ?, ?, ?)", (stage, seed, item, json.dumps(asdict(entry)))
                )

        self._remember(stage, seed, item, entry)
        # Shielded: a run that is stopping still keeps what it has already paid for.
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._writer, write))
        return entry

    def close(self) -> None:
        self._writer.shutdown()
        self._entries.clear()
        self._database.close()
