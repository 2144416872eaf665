"""Mind2Web as a Benchmark."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Literal

from pydantic import Field

from jitmem.config import Section, build
from jitmem.config.section import UserPath
from jitmem.envs.mind2web import official
from jitmem.envs.mind2web.download import download
from jitmem.envs.mind2web.multiple_choice import MultipleChoice, most_rounds
from jitmem.envs.mind2web.one_call import OneCall
from jitmem.envs.mind2web.recordings import MOST_CANDIDATES
from jitmem.envs.mind2web.reduced import ReducedData
from jitmem.envs.mind2web.scoring import averages
from jitmem.envs.mind2web.session import Session
from jitmem.envs.mind2web.splits import Split
from jitmem.errors import InputError
from jitmem.types import SEALED, ChatModel, Command, Observation, Profile, Role, Rubric, Task

_USUAL_TOP_K = {"multiple_choice": MOST_CANDIDATES, "one_call": 5}
_MAX_STEPS = 100
"""Far more than a recording has, so that the limit cuts none short."""
_RUBRIC = Rubric({"share": "number"}, lambda marks: marks["share"], threshold=0.5)
"""Few episodes are right at every step, so the judge admits those that are right at half."""
_ONE_CALL_NOTE = (
    "This is the one-call protocol of Agent Workflow Memory. Its scores do not compare with those of "
    "Mind2Web's own protocol."
)


class Options(Section):
    """Mind2Web's `env.options`."""

    protocol: Literal["multiple_choice", "one_call"] = "multiple_choice"
    """The official one, or that of Agent Workflow Memory."""
    top_k: int | None = Field(None, ge=1, le=MOST_CANDIDATES)
    """How many of the ranker's best elements are candidates. Unset, it is 50, or 5 for `one_call`."""
    reduced: UserPath | None = None
    """Where the reduced pages are kept. Unset, in the data folder."""


class Mind2Web:
    """The recorded tasks of a data folder. A split is read, and if need be reduced, when it is first used."""

    download = staticmethod(download)
    operational_options = ("reduced",)
    demonstration_note = (
        "These are human demonstrations: each action is the one that Mind2Web's annotators recorded, and no "
        "model chose it. They count as right even where the ranker missed the element."
    )

    def __init__(
        self, data: str | os.PathLike[str] | None = None, engine: str | None = None, **options: Any
    ) -> None:
        self._options = build(Options, options, "env.options.")
        if engine is not None:
            raise InputError("Mind2Web has no engine. Remove env.engine.")
        self._top_k = self._options.top_k or _USUAL_TOP_K[self._options.protocol]
        self._is_one_call = self._options.protocol == "one_call"
        self._root = official.data_folder(data)
        self._data = ReducedData(self._root, self._options.reduced)
        self._splits: dict[str, Split] = {}
        self._loading = threading.Lock()

    def _split(self, name: str) -> Split:
        name = name.lower()
        if name not in official.TASKS:
            raise InputError(f"Mind2Web has no split {name}. Choose from: {', '.join(official.TASKS)}.")
        with self._loading:
            if name not in self._splits:
                self._splits[name] = Split(name, self._data.indexes(name))
            return self._splits[name]

    def _split_of(self, task: Task) -> Split:
        for split in list(self._splits.values()):
            if task.id in split.headings:
                return split
        for name in official.TASKS:
            if (name != official.TRAIN) == (task.variant == SEALED) and task.id in self._split(name).headings:
                return self._split(name)
        raise InputError(f"{self._root} has no task {task.id}. Check env.data.")

    def defaults(self, command: Command) -> Mapping[str, Any]:
        split = "test_task" if command == "eval" else official.TRAIN
        defaults: dict[str, Any] = {
            "env": {"split": split, "data": self._root, "max_steps": _MAX_STEPS},
            "executor": {"temperature": 0},
        }
        if command == "eval":
            defaults["memory"] = {"frozen": True}
        return defaults

    def tasks(self, split: str) -> Sequence[Task]:
        """The description names the website, for memory. The executor is shown only the request."""
        variant = official.TRAIN if split.lower() == official.TRAIN else SEALED
        return [
            Task("mind2web", variant, heading.id, f"{heading.request} (on {heading.website})", heading.domain)
            for heading in self._split(split).headings.values()
        ]

    def profile(self, split: str) -> Profile:
        data, protocol = self._split(split), self._options.protocol
        notes = data.notes()
        if self._is_one_call:
            notes.append(_ONE_CALL_NOTE)
        if self._top_k != _USUAL_TOP_K[protocol]:
            notes.append(f"A step has {self._top_k} candidates, and not the usual {_USUAL_TOP_K[protocol]}.")
        return Profile(
            prompts="mind2web",
            variables={"one_call": self._is_one_call},
            data_hash=data.content_hash,
            details={
                "tasks": len(data.headings),
                "steps": sum(heading.steps for heading in data.headings.values()),
                "official": not data.notes(),
            },
            notes=tuple(notes),
            rubric=_RUBRIC,
            averages=averages,
        )

    def most_executor_calls(self, task: Task) -> int:
        rounds = 1 if self._is_one_call else most_rounds(self._top_k)
        return self._split_of(task).headings[task.id].steps * rounds

    @asynccontextmanager
    async def open(
        self,
        task: Task,
        *,
        seed: int = 0,
        models: Mapping[Role, ChatModel] | None = None,
        opening: Observation | None = None,
    ) -> AsyncIterator[Session]:
        """The seed decides which candidates meet in a round."""
        split = await asyncio.to_thread(self._split_of, task)
        recording = await asyncio.to_thread(split.recording, task.id)
        if self._is_one_call:
            yield Session(recording, OneCall(recording, self._top_k))
        else:
            yield Session(recording, MultipleChoice(recording, self._top_k, seed))
