"""Starting a Python program inside the walls."""

import json
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from jitmem.errors import InputError, Outage
from jitmem.support.sandbox import mounts, users
from jitmem.support.sandbox.limits import MEGABYTE, Limits, process_allowance
from jitmem.support.sandbox.process import Sandboxed

_HOME = Path("/tmp")
_SHARED_MEMORY = Path("/dev/shm")
_PROBE_SECONDS = 120
_WALLS = ("--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL")
_INSTALL = "Install it with `apt install bubblewrap` or `conda install -c conda-forge bubblewrap`."
_ALLOW = (
    "It needs bubblewrap 0.7 or later, and user namespaces, which containers and Ubuntu 24.04 forbid by "
    "default. docs/sandbox.md says how to allow them."
)
_AS_ROOT = "Root's sandbox runs as `nobody`, so every user must be able to read the interpreter and jitmem."


def no_sandbox(cause: str, fix: str | None = None) -> InputError:
    if fix is None:
        fix = f"{_ALLOW} {_AS_ROOT}" if users.must_leave_root() else _ALLOW
    return InputError(
        f"There is no working sandbox for the model's code: {cause}\n{fix}\n"
        "To run that code with access to your files and network instead, set env.options.sandbox=none."
    )


@dataclass(frozen=True)
class Finished:
    """A program's exit status, which is None if it ran out of time, and the end of its output."""

    status: int | None
    output: str


class Sandbox:
    """Runs an interpreter with no network, none of our environment, and none of the user's files.

    It can read the system's files, its own and `readable`, less `hidden`. It can write only to /tmp, /dev/shm
    and `scratch`, which start empty and are kept in memory. Without `walls`, it has only an environment of
    its own, a temporary folder and the limits.
    """

    def __init__(
        self,
        python: Path,
        *,
        walls: bool = True,
        limits: Limits | None = None,
        readable: Sequence[Path] = (),
        scratch: Sequence[Path] = (),
        hidden: Sequence[Path] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._python = _absolute(python)
        self._walls = walls
        self._limits = limits or Limits()
        self._readable = [_absolute(path) for path in readable]
        self._scratch = [_absolute(path) for path in scratch]
        self._hidden = [_absolute(path) for path in hidden]
        self._extra_environment = dict(environment or {})

    def probe(self) -> None:
        """Raise InputError unless the interpreter runs and the walls hold."""
        try:
            finished = self._try_walls() if self._walls else self.run(["-c", ""], seconds=_PROBE_SECONDS)
        except Outage as error:
            finished = Finished(1, str(error))
        if finished.status == 0:
            return
        cause = finished.output.strip() or "it gave no answer."
        if self._walls:
            raise no_sandbox(cause)
        raise InputError(f"{self._python} does not run. Check its path. {cause}")

    def run(self, arguments: Sequence[str], *, seconds: float) -> Finished:
        program = self.start(arguments)
        try:
            return Finished(program.wait(seconds), program.output)
        finally:
            program.kill()

    def start(self, arguments: Sequence[str], *, pass_fds: Sequence[int] = ()) -> Sandboxed:
        """Start the interpreter with these arguments. It ends when this process does, at the latest."""
        if sys.platform == "win32":
            raise InputError("The model's code cannot be run on Windows. Use WSL 2.")
        if self._walls:
            return self._start_inside_walls(arguments, pass_fds)
        folder = Path(tempfile.mkdtemp(prefix="jitmem-"))
        return Sandboxed(self._entering(arguments, None), self._environment(folder), pass_fds, folder)

    @cached_property
    def _view(self) -> mounts.View:
        return mounts.view_for(self._python, self._readable)

    def _start_inside_walls(self, arguments: Sequence[str], pass_fds: Sequence[int]) -> Sandboxed:
        command, passed = [_find_bubblewrap(), *_WALLS, "--hostname", "sandbox"], list(pass_fds)
        new_user = users.NOBODY if users.must_leave_root() else None
        with ExitStack() as ours:
            with ExitStack() as theirs:
                command += self._mounts()
                made_up = mounts.made_up_files(new_user or os.getuid(), new_user or os.getgid())
                for path, text in made_up.items():
                    passed.append(_holding(text, theirs))
                    command += ["--perms", "0444", "--file", str(passed[-1]), path]
                command += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(_HOME)]
                mapped = None
                if new_user:
                    info, their_info = _pipe(ours, theirs)
                    their_block, _ = _pipe(theirs, ours)  # Closing our end lets bubblewrap go on.
                    passed += [their_info, their_block]
                    command += users.mapping_arguments(their_info, their_block)
                    mapped = new_user, their_block
                command += ["--", *self._entering(arguments, mapped)]
                program = Sandboxed(command, self._environment(_HOME), passed)
            if new_user:
                _map_nobody(program, info)
        return program

    def _mounts(self) -> list[str]:
        arguments = ["--proc", "/proc", "--dev", "/dev"]
        arguments += mounts.scratch_arguments([_HOME, _SHARED_MEMORY], self._limits.disk_mb)
        # A scratch folder may hold a readable path, or lie inside one.
        inner = [folder for folder in self._scratch if self._view.shows(folder)]
        outer = [folder for folder in self._scratch if folder not in inner]
        arguments += mounts.scratch_arguments(outer, self._limits.disk_mb)
        arguments += self._view.arguments()
        arguments += mounts.scratch_arguments(inner, self._limits.disk_mb)
        return arguments + self._view.covering(self._hidden)

    def _entering(self, arguments: Sequence[str], mapped: tuple[int, int] | None) -> list[str]:
        limits = {
            "RLIMIT_CORE": 0,
            "RLIMIT_FSIZE": self._limits.disk_mb * MEGABYTE,
            "RLIMIT_NPROC": process_allowance(self._limits.processes, walls=self._walls),
        }
        if sys.platform == "linux":  # macOS refuses this one.
            limits["RLIMIT_DATA"] = self._limits.memory_mb * MEGABYTE
        if self._limits.cpu_seconds is not None:
            limits["RLIMIT_CPU"] = self._limits.cpu_seconds
        python, settings = str(self._python), json.dumps({"mapped": mapped, "limits": limits})
        return [python, "-I", "-S", "-c", _text_of("entering.py"), settings, python, *arguments]

    def _environment(self, home: Path) -> dict[str, str]:
        return {
            "PATH": f"{self._python.parent}:/usr/bin:/bin",
            "HOME": str(home),
            "TMPDIR": str(home),
            "LANG": "C.UTF-8",
            **self._extra_environment,
        }

    def _try_walls(self) -> Finished:
        with tempfile.NamedTemporaryFile() as outside, socket.create_server(("127.0.0.1", 0)) as listener:
            targets = [outside.name, listener.getsockname()[1], self._limits.disk_mb * MEGABYTE]
            return self.run(["-c", _text_of("probing.py"), *map(str, targets)], seconds=_PROBE_SECONDS)


