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
# What is loaded before the official checker forks. Its command loads pandas, by way of `datasets`.
WAYS = {"called as a library": "sys", "as in its own command": "pandas"}
OFFICIAL = """
import importlib, json, resource, sys
importlib.import_module(sys.argv[2])
from bigcodebench.eval import untrusted_check

def cpu_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

def check(program, test):
    before = cpu_seconds()
    status, _ = untrusted_check(program, test, "task_func", 30 * 1024, 30 * 1024, 10, 1, 20)
    return status, cpu_seconds() - before

check("", "")
print("\\n" + json.dumps([check(*case) for case in json.load(open(sys.argv[1]))]))
"""


def official(cases: list[Case], python: Path, package: Path, loaded: str) -> list[tuple[str, float]]:
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump([(case.program, case.test) for case in cases], file)
        file.flush()
        Path(file.name).chmod(0o644)
        environment = {"PYTHONPATH": str(package), "OMP_NUM_THREADS": "1"}
        limits = Limits(memory_mb=30 * 1024)  # It sets this limit itself, and fails under a lower one.
        sandbox = Sandbox(python, limits=limits, readable=[package, Path(file.name)], environment=environment)
        sandbox.probe()
        finished = sandbox.run(["-c", OFFICIAL, file.name, loaded], seconds=250 * len(cases))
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
    print(f"Ours passed {our_statuses.count('pass')} of {len(cases)}.")
    overhead = (our_total - sum(our_seconds)) / len(cases)
    our_median = statistics.median(our_seconds)

    for way, loaded in WAYS.items():
        results = official(cases, arguments.python, arguments.official.absolute(), loaded)
        statuses, seconds = zip(*results, strict=True)
        print(f"\nThe official checker, {way}, passed {statuses.count('pass')}.")
        print(f"{'CPU seconds':<52}{'ours':>8}{'official':>10}{'ratio':>7}")
        for label, mine, theirs in (
            ("total", our_total, sum(seconds)),
            ("median, with an equal share of the warm-up", our_median + overhead, statistics.median(seconds)),
            ("median, once warm", our_median, statistics.median(seconds)),
        ):
            print(f"{label:<52}{mine:>8.3f}{theirs:>10.3f}{theirs / mine:>7.1f}")


if __name__ == "__main__":
    main()
