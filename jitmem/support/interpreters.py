"""Environments for benchmarks that need another Python, or other packages, than jitmem's own."""

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jitmem.errors import InputError
from jitmem.support.extras import install_command
from jitmem.support.installers import locked, run_installer

_NAMED = "JITMEM_PYTHON"
_PRINT_VERSION = "import sys; print('%d.%d' % sys.version_info[:2])"
_PROBE_SECONDS = 60


def _program(*names: str) -> str | None:
    """The first that is installed beside jitmem or on PATH."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    for name in names:
        if path := shutil.which(name, path=folders):
            return path
    return None


def _answer(*command: str) -> str | None:
    """What a quick command prints, or None if it does not work."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_PROBE_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout).strip()


def _version_of(python: str) -> str | None:
    return _answer(python, "-I", "-c", _PRINT_VERSION)


def _installed_pythons(versions: Sequence[str]) -> Iterator[str]:
    """Pythons that may be of one of these versions. A name on PATH can be a shim that does not run."""
    yield sys.executable
    uv = _program("uv")
    for version in versions:
        if on_path := shutil.which(f"python{version}"):
            yield on_path
        if uv and (found := _answer(uv, "python", "find", "--system", "--no-project", version)):
            yield found


def _download_commands(version: str, home: Path) -> Iterator[list[str | Path]]:
    if uv := _program("uv"):
        yield [uv, "python", "install", "--install-dir", home, "--no-bin", version]
    if conda := _program("micromamba", "mamba", "conda"):
        channel = ["--override-channels", "--channel", "conda-forge"]
        yield [conda, "create", "--yes", "--quiet", *channel, "--prefix", home / "conda", f"python={version}"]


def _remove(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)


@dataclass(frozen=True)
class Environment:
    """A virtual environment: where it lies, and what it holds. uv builds it if installed, or else pip."""

    name: str
    """The benchmark's, for messages."""
    folder: Path
    stamp: str
    """The name of a file that is written last. A folder without it is unfinished or outdated."""
    versions: tuple[str, ...]
    """The versions of Python that work, such as "3.10". If none is installed, the first is downloaded."""
    requirements: tuple[str, ...]
    wheels_only: tuple[str, ...] = ()
    """Packages whose build from source would take long, and then fail."""

    @property
    def python(self) -> Path:
        return self.folder / "bin/python"

    @property
    def is_built(self) -> bool:
        return self.python.exists() and (self.folder / self.stamp).exists()

    def build(self, finish: Callable[[], None] | None = None) -> Path:
        """Build it unless it is built, and return its interpreter. `finish` adds what no package holds.

        A build that was cut short starts over, from the installer's cache.
        """
        if self.is_built:
            return self.python
        with locked(self.folder):
            if not self.is_built:  # Another process may have built it while this one waited.
                (self.folder / self.stamp).unlink(missing_ok=True)
                self._install(self._find_python() or self._download_python())
                if finish:
                    finish()
                (self.folder / self.stamp).touch()
        return self.python

    def _needs(self) -> str:
        return f"{self.name} needs Python {' or '.join(self.versions)}"

    def _find_python(self) -> str | None:
        if named := os.environ.get(_NAMED):
            python = str(Path(shutil.which(named) or named).expanduser().absolute())
            version = _version_of(python)
            if version not in self.versions:
                found = f"is Python {version}" if version else "is no Python that runs"
                raise InputError(f"{self._needs()}, and {_NAMED}={named} {found}. Correct it, or unset it.")
            return python
        for python in _installed_pythons(self.versions):
            if _version_of(python) in self.versions:
                return python
        return None

    def _download_python(self) -> str:
        version, home = self.versions[0], Path(f"{self.folder}-base")
        failures = []
        for command in _download_commands(version, home):
            _remove(home)
            try:
                run_installer(f"Getting Python {version} with {Path(command[0]).name}", command, home)
            except InputError as failure:
                failures.append(str(failure))
            else:
                return str(max(home.glob(f"*/bin/python{version}")))
        fixes = f"Install it, and put it on PATH or name it in {_NAMED}."
        if not _program("uv"):
            fixes += f" Or let uv download it: {install_command('uv')}"
        raise InputError("\n".join([*failures, f"{self._needs()}, and none was found. {fixes}"]))

    def _install(self, base: str) -> None:
        create: list[str | Path]
        install: list[str | Path]
        if uv := _program("uv"):
            # In that directory, uv reads the user's settings, but not those of a project that they stand in.
            there: list[str | Path] = [uv, "--color", "never", "--directory", self.folder.parent]
            create = [*there, "venv", "--no-project", "--python", base]
            # Copies, since a change to a linked file would reach uv's cache.
            install = [*there, "pip", "install", "--python", self.python, "--link-mode", "copy"]
            install.append("--compile-bytecode")
        else:
            create = [base, "-I", "-m", "venv"]
            install = [self.python, "-I", "-m", "pip", "install", "--quiet"]
        install += [f"--only-binary={package}" for package in self.wheels_only]
        _remove(self.folder)
        run_installer(f"Making an environment in {self.folder}", [*create, self.folder], self.folder)
        run_installer(f"Installing {self.name}'s packages", [*install, *self.requirements], self.folder)
