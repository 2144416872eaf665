"""Passing every text of a record through the user's hook."""

import importlib
import re
import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jitmem.errors import InputError
from jitmem.library.hidden_tags import hidden_tags
from jitmem.memory.bank import WAITING, Record
from jitmem.support.extras import EXTRAS, require
from jitmem.support.files import storable
from jitmem.types import Step, ToolCall, Trajectory

Redact = Callable[[str], str]
STANDARD = "standard"


class RedactionFailed(InputError):
    """The user's hook failed. This stops an import, where any other bad entry is only left out."""


@dataclass(frozen=True)
class Redactor:
    """Passes text through the user's hook before it reaches the bank or a model."""

    hook: Redact | None = None

    def text(self, text: str) -> str:
        text = storable(text)
        if self.hook is None or not text:
            return text
        try:
            result = self.hook(text)
        except Exception as error:  # Its message may quote the text.
            problem = f"raised {type(error).__name__}"
        else:
            if isinstance(result, str):
                return storable(result)
            problem = f"returned a {type(result).__name__}"
        raise RedactionFailed(f"The redaction hook {problem}, so the text went nowhere. Make it return text.")

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, int) and not isinstance(value, bool):  # Phone and card numbers come as these.
            return value if (text := self.text(str(value))) == str(value) else text
        return self.text(value) if isinstance(value, str) else value

    def _step(self, step: Step) -> Step:
        calls = tuple(ToolCall(call.id, call.name, self.text(call.arguments)) for call in step.tool_calls)
        return Step(self.text(step.action), self.text(step.observation), self.text(step.reasoning), calls)

    def record(self, record: Record) -> Record:
        old, verdict = record.trajectory, record.verdict
        task = replace(old.task, description=self.text(old.task.description or ""))
        metadata = self.value(dict(record.metadata))
        return replace(
            record,
            trajectory=Trajectory(task, self.text(old.opening), tuple(map(self._step, old.steps))),
            verdict=verdict if verdict == WAITING else replace(verdict, reason=self.text(verdict.reason)),
            lessons=tuple(map(self.text, record.lessons)),
            metadata=metadata,
            # Or two users whose addresses both became "[email]" could not be told apart.
            hidden_tags=tuple(sorted({*record.hidden_tags, *hidden_tags(record.metadata, metadata)})),
        )


def compiled(pattern: str, flag: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"{flag} is not a regular expression: {error}. Correct it.") from None


def chosen_hook(redact: object) -> Redact | None:
    """The hook that `Memory(redact=...)` stands for."""
    if redact is None or callable(redact):
        return redact
    if redact != STANDARD:
        raise InputError(f'redact is "{STANDARD}", or a function from text to text.')
    require("redact", *EXTRAS["redact"], purpose="The standard redaction")
    from jitmem.library.sensitive import key_scanner, redact_standard

    key_scanner()  # Compiling its rules takes seconds, which must not count towards a recall's deadline.
    return redact_standard


def _load(target: str) -> Redact | None:
    if target.strip().lower() == STANDARD:
        return chosen_hook(STANDARD)
    place, _, name = target.rpartition(":")
    try:
        if place.endswith(".py"):
            found = runpy.run_path(str(Path(place).expanduser()))
        else:
            found = vars(importlib.import_module(place))
    except Exception as error:
        raise InputError(
            f"Cannot load --redact {target}: {error}. Write {STANDARD}, or FILE.py:FUNCTION."
        ) from None
    if not callable(found.get(name)):
        raise InputError(f"{place} has no function {name}. Correct --redact.")
    hook: Redact = found[name]
    return hook


def _replacement(match: re.Match[str]) -> str:
    return "[redacted]" if match[0] else ""


def from_flags(function: str | None, patterns: Sequence[str]) -> Redact | None:
    """The hook that --redact and --redact-pattern describe. The patterns are applied first."""
    hook = _load(function) if function else None
    expressions = [compiled(pattern, "--redact-pattern") for pattern in patterns]

    def redact(text: str) -> str:
        for expression in expressions:
            text = expression.sub(_replacement, text)
        return hook(text) if hook else text

    return redact if hook or expressions else None
