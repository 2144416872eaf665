"""The reduced data: for each official shard, a small archive from which one task can be read at a time."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from math import ceil
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

from jitmem.envs.mind2web.official import RANKS_FILE
from jitmem.envs.mind2web.recordings import Heading, Ranks, Recording
from jitmem.envs.mind2web.sources import Shard, damaged, find_file, find_shards, read_ranks, shard_number
from jitmem.errors import InputError
from jitmem.support.files import check_format, writing
from jitmem.support.hashing import digest, sha256
from jitmem.support.terminal import log, progress

FORMAT = 1
_INDEX, _SUFFIX = "index.json", ".zip"
_MEGABYTE = 2**20
_FIX = "Run `jitmem data get mind2web`, or point env.data or MIND2WEB_DATA at the official files."


@dataclass(frozen=True)
class Origin:
    """An official file, as it was when a shard was reduced from it."""

    name: str
    size: int
    modified: int
    sha256: str


@dataclass(frozen=True)
class Index:
    """What a reduced shard holds, and where that came from."""

    source: Origin
    ranks: Origin
    headings: tuple[Heading, ...]
    content_hash: str


_INDEX_READER, _RECORDING_READER = TypeAdapter(Index), TypeAdapter(Recording)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (OSError, zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError) as error:
        raise damaged(path, str(error).partition("\n")[0]) from None


def _read_index(path: Path) -> Index:
    with _opened(path) as archive:
        index = json.loads(archive.read(_INDEX))
        check_format(path, index["format"], FORMAT)
        return _INDEX_READER.validate_python(index)


def read_recording(path: Path, position: int) -> Recording:
    with _opened(path) as archive:
        return _RECORDING_READER.validate_python(json.loads(archive.read(f"{position}.json")))


def _write(path: Path, recordings: Iterable[Recording], source: Origin, ranks: Origin) -> None:
    headings, hashes = list[Heading](), []
    with writing(path) as file, zipfile.ZipFile(file.buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for position, recording in enumerate(recordings):
            text = json.dumps(asdict(recording))
            archive.writestr(f"{position}.json", text)
            headings.append(recording.heading)
            hashes.append(digest(text))
        index = Index(source, ranks, tuple(headings), digest(hashes))
        archive.writestr(_INDEX, json.dumps({"format": FORMAT, **asdict(index)}))


class ReducedData:
    """The reduced shards of a data folder. Each is made once, and serves even if its source is deleted."""

    def __init__(self, root: Path, folder: Path | None = None) -> None:
        self._root, self.folder = root, folder or root / "reduced"
        self._origins: dict[Path, Origin] = {}

    def path_of(self, shard_name: str) -> Path:
        return self.folder / f"{shard_name}{_SUFFIX}"

    def indexes(self, *splits: str) -> dict[Path, Index]:
        """These splits' shards in order, after reducing any that is new or has changed."""
        shards = {path: shard for split in splits for path, shard in self._shards(split).items()}
        if self._outdated(shards):
            self._reduce(shards)
        return {path: _read_index(path) for path in shards}

    def _shards(self, split: str) -> dict[Path, Shard | None]:
        sources = find_shards(self._root, split)
        reduced = [shard_number(path.name, split, _SUFFIX) for path in self.folder.glob(f"{split}_*")]
        numbers = sorted({*sources, *(number for number in reduced if number is not None)})
        if not numbers:
            raise InputError(f"{self._root} holds no tasks of Mind2Web's split {split}. {_FIX}")
        return {self.path_of(f"{split}_{number}"): sources.get(number) for number in numbers}

    def _outdated(self, shards: Mapping[Path, Shard | None]) -> dict[Path, Shard]:
        ranks, outdated = find_file(self._root, RANKS_FILE), {}
        for path, shard in shards.items():
            if shard is None:
                continue
            index = _read_index(path) if path.exists() else None
            if not (index and self._is_same(shard.path, index.source) and self._is_same(ranks, index.ranks)):
                outdated[path] = shard
        return outdated

    def _is_same(self, path: Path | None, before: Origin) -> bool:
        """A copy of a file has another time, so only then is its content read."""
        if path is None:
            return True
        status = path.stat()
        if status.st_size != before.size:
            return False
        return status.st_mtime_ns == before.modified or self._origin(path).sha256 == before.sha256

    def _origin(self, path: Path) -> Origin:
        if path not in self._origins:
            status = path.stat()
            self._origins[path] = Origin(path.name, status.st_size, status.st_mtime_ns, sha256(path))
        return self._origins[path]

    def _reduce(self, shards: Mapping[Path, Shard | None]) -> None:
        ranks_path = find_file(self._root, RANKS_FILE)
        if ranks_path is None:
            raise InputError(f"{self._root} lacks {RANKS_FILE}, which ranks each page's elements. {_FIX}")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock"):
                # Another process may have done the work while this one waited.
                if outdated := self._outdated(shards):
                    log.info("Reducing %d of Mind2Web's files. Each is reduced only once.", len(outdated))
                    ranks = read_ranks(ranks_path)
                    for path, shard in outdated.items():
                        self._reduce_shard(path, shard, ranks, self._origin(ranks_path))
        except OSError as error:
            raise InputError(
                f"Cannot reduce the data into {self.folder}: {error}. Free some space, or set "
                "env.options.reduced to a folder that you can write to."
            ) from None

    def _reduce_shard(self, path: Path, shard: Shard, ranks: Ranks, ranks_origin: Origin) -> None:
        with progress(f"Reducing {path.stem}, in MB", ceil(shard.size / _MEGABYTE)) as bar:
            recordings = shard.recordings(ranks, lambda done: bar.reach(ceil(done / _MEGABYTE)))
            _write(path, recordings, self._origin(shard.path), ranks_origin)
