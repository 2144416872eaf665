"""Do two identical cells of a grid come out alike, on a server that gets steadily worse?

    python scripts/check_interleaving.py [TASKS]

The server is a script on loopback, whose chance of a right answer falls from 90% to 10% over all the calls.
The cells are played in one grid, and then by one command each.
"""

import asyncio
import itertools
import json
import random
import sys
import tempfile
from pathlib import Path

from aiohttp import web

import jitmem

SEEDS = [0, 1, 2]


def declining(calls: int) -> web.Application:
    count, luck = itertools.count(), random.Random(0)

    async def answer(_: web.Request) -> web.Response:
        is_right = luck.random() < 0.9 - 0.8 * next(count) / calls
        message = {"role": "assistant", "content": "yes" if is_right else "no"}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})

    application = web.Application()
    application.router.add_post("/v1/chat/completions", answer)
    return application


async def play(folder: Path, tasks: int, commands: list[str]) -> None:
    runner = web.AppRunner(declining(2 * tasks * len(SEEDS)))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    settings = {
        "env": {"name": "dataset", "data": folder / "tasks.jsonl"},
        "executor": {"model": "vllm:script", "base_url": f"http://127.0.0.1:{runner.addresses[0][1]}/v1"},
        "memory.method": "none",
        "seeds": SEEDS,
        "grid.variants": {"a": {}, "b": {}},
        "out": folder / str(len(commands)),
    }
    for only in commands:
        result = await jitmem.agrid(settings, only=only)
    await runner.cleanup()
    print("Interleaved:" if len(commands) == 1 else "One after the other:")
    print(jitmem.compare(result.out))


def main() -> None:
    tasks = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    with tempfile.TemporaryDirectory() as name:
        rows = ({"task": f"Question {number}", "answer": "yes", "split": "test"} for number in range(tasks))
        Path(name, "tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        for commands in (["a,b"], ["a", "b"]):
            asyncio.run(play(Path(name), tasks, commands))


if __name__ == "__main__":
    main()
