"""Compare the checker's verdicts with the official evaluator's.

    python scripts/check_bigcodebench.py DATA PYTHON [--parts canonical answers others] [--answers N]

PYTHON is the pinned interpreter. DATA is a folder with:
  tasks.jsonl.xz     tasks, with the official fields
  needs.json         for each task's id, whether it is `self_contained`
  samples.jsonl.xz   answers: `task_id`, the extracted `solution`, the official `status` and `failed_tests`

The parts are the self-contained tasks' canonical solutions, the answers to those tasks, and the other tasks'
canonical solutions. Everything runs in the sandbox.
"""

import argparse
import asyncio
import json
import lzma
import random
import statistics
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from jitmem.envs.bigcodebench.checking import Checked, Checker, MissingPackage


@dataclass(frozen=True)
class Case:
    """A program, and the verdict that it should get."""

    name: str
    program: str
    test: str
    status: str = "pass"
    failed_tests: tuple[str, ...] = ()


def read_rows(path: Path) -> list[dict]:
    with lzma.open(path, "rt") as lines:
        return [json.loads(line) for line in lines]


def read_tasks(data: Path, *, self_contained: bool) -> list[dict]:
    needs = json.loads((data / "needs.json").read_text())
    tasks = read_rows(data / "tasks.jsonl.xz")
    return [task for task in tasks if needs[task["task_id"]]["self_contained"] == self_contained]


def canonical(task: dict) -> Case:
    return Case(task["task_id"], f"{task['complete_prompt']}\n{task['canonical_solution']}", task["test"])


def answers(data: Path) -> list[Case]:
    tasks = {task["task_id"]: task for task in read_tasks(data, self_contained=True)}
    cases = []
    for row, sample in enumerate(read_rows(data / "samples.jsonl.xz")):
        if task := tasks.get(sample["task_id"]):
            program = f"{task['code_prompt']}\n    pass\n{sample['solution']}"
            verdict = sample["status"], tuple(sorted(sample["failed_tests"]))
            cases.append(Case(f"{task['task_id']}, row {row}", program, task["test"], *verdict))
    return cases


async def check(checker: Checker, case: Case) -> Checked | None:
    try:
        checked = await checker.check(case.program, case.test)
    except MissingPackage as error:
        print(f"  {case.name}: {error}", flush=True)
        return None
    if (checked.status, checked.failed_tests) != (case.status, case.failed_tests):
        ours, theirs = [checked.status, *checked.failed_tests], [case.status, *case.failed_tests]
        print(f"  {case.name}: {ours}, and not {theirs}", flush=True)
    return checked


async def report(checker: Checker, cases: list[Case]) -> None:
    results = await asyncio.gather(*(check(checker, case) for case in cases))
    scored = [(case, checked) for case, checked in zip(cases, results, strict=True) if checked]
    same_verdict = [(case, checked) for case, checked in scored if checked.status == case.status]
    same_tests = [case for case, checked in same_verdict if checked.failed_tests == case.failed_tests]
    for label, agreeing in (
        ("the expected verdict", same_verdict),
        ("the same failed tests too", same_tests),
    ):
        print(f"{label}: {len(agreeing)} of {len(cases)} ({len(agreeing) / len(cases):.1%})")
    seconds = [checked.cpu_seconds for _, checked in scored]
    print(f"CPU seconds: {sum(seconds):.0f} in all, median {statistics.median(seconds):.2f}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("python", type=Path)
    parts = ["canonical", "answers", "others"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--answers", type=int, help="a seeded draw of so many, and not all")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()

    with closing(Checker(arguments.python, workers=arguments.workers)) as checker:
        print(f"Python {checker.probe()['python']}\n")
        for part in arguments.parts:
            if part == "answers":
                cases = answers(arguments.data)
                cases = random.Random(0).sample(cases, arguments.answers or len(cases))
            else:
                tasks = read_tasks(arguments.data, self_contained=part == "canonical")
                cases = [canonical(task) for task in tasks]
            print(part, flush=True)
            asyncio.run(report(checker, cases))


if __name__ == "__main__":
    main()
