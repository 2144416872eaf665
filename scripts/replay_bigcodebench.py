"""Collect a pool from answers that a model gave to BigCodeBench earlier. Each is extracted and tested again.

    python scripts/replay_bigcodebench.py samples.jsonl env.limit=200 out=runs/pool

A row has `task_id` and `raw_solution`, as in the official samples. A task's first row is used.
"""

import argparse
import json
import lzma
from contextlib import closing
from pathlib import Path

import jitmem
from jitmem.cli.tables import say
from jitmem.runs.resolve import load_benchmark
from jitmem.support.hashing import digest
from jitmem.types import Reply, Request


class RecordedAnswers:
    """Stands in for the executor, and gives the recorded answer to the task that a prompt ends with."""

    def __init__(self, answers: dict[str, str]) -> None:
        self._answers = answers
        self.fingerprint = digest(answers)

    async def complete(self, request: Request) -> Reply:
        prompt = next(message.content for message in request.messages if message.role == "user")
        return Reply(next((text for task, text in self._answers.items() if prompt.endswith(task)), "OK"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="a JSONL file, which may be compressed as .xz")
    parser.add_argument("settings", nargs="*", help="as for jitmem collect")
    parser.add_argument(
        "--where", action="append", default=[], metavar="FIELD=VALUE", help="use only such rows"
    )
    arguments = parser.parse_args()
    wanted = dict(condition.split("=", 1) for condition in arguments.where)
    with (lzma.open if arguments.samples.suffix == ".xz" else open)(arguments.samples, "rb") as file:
        rows = [json.loads(line) for line in file if line.strip()]
    recorded = {
        row["task_id"]: row["raw_solution"] for row in reversed(rows) if wanted.items() <= row.items()
    }

    config = jitmem.load_config("env.name=bigcodebench", *arguments.settings)
    with closing(load_benchmark(config)) as benchmark:
        tasks = [task for task in benchmark.tasks(config.env.split or "train") if task.id in recorded]
    if not tasks:
        parser.error("no row answers a task of this split")
    config.env.ids = config.env.ids or [task.id for task in tasks]
    executor = RecordedAnswers({task.description: recorded[task.id] for task in tasks})
    result = jitmem.collect(config, models={"executor": executor})
    passed = sum(bool(row["success"]) for row in result.episodes)
    say(f"{result.out} holds {result.summary['scored']} recorded answers, of which {passed} pass.")
    if not result.complete:
        raise SystemExit("Some could not be tested. Its episodes.jsonl has their errors.")


if __name__ == "__main__":
    main()
