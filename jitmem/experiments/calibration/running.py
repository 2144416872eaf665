"""`jitmem calibrate`: the settings to try, the tasks to try them on, and the runs."""

import itertools
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from jitmem.config import Config, build, explicit, merge
from jitmem.errors import InputError, Outage
from jitmem.eval.run import Run
from jitmem.experiments.calibration.deciding import (
    NONE,
    Recommendation,
    Stage,
    Trial,
    decide,
    most_episodes,
    rounds,
)
from jitmem.experiments.names import as_name, name_of_value
from jitmem.experiments.scheduler import Job, Scheduler, without_pool
from jitmem.hooks import HasDoses, offers
from jitmem.memory.methods import find_method
from jitmem.models.spending import Cost
from jitmem.runs.results import Result
from jitmem.runs.setup import PassedObjects
from jitmem.runs.tasks import chosen_tasks, shuffled
from jitmem.types import Task, Usage

_FEWEST_TASKS = 6
_FEWEST_SCORED = 2
_PAPERS_METHODS = ("jitmem", "rag", "none")


def _method_with_doses(config: Config) -> HasDoses | None:
    """The method, if it says for itself which settings deliver more or less of its memory."""
    method = find_method(config.memory.method)
    return method if offers(method, HasDoses) else None


def _candidates(config: Config) -> dict[str, Mapping[str, Any]]:
    """The `memory` settings to try, by name."""
    settings = config.calibrate
    candidates: dict[str, Mapping[str, Any]] = {NONE: {"method": "none"}}
    if config.memory.method not in _PAPERS_METHODS:
        method, name = _method_with_doses(config), name_of_value(config.memory.method)
        doses = method.doses(settings.k) if method else {f"k{k}": {"k": k} for k in settings.k}
        named = {f"{name}-{as_name(dose)}": memory for dose, memory in doses.items()}
        if not 0 < len(named) == len(doses):
            raise InputError(
                f"The doses of {config.memory.method} must be at least one, with names that differ in their "
                "letters or digits, since each names a folder."
            )
        return candidates | named
    if config.curator.model:
        for k, words in itertools.product(settings.k, (*settings.words, None)):
            name = f"curated-k{k}-{words}-words" if words else f"curated-k{k}"
            candidates[name] = {"method": "jitmem", "k": k, "words": words}
    return candidates | {f"raw-k{k}": {"method": "rag", "k": k} for k in settings.k}


def _words_briefed(row: Mapping[str, Any]) -> int:
    later = [briefing["text"] for briefing in row.get("briefings", ()) if briefing["step"]]
    return sum(len(text.split()) for text in (row["payload"], *later))


def _stopped(result: Result) -> Outage:
    reason = " ".join(result.summary["errors"][:1])
    return Outage(f"Calibration stopped in {result.out}: {reason}\nThe same command resumes it.")


