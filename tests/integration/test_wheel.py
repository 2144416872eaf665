"""The wheel, used outside the checkout, as the README says."""

import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import jitmem
from jitmem.errors import InputError
from tests.support import tiny
from tests.support.helpers import ROOT, cli, rows
from tests.support.server import completion

# One process for all the commands, since each would spend its time importing torch.
RUN_ALL = """
import json, sys
import jitmem
from jitmem.cli.app import app

assert jitmem.__file__.startswith(sys.argv[1]), jitmem.__file__
for command in json.loads(sys.argv[2]):
    assert not app(command, standalone_mode=False), command
"""


@pytest.fixture
def from_wheel(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    installed = tmp_path / "site-packages"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed)

    def run(*commands):
        done = subprocess.run(
            [sys.executable, "-c", RUN_ALL, installed, json.dumps(commands)],
            env=os.environ | {"PYTHONPATH": str(installed)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def readme_blocks():
    section = (
        (ROOT / "README.md").read_text().split("## Train a curator for your own agent")[1].split("\n## ")[0]
    )
    return dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))


@pytest.mark.slow
def test_the_readmes_route_for_your_own_agent(from_wheel, server, monkeypatch, tmp_path):
    def first_team_named(body):
        return completion(re.search("atlas|birch|cedar|delta", body["messages"][0]["content"])[0])

    server.script = first_team_named
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "for-loopback")
    blocks = readme_blocks()
    Path("agent.py").write_text(blocks["python"])
    Path("mine.yaml").write_text(blocks["yaml"])
    commands = [shlex.split(line, comments=True) for line in blocks["bash"].splitlines()]
    commands = [words[1:] for words in commands if words[0] == "jitmem"]
    curator = tiny.make_model(tmp_path / "curator", ["atlas", "birch", "cedar", "delta"])
    [training] = [command for command in commands if command[0] == "train"]
    training += [f"curator.model=hf:{curator}", "curator.max_tokens=2", "train.steps=2"]

    from_wheel(*commands)

    assert len(blocks["python"].strip().splitlines()) <= 14
    assert any(row["payload"] for row in rows("runs/trained/episodes.jsonl"))
    assert json.loads(Path("runs/curator/model/curator.json").read_text())["executor"] == "agent:run"
    report = Path("report.html").read_text()
    assert "Against none, paired by task" in report
    assert "Training: curator" in report


def test_a_recipe_is_found_by_its_name_unless_the_user_has_that_file():
    assert jitmem.load_config("train/laptop.yaml").memory.k == 8
    Path("train").mkdir()
    Path("train/laptop.yaml").write_text("memory.k: 2")
    assert jitmem.load_config("train/laptop.yaml").memory.k == 2
    with pytest.raises(InputError, match=r"There is no file train/lap\.yaml"):
        jitmem.load_config("train/lap.yaml")


def test_a_shipped_grid_finds_the_files_and_prompts_that_it_names(games, pool):
    planned = cli("grid", "eval/efficiency.yaml", f"env.data={games}", "env.limit=2", "--dry-run")
    assert "gpt-5.4" in planned.output
    shown = cli(
        "preview", "train/laptop.yaml", f"env.data={games}", f"memory.init={pool}", "curator.model=vllm:c"
    )
    assert "Furniture:" in shown.output


def test_copying_the_recipes_replaces_no_file():
    Path("copy/train").mkdir(parents=True)
    Path("copy/train/node.yaml").write_text("mine")
    assert cli("recipes", "copy").exit_code == 0
    assert Path("copy/train/node.yaml").read_text() == "mine"
    assert all(Path("copy", name).is_file() for name in cli("recipes").output.split())
    assert Path("copy/train/slurm.sbatch").read_text() == (ROOT / "train/slurm.sbatch").read_text()
