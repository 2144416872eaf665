"""For tests of the sandbox: a small interpreter, and a way to find processes from outside."""

import shutil
import time
import uuid
import venv
from contextlib import suppress
from pathlib import Path

import pytest

needs_bubblewrap = pytest.mark.skipif(shutil.which("bwrap") is None, reason="bubblewrap is not on PATH")


def bare_python(folder):
    """A new venv with no packages, in which a worker has nothing to warm up."""
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python"


def site_packages(python):
    return next(python.parent.parent.glob("lib/python*/site-packages"))


def unique_seconds():
    """An argument for `sleep` by which its process can be found."""
    return f"60.{uuid.uuid4().int}"


def processes_with(argument):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if argument.encode() in path.read_bytes().split(b"\0"):
                found.append(int(path.parent.name))
    return found


def soon(condition):
    """Whether a condition comes true within half a minute."""
    end = time.monotonic() + 30
    while not condition():
        if time.monotonic() > end:
            return False
        time.sleep(0.05)
    return True
