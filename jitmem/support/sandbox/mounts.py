"""The files that a sandbox sees, as bubblewrap's arguments."""

import json
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from jitmem.errors import InputError
from jitmem.support.sandbox.limits import MEGABYTE

# Not the whole of /usr, since projects live in /usr/src. Not the whole of /etc, which holds keys.
_SYSTEM = (
    *("/bin", "/sbin", "/lib", "/lib64"),
    *("/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share", "/usr/local/lib"),
    *("/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache", "/etc/mime.types", "/etc/os-release"),
    *("/etc/protocols", "/etc/services", "/etc/ssl/certs"),
)
# Not the whole prefix: it may be a project or a home, and people export keys in bin/activate.
_OF_A_PREFIX = ("lib", "lib64", "pyvenv.cfg", "nltk_data", "share/nltk_data", "share/zoneinfo", "share/proj")
_ASK_PREFIXES = """
import json, sys
assert sys.version_info >= (3, 10)
print(json.dumps([sys.prefix, sys.base_prefix]))
"""


@dataclass(frozen=True)
class View:
    """The host's paths that a sandbox can read, and links, each with the path that it leads to."""

    paths: tuple[Path, ...]
    links: dict[Path, Path]

    def shows(self, path: Path) -> bool:
        return _inside(path, self.paths)

    def arguments(self) -> list[str]:
        arguments = []
        for path in self.paths:
            # bubblewrap would make the parents itself, but closed to other users.
            arguments += ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]
        for link, target in self.links.items():
            arguments += ["--dir", str(link.parent), "--symlink", str(target), str(link)]
        return arguments

    def covering(self, hidden: Iterable[Path]) -> list[str]:
        """Arguments that cover each hidden path, under every name by which it would be seen."""
        arguments = []
        for secret in (path.resolve() for path in hidden if path.exists()):
            for path in self.paths:
                if not secret.is_relative_to(path.resolve()):
                    continue
                place = str(path / secret.relative_to(path.resolve()))
                if secret.is_dir():
                    arguments += ["--tmpfs", place, "--remount-ro", place]
                else:
                    arguments += ["--ro-bind", "/dev/null", place]
        return arguments


def view_for(python: Path, readable: Iterable[Path]) -> View:
    """The system's programs and libraries, the interpreter's, and `readable`."""
    prefixes = _prefixes(python)
    wanted = [*map(Path, _SYSTEM), *(prefix / name for prefix in prefixes for name in _OF_A_PREFIX)]
    binary = python.resolve()
    paths: list[Path] = []
    for path in sorted({*wanted, binary, *readable}):
        if path.exists() and not _inside(path, paths):
            paths.append(path)
    names = {python, *(name for prefix in prefixes for name in prefix.glob("bin/python*"))}
    links = {name: binary for name in names if name.resolve() == binary and not _inside(name, paths)}
    return View(tuple(paths), links)


def scratch_arguments(folders: Iterable[Path], megabytes: int) -> list[str]:
    arguments = []
    for folder in folders:
        arguments += ["--dir", str(folder), "--perms", "1777", "--size", str(megabytes * MEGABYTE)]
        arguments += ["--tmpfs", str(folder)]
    return arguments


def made_up_files(user: int, group: int) -> dict[str, str]:
    """Stand-ins for the files that would name the host's users and machines."""
    return {
        "/etc/passwd": f"sandbox:x:{user}:{group}::/tmp:/bin/sh\n",
        "/etc/group": f"sandbox:x:{group}:\n",
        "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    }


def _inside(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _prefixes(python: Path) -> set[Path]:
    try:
        answer = subprocess.run([python, "-I", "-c", _ASK_PREFIXES], capture_output=True, check=True).stdout
        prefixes = {Path(prefix) for prefix in json.loads(answer)}
    except (OSError, ValueError, subprocess.CalledProcessError):
        raise InputError(f"{python} does not run as Python 3.10 or later. Check its path.") from None
    return prefixes | {prefix.resolve() for prefix in prefixes}
