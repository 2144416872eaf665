"""What the official checker changes around a program. These are no defence, but verdicts depend on them."""

import builtins
import io
import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any, NoReturn

_kill, _killpg, _system, _popen = os.kill, os.killpg, os.system, os.popen
_call, _check_output, _run = subprocess.call, subprocess.check_output, subprocess.run
# The program's own process, and those that it starts with Popen.
_own_pids: list[int] = []


class Unreadable(io.StringIO):
    """Takes the place of all three standard streams."""

    def read(self, *arguments: object) -> NoReturn:
        raise OSError

    readline = readlines = read

    def readable(self) -> bool:
        return False


class GentlePopen(subprocess.Popen):  # type: ignore[type-arg]
    """It has its own session, is only ever asked to end, and does not report a time-out."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **{**options, "preexec_fn": os.setsid})
        _own_pids.append(self.pid)

    def communicate(self, *arguments: Any, **options: Any) -> tuple[Any, Any]:
        with suppress(subprocess.TimeoutExpired):
            return super().communicate(*arguments, **options)
        return None, None

    def terminate(self) -> None:
        kill(self.pid, signal.SIGTERM)

    kill = terminate


def kill(pid: int, sig: int) -> None:
    with suppress(ProcessLookupError):
        os.getpgid(pid)  # It raises for an id of the wrong type.
        # The official checker drops signals to multiprocessing's children too. That hangs a Pool's exit
        # whenever a worker is late, so a busy machine would turn a pass into a time-out.
        if pid in _own_pids or pid in [child.pid for child in multiprocessing.active_children()]:
            _kill(pid, sig)


def killpg(pgid: int, sig: int) -> None:
    if pgid in {os.getpgid(pid) for pid in _own_pids}:
        _killpg(pgid, sig)


def system(command: Any) -> int:
    return 0 if _kills(command) else _system(command)


def popen(command: Any) -> Any:
    return _popen("echo Intercepted" if _kills(command) else command)


def call(command: Any, *arguments: Any, **options: Any) -> int:
    return 0 if _kills(command) else _call(command, *arguments, **options)


def check_output(command: Any, *arguments: Any, **options: Any) -> Any:
    return b"" if "ps" in command else _check_output(command, *arguments, **options)


def run(*arguments: Any, **options: Any) -> Any:
    if _kills(arguments[0]):
        return subprocess.CompletedProcess(arguments, 0, b"", b"")
    return _run(*arguments, **_piped(options))


def open_process(*arguments: Any, **options: Any) -> GentlePopen:
    return GentlePopen(*arguments, **_piped(options))


def do_nothing(*arguments: object, **options: object) -> None:
    pass


def impose_official_conditions() -> None:
    _own_pids.append(os.getpid())
    sys.stdin = sys.stdout = sys.stderr = Unreadable()
    vars(builtins).update(exit=None, quit=None)
    vars(os).update(kill=kill, killpg=killpg, system=system, popen=popen)
    vars(os).update(execv=do_nothing, execvp=do_nothing, execvpe=do_nothing)
    vars(subprocess).update(call=call, check_output=check_output, run=run, Popen=open_process)


def _kills(command: Any) -> bool:
    """A command is a text or a list of words."""
    return "kill" in command or "killall" in command


def _piped(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("capture_output"):
        return {name: value for name, value in options.items() if name not in ("stdout", "stderr")}
    return {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
