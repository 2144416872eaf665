"""The steps that a caller hands over with their task: to `Memory.record`, or in an `AgentResult`."""

from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.formats.messages import STEP_FORMS, is_message, read_steps, read_turns
from jitmem.library.importing.formats.tasks import read_whole_chat
from jitmem.library.importing.formats.values import Reading, plain


def given_steps(value: Any) -> Any:
    """A copy in JSON's own types, for `read_given`. Make it before the caller can change the value."""
    return plain(value)


def read_given(task: str, steps: Any) -> Reading:
    """`steps` is in JSON's own types."""
    if not isinstance(steps, list):
        raise InputError(f"steps is a {type(steps).__name__}, not a list. {STEP_FORMS}")
    if any(map(is_message, steps[:3])):
        return read_whole_chat(task, read_turns(steps))
    return Reading(task, "", read_steps(steps))
