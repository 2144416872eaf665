"""AppWorld as a Benchmark."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, Literal

from pydantic import PositiveInt

from jitmem.config import Section, build
from jitmem.envs.appworld.installing import VERSION, download, is_installed, python_of, root_folder
from jitmem.envs.appworld.servers import Server, Servers
from jitmem.errors import InputError
from jitmem.support.files import read_text
from jitmem.support.hashing import digest, sha256
from jitmem.support.sandbox import Sandbox
from jitmem.types import Action, ChatModel, Command, Env, Observation, Outcome, Profile, Role, Task

_OFFICIAL = {"test_normal": 168, "test_challenge": 417}
_LICENCE = (
    "AppWorld's data may not be shared in the clear. That covers this run's episodes, banks and reports."
)


class Options(Section):
    """AppWorld's `env.options`."""

    servers: PositiveInt = 8
    """How many servers run, which is how many episodes play at a time."""
    max_output: PositiveInt = 20_000
    """Characters of one step's output that are shown and stored."""
    sandbox: Literal["bubblewrap", "none"] = "none"
    """Whether the servers, and so the model's code, run in the sandbox."""


def _scenario(task: Task) -> str:
    return task.id.partition("_")[0]


def completion(sizes: Mapping[str, int], results: Sequence[tuple[Task, bool]]) -> dict[str, float]:
    """AppWorld's task and scenario goal completion (TGC and SGC), overall and for each difficulty.

    A scenario that was played only in part would flatter SGC, so it is left out of that.
    """
    played = Counter(_scenario(task) for task, _ in results)
    figures = {}
    for kind in (None, *sorted({task.kind for task, _ in results})):
        scenarios = defaultdict(list)
        for task, won in results:
            if kind in (None, task.kind):
                scenarios[_scenario(task)].append(won)
        suffix = f", {kind}" if kind else ""
        figures[f"TGC{suffix}"] = fmean(won for wins in scenarios.values() for won in wins)
        if whole := [all(wins) for name, wins in scenarios.items() if played[name] == sizes[name]]:
            figures[f"SGC{suffix}"] = fmean(whole)
    return figures


@dataclass
class AppWorldEnv:
    """One episode, on a server that it has to itself."""

    server: Server
    task: Task
    max_output: int

    async def _post(self, route: str, **body: Any) -> Any:
        return await self.server.post(route, task_id=self.task.id, **body)

    async def reset(self) -> Observation:
        about = await self._post("initialize", experiment_name="jitmem")
        who = "{first_name} {last_name}, {email}, {phone_number}".format_map(about["supervisor"])
        return Observation(f"Your supervisor is {who}. It is {about['datetime']}.", task=about["instruction"])

    async def step(self, action: str | Action) -> Observation:
        code = action if isinstance(action, str) else action.text
        if "\0" in code:  # Before Python 3.11.4, this is no SyntaxError, and AppWorld's server would fail.
            return Observation("Execution failed. Source code cannot contain null bytes.")
        output = await self._post("execute", code=code)
        more = len(output) - self.max_output
        edited = f"{output[: self.max_output]}\n[{more:,} more characters]" if more > 0 else None
        return Observation(output, done=await self._post("task_completed"), edited_text=edited)

    async def result(self) -> Outcome:
        """Without suppress_errors, a failed test would be an HTTP 500."""
        tests = await self._post("evaluate", suppress_errors=True)
        share = len(tests["passes"]) / max(tests["num_tests"], 1)
        return Outcome(float(tests["success"]), tests["success"], {"tests_passed": share})


class AppWorld:
    """The tasks in an installation of AppWorld, and the servers that play them."""

    download = staticmethod(download)
    operational_options = ("servers", "sandbox")

    def __init__(
        self, data: str | os.PathLike[str] | None = None, engine: str | None = None, **options: Any
    ) -> None:
        self._options = build(Options, options, "env.options.")
        self._root = root_folder(data)
        if engine not in (None, "official"):
            raise InputError(f"env.engine={engine} is unknown. AppWorld has one engine, official.")
        self._data = self._root / "data"
        self._has_sandbox = self._options.sandbox != "none"
        self._servers = Servers(
            python_of(self._root), self._data, self._options.servers, sandbox=self._has_sandbox
        )

    def defaults(self, command: Command) -> Mapping[str, Any]:
        env = {
            "split": "test_normal" if command == "eval" else "train",
            "max_steps": 40,
            "data": self._root,
            "engine": "official",
            "options": self._options.model_dump(),
        }
        return {"env": env, "executor": {"style": "code"}}

    def _task(self, id_: str) -> Task:
        folder = self._data / "tasks" / id_
        try:
            text = json.loads(read_text(folder / "specs.json"))["instruction"]
            difficulty = json.loads(read_text(folder / "ground_truth/metadata.json"))["difficulty"]
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{folder} is damaged. Download AppWorld's data again.") from None
        return Task("appworld", "", id_, text, f"difficulty {difficulty}")

    def tasks(self, split: str) -> Sequence[Task]:
        splits = {path.stem: path for path in sorted(self._data.glob("datasets/*.txt"))}
        if not (splits and is_installed(self._root)):
            raise InputError(f"AppWorld is not set up in {self._root}. Run: jitmem data get appworld")
        if split not in splits:
            raise InputError(f"env.split={split} is unknown. {self._root} has {', '.join(splits)}.")
        return [self._task(line.partition(":")[0]) for line in read_text(splits[split]).split()]

    def check_tasks(self, split: str, tasks: Sequence[Task]) -> None:
        """No task can be played in a sandbox that does not work."""
        if self._has_sandbox:
            Sandbox(python_of(self._root)).probe()

    def profile(self, split: str) -> Profile:
        tasks = self.tasks(split)
        folders = [self._data / "base_dbs", *(self._data / "tasks" / task.id for task in tasks)]
        files = (path for folder in folders for path in sorted(folder.rglob("*")) if path.suffix != ".pyc")
        notes = [_LICENCE]
        if len(tasks) != _OFFICIAL.get(split, len(tasks)):
            notes.append(
                f"This is not the official {split}: it has {len(tasks)} tasks, not {_OFFICIAL[split]}."
            )
        return Profile(
            prompts="appworld",
            data_hash=digest(VERSION, [sha256(path) for path in files if path.is_file()]),
            details={"package": f"appworld {VERSION}"},
            notes=tuple(notes),
            measures=partial(completion, Counter(map(_scenario, tasks))),
        )

    @asynccontextmanager
    async def open(
        self,
        task: Task,
        *,
        seed: int = 0,
        models: Mapping[Role, ChatModel] | None = None,
        opening: Observation | None = None,
    ) -> AsyncIterator[Env]:
        """The next world on this server closes this one."""
        async with self._servers.borrowed() as server:
            yield AppWorldEnv(server, task, self._options.max_output)

    def close(self) -> None:
        self._servers.close()
