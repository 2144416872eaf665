"""Cells and calibration's candidates, against a server that gets worse as they play."""

import itertools
import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jitmem
from jitmem.eval.turns import AnyTime
from jitmem.experiments import scheduler
from tests.support import quiz
from tests.support.helpers import cli, evaluate
from tests.support.server import completion, role_of


@pytest.fixture
def quizzing(server):
    models = ["executor.model=vllm:m", f"executor.base_url={server.url}", "executor.concurrency=1"]
    return [f"env.name={quiz.HERE}:Quiz", *models, "out=out"]


def fail_after(server, calls):
    count = itertools.count()

    def script(body):
        if role_of(body) == "check":
            return None
        return completion(f"<action>{'yes' if next(count) < calls else 'no'}</action>")

    server.script = script


def twins(count):
    return {"grid": {"variants": {f"v{number}": {"memory.method": "none"} for number in range(count)}}}


def spread(result):
    rates = [row["success_rate"] for row in result.comparison.rows]
    return max(rates) - min(rates)


def test_identical_cells_come_out_alike_where_one_after_the_other_they_would_not(
    quizzing, server, monkeypatch
):
    fail_after(server, 24)
    assert spread(jitmem.grid(*quizzing, twins(2), "env.limit=24")) < 0.15
    fail_after(server, 24)
    monkeypatch.setattr(scheduler, "RunTurns", lambda *_: AnyTime())
    assert spread(jitmem.grid(*quizzing, twins(2), "env.limit=24", "out=unfair")) > 0.8


def test_a_cell_that_learns_in_batches_keeps_step_with_one_that_does_not(quizzing, server):
    fail_after(server, 20)
    variants = "grid.variants={none: {memory.method: none}, rag: {memory.method: rag}}"
    result = jitmem.grid(*quizzing, variants, "env.limit=20", "batch_size=2")
    assert spread(result) < 0.15


@pytest.mark.slow
def test_a_group_with_more_cells_than_usually_play_at_once_is_still_interleaved(
    quizzing, server, monkeypatch
):
    monkeypatch.setattr(scheduler, "_RUNS_AT_ONCE", 4)
    fail_after(server, 14 * 2)
    assert spread(jitmem.grid(*quizzing, twins(14), "env.limit=4")) <= 0.5


@pytest.mark.slow
def test_with_few_files_allowed_a_grid_finishes_and_says_what_it_could_not_interleave(quizzing):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 100))

    variants = [f"grid.variants.v{number}.memory.method=rag" for number in range(20)]
    command = [sys.executable, "-m", "jitmem", "grid", *quizzing, *variants, "env.limit=2"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=few_files)
    assert done.returncode == 0, done.stderr
    assert "Only 3 of the 20 runs" in done.stderr


def test_a_cell_that_stops_on_errors_holds_up_no_other(quizzing, server):
    def script(body):
        if body["model"] == "broken" and role_of(body) != "check":
            return 400, {"error": {"message": "no"}}, {}
        return None if role_of(body) == "check" else completion("<action>yes</action>")

    server.script = script
    variants = "grid.variants={broken: {executor.model: 'vllm:broken'}, sound: {}}"
    result = jitmem.grid(*quizzing, variants, "memory.method=rag", "env.limit=12", "batch_size=2")
    assert [row["complete"] for row in result.comparison.rows] == [False, True]
    assert "broken" in result.errors[0]


@pytest.mark.slow
def test_calibration_finds_no_gain_in_being_played_first(quizzing, server):
    server.script = lambda body: None if role_of(body) == "check" else completion("<action>yes</action>")
    jitmem.collect(jitmem.load_config(*quizzing, "env.limit=3", "out=pool"))
    fail_after(server, 3 * 10)
    sizes = "calibrate={k: [1, 2], selection_tasks: 20, fresh_tasks: 4}"
    assert cli("calibrate", *quizzing, "memory.init=pool", sizes).exit_code == 0
    tried = json.loads(Path("out/calibration.json").read_text())["settings"].values()
    assert [setting["selection"]["result"] for setting in tried] == pytest.approx([0.5] * 3, abs=0.11)


@pytest.mark.slow
def test_few_in_process_models_are_loaded_at_once_and_no_result_changes(
    quizzing, server, curator, monkeypatch
):
    from jitmem.models.local.engine import Engine

    loaded, counts = set(), []
    load, unload = Engine._load, Engine._unload

    def counting_load(engine):
        loaded.add(engine)
        counts.append(len(loaded))
        return load(engine)

    def counting_unload(engine):
        unload(engine)
        loaded.discard(engine)

    monkeypatch.setattr(Engine, "_load", counting_load)
    monkeypatch.setattr(Engine, "_unload", counting_unload)
    server.script = lambda body: None if role_of(body) == "check" else completion("<action>yes</action>")
    common = [*quizzing, "env.limit=2", "memory.k=0", "curator.max_tokens=3", "curator.device=cpu"]
    common.append(f"prompts={Path(jitmem.__file__).parent}/prompts/tiny")
    variants = [f"grid.variants.{name}.curator.model=hf:{shutil.copytree(curator, name)}" for name in "abc"]
    result = jitmem.grid(*common, *variants, "grid.models_at_once=1")
    assert max(counts) == 1
    assert len(counts) > 3
    alone = evaluate(*common, "curator.model=hf:b", "out=alone")
    _, swapped, _ = result.runs.values()
    assert [row["payload"] for row in swapped.episodes] == [row["payload"] for row in alone.episodes]
