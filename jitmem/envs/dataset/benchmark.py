"""A data set as a Benchmark: each row is a task, and the built-in executor answers it in one turn."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from jitmem.config import TrainSettings, build
from jitmem.envs.dataset.options import Options
from jitmem.envs.dataset.scoring import Scorer, accepted, make_scorer
from jitmem.envs.dataset.splits import Splits, data_name, read_splits
from jitmem.errors import InputError
from jitmem.support.hashing import digest
from jitmem.types import Action, ChatModel, Command, Observation, Outcome, Profile, Role, Task

_BRIEFING_TOKENS = 512
_SCORING_OPTIONS = {"score", "tolerance"}


class Dataset:
    """The tasks in a file, a folder of files or a hub data set."""

    operational_options = ("test_data", "timeout")
    demonstration_note = "These are demonstrations: each answer is the data's own, and no model gave it."

    def __init__(
        self, data: str | os.PathLike[str] | None = None, engine: str | None = None, **options: Any
    ) -> None:
        self._options = build(Options, options, "env.options.")
        if engine is not None:
            raise InputError("A data set has no engine. Remove env.engine.")
        if data is None:
            raise InputError("Set env.data to your tasks: a JSONL, CSV or Parquet file, or hf:OWNER/NAME.")
        self._data = os.fspath(data)

    @cached_property
    def _splits(self) -> Splits:
        return read_splits(self._data, self._options)

    @cached_property
    def _scorer(self) -> Scorer:
        return make_scorer(self._options, self._splits.every_row())

    def defaults(self, command: Command) -> Mapping[str, Any]:
        defaults: dict[str, Any] = {
            "env": {"split": "test" if command == "eval" else "train", "max_steps": 1},
            "executor": {"style": "answer", "patience": 1},
        }
        if command == "train":
            defaults["curator"] = {"max_tokens": _BRIEFING_TOKENS}
            # Up to a fifth of the tasks are held out, and a step should not need any of the rest twice.
            left = len(self._splits.rows.get("train", ())) * 4 // 5
            if 0 < left < TrainSettings().tasks_per_step:
                defaults["train"] = {"tasks_per_step": left}
        return defaults

    def tasks(self, split: str) -> Sequence[Task]:
        variant = split.lower() if self._splits.reuses_ids() else "all"
        return [Task("dataset", variant, row.id, row.task, row.kind, row.data) for row in self._splits[split]]

    def check_tasks(self, split: str, tasks: Sequence[Task]) -> None:
        """Name the first of these tasks whose answer could not be scored."""
        places = {row.id: row.place for row in self._splits[split]}
        problems = [(task, problem) for task in tasks if (problem := self._scorer.problem(task))]
        if problems:
            task, problem = problems[0]
            others = f" {len(problems) - 1} more rows cannot be scored." if len(problems) > 1 else ""
            raise InputError(f"{places.get(task.id, task.id)}, {problem}{others}")

    def profile(self, split: str) -> Profile:
        options, rows, labels = self._options, self._splits[split], self._scorer.labels
        content = sorted(digest(row.id, row.task, row.kind, row.data) for row in rows)
        scoring = [options.model_dump(include=_SCORING_OPTIONS), labels, self._scorer.code_hash]
        return Profile(
            prompts="dataset",
            variables={
                "instructions": options.instructions,
                "task_name": options.task_name,
                "answer_name": options.answer_name,
                "show_labels": options.show_labels,
                "is_number": options.score == "number",
            },
            data_hash=digest(content, scoring),
            details={"name": data_name(self._data), "rows": len(rows), "labels": len(labels)},
            notes=tuple(self._splits.notes(split)),
        )

    def own_agent_profile(self, split: str) -> Profile:
        """Such an agent may take many steps, which the one-turn prompts do not expect."""
        return replace(self.profile(split), prompts="general")

    @asynccontextmanager
    async def open(
        self,
        task: Task,
        *,
        seed: int = 0,
        models: Mapping[Role, ChatModel] | None = None,
        opening: Observation | None = None,
    ) -> AsyncIterator["Question"]:
        """A question is the same every time and needs no model, so the keywords change nothing."""
        if problem := self._scorer.problem(task):
            raise InputError(f"The task {task.id} {problem}")
        yield Question(task, self._scorer, self._options.instructions)


class Question:
    """One task, which ends with the first answer. No observation says whether that was right."""

    def __init__(self, task: Task, scorer: Scorer, instructions: str) -> None:
        self._task, self._scorer, self._instructions = task, scorer, instructions
        self._given: str | None = None

    async def reset(self) -> Observation:
        self._given = None
        labels = tuple(self._scorer.labels)
        return Observation("", labels, task=self._task.description, instructions=self._instructions)

    async def step(self, action: str | Action) -> Observation:
        self._given = action if isinstance(action, str) else action.text
        return Observation("", done=True)

    async def result(self) -> Outcome:
        if self._given is None:
            return Outcome(0.0, False)
        return await self._scorer.score(self._task, self._given)

    async def solution(self) -> Sequence[str]:
        answers = accepted(self._task.data.get("answer"))
        if not answers:
            raise InputError(f"The task {self._task.id} has no answer to demonstrate. Fill it in.")
        return answers[:1]
