"""An agent that is a program in any language: JSON on its standard input, and JSON on its standard output."""

import asyncio
import json
import os
import re
import shlex
import shutil
import signal
import tempfile
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import IO, Any

from jitmem.agent.own.asking import Ask
from jitmem.errors import InputError, Outage
from jitmem.library.importing.formats.values import plain
from jitmem.support.user_calls import too_slow
from jitmem.types import AgentResult, Task

_MOST_OUTPUT_BYTES = 64_000_000
_TAIL_BYTES = 600
_SCRIPT = re.compile(r"[^-].*\.(py|[cm]?[jt]s|sh|rb|pl|php|lua|jl|r|go|java|jar)", re.IGNORECASE)
_OBJECT_START = re.compile(r"^\{", re.MULTILINE)
_FORM = 'End its output with a JSON object such as {"steps": [["action", "observation"]], "score": 1}.'


class Program:
    """Runs `agent.command` once for each episode, with no shell."""

    def __init__(self, command: str) -> None:
        self._words = shlex.split(command)
        if not shutil.which(self._words[0]):
            raise InputError(
                f"agent.command: {self._words[0]} is not a program that can be run. Check its path, or put "
                "its interpreter first. No shell reads the command: for pipes or variables, use a script."
            )
        self.files = [Path(word) for word in self._words if _SCRIPT.fullmatch(word) and Path(word).is_file()]
        """The agent's own code, as far as the command shows it."""
        if not self.files and os.sep in self._words[0]:
            self.files = [Path(self._words[0])]
        self.name = self.files[0].name if self.files else self._words[0]

    async def run(self, task: Task, briefing: str, /, *, timeout: float, ask: Ask) -> AgentResult:
        request = {"task": asdict(task) | {"data": plain(task.data)}, "briefing": briefing}
        # Files and not pipes: a child of the program could hold a pipe open after the program has ended.
        with (
            tempfile.TemporaryFile() as stdin,
            tempfile.TemporaryFile() as out,
            tempfile.TemporaryFile() as err,
        ):
            stdin.write(f"{json.dumps(request)}\n".encode())
            stdin.seek(0)
            try:
                async with asyncio.timeout(timeout):
                    status = await self._run_to_its_end(stdin, out, err)
            except TimeoutError:
                raise Outage(too_slow("The agent", timeout, "agent.timeout") + _tail(err)) from None
            if status:
                raise Outage(f"The agent's program ended with status {status}.{_tail(err)}")
            return await asyncio.to_thread(_read_result, out)

    async def _run_to_its_end(self, stdin: IO[bytes], out: IO[bytes], err: IO[bytes]) -> int:
        process = await asyncio.create_subprocess_exec(
            *self._words, stdin=stdin, stdout=out, stderr=err, start_new_session=True
        )
        try:
            while process.returncode is None:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), 0.2)
                if _size(out) + _size(err) > _MOST_OUTPUT_BYTES:
                    raise Outage(f"The agent printed over {_MOST_OUTPUT_BYTES:,} bytes. Make it print less.")
            return process.returncode
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _tail(file: IO[bytes]) -> str:
    file.seek(max(_size(file) - _TAIL_BYTES, 0))
    text = file.read().decode(errors="replace").strip()
    return f" It last printed: {text}" if text else ""


def _read_result(out: IO[bytes]) -> AgentResult:
    out.seek(0)
    values = _last_result(out.read().decode("utf-8-sig", errors="replace"))
    if values is None:
        raise Outage(f"The agent printed no result. {_FORM}{_tail(out)}")
    known = [field.name for field in fields(AgentResult)]
    if unknown := sorted(values.keys() - set(known)):
        raise Outage(f"The agent's result has the unknown field {unknown[0]!r}. Use {', '.join(known)}.")
    values["metrics"] = values.get("metrics") or {}
    return AgentResult(**values)


def _last_result(output: str) -> dict[str, Any] | None:
    """Programs log to their output too, so the result is the last such object that starts a line."""
    for start in reversed(list(_OBJECT_START.finditer(output))):
        with suppress(ValueError, RecursionError):
            values: dict[str, Any] = json.JSONDecoder().raw_decode(output, start.start())[0]
            if "score" in values and values.get("steps") is not None:
                return values
    return None
