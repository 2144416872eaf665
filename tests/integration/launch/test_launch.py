"""`jitmem launch`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import jitmem
from tests.support.helpers import ROOT, cli, start, wait_for
from tests.support.own_agents import ADDER, sums
from tests.support.training import steps, summary

pytestmark = pytest.mark.slow

SERVER = f"launch.server={sys.executable} {ROOT}/tests/support/server.py {{port}}"
HERE = ROOT / "train"


@pytest.fixture
def node(recipe):
    served = ["executor.model=vllm:m", "launch.executor_gpus=[0,1]", SERVER]
    return [*recipe, *served, "train.bank=null", "env.limit=30", "env.max_steps=14", "out=out"]


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def all_gone(processes):
    _, alive = psutil.wait_procs(processes, timeout=60)
    return all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


def test_launch_serves_collects_trains_on_two_ranks_survives_a_server_and_stops_on_sigterm(node):
    process = start("launch", *node, "launch.trainer_gpus=[0,1]", "train={steps: 500, save_every: 999}")
    wait_for(lambda: steps("out"), process)
    next(child for child in family(process) if "server.py" in child.cmdline()[1]).kill()
    reached = len(steps("out"))
    wait_for(lambda: len(steps("out")) > reached + 2, process)
    started = family(process)
    process.terminate()
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 3, output
    assert "being started again" in output, output
    assert "Traceback" not in output, output
    assert len(started) == 4
    assert all_gone(started)
    assert summary("out-bank")["complete"]
    result = summary("out")
    assert result["stopped"] == "signal"
    assert not result["errored"]
    assert Path(f"out/checkpoints/checkpoint-{result['step']}/curator.json").exists()


OWN_PARTS = """
class Oldest:
    async def search(self, task, records, k):
        return records[:1]

def terms(briefing, episodes):
    return {"constant": 0.25}
"""


def test_launch_collects_and_trains_with_the_users_own_parts_and_no_server(curator):
    Path("mine.py").write_text(ADDER + OWN_PARTS)
    parts = [
        "agent.function=mine.py:Run",
        "memory.retriever=mine.py:Oldest",
        "train.reward.function=mine.py:terms",
    ]
    small = [
        f"curator={{model: 'hf:{curator}', max_tokens: 2, device: cpu}}",
        "train={steps: 2, tasks_per_step: 2}",
    ]
    refused = cli("launch", *sums(), *parts, *small, "memory.rewrite=mine.py:missing", "out=out")
    assert refused.exit_code == 2
    assert not Path("out-bank").exists()

    assert cli("launch", *sums(), *parts, *small, "out=out").exit_code == 0
    assert [row["terms"]["constant"] for row in steps("out")] == [0.25, 0.25]
    assert {len(rollout.sources) for rollout in jitmem.read_rollouts("out")} == {1}
    assert "mine.py" not in Path("out/model/curator.json").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a child that its parent has died")
def test_servers_do_not_outlive_a_killed_launcher(node):
    process = start("launch", *node)
    wait_for(Path("out/logs/node-0/collect.yaml").exists, process)
    started = family(process)
    process.kill()
    assert len(started) >= 2
    assert all_gone(started)
    process.communicate()


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH")
def test_launch_runs_with_llama_server_in_vllms_place(recipe, gguf):
    command = f"llama-server -m {gguf} --host 127.0.0.1 --port {{port}} -c 4096 -np 2 -t 1 --jinja --no-webui"
    served = [
        "executor={model: 'llamacpp:smol', style: transcript, max_tokens: 24}",
        f"launch.server={command}",
    ]
    small = "train={steps: 1, tasks_per_step: 1, group_size: 2, validation_tasks: 0}"
    done = cli("launch", *recipe, *served, small, "launch.executor_gpus=0", "env.max_steps=1", "out=out")
    assert done.exit_code == 0
    assert summary("out")["usage"]["executor"]["calls"] == 2
    assert not any("llama" in child.name() for child in psutil.Process().children())


def test_under_slurm_two_nodes_train_together_and_the_first_requeues_when_the_hours_are_used(
    recipe, tmp_path
):
    """With stand-ins for Slurm's commands. srun starts both nodes here."""
    tools = {
        "scontrol": 'if [ "$1" = show ]; then echo 127.0.0.1; else echo "$@" >> requeued; fi',
        "srun": f"""shift 3; export SLURM_STEP_NUM_NODES=2
            SLURM_NODEID=1 {sys.executable} -m jitmem "$@" &
            SLURM_NODEID=0 {sys.executable} -m jitmem "$@"; status=$?
            wait $! && exit $status""",
    }
    for name, text in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    job = {
        "SLURM_JOB_ID": str(os.getpid()),
        "SLURM_JOB_NODELIST": "a,b",
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
    }
    command = ["bash", HERE / "slurm.sbatch", *recipe, "train.steps=99999", "train.max_hours=0.02", "out=out"]
    done = subprocess.run(command, env=os.environ | job, capture_output=True, text=True, timeout=300)
    assert done.returncode == 3, done.stderr
    assert "Each of 2 processes" in done.stderr, done.stderr
    assert Path("requeued").read_text() == f"requeue {job['SLURM_JOB_ID']}\n"
    assert summary("out")["step"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("launch.server=no-such-server {port}", "There is no program no-such-server"),
        ("launch.server=vllm serve", "put {port}"),
        (f"launch.server={sys.executable} -c \"exit('no such model')\" {{port}}", "no such model"),
        (f"{SERVER} --gpu-memory-utilization half", "invalid float value"),
        ("launch.gpus_per_executor=3", "does not divide"),
        ("launch.trainer_gpus=[0,1,2]", "divide among the 3 processes"),
        ("executor.model=openai:m", "not ours to serve"),
        ("train.trl.fsdpp=true", "Did you mean train.trl.fsdp"),
        ("train.bank=typo.db", "There is no bank"),
        ("train.bank=out/bank", "inside this run's folder"),
        ("env.data=nowhere", "nowhere"),
    ],
)
def test_bad_settings_are_refused_before_a_bank_is_collected(node, setting, message):
    done = cli("launch", *node, setting)
    assert done.exit_code == 2
    assert message in done.output
    assert not Path("out-bank").exists()


@pytest.mark.parametrize(("inherited", "given"), [("ERROR", "INFO"), ("DEBUG", "DEBUG")])
def test_a_servers_log_is_not_silenced_by_trls_level(node, monkeypatch, inherited, given):
    monkeypatch.setenv("VLLM_LOGGING_LEVEL", inherited)
    done = cli("launch", *node, "launch.server=sh -c 'echo level $VLLM_LOGGING_LEVEL' {port}")
    assert f"level {given}" in done.output
