"""Recalls a second from `jitmem serve`, with no curator.

python scripts/bench_serve.py BANK
"""

import argparse
import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import aiohttp

import jitmem

Query = tuple[str, Mapping[str, Any] | None]
"""A task, and its `where`."""


@contextmanager
def _serving(bank: str | Path, namespace: str) -> Iterator[str]:
    flags = ["--bank", str(bank), "--namespace", namespace, "--port", "0"]
    environment = {name: value for name, value in os.environ.items() if name != "JITMEM_TOKENS"}
    command = [sys.executable, "-m", "jitmem", "serve", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            announcement = server.stdout.readline()
            if not announcement:
                raise SystemExit("The server did not start.")
            yield announcement.split()[-1]
        finally:
            server.terminate()


async def _seconds_for(url: str, queries: Sequence[Query], clients: int) -> float:
    waiting = iter(queries)

    async def client() -> None:
        async with aiohttp.ClientSession(url, timeout=aiohttp.ClientTimeout(total=None)) as session:
            for task, where in waiting:
                async with session.post("/recall", json={"task": task, "where": where or None}) as response:
                    answer = await response.text()
                    if response.status != 200:  # A quick error must not count as a recall.
                        raise RuntimeError(f"A recall failed: {answer}")

    began = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    return time.perf_counter() - began


def recalls_per_second(
    bank: str | Path, queries: Sequence[Query], *, clients: int = 8, namespace: str = "default"
) -> float:
    """Starts a server and asks each query once, after a few that are not timed and build the index."""
    with _serving(bank, namespace) as url:
        asyncio.run(_seconds_for(url, queries[:clients], clients))
        return len(queries) / asyncio.run(_seconds_for(url, queries, clients))


def main() -> None:
    parser = argparse.ArgumentParser(description="Its queries are the tasks of the bank's own records.")
    parser.add_argument("bank", type=Path)
    parser.add_argument("--queries", type=int, default=1000)
    arguments = parser.parse_args()
    if not arguments.bank.is_file():
        parser.error(f"There is no bank at {arguments.bank}.")
    with jitmem.Memory(arguments.bank) as memory:
        queries = [(record.task, None) for record in islice(memory.records(), arguments.queries)]
    if not queries:
        parser.error("The bank's default namespace is empty.")
    print(f"{recalls_per_second(arguments.bank, queries):,.0f} recalls a second, with 8 clients")


if __name__ == "__main__":
    main()
