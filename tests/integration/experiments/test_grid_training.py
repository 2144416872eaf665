"""Grids that train their curators."""

import json
import signal
from pathlib import Path

import pytest

import jitmem
from jitmem.errors import InputError
from tests.support.helpers import ROOT, cli
from tests.support.training import same_weights, steps

GROUP = "alfworld/searcher"
PREEMPTING = """
import os, pathlib, signal

def terms(briefing, episodes):
    flag = pathlib.Path("signalled")
    if not flag.exists() and any(pathlib.Path().rglob("step-00001.jsonl.gz")):
        flag.touch()
        os.kill(os.getpid(), signal.SIGTERM)
    return 0
"""


@pytest.fixture
def training(games, curator):
    return {
        "out": "out",
        "env": {"data": games, "max_steps": 12, "limit": 2},
        "seeds": [0],
        "executor.model": "scripted:searcher",
        "curator": {"model": f"hf:{curator}", "max_tokens": 3, "device": "cpu"},
        "prompts": ROOT / "jitmem/prompts/tiny",
        "train": {"steps": 2, "tasks_per_step": 2, "group_size": 4, "warmup_steps": 0, "validation_tasks": 0},
        "grid": {
            "pools": {"small": {"env.limit": 12}},
            "curators": {"grpo": {"pool": "small", "seeds": [0, 1], "train.learning_rate": 1e-2}},
            "variants": {
                "untrained": {"pool": "small"},
                "trained": {"like": "untrained", "curator.model": "trained:grpo"},
                "trained-k1": {"like": "trained", "memory.k": 1},
            },
        },
    }


def tokens(run):
    overhead = json.loads((run.out / "overhead.json").read_text())
    usage = [*run.summary["usage"].values(), *overhead.values()]
    return sum(used["input_tokens"] + used["output_tokens"] for used in usage)


@pytest.mark.slow
def test_a_grid_trains_each_curator_once_within_its_budget_resumes_and_evaluates(training):
    first, second = (f"{GROUP}/curators/grpo@seed{seed}" for seed in (0, 1))
    only_first = jitmem.grid(training, "grid.curators.grpo.seeds=0", "out=first", only="trained")
    budget = tokens(only_first.runs[f"{GROUP}/pools/small"]) + tokens(only_first.runs[first]) + 300

    stopped = jitmem.grid(training, f"budget_tokens={budget}")
    assert not stopped.complete
    assert stopped.runs[first].complete
    assert stopped.runs[second].summary["step"] == 1
    assert f"budget_tokens={budget} is spent" in stopped.errors[0]
    assert not list(Path("out", GROUP).glob("*/episodes.jsonl"))
    assert len(steps(jitmem.grid(training, f"budget_tokens={budget}").out / second)) == 1

    written = Path("out", first, "metrics.jsonl").read_text()
    done = jitmem.grid(training)
    assert done.complete
    assert Path("out", first, "metrics.jsonl").read_text() == written
    assert [name for name in done.runs if "/pools/" in name] == [f"{GROUP}/pools/small"]
    assert same_weights(f"out/{first}/model", f"first/{first}/model")
    assert not same_weights(f"out/{first}/model", f"out/{second}/model")
    for variant in ("trained", "trained-k1"):
        manifest = json.loads(Path("out", GROUP, f"{variant}@seed1/manifest.json").read_text())
        assert manifest["settings"]["curator.model"] == f"hf:out/{second}"

    pooled = {row["run"]: [part["training_seed"] for part in row["pooled"]] for row in done.comparison.rows}
    assert pooled == {"untrained": [], "trained": [0, 1], "trained-k1": [0, 1]}
    assert Path("out/table.tex").read_text() == done.comparison.render("paper")

    with pytest.raises(InputError, match=r"train\.learning_rate"):
        jitmem.grid(training, "grid.curators.grpo.train.learning_rate=0.5")
    with pytest.raises(InputError, match="more training would change it"):
        jitmem.grid(training, "train.steps=3")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("grid.curators.grpo.pool=null", "Give this curator a `pool`"),
        ("grid.curators.grpo.memory.method=rag", "Only these have a curator to train"),
        ("grid.curators.grpo.curator.model=hf:runs/missing", "There is no folder"),
        ("grid.variants.trained.prompts=nowhere", "There is no folder nowhere"),
    ],
)
def test_a_mistake_about_a_training_is_found_before_the_pool_is_collected(training, mistake, message):
    with pytest.raises(InputError, match=message):
        jitmem.grid(training, mistake)
    assert not Path("out").exists()


@pytest.mark.slow
def test_sigterm_saves_a_checkpoint_and_the_hours_are_those_of_the_whole_command(training):
    Path("reward.py").write_text(PREEMPTING)
    Path("grid.yaml").write_text(json.dumps(training, default=str))
    settings = ["grid.yaml", "train.steps=9", "train.reward={function: 'reward.py:terms', concurrency: 1}"]
    first, second = (Path("out", GROUP, f"curators/grpo@seed{seed}") for seed in (0, 1))
    before = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        assert cli("grid", *settings, "--only", "trained").exit_code == 130
    finally:
        signal.signal(signal.SIGTERM, before)
    assert list(first.glob("checkpoints/checkpoint-[1-8]"))

    timed = jitmem.grid(*settings, "train.max_hours=1e-9", only="trained")
    assert "train.max_hours" in timed.errors[0]
    assert not second.exists()


@pytest.mark.slow
def test_a_grid_trains_the_parts_beyond_the_paper_and_its_cells_get_them_from_the_card(training):
    parts = {"abstain": True, "show_opening": True, "rebriefs": 1, "retriever": "learned"}
    training["grid"]["curators"] = {"all": {"pool": "small", "memory": parts, "train.tasks_per_step": 4}}
    training["grid"]["variants"] = {
        "all": {"pool": "small", "curator.model": "trained:all", "memory.stuck_after": 1},
        "raw": {"like": "all", "memory": {"method": "rag", "retriever": "learned"}},
    }
    runs = jitmem.grid(training).runs
    assert runs[f"{GROUP}/raw@seed0"].complete
    summary = runs[f"{GROUP}/all@seed0"].summary
    assert {name: summary["curator"]["tested_with"][f"memory.{name}"] for name in parts} == parts
    assert summary["replies"]["briefed_again"]["count"] > 0
