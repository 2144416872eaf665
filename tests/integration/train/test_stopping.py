"""Stopping a run, by a signal, an outage or the clock, and resuming it."""

import asyncio
import shutil
import subprocess
import threading
from pathlib import Path

import psutil
import pytest

import jitmem
from jitmem.errors import InputError
from tests.support.helpers import ROOT, cli, evaluate, start, wait_for
from tests.support.training import (
    FSDP_ON_CPU,
    TWO_RANKS,
    assert_advantages_are_centred_rewards,
    same_weights,
    served_executor,
    steps,
    summary,
    train,
)


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(recipe):
    settings = [*recipe, "train.lora_rank=4", "train.steps=12", "train.save_every=3"]
    train(*settings, "out=unbroken")
    process = start("train", *settings, "out=killed")

    wait_for(lambda: len(steps("killed")) >= 4, process)
    process.kill()
    process.communicate()
    assert not Path("killed/model").exists()
    with pytest.raises(InputError, match="no finished curator"):
        evaluate(*recipe, "curator.model=hf:killed")
    Path("killed/checkpoints/checkpoint-11").mkdir()
    assert cli("train", *settings, "out=killed").exit_code == 0
    assert same_weights("unbroken/model", "killed/model")
    assert [row["score"] for row in steps("killed")] == [row["score"] for row in steps("unbroken")]
    assert list(jitmem.read_rollouts("killed")) == list(jitmem.read_rollouts("unbroken"))

    shutil.rmtree("killed/model")  # As if killed between the last checkpoint and the export.
    assert train(*settings, "out=killed").summary["step"] == 12
    assert same_weights("unbroken/model", "killed/model")
    with pytest.raises(InputError, match=r"train\.learning_rate: 0\.01 then"):
        train(*settings, "out=killed", "train.learning_rate=1")


@pytest.mark.slow
def test_an_outage_stops_training_at_a_checkpoint_and_a_steps_episodes_run_together(recipe, server):
    served = [
        "executor.model=vllm:m",
        f"executor.base_url={server.url}",
        "executor.retries=0",
        "env.max_steps=4",
    ]
    settings = [*recipe, *served, "train.validation_tasks=0", "train.save_every=99", "train.steps=3"]
    together = threading.Barrier(16, timeout=30)

    def wait_for_the_whole_step(body):
        if "step 1 of" in str(body):
            together.wait()

    server.script = wait_for_the_whole_step
    assert train(*settings, "out=unbroken").complete
    assert not together.broken
    second_step_ends = sum(row["usage"]["executor"]["calls"] for row in steps("unbroken")[:2])
    server.requests.clear()
    server.script = lambda body: (503, {}, {}) if len(server.of("executor")) > second_step_ends else None
    done = cli("train", *settings, "out=out")
    assert done.exit_code == 3
    assert "16 of 16 episodes ended in errors" in done.stdout
    assert Path("out/checkpoints/checkpoint-2/curator.json").exists()
    server.script = lambda body: None
    assert train(*settings, "out=out").complete
    assert same_weights("unbroken/model", "out/model")


@pytest.mark.slow
def test_two_ranks_killed_and_resumed_reach_the_weights_of_an_unbroken_run(recipe, curator):
    command = [*TWO_RANKS, "-m", "jitmem", "train", *recipe, "train.steps=8", "train.save_every=3"]
    command += ["train.warm_start_examples=4", "train.refresh_bank_at=3", "env.limit=30"]
    command += ["train.lag=1", "train.candidates=2", "train.save_every=2"]

    def run(out):
        done = subprocess.run([*command, f"out={out}"], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        assert done.stdout.count("Use the curator") == 1, done.stderr

    run("unbroken")
    process = subprocess.Popen([*command, "out=killed"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    wait_for(lambda: len(steps("killed")) >= 4, process)
    for victim in (*psutil.Process(process.pid).children(), process):
        victim.kill()
    process.communicate()
    assert not Path("killed/model").exists()
    run("killed")
    assert same_weights("unbroken/model", "killed/model")
    assert not same_weights("killed/start", "killed/model")
    assert summary("killed")["scored"] == 128
    kept = list(jitmem.read_rollouts("killed"))
    assert kept == list(jitmem.read_rollouts("unbroken"))
    assert len(kept) == 128 + 5 * 5
    assert_advantages_are_centred_rewards("killed")
    assert {row["scored"] for row in steps("killed", "validation")} == {5}


@pytest.mark.slow
def test_fsdp_resumes_to_the_weights_of_an_unbroken_run(recipe):
    command = [*FSDP_ON_CPU, ROOT / "jitmem/__main__.py", "train", *recipe, "train.trl.fsdp=true", "out=out"]
    subprocess.run([*command, "train.warm_start_examples=4"], check=True, timeout=300)
    Path("out/model").rename("unbroken")
    shutil.rmtree("out/checkpoints/checkpoint-4")
    subprocess.run([*command, "train.warm_start_examples=4"], check=True, timeout=300)
    assert same_weights("unbroken", "out/model")
    assert not same_weights("out/start", "out/model")
    assert Path("out/checkpoints/checkpoint-4/optimizer.bin").exists()


@pytest.mark.slow
def test_sigterm_abandons_the_episodes_in_play_and_saves_the_last_update(recipe, server):
    released, hung = threading.Event(), threading.Event()

    def hang_after_the_first_step(body):
        if steps("out"):
            hung.set()
            released.wait(100)

    server.script = hang_after_the_first_step
    process = start("train", *recipe, *served_executor(server), "out=out")
    wait_for(hung.is_set, process)
    process.terminate()
    output = process.communicate(timeout=60)[0]
    released.set()
    assert process.returncode == 3
    assert "Traceback" not in output
    assert summary("out")["stopped"] == "signal"
    assert Path("out/checkpoints/checkpoint-1/curator.json").exists()
    assert train(*recipe, *served_executor(server), "out=out").complete
    assert train(*recipe, *served_executor(server)).complete
    assert same_weights("out/model", "runs/train/model")


def test_cancelling_the_async_twin_saves_a_checkpoint(recipe):
    async def cancel_midway():
        task = asyncio.create_task(jitmem.atrain_curator(config))
        while not steps("out"):
            await asyncio.sleep(0.01)
        task.cancel()

    config = jitmem.load_config(*recipe, "train.steps=500", "train.save_every=999", "out=out")
    asyncio.run(cancel_midway())
    assert Path(f"out/checkpoints/checkpoint-{summary('out')['step']}/curator.json").exists()


@pytest.mark.slow
def test_jobs_that_are_out_of_hours_each_make_progress_through_every_stage(recipe):
    settings = [
        *recipe,
        "train.steps=3",
        "train.warm_start_examples=8",
        "train.refresh_bank_at=1",
        "env.limit=30",
    ]
    train(*settings, "out=unbroken")
    reached = []
    while not (result := train(*settings, "train.max_hours=1e-9", "out=jobs")).complete:
        reached.append(result.summary["step"])
        assert result.summary["stopped"] == "time"
        assert len(reached) < 9
    assert reached == [0, 0, 1, 1, 2]
    assert same_weights("unbroken/model", "jobs/model")
