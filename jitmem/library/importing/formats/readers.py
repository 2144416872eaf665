"""Choosing the reader for an entry: that of a named format, or else guessing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.formats import (
    adk,
    atif,
    claude_code,
    codex,
    gemini_cli,
    generic,
    inspect_ai,
    langfuse,
    opencode,
    openhands,
    openinference,
    otel,
    pi,
    swe_agent,
)
from jitmem.library.importing.formats.generic import Understood
from jitmem.library.importing.formats.messages import Turn
from jitmem.library.importing.formats.outcomes import Label, find_label, read_label
from jitmem.library.importing.formats.tasks import read_whole_chat
from jitmem.library.importing.formats.transcript import LogFormat, Transcript
from jitmem.library.importing.hints import Hints

FORMATS = (
    openinference.FORMAT,
    otel.FORMAT,
    langfuse.FORMAT,
    atif.FORMAT,
    inspect_ai.FORMAT,
    claude_code.FORMAT,
    codex.FORMAT,
    swe_agent.FORMAT,
    openhands.FORMAT,
    gemini_cli.FORMAT,
    adk.FORMAT,
    opencode.FORMAT,
    pi.FORMAT,
)


def _format_of(entry: Any, hints: Hints) -> LogFormat | None:
    """With `--steps`, the user has said where the steps are."""
    if hints.steps or not isinstance(entry, dict):
        return None
    return next((log_format for log_format in FORMATS if log_format.recognises(entry)), None)


def episodes_in(entry: Any) -> list[Any]:
    return [entry] if _format_of(entry, Hints()) else generic.episodes_in(entry)


def _chat_in(entry: Any, hints: Hints) -> Sequence[Turn] | None:
    log_format = _format_of(entry, hints)
    return log_format.read(entry).turns if log_format else generic.chat_in(entry, hints)


def shared_turns(entries: Sequence[Any], hints: Hints) -> int:
    """How many turns at the start of each of these entries are one worked example."""
    try:
        chats = [_chat_in(entry, hints) for entry in entries]
    except InputError:
        return 0
    return generic.shared_turns([chat for chat in chats if chat is not None])


def understand(entry: Any, hints: Hints, skip: int = 0) -> Understood:
    log_format = _format_of(entry, hints)
    if not log_format:
        return generic.understand(entry, hints, skip)
    transcript = log_format.read(entry)
    if transcript.task and not (hints.task or hints.task_pattern):
        reading = replace(read_whole_chat(transcript.task, transcript.turns), found="the first request")
    else:
        reading = generic.find_task(entry, transcript.turns, hints, skip)
    reading = replace(reading, guesses=(*transcript.guesses, *reading.guesses))
    return Understood(reading, _label(entry, transcript, hints), log_format.name)


def _label(entry: Any, transcript: Transcript, hints: Hints) -> Label:
    scores, min_score = transcript.scores, hints.min_score
    if hints.outcome and hints.outcome in scores:
        return read_label(hints.outcome, scores[hints.outcome], min_score)
    if hints.outcome:
        return generic.flagged_label(entry, hints.outcome, min_score)
    if not transcript.outcomes:
        label = find_label(entry, min_score)
        if scores and label == Label():
            return Label(guesses=(f"No score was taken for the outcome. --outcome {min(scores)} takes one.",))
        return label
    label, *rivals = (read_label(name, scores[name], min_score) for name in transcript.outcomes)
    disagreements = [
        f"{rival.found} disagrees with {label.found}, which was used. --outcome chooses."
        for rival in rivals
        if {rival.success, label.success} == {True, False}
    ]
    return replace(label, guesses=(*label.guesses, *disagreements))
