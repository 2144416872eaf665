"""From a reply to a score: which interpreter is used, what it can run, and what the tests say."""

import asyncio
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from jitmem.envs.bigcodebench import extraction
from jitmem.envs.bigcodebench.checking import Checker, CheckLimits, names_network
from jitmem.envs.bigcodebench.environment import built_python
from jitmem.envs.bigcodebench.options import Options
from jitmem.envs.bigcodebench.problems import Problem
from jitmem.errors import InputError, Outage
from jitmem.support.files import storable
from jitmem.support.hashing import digest
from jitmem.support.terminal import log
from jitmem.types import Outcome


class Grader:
    """Extracts and tests answers on one interpreter. It starts nothing until it is asked something."""

    def __init__(self, root: Path, tasks_file: Path, options: Options) -> None:
        pinned = built_python(root)
        chosen = options.python.absolute() if options.python else pinned
        if chosen and not chosen.is_file():
            raise InputError(f"There is no interpreter at {chosen}. Correct or remove env.options.python.")
        self.python = chosen or Path(sys.executable)
        self.is_pinned = self.python == pinned
        self.is_fallback = chosen is None
        """jitmem's own packages are not the tests' versions, and other versions change verdicts."""
        self._has_sandbox = options.sandbox != "none"
        self._checker = Checker(
            self.python,
            sandbox=self._has_sandbox,
            workers=options.workers,
            limits=CheckLimits(seconds=options.seconds),
            hidden=[tasks_file],
        )
        self._lacks: dict[str, bool] = {}
        self._canonical_fails: dict[str, bool] = {}
        self._turns: dict[tuple[object, str], asyncio.Lock] = defaultdict(asyncio.Lock)

    @cached_property
    def software(self) -> Mapping[str, Any]:
        """The versions of `python` and its `packages`. Raises InputError if the sandbox does not work."""
        return self._checker.probe()

    @property
    def environment(self) -> str:
        return f"Python {self.software['python']} with packages {digest(self.software['packages'])[:8]}"

    def obstacles(self, problems: Collection[Problem]) -> dict[str, str]:
        """For each task whose tests cannot run here, the reason."""
        unknown = {module for problem in problems for module in problem.modules} - self._lacks.keys()
        if unknown:
            missing = set(self._checker.missing(sorted(unknown)))
            if self.is_fallback:
                missing |= unknown - sys.stdlib_module_names
            self._lacks |= {module: module in missing for module in unknown}
        found = {}
        for problem in problems:
            if lacking := sorted(module for module in problem.modules if self._lacks[module]):
                found[problem.task_id] = f"needs {', '.join(lacking)}"
            elif not self._has_sandbox and names_network(f"{problem.canonical_program}\n{problem.test}"):
                found[problem.task_id] = "may use the network, so it needs the sandbox"
        return found

    def extract(self, problem: Problem, reply: str) -> str:
        """It blocks, while the tests' interpreter parses the reply."""
        done = subprocess.run(
            [self.python, "-I", "-S", "-W", "ignore", extraction.__file__, problem.entry_point],
            input=storable(reply).encode(),
            capture_output=True,
            start_new_session=True,  # So that Ctrl-C reaches only the run.
        )
        if done.returncode:
            raise Outage(f"Extracting the code failed: {self.python} ended with status {done.returncode}.")
        return done.stdout.decode()

    async def grade(self, problem: Problem, code: str | None) -> Outcome:
        """Only the verdict leaves here: the names of failed tests would tell of the tests."""
        status = "fail"
        if code is not None:
            status = (await self._checker.check(problem.calibrated(code), problem.test)).status
        passed = status == "pass"
        metrics = {
            "timed_out": float(status == "timeout"),
            "lost_as_unsolvable": float(not passed and await self._is_unsolvable(problem)),
        }
        return Outcome(float(passed), passed, metrics)

    async def _is_unsolvable(self, problem: Problem) -> bool:
        """The canonical solution runs once, however many answers fail at a time."""
        id_ = problem.task_id
        async with self._turns[asyncio.get_running_loop(), id_]:
            if id_ not in self._canonical_fails:
                checked = await self._checker.check(problem.canonical_program, problem.test)
                self._canonical_fails[id_] = checked.status != "pass"
                if self._canonical_fails[id_]:
                    log.warning("Even the canonical solution of %s fails here. It counts as a loss.", id_)
        return self._canonical_fails[id_]

    def close(self) -> None:
        self._checker.close()
