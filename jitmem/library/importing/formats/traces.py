"""From a trace, in which each call to a model repeats the chat so far, to one conversation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest
from operator import attrgetter
from typing import Any

from jitmem.library.importing.formats.messages import Turn, is_message, read_turns
from jitmem.library.importing.formats.parts import Part, call_part, text_of
from jitmem.library.importing.formats.transcript import Transcript, answered, objects, said, with_asides
from jitmem.library.importing.formats.values import as_text, first, keyed, unpacked

_LEFT_OUT = "Calls outside a trace's longest conversation, such as a helper agent's, were left out."


@dataclass(frozen=True)
class ModelCall:
    """What a model was sent, and what it replied."""

    start: float
    sent: Sequence[Turn]
    reply: Sequence[Turn]


@dataclass(frozen=True)
class ToolRun:
    """One run of a tool."""

    start: float
    end: float
    name: str
    arguments: Any
    call_id: str
    result: Any
    failed: bool


def seconds(time: Any) -> float:
    """From a date, or from nanoseconds. Calls with no time all get 0, and so keep their order."""
    with suppress(TypeError, ValueError, OverflowError):
        return int(time) / 1e9
    with suppress(TypeError, ValueError, OverflowError):
        return datetime.fromisoformat(time).timestamp()
    return 0.0


def turns_in(value: Any, role: str) -> list[Turn]:
    """The turns in a model's input or output, which may be a whole request or response, or bare text."""
    value = unpacked(value)
    fields = keyed(value)
    if choices := objects(fields.get("choices")):
        return turns_in(choices[0].get("message"), role)
    if is_message(value):
        return read_turns([value])
    if inner := first(fields, ("messages", "contents", "output", "input")):
        return turns_in(inner, role)
    if isinstance(value, list) and any(map(is_message, value)):
        return read_turns(list(filter(is_message, value)))
    return said(role, value)


def _chats(calls: Sequence[ModelCall]) -> list[list[Turn]]:
    """A call with no message from the user goes on with the chat before it, which the server has kept."""
    chats: list[list[Turn]] = []
    for call in calls:
        if chats and not any(turn.role == "user" for turn in call.sent):
            chats[-1] += [*call.sent, *call.reply]
        else:
            chats.append([*call.sent, *call.reply])
    return chats


def _replies(chat: Sequence[Turn]) -> list[str]:
    """Each call and each answer in the chat, however they are shared out among its messages."""
    replies = []
    for turn in with_asides(chat):
        if turn.role == "assistant" and turn.text:
            replies += [call.text for call in turn.calls] or [turn.text]
    return replies


def _length(chat: Sequence[Turn]) -> int:
    return len(_replies(chat))


def _take_run(call: Part, runs: list[ToolRun]) -> ToolRun | None:
    """Remove the run that this call asked for: by its id, or else its arguments, or else its name."""
    by_id = [run for run in runs if call.call_id and run.call_id == call.call_id]
    by_name = [
        run for run in runs if call.text.startswith(f"{run.name}(") and not (call.call_id and run.call_id)
    ]
    by_arguments = [run for run in by_name if call_part(run.name, run.arguments).text == call.text]
    matches = by_id or by_arguments or by_name
    return runs.pop(runs.index(matches[0])) if matches else None


def _with_results(chat: Sequence[Turn], runs: list[ToolRun]) -> list[Turn]:
    """Add the results that no model was sent, and mark those of failed runs, which only the run shows."""
    sent_ids = {result.call_id for turn in chat for result in turn.results} - {""}
    failed_ids = {run.call_id for run in runs if run.failed} - {""}
    turns = []
    for turn, following in zip_longest(chat, chat[1:]):
        if any(result.call_id in failed_ids for result in turn.results):
            turns += [
                answered(part.text, part.call_id, failed=part.call_id in failed_ids) for part in turn.results
            ]
            continue
        turns.append(turn)
        has_bare_result = following is not None and any(not part.call_id for part in following.results)
        for call in turn.calls:
            run = _take_run(call, runs)
            if run and call.call_id not in sent_ids and not has_bare_result:
                turns.append(answered(text_of(run.result), call.call_id, failed=run.failed))
    return turns


def conversation(events: Sequence[ModelCall | ToolRun], final_answer: Any = None) -> Transcript:
    """The longest conversation of the agent itself."""
    events = sorted(events, key=attrgetter("start"))
    calls = [event for event in events if isinstance(event, ModelCall) and (event.sent or event.reply)]
    runs = [event for event in events if isinstance(event, ToolRun)]
    # A model that is called while one of the agent's tools runs belongs to that tool.
    own_calls = [
        call for call in calls if not any(calls[0].start < run.start < call.start < run.end for run in runs)
    ]
    chat: list[Turn] = max(reversed(_chats(own_calls)), key=_length, default=[])
    turns = _with_results(chat, runs)
    if turns and (turns[-1].role != "assistant" or turns[-1].calls):
        turns += said("assistant", as_text(final_answer))
    kept = set(_replies(turns))
    is_whole = not runs and all(kept.issuperset(_replies(call.reply)) for call in calls)
    return Transcript(with_asides(turns), guesses=() if is_whole else (_LEFT_OUT,))
