"""`jitmem data get mind2web`."""

import os
from pathlib import Path

from jitmem.envs.mind2web import official
from jitmem.envs.mind2web.reduced import ReducedData
from jitmem.envs.mind2web.sources import find_file
from jitmem.envs.mind2web.splits import Split
from jitmem.errors import InputError
from jitmem.support.downloads import fetch
from jitmem.support.hashing import sha256

_LARGEST_FILE = 2**31


def download(data: Path | None = None, url: str | None = None, *, full: bool = False) -> str:
    """Fetch what is missing, and reduce it. A file that is there is checked, and never replaced.

    There is one set, so `full` adds nothing.
    """
    root = official.data_folder(data)
    reduced = ReducedData(root)
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    mirror = url.rstrip("/") if url else f"{hub}/{official.HUB_PATH}"
    found = {name: find_file(root, name) for name in official.SHA256}
    for name, path in found.items():
        if path and sha256(path) != official.SHA256[name]:
            raise InputError(f"{path} differs from the official file. Move it away, or use another folder.")
    for name, path in found.items():
        if path is None and not all(reduced.path_of(shard).exists() for shard in _shards_needing(name)):
            _fetch_checked(f"{mirror}/{official.hub_name(name)}", root / official.hub_name(name))

    reduced.indexes(*official.TASKS)  # All at once, so that the ranks are read only once.
    splits = {name: Split(name, reduced.indexes(name)) for name in official.TASKS}
    for split in splits.values():
        if notes := split.notes():
            raise InputError(f"{notes[0]} Move {reduced.folder} and any other tasks away, and try again.")
    counts = ", ".join(f"{len(split.headings):,} {name}" for name, split in splits.items())
    return f"The official tasks are in {root}: {counts}. Runs need only its folder {reduced.folder.name}."


def _shards_needing(name: str) -> list[str]:
    """The shards that cannot be reduced without this file."""
    archived = [
        f"{split}_{number}" for split, count in official.ARCHIVED_SHARDS.items() for number in range(count)
    ]
    if name == official.TEST_ARCHIVE:
        return archived
    if name == official.RANKS_FILE:
        return [*archived, *(Path(other).stem for other in official.SHA256 if other.endswith(".json"))]
    return [Path(name).stem]


def _fetch_checked(url: str, path: Path) -> None:
    partial, wanted = path.with_name(f".{path.name}.partial"), official.SHA256[path.name]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make {path.parent}: {error.strerror}. Choose another folder.") from None
    # A server refuses to go on with a file that is already whole.
    if not (partial.exists() and sha256(partial) == wanted):
        fetch(url, partial, limit=_LARGEST_FILE)
        if sha256(partial) != wanted:
            partial.unlink()
            raise InputError(f"{url} is not the official file: its checksum differs. Check the address.")
    partial.replace(path)
