"""--dry-run's estimate for a grid, a calibration and a training, against a loopback server's bill."""

import shutil
from pathlib import Path

import pytest

from tests.support.bills import bill, calls_of, dollars_in, dry_run, episodes_in, priced, row_of
from tests.support.helpers import ROOT, cli, rows

GRID = """
out: out
grid:
  pools:
    p: {env.limit: 12}
  variants:
    none: {memory.method: none}
    distilled: {memory.form: distilled, pool: p}
"""
TRAINING_GRID = """
out: out
seeds: [0]
env: {max_steps: 2}
executor: {model: "vllm:big", base_url: "http://127.0.0.1:9/v1"}
curator: {model: "hf:runs/start"}
grid:
  pools:
    p: {env.limit: 20}
  curators:
    plain: {pool: p, seeds: [0, 1], train.steps: 3}
  variants:
    plain: {curator.model: "trained:plain"}
"""


@pytest.fixture
def paid(settings):
    return [*settings, *priced("executor", "curator"), "env.max_steps=6"]


@pytest.mark.slow
def test_a_grid_counts_its_pool_and_a_finished_cell_informs_the_next(paid, server):
    Path("grid.yaml").write_text(GRID)
    cold = dry_run("grid", "grid.yaml", *paid)
    assert episodes_in(cold) == (60, 60)
    assert calls_of("writer", cold) == (48, 48)
    assert cli("grid", "grid.yaml", *paid, "--only", "none").exit_code == 0
    first = bill(server)
    warm = dry_run("grid", "grid.yaml", *paid)
    assert "rests on 24 episodes in out/alfworld/executor/none" in warm
    assert cli("grid", "grid.yaml", *paid).exit_code == 0
    assert dollars_in(cold)[0] < bill(server) < dollars_in(cold)[1]
    assert dollars_in(warm)[0] < bill(server) - first < dollars_in(warm)[1]


@pytest.mark.slow
def test_a_calibration_stays_within_its_range(paid, pool, server):
    sizes = [
        "calibrate.k=[1]",
        "calibrate.words=[]",
        "calibrate.selection_tasks=8",
        "calibrate.fresh_tasks=8",
    ]
    run = ["calibrate", *paid, *sizes, f"memory.init={pool}", "out=out"]
    estimate = dry_run(*run)
    assert not Path("out").exists()
    assert episodes_in(estimate) == (24, 48)
    assert cli(*run).exit_code == 0
    assert dollars_in(estimate)[0] < bill(server) < dollars_in(estimate)[1]
    assert "what is left: $0." in dry_run(*run)


@pytest.mark.slow
def test_a_training_counts_its_steps_validations_and_teacher_and_resumes_from_its_checkpoint(recipe, server):
    served = [
        f"{role}.{setting}"
        for role in ("executor", "teacher")
        for setting in ("model=vllm:m", f"base_url={server.url}")
    ]
    run = [*recipe, *served, *priced("executor", "teacher"), "env.max_steps=3", "out=out"]
    run += ["train.warm_start_examples=4", "train.steps=2"]
    cold = dry_run("train", *run)
    assert not Path("out").exists()
    assert cli("train", *run).exit_code == 0
    played = sum(row.get("scored", 0) for row in rows("out/metrics.jsonl"))
    assert episodes_in(cold) == (played, played)
    assert calls_of("teacher", cold) == (len(server.of("curator")),) * 2
    assert dollars_in(cold)[0] < bill(server) < dollars_in(cold)[1]
    assert "what is left: $0." in dry_run("train", *run)

    server.requests.clear()
    longer = [*run, "train.steps=5"]
    warm = dry_run("train", *longer)
    assert "in the run's metrics.jsonl" in warm
    assert cli("train", *longer).exit_code == 0
    added = sum(row.get("scored", 0) for row in rows("out/metrics.jsonl")) - played
    assert episodes_in(warm) == (added, added)
    assert dollars_in(warm)[0] < bill(server) < dollars_in(warm)[1]

    # As a kill after the last step, before its checkpoint, would leave it.
    for folder in ("model", "checkpoints/checkpoint-5"):
        shutil.rmtree(Path("out", folder))
    assert episodes_in(dry_run("train", *longer)) == (16 + 5, 16 + 5)


@pytest.mark.slow
def test_a_launch_counts_the_bank_that_it_must_collect_and_each_executor_of_a_mix(games, pool):
    recipe = [ROOT / "train/alfworld.yaml", ROOT / "train/variants/two-executors.yaml", f"env.data={games}"]
    recipe += ["env.max_steps=2", "train.steps=10", "train.refresh_bank_at=[5]"]
    # Two executors each validate twice on 24 tasks, and play the other 96 for the refresh.
    training = 10 * 32 * 8 + 2 * (2 * 24 + 96)
    estimate = dry_run("launch", *recipe)
    assert episodes_in(estimate) == (training,) * 2
    assert row_of("executor", estimate)[-1] == "free"
    assert "Set train.mix.gpt.executor.prices.input" in estimate
    recipe += priced("executor")
    assert episodes_in(dry_run("launch", *recipe)) == (training + 120,) * 2
    assert episodes_in(dry_run("launch", *recipe, f"train.bank={pool}")) == (training,) * 2


def test_skillos_plays_a_chain_for_each_rollout(games):
    recipe = [
        ROOT / "train" / name
        for name in ("alfworld.yaml", "variants/skillos.yaml", "variants/api-executor.yaml")
    ]
    estimate = dry_run("train", *recipe, f"env.data={games}", "env.max_steps=2", "train.steps=1")
    assert episodes_in(estimate) == (32 * 8 * 10 + 2 * 20,) * 2
    assert calls_of("judge", estimate) == (2600, 4 * 2600)


def test_a_grid_counts_its_trainings_and_the_cells_of_curators_that_are_not_trained_yet(games):
    Path("grid.yaml").write_text(TRAINING_GRID)
    estimate = dry_run("grid", "grid.yaml", f"env.data={games}", *priced("executor"))
    pool, training, cell = 20, 3 * 32 * 8 + 2 * 24, 12
    assert episodes_in(estimate) == (pool + 2 * (training + cell),) * 2
    assert not Path("out").exists()