class Calibration:
    """Plays the runs that `decide` asks for: each candidate, frozen on one pool, off the test split."""

    def __init__(self, config: Config, scheduler: Scheduler) -> None:
        self.chosen, self._config, self._scheduler = explicit(config), config, scheduler
        self.out = config.out or Path("runs/calibrate")
        self.candidates = _candidates(config)
        self.tries_only_raw = config.memory.method in _PAPERS_METHODS and not config.curator.model
        self._shares_memory = _method_with_doses(config) is not None
        self.results: list[Result] = []
        self.unit = ""
        self.spoiled: set[str] = set()
        """The ids of the tasks that were left out, since a simulated user's reply was refused."""
        self._split, tasks = self._open_tasks()
        self._tasks = self._divide(tasks)
        self.pool = config.memory.init or self.out / "pool"

    def _open_tasks(self) -> tuple[str, list[Task]]:
        config = self._config
        benchmark = self._scheduler.resources.benchmark(config)
        usual_test = benchmark.defaults("eval").get("env", {}).get("split")
        split = config.calibrate.split or benchmark.defaults("train").get("env", {}).get("split")
        if split in (None, config.env.split, usual_test):
            raise InputError(
                "Calibration must not use the test split. env.split names the test, which goes into the "
                "result; set calibrate.split to another, such as train."
            )
        # Leaving tasks out needs the test split's data, which only a split that may overlap must have.
        named = {config.env.split} | ({usual_test} if config.calibrate.split else set())
        tested = {task.key for name in filter(None, named) for task in benchmark.tasks(name)}
        with suppress(InputError):
            tested = tested or {task.key for task in benchmark.tasks(usual_test)}
        tasks = [task for task in benchmark.tasks(split) if task.key not in tested]
        if tasks:
            # Like env.split, env.ids names tasks of the test.
            tasks = chosen_tasks(tasks, config.env.model_copy(update={"split": split, "ids": None}))
        if len(tasks) < _FEWEST_TASKS:
            raise InputError(
                f"Calibration needs at least {_FEWEST_TASKS} tasks outside the test split, "
                f"and has {len(tasks)}. Raise env.limit, or set env.split or calibrate.split."
            )
        return split, shuffled(tasks, "calibration", config.seeds[0])

    def _divide(self, tasks: list[Task]) -> dict[str, list[Task]]:
        """Fresh tasks come last, so that asking for more of them repeats nothing."""
        settings = self._config.calibrate
        pool = 0 if self._config.memory.init else min(settings.pool_tasks, len(tasks) // 3)
        selection = min(settings.selection_tasks, (len(tasks) - pool) // 2)
        fresh = tasks[pool + selection :][: settings.fresh_tasks]
        return {"pool": tasks[:pool], "selection": tasks[pool : pool + selection], "fresh": fresh}

    def sizes(self) -> dict[str, int]:
        sizes = {name: len(tasks) for name, tasks in self._tasks.items()}
        most = most_episodes(len(self.candidates), sizes["selection"], sizes["fresh"])
        return sizes | {"most_episodes": sizes["pool"] + most}

    def with_memory(self, memory: Mapping[str, Any]) -> dict[str, Any]:
        """The user's settings with a candidate's. No memory takes none of another method's options."""
        own = {} if memory.get("method") == "none" else self.chosen.get("memory", {})
        return {
            **self.chosen,
            "memory": merge({key: value for key, value in own.items() if key != "words"}, memory),
        }

    def _job(self, name: str, changes: Mapping[str, Any], passed: PassedObjects) -> Job:
        env = {"split": self._split, "limit": None, "per_kind": None}
        common = {"env": env, "seeds": self._config.seeds[:1], "out": self.out / name}
        values = merge(self.with_memory(changes["memory"]), common, changes)
        return Job(name, build(Config, values), "eval", passed)

    def pool_job(self) -> Job:
        job = self._job(
            "pool",
            {"memory": {"method": "none", "labels": "verifier"}},
            PassedObjects(tasks=self._tasks["pool"]),
        )
        return Job(job.name, job.config, "collect", job.passed)

    def _round_job(self, name: str, stage: Stage, span: range) -> Job:
        changes = {"memory": {**self.candidates[name], "init": self.pool, "frozen": True}, "batch_size": 100}
        folder = self.out if self._shares_memory else self.out / name
        passed = PassedObjects(
            tasks=self._tasks[stage][span.start : span.stop], memory_folder=folder / "memory"
        )
        return self._job(f"{name}/{stage}-{span.start}-{span.stop}", changes, passed)

    def round_jobs(self, name: str) -> dict[Stage, list[Job]]:
        """For --dry-run: every round that a candidate may come to play."""
        stages: tuple[Stage, ...] = ("selection", "fresh")
        return {
            stage: [self._round_job(name, stage, span) for span in rounds(len(self._tasks[stage]))]
            for stage in stages
        }

    @property
    def shares_memory(self) -> bool:
        """Whether all the candidates read one memory, which is learnt once."""
        return self._shares_memory

    async def run(self) -> Recommendation:
        first_jobs = [self._round_job(name, "selection", range(1)) for name in self.candidates]
        self._scheduler.expect(first_jobs)
        if self._tasks["pool"]:
            await self._collect_pool(first_jobs)
        sizes, names = self.sizes(), list(self.candidates)
        if self._shares_memory:
            await self._build_memory(self._round_job(names[1], "selection", next(rounds(sizes["selection"]))))
        margin = self._config.calibrate.margin / 100
        return await decide(names, self._play, sizes["selection"], sizes["fresh"], margin)

    async def _build_memory(self, job: Job) -> None:
        """All the doses read one memory. The first builds it before any plays, so it is paid for once."""
        run = await self._scheduler.prepare(job)
        if not run.is_finished():
            await run.check()
            result = await self._scheduler.build_memory(run)
            if result.summary["errors"] and not result.episodes:
                raise _stopped(result)

    async def _collect_pool(self, later_jobs: Sequence[Job]) -> None:
        """A mistake in one of the later jobs is found before the pool is paid for."""
        collection = await self._scheduler.prepare(self.pool_job())
        if not collection.is_finished():
            with tempfile.TemporaryDirectory() as scratch:
                for job in later_jobs:
                    run = await self._scheduler.prepare(without_pool(job, Path(scratch) / job.name))
                    await run.check()
        (collected,) = await self._finish("pool", [collection])
        if not collected.success_rate:
            raise InputError(
                f"The executor won none of the pool's {len(self._tasks['pool'])} tasks, so memory "
                "would be empty. Set memory.init to a bank of successes, and choose another out."
            )

    async def _finish(self, title: str, runs: Sequence[Run]) -> list[Result]:
        for run in runs:
            await run.check()
        results = await self._scheduler.play(title, [runs])
        self.results += results
        for result in results:
            if not result.complete:
                raise _stopped(result)
        return results

    async def _play(self, names: Sequence[str], stage: Stage, span: range) -> dict[str, Trial]:
        runs = [await self._scheduler.prepare(self._round_job(name, stage, span)) for name in names]
        results = await self._finish(
            f"{stage} tasks {span.start + 1} to {span.stop}, {len(names)} settings", runs
        )
        if not self.unit and len(names) > 1:
            prices = [used["dollars"] for result in results for used in result.summary["usage"].values()]
            self.unit = "dollars" if None not in prices and any(prices) else "tokens"
        self._leave_out_spoiled(results, len(span))
        return {
            name: self._trial(run, result) for name, run, result in zip(names, runs, results, strict=True)
        }

    def _leave_out_spoiled(self, results: Sequence[Result], tasks: int) -> None:
        """A refused simulated user is no loss. Its task is left out for all settings, to keep them paired."""
        spoiled = {row["task_id"] for result in results for row in result.episodes if row["score"] is None}
        if spoiled and tasks - len(spoiled) < _FEWEST_SCORED:
            raise InputError(
                f"The simulated user's replies were refused in {len(spoiled)} of a round's {tasks} tasks, "
                "which leaves too few to compare on. Choose another user.model, and another out."
            )
        self.spoiled |= spoiled

    def _trial(self, run: Run, result: Result) -> Trial:
        def cost(row: Mapping[str, Any]) -> float:
            usage = {role: Usage(**used) for role, used in row["usage"].items()}
            spent = Cost.of(usage, run.setup.settings)
            return spent.dollars if self.unit == "dollars" else spent.tokens

        scored = [row for row in result.episodes if row["task_id"] not in self.spoiled]
        rows = sorted(scored, key=lambda row: str(row["task_id"]))
        scores = [row[self._config.calibrate.metric] for row in rows]
        costs, words = [cost(row) for row in rows], [_words_briefed(row) for row in rows]
        return Trial(
            np.array(scores, dtype=float), np.array(costs, dtype=float), np.array(words, dtype=float)
        )
