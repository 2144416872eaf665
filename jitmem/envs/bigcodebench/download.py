"""`jitmem data get bigcodebench`, and where it puts things."""

import os
import tempfile
from pathlib import Path

from jitmem.envs.bigcodebench.environment import build
from jitmem.envs.bigcodebench.problems import read_problems, require_parquet
from jitmem.errors import InputError
from jitmem.support.downloads import fetch
from jitmem.support.hashing import sha256

VERSION = "v0.1.4"
FILE_NAME = f"{VERSION}-00000-of-00001.parquet"
REVISION = "b74c0d0bf70d2c0bc459be537895cca163007f1a"
URL = f"https://huggingface.co/datasets/bigcode/bigcodebench/resolve/{REVISION}/data/{FILE_NAME}"
SHA256 = "d9a4965821c9507ebdfb551c288656b2d5fe553234f5183044333ca8a4018267"

_MAX_BYTES = 2**24
_FILE_SUFFIXES = (".jsonl", ".json", ".xz", ".gz", ".parquet")


def locate(data: str | os.PathLike[str] | None) -> tuple[Path, Path]:
    """The folder for the interpreter, and the tasks file. A file of the user's goes with the usual folder."""
    usual = Path(os.environ.get("BIGCODEBENCH_DATA") or "~/.cache/bigcodebench").expanduser().absolute()
    path = Path(data).expanduser().absolute() if data else usual
    if path.is_file() or (path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir()):
        return usual, path
    return path, path / FILE_NAME


def is_official(path: Path) -> bool:
    return path.is_file() and sha256(path) == SHA256


def download(folder: Path | None, url: str | None = None, *, full: bool = False) -> str:
    """Given a tasks file in place of a folder, it only builds the interpreter. `full` adds tensorflow."""
    root, tasks_file = locate(folder)
    if tasks_file == root / FILE_NAME and not is_official(tasks_file):
        require_parquet()
        _fetch_tasks(url or URL, tasks_file)
    count = len(read_problems(tasks_file))
    root.mkdir(parents=True, exist_ok=True)
    return f"{tasks_file} holds {count:,} tasks. Their tests will run on {build(root, full=full)}."


def _fetch_tasks(url: str, target: Path) -> None:
    """The file appears only once it checks out."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=target.parent) as scratch:
        arrived = Path(scratch, FILE_NAME)
        fetch(url, arrived, limit=_MAX_BYTES)
        if not is_official(arrived):
            raise InputError(
                f"{url} is not BigCodeBench {VERSION}: its SHA-256 is not {SHA256}. Check the address. "
                "To use another version, save its file and set env.data to it."
            )
        arrived.replace(target)
