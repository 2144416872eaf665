"""BigCodeBench as a Benchmark."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import astuple
from functools import cached_property
from typing import Any

from jitmem.config import build
from jitmem.envs.bigcodebench.download import FILE_NAME, VERSION, download, is_official, locate
from jitmem.envs.bigcodebench.grading import Grader
from jitmem.envs.bigcodebench.options import Options
from jitmem.envs.bigcodebench.problems import Problem, read_problems
from jitmem.envs.bigcodebench.splits import SPLITS, UNSOLVABLE
from jitmem.errors import InputError
from jitmem.support.hashing import digest
from jitmem.types import Action, ChatModel, Command, Env, Observation, Outcome, Profile, Role, Task

_NEW_TOKENS = 1280
_BRIEFING_TOKENS = 1024
_FILTERS = ("only_runnable", "only_solvable")
_CLOSING_FENCE = re.compile(r"^```[ \t\r]*$", re.MULTILINE)


class Exercise:
    """One task, which ends with the first reply. No observation says anything of the tests."""

    def __init__(self, problem: Problem, grader: Grader, *, prefilled: bool) -> None:
        self._problem, self._grader, self._prefilled = problem, grader, prefilled
        self._code: str | None = None

    async def reset(self) -> Observation:
        self._code = None
        return Observation("")

    async def step(self, action: str | Action) -> Observation:
        reply = action if isinstance(action, str) else action.text
        if self._prefilled:  # Officially, decoding stops there.
            reply = _CLOSING_FENCE.split(reply, maxsplit=1)[0]
        self._code = await asyncio.to_thread(self._grader.extract, self._problem, reply)
        return Observation("", done=True, edited_action=self._code)

    async def result(self) -> Outcome:
        return await self._grader.grade(self._problem, self._code)


class BigCodeBench:
    """The tasks in a file, and the interpreter that tests their answers.

    It has no `scripted:expert`, which would put the canonical solutions into a bank.
    """

    download = staticmethod(download)
    operational_options = ("python", "workers")
    reply_tokens = (150, 700)

    def __init__(
        self, data: str | os.PathLike[str] | None = None, engine: str | None = None, **options: Any
    ) -> None:
        self._options = build(Options, options, "env.options.")
        if engine is not None:
            raise InputError("BigCodeBench has no choice of engines. Remove env.engine.")
        self._root, self._file = locate(data)
        self._data = self._root if self._file == self._root / FILE_NAME else self._file
        self._grader = Grader(self._root, self._file, self._options)
        self._get = f"jitmem data get bigcodebench {self._data}" if data else "jitmem data get bigcodebench"

    @property
    def lacks_download(self) -> bool:
        """Building does nothing where the interpreter is there already."""
        return self._options.python is None

    @property
    def needs_full_data(self) -> bool:
        """Every split has tasks that need tensorflow."""
        return not self._options.only_runnable

    def defaults(self, command: Command) -> Mapping[str, Any]:
        defaults: dict[str, Any] = {
            "env": {
                "split": "hard" if command == "eval" else "train",
                "max_steps": 1,
                "data": self._data,
                "options": self._options.model_dump(mode="json"),
            },
            "executor": {"style": "whole", "patience": 1, "temperature": 0, "max_tokens": _NEW_TOKENS},
        }
        if command == "train":
            defaults["curator"] = {"max_tokens": _BRIEFING_TOKENS}
        return defaults

    @cached_property
    def _problems(self) -> dict[str, Problem]:
        if self._file.is_file():
            return read_problems(self._file)
        if self._data == self._file:
            raise InputError(f"There is no file {self._file}. Check env.data.")
        raise InputError(
            f"BigCodeBench is not in {self._root}. Set env.data to a file of its tasks, or run: {self._get}"
        )

    def _in_file(self, split: str) -> list[Problem]:
        if split.lower() not in SPLITS:
            raise InputError(f"env.split={split} is unknown. BigCodeBench has {', '.join(SPLITS)}.")
        return [problem for id_, problem in self._problems.items() if id_ in SPLITS[split.lower()]]

    def _chosen(self, split: str) -> list[Problem]:
        problems = self._in_file(split)
        if not problems:
            raise InputError(f"{self._file} holds no task of the split {split}. Choose another env.split.")
        if self._options.only_solvable:
            problems = [problem for problem in problems if problem.task_id not in UNSOLVABLE]
        if self._options.only_runnable:
            obstacles = self._grader.obstacles(problems)
            problems = [problem for problem in problems if problem.task_id not in obstacles]
        if not problems:
            raise InputError(
                f"env.options.only_runnable and only_solvable leave no task of {split}. Run: {self._get}"
            )
        return problems

    def _description(self, problem: Problem) -> str:
        if self._options.prompt == "complete":
            return f"```python\n{problem.complete_prompt.strip()}\n```"
        return problem.instruct_prompt.strip()

    def tasks(self, split: str) -> Sequence[Task]:
        """A task has one key under both prompts, which share its tests, so that overlaps are noticed."""
        chosen = self._chosen(split)
        return [Task("bigcodebench", "", problem.task_id, self._description(problem)) for problem in chosen]

    def _problem(self, task: Task) -> Problem:
        if task.id not in self._problems:
            raise InputError(f"{self._file} has no task {task.id}. Check env.data.")
        return self._problems[task.id]

    def check_tasks(self, split: str, tasks: Sequence[Task]) -> None:
        obstacles = self._grader.obstacles([self._problem(task) for task in tasks])
        if obstacles:
            id_, reason = next(iter(obstacles.items()))
            fix = "Set"
            if self._options.python is None and reason.startswith("needs"):
                fix = f"Build the interpreter that has every package with `{self._get} --full`, or set"
            raise InputError(
                f"{len(obstacles)} of the {len(tasks)} tasks cannot be tested here. For example, {id_} "
                f"{reason}. {fix} env.options.only_runnable=true to leave them out."
            )

    def profile(self, split: str) -> Profile:
        problems = self._chosen(split)
        return Profile(
            prompts="bigcodebench",
            variables={"prefill": self._options.prefill},
            data_hash=digest([astuple(problem) for problem in problems]),
            details={
                "prompt": self._options.prompt,
                "pinned": self._grader.is_pinned,
                **self._grader.software,
            },
            notes=(*self._notes_on_tasks(split.lower(), problems), *self._notes_on_testing()),
            environment=self._grader.environment,
        )

    def _notes_on_tasks(self, split: str, chosen: Sequence[Problem]) -> Iterator[str]:
        present, official = len(self._in_file(split)), len(SPLITS[split])
        if not is_official(self._file):
            yield f"The tasks are from {self._file.name}, which is not the official {VERSION} file."
        if present < official:
            yield f"The data is partial: it has {present} of the {official:,} tasks of the split {split}."
        if len(chosen) < present:
            names = [f"env.options.{name}" for name, is_on in self._options if is_on and name in _FILTERS]
            yield f"With {' and '.join(names)}, {present - len(chosen)} of {present:,} tasks are left out."
        if numbers := [str(problem.number) for problem in chosen if problem.task_id in UNSOLVABLE]:
            yield (
                "The sandbox has no network, which the tests need in these tasks of the split: "
                f"{', '.join(numbers)}. Any that are played stay in the denominator, as they do officially."
            )

    def _notes_on_testing(self) -> Iterator[str]:
        if not self._grader.is_pinned:
            yield (
                f"The tests ran on {self._grader.environment}, which is not the pinned interpreter. "
                "Other versions change some verdicts."
            )
        if self._options.sandbox == "none":
            yield "The model's code ran with no sandbox."

    def requirements(self) -> Mapping[str, Callable[[], str]]:
        return {"interpreter": self._check_interpreter, "sandbox": self._check_sandbox}

    def _check_interpreter(self) -> str:
        if self._grader.is_pinned:
            return f"{self._grader.python}, the pinned one."
        if not self._grader.is_fallback:
            return f"{self._grader.python}, which is not the pinned one."
        state = "The pinned one is not built, so only tasks that need just the standard library can run."
        if self._options.only_runnable:
            return state
        raise InputError(f"{state} Set env.options.only_runnable=true, or run: {self._get}")

    def _check_sandbox(self) -> str:
        if self._options.sandbox == "none":
            return "turned off, so the model's code will run as your user."
        return f"it runs {self._grader.environment}."

    @asynccontextmanager
    async def open(
        self,
        task: Task,
        *,
        seed: int = 0,
        models: Mapping[Role, ChatModel] | None = None,
        opening: Observation | None = None,
    ) -> AsyncIterator[Env]:
        """A task is the same every time and needs no model, so the keywords change nothing."""
        yield Exercise(self._problem(task), self._grader, prefilled=self._options.prefill)

    def close(self) -> None:
        self._grader.close()
