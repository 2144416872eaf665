"""Reading, splitting and downloading BigCodeBench's tasks. No test of a task runs here."""

import gzip
import json
import lzma
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pyarrow.parquet
import pytest

import jitmem
from jitmem.envs.bigcodebench import download, problems
from jitmem.envs.bigcodebench.problems import read_problems
from jitmem.envs.bigcodebench.splits import HARD, SPLITS
from jitmem.errors import InputError
from jitmem.support.hashing import sha256
from tests.support.coding import REAL_DATA, needs_real_data, problem, write_problems
from tests.support.helpers import cli

ROWS = [problem(13), problem(2), problem(100)]
TEXT = "".join(json.dumps(row) + "\n" for row in ROWS)


def write_parquet(path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), path)


def ids(split, data="tasks.jsonl"):
    return [task.id for task in jitmem.envs.load("bigcodebench", data=data).tasks(split)]


def test_every_kind_of_file_gives_the_same_tasks():
    write_problems("tasks.jsonl", ROWS)
    write_parquet("tasks.parquet")
    Path("tasks.jsonl.xz").write_bytes(lzma.compress(TEXT.encode()))
    Path("tasks.JSONL.GZ").write_bytes(gzip.compress(TEXT.replace("\n", "\r\n\r\n").encode("utf-8-sig")))
    for name in ("tasks.parquet", "tasks.jsonl.xz", "tasks.JSONL.GZ"):
        assert read_problems(Path(name)) == read_problems(Path("tasks.jsonl"))


def test_the_splits_are_in_the_official_order():
    write_problems("tasks.jsonl", ROWS)
    assert ids("full") == ["BigCodeBench/2", "BigCodeBench/13", "BigCodeBench/100"]
    assert ids("Hard") == ["BigCodeBench/13", "BigCodeBench/100"]
    assert ids("train") == ["BigCodeBench/2"]
    assert {name: len(split) for name, split in SPLITS.items()} == {"full": 1140, "hard": 148, "train": 992}


def test_a_task_holds_nothing_hidden_and_has_one_key_under_both_prompts():
    write_problems("tasks.jsonl", ROWS)
    [instruct] = jitmem.envs.load("bigcodebench", data="tasks.jsonl").tasks("train")
    [complete] = jitmem.envs.load("bigcodebench", data="tasks.jsonl", prompt="Complete").tasks("train")
    assert instruct.description == ROWS[1]["instruct_prompt"]
    assert complete.description == f"```python\n{ROWS[1]['complete_prompt']}```"
    assert complete.key == instruct.key
    assert instruct.data == {}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", "", "holds no tasks"),
        ("t.jsonl", TEXT + TEXT, "line 4, repeats BigCodeBench/13"),
        ("t.jsonl", TEXT[:-9], "line 3, is not valid JSON"),
        ("t.jsonl", json.dumps(problem(1) | {"test": None}), "line 1, has no text in test"),
        ("t.jsonl", json.dumps(problem(1140)), "official ones run from"),
        ("t.jsonl", json.dumps(problem(13)), "no task of the split train"),
        ("t.jsonl.xz", TEXT, "Cannot read"),
        ("t.parquet", TEXT, "cannot be read as Parquet"),
        ("other.jsonl", None, "There is no file"),
        ("folder", None, "jitmem data get bigcodebench .*folder"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_data_is_named(name, content, message):
    if content is not None:
        Path(name).write_text(content)
    with pytest.raises(InputError, match=message):
        ids("train", name)


@pytest.mark.parametrize("field", ["code_prompt", "complete_prompt", "test"])
def test_code_that_was_damaged_in_saving_is_refused(field):
    write_problems("tasks.jsonl", [problem(1) | {field: problem(1)[field].replace(" ", "\xa0")}])
    with pytest.raises(InputError, match="BigCodeBench/1 is not valid Python"):
        jitmem.envs.load("bigcodebench", data="tasks.jsonl", only_runnable=True).tasks("train")


def test_a_file_that_unpacks_to_too_much_is_refused(monkeypatch):
    monkeypatch.setattr(problems, "MAX_BYTES", 1000)
    Path("tasks.jsonl.gz").write_bytes(gzip.compress(TEXT.encode()))
    with pytest.raises(InputError, match="over 1,000 bytes"):
        ids("full", "tasks.jsonl.gz")


@pytest.fixture
def mirror(tmp_path):
    write_parquet("served.parquet")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/served.parquet"
        server.shutdown()


@pytest.fixture
def built(monkeypatch):
    """The folders in which an interpreter was asked for. A real one takes a gigabyte."""
    roots = []
    monkeypatch.setattr(download, "build", lambda root, full: roots.append(root))
    return roots


def test_data_get_fills_a_folder_once(mirror, built, monkeypatch, tmp_path):
    monkeypatch.setattr(download, "SHA256", sha256(Path("served.parquet")))
    assert "holds 3 tasks" in cli("data", "get", "bigcodebench", "bcb", "--url", mirror).output
    Path("served.parquet").unlink()
    assert cli("data", "get", "bigcodebench", "bcb", "--url", mirror).exit_code == 0
    assert ids("train", "bcb") == ["BigCodeBench/2"]
    assert built == [tmp_path / "bcb"] * 2


def test_a_download_with_another_checksum_leaves_nothing(mirror, built):
    with pytest.raises(InputError, match=r"is not BigCodeBench v0\.1\.4"):
        download.download(Path("bcb"), mirror)
    assert list(Path("bcb").iterdir()) == []
    assert built == []


def test_data_get_with_a_file_builds_the_interpreter_in_the_usual_folder(
    mirror, built, monkeypatch, tmp_path
):
    monkeypatch.setenv("BIGCODEBENCH_DATA", str(tmp_path / "usual"))
    download.download(Path("served.parquet"), f"{mirror}.absent")
    assert built == [tmp_path / "usual"]


@needs_real_data
def test_real_tasks_have_the_recorded_splits_and_imports():
    assert set(json.loads(Path(REAL_DATA, "hard-ids.json").read_text())) == HARD
    needs = json.loads(Path(REAL_DATA, "needs.json").read_text())
    real = read_problems(Path(REAL_DATA, "tasks.jsonl.xz"))
    assert len(real) == 855
    assert [id_ for id_, found in real.items() if not found.modules >= set(needs[id_]["imports"])] == []
