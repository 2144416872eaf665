"""Import, opening, recall and recording on large banks, beside an earlier release and other stores.

python scripts/bench_bank.py LOGS [--sizes 100000 1000000] [--released CHECKOUT]

LOGS is a folder of real logs. Its episodes are drawn with replacement, an equal share from each file. Each
gets a ticket number, so that the vocabulary grows, and one of 1,000 users, and is cut to 6 steps of 300
characters. CHECKOUT is the source of a release that reads format 1. It is asked each query in turn with
today's code. Times are CPU time, but for the server's rate. A million records need 8 GB of disk.
"""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import bench_bank_peers as peers
from bench_serve import recalls_per_second

import jitmem

Episode = dict[str, Any]
USERS, QUERIES, MOST_FOR_PEERS = 1000, 200, 100_000
OPEN = "import sys, jitmem; jitmem.Memory(sys.argv[1])"


def finished(*arguments: str | Path, source: Path | None = None) -> tuple[float, float]:
    """Runs Python, and returns its CPU seconds and peak megabytes."""
    child = python(*arguments, source=source, stderr=subprocess.STDOUT)
    said = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, said
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def python(*arguments: str | Path, source: Path | None, **options: Any) -> subprocess.Popen[str]:
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-P", *arguments], env=environment, text=True, **pipes, **options
    )


def imported(logs: Path, bank: Path) -> tuple[float, float]:
    return finished("-m", "jitmem", "bank", "import", logs, "--bank", bank, "--assume-success")


class Worker:
    """A process with a `Memory` open."""

    def __init__(self, bank: Path, source: Path | None = None) -> None:
        self._process = python(Path(__file__).with_name("bench_bank_worker.py"), bank, source=source)
        self.megabytes = 0.0
        self.opening_seconds = self.seconds(task="put a mug on the shelf")

    def seconds(self, **call: Any) -> float:
        print(json.dumps(call), file=self._process.stdin, flush=True)
        seconds, sources, self.megabytes = json.loads(self._process.stdout.readline())
        assert sources
        return seconds

    def close(self) -> None:
        self._process.communicate()


def real_episodes(logs: Path, scratch: Path) -> list[list[Episode]]:
    files = []
    for number, path in enumerate(sorted(logs.iterdir())):
        imported(path, scratch / f"{number}.db")
        files.append([])
        for record in jitmem.Memory(scratch / f"{number}.db").records():
            steps = [
                {"action": step.action[:300], "observation": step.observation[:300]} for step in record.steps
            ]
            files[-1].append({"task": record.task, "steps": steps[:6], "success": True})
    return files


def draw(files: Sequence[Sequence[Episode]], count: int, seed: int) -> Iterator[Episode]:
    rng = random.Random(seed)
    for _ in range(count):
        episode = rng.choice(rng.choice(files))
        task = f"{episode['task']}{peers.TICKET}{rng.randrange(10**9)}."
        yield episode | {"task": task, "user_id": f"user-{rng.randrange(USERS)}"}


def copy_as_format_1(bank: Path, copy: Path, released: Path) -> None:
    finished("-c", OPEN, copy, source=released)
    with closing(sqlite3.connect(copy)) as db, db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        columns = ", ".join(name for (name,) in db.execute("SELECT name FROM pragma_table_info('headings')"))
        db.execute("ATTACH ? AS today", (str(bank),))
        db.execute(f"INSERT INTO main.headings SELECT {columns} FROM today.headings")
        db.execute("INSERT INTO main.contents SELECT * FROM today.contents")


def recall_times(
    today: Worker, released: Worker | None, queries: Sequence[Episode]
) -> dict[str, list[float]]:
    times = defaultdict(list)
    for query, other in zip(queries, reversed(queries), strict=True):
        task, where = query["task"], {"user": query["user_id"]}
        times["recall"].append(today.seconds(task=task))
        if released:
            times["released_recall"].append(released.seconds(task=task))
        times["first_scoped_recall"].append(today.seconds(task=other["task"], where=where))
        times["scoped_recall"].append(today.seconds(task=task, where=where))
    for query in queries:
        call = {"task": query["task"], "steps": query["steps"]}
        times["record_and_recall"].append(today.seconds(**call))
        if released:
            times["released_record_and_recall"].append(released.seconds(**call))
    return times


def measure(
    size: int, files: Sequence[Sequence[Episode]], scratch: Path, source: Path | None
) -> dict[str, float]:
    logs, bank, older = scratch / "logs.jsonl", scratch / "bank.db", scratch / "format-1.db"
    with logs.open("w") as file:
        file.writelines(json.dumps(episode) + "\n" for episode in draw(files, size, seed=size))
    figures: dict[str, float] = {"records": size}
    figures["import_s"], figures["import_peak_mb"] = imported(logs, bank)
    figures["file_mb"] = bank.stat().st_size / 1e6
    if source:
        copy_as_format_1(bank, older, source)
    # Each of another user, so that a user's first recall really is that.
    queries = [
        query | {"user_id": f"user-{number}"} for number, query in enumerate(draw(files, QUERIES, seed=0))
    ]
    today, released = Worker(bank), Worker(older, source) if source else None
    for name, times in recall_times(today, released, queries).items():
        figures |= {f"{name}_ms": 1000 * median(times), f"{name}_p95_ms": 1000 * quantiles(times, n=20)[-1]}
    for name, worker in (("", today), ("released_", released)):
        if worker:
            figures |= {f"{name}opening_s": worker.opening_seconds, f"{name}peak_mb": worker.megabytes}
            worker.close()
    figures["scoped_to_unscoped"] = figures["scoped_recall_ms"] / figures["recall_ms"]
    if source:
        figures["today_to_released"] = figures["recall_ms"] / figures["released_recall_ms"]
        figures["migration_s"], _ = finished("-c", OPEN, older)
    scoped = [(query["task"], {"user": query["user_id"]}) for query in queries]
    figures["served_scoped_recalls_a_second"] = recalls_per_second(bank, scoped * 10)
    figures["served_recalls_a_second"] = recalls_per_second(bank, [(task, None) for task, _ in scoped])
    return figures


def measure_peers(size: int, files: Sequence[Sequence[Episode]]) -> dict[str, float]:
    episodes, queries = list(draw(files, size, seed=size)), list(draw(files, 50, seed=0))
    unscoped, scoped = peers.langmem_store(episodes, queries)
    seconds = {"fts5": peers.fts5(episodes, queries), "langmem": unscoped, "langmem_scoped": scoped}
    return {"records": size} | {f"{name}_ms": 1000 * value for name, value in seconds.items()}


def show(figures: dict[str, float]) -> None:
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--released", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        episodes = real_episodes(arguments.logs, Path(folder))
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            show(measure(size, episodes, Path(folder), arguments.released))
    # Last, since a child's peak memory begins at this process's size.
    for size in arguments.sizes:
        if size <= MOST_FOR_PEERS:
            show(measure_peers(size, episodes))
