"""rollouts/: every briefing that a training run sampled, with its reward and its episodes.

Each step and each validation has a gzipped JSONL file, with a row for each briefing.
"""

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from jitmem.errors import InputError
from jitmem.support.files import check_format, write_bytes
from jitmem.types import Outcome, StopReason, Trajectory, Usage

ROLLOUTS = "rollouts"
ROLLOUTS_FORMAT = 1

Phase = Literal["step", "validation"]
"""The `kind` of the row of metrics.jsonl that sums up the same briefings."""

_FILE_NAME = re.compile(r"(step|validation)-([0-9]+)\.jsonl\.gz")


@dataclass(frozen=True)
class KeptBriefing:
    """A briefing of an episode that had several."""

    step: int
    text: str
    abstained: bool


@dataclass(frozen=True, kw_only=True)
class KeptEpisode:
    """One play of a briefing."""

    trajectory: Trajectory
    outcome: Outcome | None
    """None after an error."""
    stop_reason: StopReason
    error: str | None = None
    usage: Mapping[str, Usage] = field(default_factory=dict)
    briefing: str | None = None
    """Set only where the executor read something other than the row's briefing, as in a SkillOS chain."""
    briefings: tuple[KeptBriefing, ...] = ()
    """All of them, if it was briefed again."""


@dataclass(frozen=True, kw_only=True)
class KeptRollout:
    """One row: a briefing, what it was written from, and how it did."""

    phase: Phase
    step: int
    """As in metrics.jsonl. Step 1 makes the first update, and validation 0 comes before it."""
    group: int
    """Counts from 0 in each file. In a validation, each briefing is a group of its own."""
    mix: str = ""
    """The name in `train.mix`, or empty for the run's own benchmark and executor."""
    benchmark: str
    variant: str = ""
    task_id: str
    kind: str = ""
    task: str
    sources: tuple[str, ...] = ()
    """Ids of the bank's records that the curator read, in rank order."""
    retrieved: tuple[str, ...] = ()
    """The task id of each source."""
    cuts: tuple[str, ...] = ()
    briefing: str
    abstained: bool = False
    forced: bool = False
    """It is the silence that each group tries under `memory.abstain`, and was not sampled."""
    given_at: int = 0
    """The steps that were played before it. For a first briefing, 0."""
    payload_tokens: int
    score: float | None
    """The benchmark's, as a mean over the episodes that have an outcome."""
    reward: float | None
    """None if an error left the briefing unscored."""
    terms: Mapping[str, float] = field(default_factory=dict)
    """The parts of the reward, where it is more than the score."""
    advantage: float | None
    """What the update used. None if the briefing is unscored, and in a validation."""
    error: str | None = None
    """Why the briefing is unscored."""
    shared: bool = False
    """Its episodes were played for an identical briefing of its group."""
    episodes: tuple[KeptEpisode, ...]


_ROW = TypeAdapter(KeptRollout)


@dataclass(frozen=True, order=True)
class RolloutFile:
    """The file of one step or one validation. Files sort in the order in which training writes them."""

    step: int
    phase: Phase
    path: Path

    @classmethod
    def of(cls, run: Path, phase: Phase, step: int) -> "RolloutFile":
        return cls(step, phase, run / ROLLOUTS / f"{phase}-{step:05d}.jsonl.gz")

    def read(self) -> Iterator[KeptRollout]:
        """The rows, one at a time. Those of a group stand together."""
        try:
            with gzip.open(self.path, "rt", encoding="utf-8") as lines:
                for line in lines:
                    row = json.loads(line)
                    check_format(self.path, row["format"], ROLLOUTS_FORMAT)
                    yield _ROW.validate_python(row)
        except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path} is damaged, or is not jitmem's. Restore or delete it.") from error

    def write(self, rollouts: Iterable[KeptRollout]) -> None:
        """Replace the file in one move. Equal rows give equal bytes."""
        lines = [json.dumps({"format": ROLLOUTS_FORMAT, **asdict(rollout)}) + "\n" for rollout in rollouts]
        self.path.parent.mkdir(exist_ok=True)
        write_bytes(self.path, gzip.compress("".join(lines).encode(), compresslevel=6, mtime=0))


def rollout_files(run: Path) -> list[RolloutFile]:
    """In the order of training. A run that began before rollouts were kept lacks its early ones, or all."""
    files = []
    for path in (run / ROLLOUTS).glob("*.jsonl.gz"):
        if name := _FILE_NAME.fullmatch(path.name):
            phase: Phase = "step" if name[1] == "step" else "validation"
            files.append(RolloutFile(int(name[2]), phase, path))
    return sorted(files)


def read_rollouts(run: str | Path) -> Iterator[KeptRollout]:
    """Every briefing of a training run, validation's too, in the order of training and one at a time."""
    if not Path(run).is_dir():
        raise InputError(f"There is no folder {run}. Name the `out` of a training run.")
    return (rollout for file in rollout_files(Path(run)) for rollout in file.read())


def discard_after(run: Path, step: int) -> None:
    """A resumed run repeats the steps since its checkpoint, so their files describe updates that are lost."""
    for file in reversed(rollout_files(run)):
        if file.step > step:
            file.path.unlink()
