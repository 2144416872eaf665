"""CPU time of 30-step ALFWorld episodes, loading included, in both engines.

python scripts/bench_engines.py --data DIR

The official engine is called directly, in this process, so that neither side pays for a worker.
"""

import argparse
import asyncio
import json
import random
import time
from pathlib import Path

import textworld
from alfworld.agents.environment.alfred_tw_env import AlfredDemangler

import jitmem.envs
from jitmem.types import Benchmark, Task

STEPS = 30


async def play_fast(benchmark: Benchmark, task: Task) -> str:
    rng = random.Random(task.id)
    async with benchmark.open(task) as env:
        seen = await env.reset()
        for _ in range(STEPS):
            seen = await env.step(rng.choice(seen.actions))
    return seen.text


def play_official(path: Path, task: Task) -> str:
    rng = random.Random(task.id)
    infos = textworld.EnvInfos(won=True, admissible_commands=True)
    env = textworld.start(str(path), infos, wrappers=[AlfredDemangler(shuffle=False)])
    state = env.reset()
    for _ in range(STEPS):
        state = env.step(rng.choice(state["admissible_commands"]))[0]
    return state.feedback


async def main(data: Path, games: int) -> None:
    benchmark = jitmem.envs.load("alfworld", data=data)
    tasks = random.Random(0).sample(list(benchmark.tasks("valid_seen")), games)
    fast = official = 0.0
    for task in tasks:
        start = time.process_time()
        ours = await play_fast(benchmark, task)
        middle = time.process_time()
        theirs = play_official(data / "json_2.1.1/valid_seen" / task.id / "game.tw-pddl", task)
        fast, official = fast + middle - start, official + time.process_time() - middle
        assert ours == theirs, task.id
    times = {"fast_ms": round(1000 * fast / games, 2), "official_ms": round(1000 * official / games)}
    print(json.dumps({"games": games, **times, "ratio": round(official / fast)}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds json_2.1.1")
    parser.add_argument("--games", type=int, default=12)
    args = parser.parse_args()
    asyncio.run(main(args.data, args.games))
