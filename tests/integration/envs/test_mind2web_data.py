"""Fetching, reading and reducing Mind2Web's files. They are made up, and pinned as if official."""

import hashlib
import json
import os
import pickle
import shutil
import threading
import tracemalloc
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

import jitmem
from jitmem.envs.mind2web import official
from jitmem.errors import InputError
from tests.support import mind2web
from tests.support.helpers import cli

COUNTS = {"train": 4, "test_task": 3, "test_website": 2, "test_domain": 1}
TRAIN_FILE = "data/train/train_0.json"


def load(root, **options):
    return jitmem.envs.load("mind2web", data=root, **options)


@pytest.fixture
def data(tmp_path):
    splits = {split: mind2web.errands(split, count) for split, count in COUNTS.items()}
    return mind2web.write(tmp_path / "loose", **splits)


@pytest.fixture
def hub(data, tmp_path, monkeypatch):
    """The same tasks as the hub would hold them."""
    root = Path(shutil.copytree(data, tmp_path / "hub", ignore=shutil.ignore_patterns("test_*")))
    members = {path.relative_to(data).as_posix(): path.read_bytes() for path in data.glob("test_*/*")}
    (root / "test.zip").write_bytes(mind2web.locked_archive(members))
    files = [root / name for name in (TRAIN_FILE, "test.zip", "scores_all_data.pkl")]
    pins = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    monkeypatch.setattr(official, "SHA256", pins)
    monkeypatch.setattr(official, "TASKS", COUNTS)
    monkeypatch.setattr(official, "ARCHIVED_SHARDS", dict.fromkeys(official.ARCHIVED_SHARDS, 1))
    return root


@pytest.fixture
def mirror(hub):
    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            self.server.asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=hub)) as server:
        server.asked = []
        server.get = partial(
            cli, "data", "get", "mind2web", "got", "--url", f"http://127.0.0.1:{server.server_port}"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_download_gives_the_tasks_of_the_loose_files_and_unzips_nothing(mirror, data):
    assert "4 train, 3 test_task, 2 test_website, 1 test_domain" in mirror.get().output
    for split in COUNTS:
        assert load("got").profile(split).notes == ()
        assert load("got").profile(split).data_hash == load(data).profile(split).data_hash
    assert [path.name for path in Path("got").rglob("*.json")] == ["train_0.json"]


def test_the_large_files_can_be_deleted_once_they_are_reduced(mirror):
    mirror.get()
    for name in (TRAIN_FILE, "test.zip", "scores_all_data.pkl"):
        Path("got", name).unlink()
    mirror.asked.clear()
    assert mirror.get().exit_code == 0
    assert mirror.asked == []
    assert len(load("got").tasks("test_task")) == 3


def test_a_wrong_download_is_not_kept_and_the_next_try_fetches_only_the_rest(mirror, hub):
    right = (hub / "test.zip").read_bytes()
    (hub / "test.zip").write_bytes(right + b"more")
    assert "checksum differs" in mirror.get().output
    assert not list(Path("got").glob("*test.zip*"))
    with pytest.raises(InputError, match="jitmem data get mind2web"):
        load("got").tasks("train")

    (hub / "test.zip").write_bytes(right)
    mirror.asked.clear()
    assert mirror.get().exit_code == 0
    assert mirror.asked == ["/test.zip", "/scores_all_data.pkl"]


def test_a_changed_file_is_reduced_again_and_is_no_longer_official(hub):
    before = load(hub).profile("train")
    path = hub / TRAIN_FILE
    path.write_text(path.read_text().replace("kettle", "teapot"))
    after = load(hub).profile("train")
    assert after.data_hash != before.data_hash
    assert after.notes == ("This is not Mind2Web's official data: the checksum differs for train_0.json.",)


def test_reducing_goes_on_from_the_file_at_which_it_stopped(data):
    first = data / TRAIN_FILE
    tasks, second = json.loads(first.read_text()), first.with_name("train_1.json")
    first.write_text(json.dumps(tasks[:2]))
    second.write_text(json.dumps(tasks[2:])[:-99])
    with pytest.raises(InputError, match=r"train_1\.json is damaged"):
        load(data).tasks("train")
    [done] = data.glob("reduced/*.zip*")
    written = done.stat().st_ino

    second.write_text(json.dumps(tasks[2:]))
    os.utime(first, (0, 0))  # As copying the folder would.
    assert len(load(data).tasks("train")) == 4
    assert done.stat().st_ino == written


def test_a_file_is_never_in_memory_whole(tmp_path):
    tasks = mind2web.errands("train", 60)
    for task in tasks:
        task["actions"][0]["raw_html"] = "x" * 500_000
    data = mind2web.write(tmp_path / "large", train=tasks)
    benchmark = load(data)
    tracemalloc.start()
    benchmark.tasks("train")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (data / TRAIN_FILE).stat().st_size / 2


class Marker:
    def __reduce__(self):
        return os.mkdir, ("made-by-the-pickle",)


def test_a_pickle_that_names_code_is_refused_unrun(data):
    (data / "scores_all_data.pkl").write_bytes(pickle.dumps({"ranks": Marker()}))
    with pytest.raises(InputError, match="mkdir, which is not plain data"):
        load(data).tasks("train")
    assert not Path("made-by-the-pickle").exists()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (TRAIN_FILE, b'"confirmed_task"', b'"task"', "in task 1, confirmed_task is wrong"),
        (TRAIN_FILE, b"</div>", b"", "step 1 cannot be used, since it is not XML"),
        (TRAIN_FILE, b'"train-2"', b'"unranked"', "in task 3, .* has no rank"),
        ("scores_all_data.pkl", b"ranks", b"other", "no table of ranks"),
        ("scores_all_data.pkl", b"\x94", b"", "is damaged"),
    ],
)
def test_damage_is_named(data, name, old, new, message):
    (data / name).write_bytes((data / name).read_bytes().replace(old, new))
    with pytest.raises(InputError, match=message):
        load(data).tasks("train")


def test_an_archive_with_another_password_is_named(hub):
    (hub / "test.zip").write_bytes(mind2web.locked_archive({"test_task_0.json": b"[]"}, b"other"))
    with pytest.raises(InputError, match=r"test\.zip is damaged"):
        load(hub).tasks("test_task")


def test_a_newer_format_is_refused(data):
    load(data, reduced="elsewhere").tasks("train")
    with zipfile.ZipFile("elsewhere/train_0.zip", "w") as archive:
        archive.writestr("index.json", '{"format": 2}')
    with pytest.raises(InputError, match="Upgrade jitmem"):
        load(data, reduced="elsewhere").tasks("train")
