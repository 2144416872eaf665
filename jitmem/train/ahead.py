"""ahead.json, in a checkpoint: the steps that were sampled before it, and what earlier groups taught.

It names tasks and groups, and no rank, so a run may resume with another number of processes.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from jitmem.config import TrainSettings
from jitmem.errors import InputError
from jitmem.memory.reranking.fitting import Comparison
from jitmem.support.files import read_versioned, write_text
from jitmem.train.choosing import PlayedGroup
from jitmem.train.data import Opening, TrainingSet
from jitmem.train.later_groups import WaitingPoint
from jitmem.train.protocols import Completion, Logprobs
from jitmem.train.ranks import from_all, groups_of_this_rank, on_each, on_first
from jitmem.train.replay import StuckPoint
from jitmem.train.reward import Example
from jitmem.train.step import Batch
from jitmem.types import Observation, Payload

_FILE, _FORMAT = "ahead.json", 1
_MOST_BYTES = 2**32


@dataclass(frozen=True)
class _SavedGroup:
    """A task, the curator's prompt for it, and the briefings that were sampled."""

    number: int
    """Counted from the start of the run."""
    written_at: int
    set_name: str
    task: tuple[str, str, str]
    opening: Observation | None
    retrieved: Payload
    prompt: list[int]
    tokens: list[list[int]]
    logprobs: list[Logprobs | None]
    start: StuckPoint | None = None


@dataclass(frozen=True)
class Lessons:
    """What earlier groups taught, apart from the curator's weights."""

    history: list[PlayedGroup]
    waiting: list[WaitingPoint]
    comparisons: list[Comparison]
    ranking: dict[str, float]


@dataclass(frozen=True)
class _Contents:
    """All of the file but its format."""

    groups: list[_SavedGroup]
    history: list[PlayedGroup]
    waiting: list[WaitingPoint] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    ranking: dict[str, float] = field(default_factory=dict)


def write(checkpoint: Path, batches: Sequence[Batch], lessons: Lessons, settings: TrainSettings) -> None:
    """Every rank gives its share of the batches."""
    mine = [group for batch in batches for group in _groups_of(batch, settings)]
    waiting = [replace(kept, point=kept.point.storable()) for kept in lessons.waiting]
    contents = _Contents(from_all(mine.copy), lessons.history, waiting, lessons.comparisons, lessons.ranking)
    on_first(lambda: write_text(checkpoint / _FILE, json.dumps({"format": _FORMAT, **asdict(contents)})))


def _groups_of(batch: Batch, settings: TrainSettings) -> list[_SavedGroup]:
    groups, size = [], settings.group_size
    numbers = groups_of_this_rank(batch.number, settings.tasks_per_step)
    for place, example in enumerate(batch.examples):
        briefings = batch.briefings[place * size : (place + 1) * size]
        groups.append(
            _SavedGroup(
                number=numbers[place],
                written_at=batch.written_at,
                set_name=example.training_set.name,
                task=example.task.key,
                opening=example.opening.observation,
                retrieved=example.retrieved,
                prompt=example.prompt,
                tokens=[briefing.tokens for briefing in briefings],
                logprobs=[briefing.logprobs for briefing in briefings],
                start=example.start.storable() if example.start else None,
            )
        )
    return groups


def read(
    checkpoint: Path, training_sets: Sequence[TrainingSet], settings: TrainSettings
) -> tuple[list[Batch], Lessons]:
    """The batches are this rank's share."""
    contents = on_each(partial(_read_contents, checkpoint / _FILE))
    groups = {group.number: group for group in contents.groups}
    batches = []
    for number in sorted({group // settings.tasks_per_step for group in groups}):
        mine = [groups[group] for group in groups_of_this_rank(number, settings.tasks_per_step)]
        examples = [_example(group, number, training_sets) for group in mine]
        briefings = [
            Completion(group.prompt, tokens, logprobs)
            for group in mine
            for tokens, logprobs in zip(group.tokens, group.logprobs, strict=True)
        ]
        batches.append(Batch(number, mine[0].written_at, examples, briefings))
    return batches, Lessons(contents.history, contents.waiting, contents.comparisons, contents.ranking)


def _read_contents(path: Path) -> _Contents:
    fix = f"Restore it, or delete {path.parent} to resume from the checkpoint before."
    if not path.exists():
        raise InputError(f"{path} is missing. {fix}")
    try:
        return TypeAdapter(_Contents).validate_python(read_versioned(path, _FORMAT, _MOST_BYTES))
    except ValidationError:
        raise InputError(f"{path} is damaged. {fix}") from None


def _example(group: _SavedGroup, step: int, training_sets: Sequence[TrainingSet]) -> Example:
    training_set = next(candidate for candidate in training_sets if candidate.name == group.set_name)
    task = training_set.task(group.task)
    return Example(
        training_set, task, group.prompt, group.retrieved, Opening(group.opening), step, group.start
    )
