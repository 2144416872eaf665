"""Whole training steps with train.lag, against lock-step, and how near they come to the limit.

python scripts/bench_training.py

Each lag trains the same small random curator on generated ALFWorld games, with its validations and
checkpoints. The executor is a loopback server in another process. It answers "look" after a lognormal delay
that follows from the seed of the call, and is never too busy for another.

The limit is what the same work would take with no overhead: a step's episodes last as long as the slowest
one's delays, and the trainer's own work as long as it did in lock-step.
"""

import argparse
import json
import multiprocessing
import socket
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import transformers
from bench_episodes import serve
from grpo_pair import write_model

import jitmem
from jitmem.envs.alfworld.generate import generate

TEMPLATE = "{% for message in messages %}{{ message.content }} {% endfor %}"


@dataclass(frozen=True)
class Timing:
    """One run's seconds. The lists have an entry for each step."""

    whole: float
    sampling: list[float]
    update: list[float]
    slowest_episode: list[float]
    between: list[float]
    """Before the step: the last one's validation and checkpoint."""


def write_curator(folder: Path) -> Path:
    tokenizer = transformers.AutoTokenizer.from_pretrained(write_model(folder, "small"))
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    return folder


def train(settings: list[str], out: Path) -> Timing:
    result = jitmem.train_curator(jitmem.load_config(*settings, f"out={out}"))
    assert result.complete, result.summary["errors"]
    rows = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    seconds = [row["seconds"] for row in rows if row["kind"] == "step"]
    seconds[0]["between_steps"] = 0  # Loading the model, and the validation before training.
    slowest: dict[int, float] = defaultdict(float)
    for rollout in jitmem.read_rollouts(out):
        if rollout.phase == "step":
            delays = sum(float(step.reasoning) for step in rollout.episodes[0].trajectory.steps)
            slowest[rollout.step] = max(slowest[rollout.step], delays)
    return Timing(
        whole=sum(sum(parts.values()) for parts in seconds),
        sampling=[parts.get("prompts", 0) + parts.get("sampling", 0) for parts in seconds],
        update=[parts["update"] for parts in seconds],
        slowest_episode=list(slowest.values()),
        between=[parts["between_steps"] for parts in seconds],
    )


def limit(work: Timing, lag: int) -> float:
    """When the last update could end, with one trainer and no step sampled more than `lag` updates early."""
    now, episodes_end, steps = 0.0, [], len(work.update)
    for step in range(steps):
        now += work.between[step]
        for later in range(len(episodes_end), min(step + lag + 1, steps)):
            now += work.sampling[later]
            episodes_end.append(now + work.slowest_episode[later])
        now = max(now, episodes_end[step]) + work.update[step]
    return now


def main(arguments: argparse.Namespace, folder: Path, port: int) -> None:
    generate(folder / "games", train=120, valid=0)
    games = f"env.data={folder / 'games'}"
    jitmem.collect(jitmem.load_config(games, "executor.model=scripted:expert", f"out={folder / 'pool'}"))
    settings = [
        games,
        f"env.max_steps={arguments.calls}",
        f"executor={{model: 'vllm:m', base_url: 'http://127.0.0.1:{port}/v1', concurrency: 1024}}",
        f"curator={{model: 'hf:{write_curator(folder / 'curator')}', max_tokens: 32, device: cpu}}",
        "memory.k=1",
        f"train={{bank: {folder / 'pool'}, steps: {arguments.steps}, tasks_per_step: {arguments.tasks}}}",
        "train={validation_tasks: 8, validate_every: 10, save_every: 10}",
    ]
    runs = {lag: train([*settings, f"train.lag={lag}"], folder / f"lag-{lag}") for lag in arguments.lags}
    lock_step = runs[0]
    print("| lag | seconds a step | times as fast | the limit's seconds | share of the limit's speed |")
    print("|---|---|---|---|---|")
    for lag, run in runs.items():
        least = limit(lock_step, lag)
        print(
            f"| {lag} | {run.whole / arguments.steps:.1f} | {lock_step.whole / run.whole:.2f} "
            f"| {least / arguments.steps:.1f} | {least / run.whole:.0%} |"
        )
    print(
        f"In lock-step, {sum(lock_step.slowest_episode) / lock_step.whole:.0%} of the time goes on episodes."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--tasks", type=int, default=4, help="groups of 8 episodes in a step")
    parser.add_argument("--calls", type=int, default=10, help="in each episode")
    parser.add_argument("--median", type=float, default=0.8, help="seconds for a call")
    parser.add_argument("--sigma", type=float, default=0.5)
    parser.add_argument("--lags", type=lambda text: [0, *map(int, text.split(","))], default="1,2")
    parsed = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        socket.create_server(("127.0.0.1", 0), backlog=1024) as listener,
    ):
        multiprocessing.Process(
            target=serve, args=(listener, parsed.median, parsed.sigma), daemon=True
        ).start()
        main(parsed, Path(scratch), listener.getsockname()[1])
