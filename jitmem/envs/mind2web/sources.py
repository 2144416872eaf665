"""Finding and reading the official files: shards of tasks, loose or in the archive, and the ranks."""

import pickle
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pydantic import ValidationError

from jitmem.envs.mind2web.official import PASSWORD, TEST_ARCHIVE, TRAIN
from jitmem.envs.mind2web.recordings import OfficialTask, Ranks, Recording, reduce_task
from jitmem.errors import InputError
from jitmem.support.json_stream import stream_items

_BLOCK_BYTES = 2**20
_LONGEST_TASK = 2**30
"""Characters. A task holds two copies of each of its pages."""
_PLAIN_TYPES = {
    ("collections", "defaultdict"): defaultdict,
    ("builtins", "dict"): dict,
    ("builtins", "float"): float,
    ("builtins", "int"): int,
}


def damaged(path: object, cause: object) -> InputError:
    return InputError(f"{path} is damaged: {cause}. Move it away, and run `jitmem data get mind2web`.")


@dataclass(frozen=True)
class Shard:
    """One JSON file of tasks."""

    path: Path
    size: int
    member: str | None = None
    """Its name in the archive, if `path` is that."""

    def recordings(self, ranks: Ranks, on_progress: Callable[[int], None]) -> Iterator[Recording]:
        """One task is in memory at a time. Progress is in bytes."""
        name = self.path / (self.member or "")
        for number, item in enumerate(stream_items(name, self._blocks(on_progress), _LONGEST_TASK), 1):
            try:
                yield reduce_task(OfficialTask.model_validate(item), ranks)
            except ValidationError as error:
                problem = error.errors()[0]
                field = ".".join(map(str, problem["loc"])) or "it"
                raise damaged(name, f"in task {number}, {field} is wrong ({problem['msg']})") from None
            except ValueError as error:
                raise damaged(name, f"in task {number}, {error}") from None

    def _blocks(self, on_progress: Callable[[int], None]) -> Iterator[bytes]:
        with _reading(self.path), ExitStack() as stack:
            if self.member is None:
                file: IO[bytes] = stack.enter_context(self.path.open("rb"))
            else:
                archive = stack.enter_context(zipfile.ZipFile(self.path))
                file = stack.enter_context(archive.open(self.member, pwd=PASSWORD))
            done = 0
            while block := file.read(_BLOCK_BYTES):
                done += len(block)
                on_progress(done)
                yield block


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise damaged(path, error) from None


def _places(root: Path) -> tuple[Path, Path]:
    """The hub keeps some files in data/, and people move them in or out."""
    return root, root / "data"


def find_file(root: Path, name: str) -> Path | None:
    folders = [place / TRAIN if name.startswith(TRAIN) else place for place in _places(root)]
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def shard_number(name: str, split: str, suffix: str) -> int | None:
    match = re.fullmatch(rf"{split}_(\d+){re.escape(suffix)}", name.rpartition("/")[2])
    return int(match[1]) if match else None


def find_shards(root: Path, split: str) -> dict[int, Shard]:
    """By number. A loose file is quicker to read than the same one in the archive."""
    shards = {}
    if split != TRAIN and (path := find_file(root, TEST_ARCHIVE)):
        with _reading(path), zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if (number := shard_number(member.filename, split, ".json")) is not None:
                    shards[number] = Shard(path, member.file_size, member.filename)
    for place in reversed(_places(root)):
        for path in place.glob(f"{split}/*.json"):
            if (number := shard_number(path.name, split, ".json")) is not None:
                with _reading(path):
                    shards[number] = Shard(path, path.stat().st_size)
    return shards


class _PlainUnpickler(pickle.Unpickler):
    """Builds tables of numbers and text. A pickle that names anything else could run code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _PLAIN_TYPES:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return _PLAIN_TYPES[module, name]


def read_ranks(path: Path) -> Ranks:
    with _reading(path), path.open("rb") as file:
        try:
            content = _PlainUnpickler(file).load()
        except Exception as error:  # Damage makes the unpickler raise errors of nearly any kind.
            raise damaged(path, str(error) or type(error).__name__) from None
    ranks = content.get("ranks") if isinstance(content, dict) else None
    if not (isinstance(ranks, dict) and all(isinstance(of_step, dict) for of_step in ranks.values())):
        raise damaged(path, "it holds no table of ranks")
    return ranks
