"""Import, opening, retrieval and recording on large banks, beside SQLite's FTS5 on the same tasks.

python scripts/bench_bank.py LOGS [--sizes 10000 100000]

LOGS is a folder of real logs. Its episodes are drawn with replacement, an equal share from each file. Each
gets a ticket number, so that the vocabulary grows, and is cut to 6 steps of 300 characters.
"""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import quantiles
from typing import Any

import jitmem
from jitmem.memory.terms import terms

Episode = dict[str, Any]
OPENING = """
import sys, time, jitmem
start = time.perf_counter()
jitmem.Memory(sys.argv[1]).recall("put a mug on the shelf")
print(time.perf_counter() - start)
"""


def imported(logs: Path, bank: Path) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    command = [sys.executable, "-m", "jitmem", "bank", "import", logs, "--bank", bank, "--assume-success"]
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    said = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, said
    return time.perf_counter() - start, usage.ru_maxrss / 1024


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


def draw(files: Sequence[Sequence[Episode]], rng: random.Random) -> Episode:
    episode = rng.choice(rng.choice(files))
    return episode | {"task": f"{episode['task']} Ticket {rng.randrange(10**9)}."}


def slow_ms(work: Callable[[Episode], object], episodes: Sequence[Episode]) -> float:
    """The 95th percentile."""
    times = []
    for episode in episodes:
        start = time.perf_counter()
        work(episode)
        times.append(1000 * (time.perf_counter() - start))
    return quantiles(times, n=20)[-1]


def measure(size: int, files: Sequence[Sequence[Episode]], scratch: Path) -> dict[str, float]:
    rng, logs, bank = random.Random(size), scratch / "logs.jsonl", scratch / f"bank-{size}.db"
    peer = sqlite3.connect(scratch / f"peer-{size}.db")
    peer.execute("CREATE VIRTUAL TABLE tasks USING fts5(text)")
    with logs.open("w") as file, peer:
        for episode in (draw(files, rng) for _ in range(size)):
            file.write(json.dumps(episode) + "\n")
            peer.execute("INSERT INTO tasks VALUES (?)", (episode["task"],))
    seconds, megabytes = imported(logs, bank)
    opening = float(subprocess.check_output([sys.executable, "-c", OPENING, bank]))
    memory, queries = jitmem.Memory(bank), [draw(files, rng) for _ in range(300)]
    assert len(memory) == size
    assert memory.recall("warm up").sources

    def record_and_recall(episode: Episode) -> None:
        stored = memory.record(episode["task"], episode["steps"], True)
        assert memory.recall(episode["task"]).sources[0] == stored.id

    def ask_peer(episode: Episode) -> None:
        query = " OR ".join(f'"{term}"' for term in set(terms(episode["task"])))
        peer.execute("SELECT rowid FROM tasks WHERE tasks MATCH ? ORDER BY rank LIMIT 3", (query,)).fetchall()

    ours, theirs = (
        slow_ms(lambda query: memory.recall(query["task"]), queries),
        slow_ms(ask_peer, queries[:100]),
    )
    return {
        "records": size,
        "import_s": seconds,
        "import_peak_mb": megabytes,
        "open_and_first_recall_s": opening,
        "recall_p95_ms": ours,
        "fts5_p95_ms": theirs,
        "times_faster_than_fts5": theirs / ours,
        "record_and_recall_p95_ms": slow_ms(record_and_recall, queries),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        episodes = real_episodes(arguments.logs, Path(folder))
        for size in arguments.sizes:
            figures = measure(size, episodes, Path(folder))
            print(json.dumps({name: round(value, 2) for name, value in figures.items()}), flush=True)
