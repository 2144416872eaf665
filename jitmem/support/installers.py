"""Running an installer, and saying why it failed."""

import math
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from jitmem.errors import InputError
from jitmem.support.processes import Child, end_all, wait_for_all
from jitmem.support.terminal import log

# These are meant for the user's own environment. Every installer takes an empty one for unset.
_NOT_INHERITED = dict.fromkeys(("PYTHONPATH", "PIP_CONSTRAINT", "UV_CONSTRAINT", "UV_OVERRIDE"), "")
_NEARLY_FULL = 2**20
_LINES_SHOWN = 6

_FULL_DISK = "The disk is full. Free some space, and run the same command again."
# The first match wins. pip also ends with "No matching distribution" when it could not reach the index.
_CAUSES = {
    r"No space left on device|Disk quota exceeded": _FULL_DISK,
    r"command '\S*(cc|\+\+|clang)' failed: No such file|Python\.h: No such file|can't find Rust compiler": (
        "A package has to be compiled, and a compiler or Python's headers are missing. Install them."
    ),
    r"ensurepip is not\s+available": (
        "This Python cannot make environments. Install uv, or your system's python3-venv package."
    ),
    r"error sending request|HTTP status server error|Max retries exceeded|after connection broken"
    r"|Read timed out|network timeout|URLError|ConnectionError|CondaHTTPError|Download error": (
        "A server could not be reached. Check the network, and run the same command again. "
        "A mirror of PyPI goes in UV_DEFAULT_INDEX for uv, or PIP_INDEX_URL for pip."
    ),
    r"no\s+wheels\s+with\s+a\s+matching|no\s+usable\s+wheels": (
        "A package has no wheel for this platform. Use Linux on x86-64, in a container if need be."
    ),
    r"No matching distribution|there\s+is\s+no\s+version\s+of|not\s+found\s+in\s+the\s+package\s+registry": (
        "The package index lacks a package, or has no wheel of it for this platform."
    ),
    r"Permission denied|Read-only file system": "A folder cannot be written. Check its permissions.",
}


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from building `folder` meanwhile. A file system's refusal is an InputError."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(f"{folder}.lock")
        with ExitStack() as held:
            try:
                held.enter_context(lock.acquire(timeout=0))
            except filelock.Timeout:
                log.info("Waiting for another process, which is setting up %s.", folder)
                held.enter_context(lock.acquire())
            yield
    except OSError as error:
        raise InputError(f"Cannot set up {folder}: {error}. Correct that, or use another folder.") from None


def _cause(output: str, folder: Path) -> str:
    if shutil.disk_usage(folder).free < _NEARLY_FULL:  # The installer could not even write its complaint.
        return _FULL_DISK
    for pattern, cause in _CAUSES.items():
        if re.search(pattern, output):
            return cause
    return ""


def run_installer(
    doing: str, command: Sequence[str | Path], folder: Path, variables: Mapping[str, str] | None = None
) -> str:
    """Run one step of setting up `folder`, and return its output. The step ends when this process does."""
    log.info("%s.", doing)
    transcript = Path(f"{folder}.log")
    transcript.write_bytes(b"")
    child = Child([str(part) for part in command], {**_NOT_INHERITED, **(variables or {})}, transcript)
    try:
        wait_for_all([child], math.inf)
    finally:
        end_all([child], seconds=2)
    output = transcript.read_text(errors="replace").strip()
    if child.status:
        lines = [f"{doing} failed, with status {child.status}:", *output.splitlines()[-_LINES_SHOWN:]]
        lines += [f"The whole output is in {transcript}.", _cause(output, folder.parent)]
        raise InputError("\n".join(lines).strip())
    transcript.unlink()
    return output