def _find_bubblewrap() -> str:
    if sys.platform != "linux":
        raise no_sandbox("it needs Linux.", "Run jitmem in a Linux virtual machine or container.")
    bubblewrap = shutil.which("bwrap")
    if bubblewrap is None:
        raise no_sandbox("bubblewrap's `bwrap` is not on PATH.", _INSTALL)
    return str(_absolute(Path(bubblewrap)))


def _map_nobody(program: Sandboxed, info_fd: int) -> None:
    with open(info_fd, "rb", closefd=False) as info:
        report = info.read()
    try:
        users.map_nobody(report)
    except (OSError, ValueError) as error:
        program.kill()
        raise Outage(program.tail() or f"The sandbox cannot leave root: {error}") from None


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[int, int]:
    """A pipe, each of whose ends closes with its stack."""
    reading, writing = os.pipe()
    reader.callback(os.close, reading)
    writer.callback(os.close, writing)
    return reading, writing


def _holding(text: str, reader: ExitStack) -> int:
    """A descriptor from which a short text can be read."""
    with ExitStack() as writer:
        reading, writing = _pipe(reader, writer)
        os.write(writing, text.encode())
    return reading


def _absolute(path: Path) -> Path:
    """Links are not followed: a venv's interpreter is known by its link."""
    return Path(os.path.normpath(path.absolute()))


def _text_of(script: str) -> str:
    return Path(__file__).with_name(script).read_text()
