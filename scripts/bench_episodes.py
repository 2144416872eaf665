"""How close a step's episodes come to waiting for nothing but their own calls.

python scripts/bench_episodes.py

Generated ALFWorld games are played against a loopback server in another process. It answers "look" after a
lognormal delay that follows from the call's seed. Lock-step is computed from the same delays: each turn
would wait for its slowest call.
"""

import argparse
import asyncio
import json
import math
import multiprocessing
import random
import socket
import tempfile
import time
from pathlib import Path
from typing import Any

from aiohttp import web

import jitmem
from jitmem.agent.episode import play_episode
from jitmem.envs.alfworld.generate import generate
from jitmem.runs.setup import PassedObjects, Setup
from jitmem.support.aio import gather
from jitmem.types import Payload, Trajectory

BRIEFING = Payload("Search the countertops first, and then the tables. " * 25)


def serve(listener: socket.socket, median: float, sigma: float) -> None:
    async def answer(request: web.Request) -> web.Response:
        delay = random.Random((await request.json())["seed"]).lognormvariate(math.log(median), sigma)
        await asyncio.sleep(delay)
        message = {"content": "<action>look</action>", "reasoning": str(delay)}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    web.run_app(app, sock=listener, backlog=1024, print=None)


async def measure(games: Path, port: int, episodes: int, calls: int) -> dict[str, Any]:
    executor = ["executor.model=vllm:m", f"executor.base_url=http://127.0.0.1:{port}/v1"]
    # No curator is called. Naming one keeps the hub from being asked about the default.
    settings = [f"env.data={games}", f"env.max_steps={calls}", "curator.model=vllm:unused"]
    setup = Setup(jitmem.load_config(*settings, *executor), "train", PassedObjects())

    async def recall(_: Trajectory) -> Payload:
        return BRIEFING

    await setup.models.check()
    start, cpu = time.perf_counter(), time.process_time()
    played = await gather(
        play_episode(setup.episode_setup, setup.tasks[number // 8], recall, seed=0, sample=number)
        for number in range(episodes)
    )
    took, cpu = time.perf_counter() - start, time.process_time() - cpu
    await setup.aclose()
    delays = [[float(step.reasoning) for step in episode.trajectory.steps] for episode in played]
    errors = [episode.error for episode in played if episode.error]
    assert {len(episode_delays) for episode_delays in delays} == {calls}, errors[:1]
    slowest, lock_step = max(map(sum, delays)), sum(map(max, zip(*delays, strict=True)))
    figures = {
        "took_s": took,
        "slowest_episode_s": slowest,
        "ratio": took / slowest,
        "lock_step_s": lock_step,
        "client_cpu_s": cpu,
    }
    return {name: round(value, 3) for name, value in figures.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--episodes", type=int, default=256)
    parser.add_argument("--calls", type=int, default=30)
    parser.add_argument("--median", type=float, default=0.5, help="seconds")
    parser.add_argument("--sigma", type=float, default=0.5)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0), backlog=1024) as sock,
    ):
        server = multiprocessing.Process(target=serve, args=(sock, args.median, args.sigma), daemon=True)
        server.start()
        generate(Path(folder), train=args.episodes // 8 + 1, valid=0)
        figures = asyncio.run(measure(Path(folder), sock.getsockname()[1], args.episodes, args.calls))
        print(json.dumps(figures))
