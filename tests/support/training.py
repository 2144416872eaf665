import json
import subprocess
import sys
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from statistics import fmean

import pytest
import torch
from safetensors.torch import load_file

import jitmem
from jitmem.envs.alfworld.benchmark import ALFWorld
from tests.support.helpers import game_path, rows

_ON_LOOPBACK = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
_SHARDING = Path(__file__).with_name("fsdp_on_cpu.py")
TWO_RANKS = [sys.executable, "-m", "torch.distributed.run", *_ON_LOOPBACK]
FSDP_ON_CPU = [*TWO_RANKS, _SHARDING]
_FORKING = [Path(__file__).with_name("forking_torchrun.py"), "--run-path", "--start-method=fork"]
FORKED_FSDP = [sys.executable, "-P", *_FORKING, *_ON_LOOPBACK, _SHARDING]
"""Quicker to start, for tests that need no signals and no vLLM."""

ONE_RANK = [sys.executable, "-P"]  # Without -P, tests/vllm would hide the real package.


class FoundOnTheCounter(ALFWorld):
    """The games whose object is on a countertop, so that there is one right thing to say."""

    def tasks(self, split):
        def first_action(task):
            return json.loads(game_path(self._root, split, task).read_text())["walkthrough"][0]

        return [task for task in super().tasks(split) if "countertop" in first_action(task)]


def train(*settings, **passed):
    return jitmem.train_curator(jitmem.load_config(*settings), **passed)


def train_apart(runner, *settings, probes=()):
    """`jitmem train` in processes of its own, with some of train_probes.py's probes."""
    command = [*runner, Path(__file__).with_name("train_probes.py"), ",".join(probes), "train", *settings]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr


def steps(out, kind="step"):
    path = Path(out) / "metrics.jsonl"
    return [row for row in rows(path) if row["kind"] == kind] if path.exists() else []


def summary(out):
    return json.loads((Path(out) / "summary.json").read_text())


def assert_advantages_are_centred_rewards(out):
    trained_on = [row for row in jitmem.read_rollouts(out) if row.phase == "step"]
    assert any(row.advantage for row in trained_on)
    for _, group in groupby(trained_on, attrgetter("step", "group")):
        group = list(group)
        rewards = [row.reward for row in group if row.reward is not None]
        expected = [None if row.reward is None else row.reward - fmean(rewards) for row in group]
        assert [row.advantage for row in group] == pytest.approx(expected, abs=1e-6)


def weights(folder):
    return load_file(next(Path(folder).glob("*model.safetensors")))


def same_weights(left, right):
    return all(torch.equal(value, weights(right)[name]) for name, value in weights(left).items())


def served_executor(server):
    """The settings of a run whose short episodes are played through the loopback server."""
    return [
        "executor.model=vllm:m",
        f"executor.base_url={server.url}",
        "env.max_steps=3",
        "train.save_every=99",
    ]
