"""What commit 69008d0 stored opens whole, and resumes without paying again. See released/make.py."""

import json
import pickle
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import torch

import jitmem
from jitmem.errors import InputError
from tests.released import commands
from tests.released.archive import unpack
from tests.support.helpers import cli, evaluate, rows
from tests.support.server import role_of
from tests.support.training import steps, train, weights

FIGURES = ("planned", "scored", "errored", "complete", "success_rate", "score", "steps", "usage", "judge")


@pytest.fixture(autouse=True)
def released(isolated):
    unpack()


def read(path):
    return json.loads(Path(path).read_text())


def as_released(value, stored):
    """`value` without the fields that were added since `stored` was written."""
    if isinstance(stored, dict) and isinstance(value, dict):
        return {key: as_released(value[key], stored[key]) for key in stored}
    if isinstance(stored, list) and isinstance(value, list):
        return [as_released(*pair) for pair in zip(value, stored, strict=True)]
    return value


def numbers(out):
    summary = read(f"{out}/summary.json")
    return {name: summary[name] for name in FIGURES} | {"episodes": rows(f"{out}/episodes.jsonl")}


def test_a_bank_holds_all_that_was_exported_from_it():
    assert cli("bank", "export", "--bank", "bank.db", "--output", "again.jsonl").exit_code == 0
    assert len(rows("export.jsonl")) == 3
    expected = [row | {"jitmem_export": 2} for row in rows("export.jsonl")]
    assert as_released(rows("again.jsonl"), expected) == expected


def test_an_export_imports_as_the_bank_that_it_came_from():
    assert cli("bank", "import", "export.jsonl", "--bank", "new.db").exit_code == 0
    with jitmem.Memory("new.db", namespace="shop") as new, jitmem.Memory("bank.db", namespace="shop") as old:
        assert [record.success for record in new.records()] == [True, False, True]
        assert list(new.records()) == list(old.records())


def test_a_pickled_memory_recalls_with_its_curator_and_settings(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    with pickle.loads(Path("memory.pickle").read_bytes()) as memory:
        payload = memory.recall("refund order 9", min_score=0)
    assert payload.text.startswith("briefing")
    assert len(payload.sources) == 2
    assert server.requests[-1]["temperature"] == 0.5


@pytest.mark.parametrize("method", commands.METHODS)
def test_a_finished_run_keeps_its_numbers_and_makes_no_call(server, method):
    before = numbers(f"{method}-finished")
    evaluate(*commands.evaluation(method, server.url), f"out={method}-finished")
    assert not server.requests
    assert as_released(numbers(f"{method}-finished"), before) == before


@pytest.mark.parametrize("method", commands.METHODS)
def test_an_interrupted_run_pays_only_for_the_rest_and_ends_as_the_unbroken_one_did(server, method):
    unbroken = numbers(f"{method}-finished")
    evaluate(*commands.evaluation(method, server.url), f"out={method}-interrupted")
    assert Counter(map(role_of, server.requests)) == read("calls-to-finish.json")[method]
    assert as_released(numbers(f"{method}-interrupted"), unbroken) == unbroken


def test_a_run_with_passed_objects_resumes(server):
    passed = {"retriever": commands.weighted([1.0]), "benchmark": jitmem.envs.load("alfworld", data="games")}
    assert evaluate(*commands.evaluation("jitmem", server.url), "out=passed", **passed).complete
    assert not server.requests


def test_compare_and_report_read_the_runs():
    stored = [read(f"{method}-finished/summary.json")["success_rate"] for method in commands.METHODS]
    compared = jitmem.compare("jitmem-finished", "rival-finished")
    assert [row["success_rate"] for row in compared.rows] == pytest.approx(stored)
    assert cli("report", "jitmem-finished", "rival-finished").exit_code == 0
    assert "rival-finished" in Path("report.html").read_text()


def test_training_goes_on_from_its_checkpoint():
    first = steps("training-interrupted")
    result = train(*commands.TRAINING, "out=training-interrupted")
    assert result.complete
    assert [row["step"] for row in steps("training-interrupted")] == [1, 2]
    assert as_released(steps("training-interrupted")[:1], first) == first
    assert {row.step for row in jitmem.read_rollouts("training-interrupted")} == {2}
    resumed, unbroken = weights("training-interrupted/model"), weights("training-finished/model")
    torch.testing.assert_close(resumed, unbroken, atol=1e-4, rtol=0)


def test_finished_training_is_not_repeated():
    before = steps("training-finished")
    assert train(*commands.TRAINING, "out=training-finished").complete
    assert steps("training-finished") == before


@pytest.mark.parametrize("curator", ["training-finished", "training-interrupted/checkpoints/checkpoint-1"])
def test_a_curator_brings_its_settings(curator):
    settings = ["env.data=games", "executor.model=scripted:searcher", "memory.init=pool", "env.limit=2"]
    result = evaluate(*settings, "seeds=0", f"curator.model=hf:{curator}")
    use = result.summary["curator"]
    assert [len(row["retrieved"]) for row in result.episodes] == [2, 2]
    assert use["trained_with"]["prompt"] == use["tested_with"]["prompt"]


def _make_newer(path):
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 9")
    else:
        path.write_text(json.dumps(read(path) | {"format": 99}))


@pytest.mark.parametrize(
    "name", ["manifest.json", "journal.db", "memory/seed-0/bank.db", "memory/seed-0/state.json"]
)
def test_a_run_in_a_newer_format_is_refused(server, name):
    _make_newer(Path("rival-interrupted") / name)
    with pytest.raises(InputError, match="Upgrade jitmem"):
        evaluate(*commands.evaluation("rival", server.url), "out=rival-interrupted")


def test_a_curator_in_a_newer_format_is_refused():
    _make_newer(Path("training-finished/model/curator.json"))
    with pytest.raises(InputError, match="Upgrade jitmem"):
        jitmem.Memory("bank.db", curator="hf:training-finished")
