from pathlib import Path

import pytest

from jitmem.cli import demo
from tests.support.helpers import cli, rows

pytestmark = pytest.mark.slow


def test_the_demo_runs_every_stage_on_generated_games_and_prints_what_it_measured(tiny_model, monkeypatch):
    monkeypatch.setattr(demo, "_BANK_GAMES", 60)
    monkeypatch.setattr(demo, "_PLAYER_STEPS", 3)
    small = [f"curator.model=hf:{tiny_model}", "train.steps=1", "env.limit=6"]
    done = cli("demo", *small)
    assert done.exit_code == 0
    assert "generated games" in done.stdout
    assert done.stdout.count("Stand-in") == 4
    labels = {
        "none": "no memory",
        "rag": "raw retrieval",
        "untrained": "untrained curator",
        "trained": "trained curator",
    }
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    for name, label in labels.items():
        won = sum(row["success"] for row in rows(Path("runs/demo") / name / "episodes.jsonl"))
        assert any(line.startswith(f"{label} {won} of 6") for line in lines)
    assert "The trained curator against raw retrieval: " in done.stdout
    assert "That is no clear win. The script reads" in done.stdout
    assert "Training: curator" in Path("runs/demo/report.html").read_text()
    assert cli("demo", *small).stdout.splitlines()[:-1] == done.stdout.splitlines()[:-1]


def test_the_demo_takes_any_executor_and_games_that_are_present(tiny_model, games, server, monkeypatch):
    monkeypatch.setenv("ALFWORLD_DATA", str(games))
    executor = ["executor.model=openai:m", f"executor.base_url={server.url}", "env.max_steps=3"]
    done = cli("demo", f"curator.model=hf:{tiny_model}", "train.steps=1", "env.limit=2", *executor)
    assert done.exit_code == 0
    assert "Executor: openai:m" in done.stdout
    assert "The script reads" not in done.stdout
    assert server.of("executor")
    assert not Path("runs/demo/games").exists()
