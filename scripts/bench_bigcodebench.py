"""CPU time to check a task's canonical solution: our checker against the official package's.

    pip install --no-deps --target OFFICIAL bigcodebench==0.2.5
    python scripts/bench_bigcodebench.py DATA PYTHON OFFICIAL [--tasks 60] [--seed 0]

DATA and PYTHON are as for check_bigcodebench.py. Both checkers run in the sandbox, one task at a time.
Our total has everything: this process, the sandbox, the worker's warm-up and every child. The official
total leaves out its start, and a first check that fills matplotlib's cache of fonts.
"""

import argparse
import asyncio
import ctypes
import json
import os
import random
import statistics
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from check_bigcodebench import Case, canonical, read_tasks

from jitmem.envs.bigcodebench.checking import Checker
from jitmem.support.sandbox import Limits, Sandbox

PR_SET_CHILD_SUBREAPER = 36
OFFICIAL = """
import json, os, sys
import pandas  # The official command has it loaded, through `datasets`, before it forks.
from bigcodebench.eval import untrusted_check

def check(program, test):
    before = sum(os.times()[:4])
    status, _ = untrusted_check(program, test, "task_func", 30 * 1024, 30 * 1024, 10, 1, 20)
    return status, sum(os.times()[:4]) - before

check("", "")
print("\\n" + json.dumps([check(*case) for case in json.load(open(sys.argv[1]))]))
"""


def official(cases: list[Case], python: Path, package: Path) -> list[tuple[str, float]]:
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump([(case.program, case.test) for case in cases], file)
        file.flush()
        Path(file.name).chmod(0o644)
        environment = {"PYTHONPATH": str(package), "OMP_NUM_THREADS": "1"}
        limits = Limits(memory_mb=30 * 1024)  # It sets this limit itself, and fails under a lower one.
        sandbox = Sandbox(python, limits=limits, readable=[package, Path(file.name)], environment=environment)
        sandbox.probe()
        finished = sandbox.run(["-c", OFFICIAL, file.name], seconds=250 * len(cases))
    if finished.status != 0:
        raise SystemExit(finished.output)
    return json.loads(finished.output.splitlines()[-1])


def cpu_seconds_so_far() -> float:
    """bubblewrap does not wait for its last process, whose time would be lost if we did not."""
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return sum(os.times()[:4])


async def ours(cases: list[Case], python: Path) -> list[tuple[str, float]]:
    with closing(Checker(python, workers=1)) as checker:
        results = [await checker.check(case.program, case.test) for case in cases]
    return [(checked.status, checked.cpu_seconds) for checked in results]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("data", "python", "official"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--tasks", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    tasks = read_tasks(arguments.data, self_contained=True)
    cases = [canonical(task) for task in random.Random(arguments.seed).sample(tasks, arguments.tasks)]

    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    before = cpu_seconds_so_far()
    our_statuses, our_seconds = zip(*asyncio.run(ours(cases, arguments.python)), strict=True)
    our_total = cpu_seconds_so_far() - before
    their_results = official(cases, arguments.python, arguments.official.absolute())
    their_statuses, their_seconds = zip(*their_results, strict=True)

    print(
        f"Passed, of {len(cases)}: ours {our_statuses.count('pass')}, official {their_statuses.count('pass')}"
    )
    overhead = (our_total - sum(our_seconds)) / len(cases)
    our_median, their_median = statistics.median(our_seconds), statistics.median(their_seconds)
    print(f"{'CPU seconds':<52}{'ours':>8}{'official':>10}{'ratio':>7}")
    for label, mine, theirs in (
        ("total", our_total, sum(their_seconds)),
        ("median, with an equal share of warm-up and the rest", our_median + overhead, their_median),
        ("median, of the check's own processes", our_median, their_median),
    ):
        print(f"{label:<52}{mine:>8.2f}{theirs:>10.2f}{theirs / mine:>7.1f}")
    slowest = sorted(zip(our_seconds, their_seconds, [case.name for case in cases], strict=True))[-5:]
    for mine, theirs, name in reversed(slowest):
        print(f"{name:<52}{mine:>8.2f}{theirs:>10.2f}{theirs / mine:>7.1f}")


if __name__ == "__main__":
    main()
