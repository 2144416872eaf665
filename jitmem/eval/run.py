"""`evaluate` and `collect`: one stream for each seed, all at once, into a run folder."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from typing import Any

from jitmem.config import Config
from jitmem.errors import FatalModelError, InputError, Outage
from jitmem.eval.folder import RUN_FORMAT, RunFolder
from jitmem.eval.journal import Entry, Journal
from jitmem.eval.live import LiveLog
from jitmem.eval.pool import POOL_FILE, write_pool
from jitmem.eval.results import EPISODES, SUMMARY, Result, as_line, judge_agreement, priced, summarise
from jitmem.eval.setup import Passed, Setup, close
from jitmem.eval.stream import Shared, Stream, learns
from jitmem.memory.judge import Judge, admitted_nothing
from jitmem.memory.methods import MethodFactory
from jitmem.models.counting import add_usage, counted
from jitmem.support.aio import gather, run_sync
from jitmem.support.files import write_json, write_text
from jitmem.support.terminal import log, progress
from jitmem.types import Benchmark, ChatModel, Command, Role


async def aevaluate(
    config: Config,
    *,
    benchmark: Benchmark | None = None,
    method: MethodFactory | None = None,
    models: Mapping[Role, ChatModel] | None = None,
) -> Result:
    """Stream the test tasks through a memory method. The keywords replace what the settings would build."""
    return await _run(config, "eval", Passed(benchmark, method, models))


async def acollect(
    config: Config, *, benchmark: Benchmark | None = None, models: Mapping[Role, ChatModel] | None = None
) -> Result:
    """Play the training tasks, and keep every scored episode with its label in OUT/bank.db."""
    return await _run(config, "collect", Passed(benchmark, None, models))


def evaluate(
    config: Config,
    *,
    benchmark: Benchmark | None = None,
    method: MethodFactory | None = None,
    models: Mapping[Role, ChatModel] | None = None,
) -> Result:
    """See `aevaluate`."""
    return run_sync(aevaluate(config, benchmark=benchmark, method=method, models=models))


def collect(
    config: Config, *, benchmark: Benchmark | None = None, models: Mapping[Role, ChatModel] | None = None
) -> Result:
    """See `acollect`."""
    return run_sync(acollect(config, benchmark=benchmark, models=models))


async def _run(config: Config, command: Command, passed: Passed) -> Result:
    async with AsyncExitStack() as stack:
        setup = await asyncio.to_thread(Setup, config, command, passed)
        stack.push_async_callback(setup.aclose)
        run = await asyncio.to_thread(Run, setup)
        stack.callback(run.close)
        return await run.finish()


class Run:
    def __init__(self, setup: Setup) -> None:
        self._setup, config = setup, setup.config
        self._methods = {
            seed: setup.method(setup.out / "memory" / f"seed-{seed}", seed) for seed in config.seeds
        }
        method = self._methods[config.seeds[0]]
        if learns(method) and config.memory.frozen and setup.pool is None and config.memory.k:
            raise InputError("With memory.frozen, the bank would stay empty. Set memory.init to a pool.")
        if hasattr(method, "check"):
            method.check(max(setup.tasks, key=lambda task: len(task.description or "")))
        labelling = setup.command == "collect" or (learns(method) and not config.memory.frozen)
        judged = labelling and config.memory.labels == "judge"
        self._judge = Judge(setup.models["judge"], setup.prompts, setup.profile.rubric) if judged else None
        self._overlap = setup.pool.overlap(setup.tasks) if setup.pool and learns(method) else 0
        self._warnings = []
        if self._overlap:
            self._warnings.append(
                f"The starting bank holds {self._overlap} of these {len(setup.tasks)} tasks. "
                "None retrieves its own trajectory, but this is not a held-out test."
            )
        self._folder = RunFolder(setup)
        self._resuming = self._folder.exists()

    async def finish(self) -> Result:
        setup = self._setup
        # A new run's folder is made only after the check, so that a mistyped model leaves nothing behind.
        checks = None if self._resuming else await self._check_new_run()
        with (
            self._folder.claimed(),
            closing(await asyncio.to_thread(Journal, setup.out / "journal.db")) as journal,
        ):
            # More episodes than calls, so that the server has work while some of them wait for others.
            slots = asyncio.Semaphore(2 * setup.models.limits("executor").concurrency)
            shared = Shared(setup, journal, self._judge, setup.provenance(), slots)
            streams = [Stream(shared, seed, method) for seed, method in self._methods.items()]
            try:
                if checks is None and not all(stream.is_complete() for stream in streams):
                    checks = await self._check()
                if checks is not None:
                    await journal.commit("overhead", 0, 0, checks)
                await self._play(streams)
            except (Outage, FatalModelError) as error:
                shared.problems.append(str(error))
            finally:
                summary = await asyncio.to_thread(self._write, shared, streams)
        return Result(setup.out, summary)

    async def _check(self) -> Entry:
        with counted() as usage:
            await self._setup.models.check()
        return Entry(usage)

    async def _check_new_run(self) -> Entry:
        try:
            return await self._check()
        except Outage as error:
            raise InputError(str(error)) from None

    async def _play(self, streams: Sequence[Stream]) -> None:
        setup = self._setup
        for warning in self._warnings:
            log.warning(warning)
        done = [it for stream in streams for it in stream.attempts() if not it.error]
        (setup.out / SUMMARY).unlink(missing_ok=True)
        with progress(f"{setup.command} {setup.out.name}", len(setup.tasks) * len(streams), len(done)) as bar:
            live = await asyncio.to_thread(LiveLog, setup.out / EPISODES, done, bar)
            with closing(live):
                await gather(stream.run(live.add) for stream in streams)

    def _write(self, shared: Shared, streams: Sequence[Stream]) -> dict[str, Any]:
        """The files that people read, rewritten from the journal in the order of the streams."""
        setup, journal = self._setup, shared.journal
        attempts = [attempt for stream in streams for attempt in stream.attempts()]
        complete = all(stream.is_complete() for stream in streams) and not shared.problems
        summary: dict[str, Any] = {"format": RUN_FORMAT, "command": setup.command}
        summary |= summarise(attempts, setup.config.seeds, len(setup.tasks), complete)
        summary["judge"] = judge_agreement(attempts, setup.profile.rubric)
        judging, warnings = summary["judge"], list(self._warnings)
        if judging and not judging["admitted"]:
            warnings.append(admitted_nothing(judging["judged"], judging["unparsed"]))
        usage = add_usage(*(it.usage for it in attempts), journal.usage("learning"))
        summary |= {
            "usage": priced(usage, setup.settings),
            "starting_bank_overlap": self._overlap,
            "curator": setup.curator_use(),
            "notes": setup.notes(),
            "warnings": warnings,
            "errors": list(dict.fromkeys([*shared.problems, *(it.error for it in attempts if it.error)]))[:5],
        }
        if setup.command == "collect":
            self._write_pool(streams, summary)
        write_text(setup.out / EPISODES, "".join(map(as_line, attempts)))
        write_json(setup.out / "overhead.json", priced(journal.usage("overhead"), setup.settings))
        write_json(setup.out / SUMMARY, summary)
        return summary

    def _write_pool(self, streams: Sequence[Stream], summary: dict[str, Any]) -> None:
        experiences = [it for stream in streams for it in stream.experiences()]
        if not summary["complete"]:
            note = f"Its collection stopped at {len(experiences)} of {summary['planned']} episodes."
            experiences = [
                replace(it, provenance={**it.provenance, "notes": [*it.provenance["notes"], note]})
                for it in experiences
            ]
        if not any(it.verdict.success for it in experiences):
            summary["warnings"].append("The pool holds no success, so memory would have nothing to retrieve.")
        write_pool(self._setup.out / POOL_FILE, experiences)

    def close(self) -> None:
        for method in self._methods.values():
            close(method)
