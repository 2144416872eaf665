"""AppWorld's own Python environment, and its data."""

import os
import tempfile
from functools import partial
from pathlib import Path

from jitmem.errors import InputError
from jitmem.support.installers import locked, run_installer
from jitmem.support.interpreters import Environment

VERSION = "0.1.3.post1"
_PACKAGES = (f"appworld=={VERSION}", "openapi-spec-validator<0.8")
_PYTHONS = ("3.11", "3.12", "3.13")
"""AppWorld needs pydantic 1, which cannot read its models' annotations on Python 3.14."""
_DOWNLOAD = """
import sys, appworld.download as download
download.S3_BASE_URL = sys.argv[1] or download.S3_BASE_URL
download.download_data()
"""


def root_folder(data: str | os.PathLike[str] | None) -> Path:
    return Path(data or os.environ.get("APPWORLD_ROOT") or "~/.cache/appworld").expanduser().absolute()


def _environment(root: Path) -> Environment:
    return Environment("AppWorld", root / "jitmem-venv", VERSION, _PYTHONS, _PACKAGES)


def python_of(root: Path) -> Path:
    return _environment(root).python


def is_installed(root: Path) -> bool:
    return _environment(root).is_built


def _places(scratch: str) -> dict[str, str]:
    """AppWorld's download deletes the data folder that it finds, so its commands never see the real one."""
    return {"APPWORLD_ROOT": scratch, "APPWORLD_CACHE": scratch}


def _unpack_apps(root: Path) -> None:
    with tempfile.TemporaryDirectory(dir=root, prefix=".partial-") as scratch:
        command = (python_of(root), "-P", "-m", "appworld.cli", "install")
        run_installer("Unpacking its apps", command, _environment(root).folder, _places(scratch))


def _download_data(root: Path, url: str | None) -> None:
    if (root / "data").exists():
        raise InputError(f"{root / 'data'} holds no tasks. Move it away, or choose another folder.")
    with tempfile.TemporaryDirectory(dir=root, prefix=".partial-") as scratch:
        command = (python_of(root), "-P", "-c", _DOWNLOAD, f"{url.rstrip('/')}/" if url else "")
        said = run_installer("Downloading its data", command, root / "data", _places(scratch))
        if not Path(scratch, "data/tasks").is_dir():
            raise InputError(f"No data arrived: {said[-200:]}\nCheck the network, or pass --url.")
        Path(scratch, "data").rename(root / "data")


def download(folder: Path | None, url: str | None = None, *, full: bool = False) -> str:
    root = root_folder(folder)
    _environment(root).build(partial(_unpack_apps, root))
    with locked(root / "data"):
        if not (root / "data/tasks").is_dir():
            _download_data(root, url)
    count = len(list((root / "data/tasks").iterdir()))
    return f"AppWorld {VERSION} is in {root}, with {count} tasks. Its data may not be shared in the clear."
