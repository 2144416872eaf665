"""The steps that a caller hands over with their task: to `Memory.record`, or in an `AgentResult`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.formats.frameworks import langchain, openai_agents, pydantic_ai, smolagents
from jitmem.library.importing.formats.messages import STEP_FORMS, Turn, is_message, read_steps, read_turns
from jitmem.library.importing.formats.tasks import read_whole_chat
from jitmem.library.importing.formats.values import Reading, plain

_RESULT_READERS = (
    openai_agents.conversation_of,
    pydantic_ai.conversation_of,
    smolagents.conversation_of,
    langchain.conversation_of,
)
_ITEM_READERS = (
    langchain.messages_of,
    pydantic_ai.messages_of,
    smolagents.messages_of,
    openai_agents.messages_of,
)
_RESULT_FORMS = (
    "Or give the whole result of a run, not only its answer. In smolagents, that is agent.memory. "
    "docs/frameworks.md lists the others."
)


def given_steps(value: Any) -> Any:
    """A copy in JSON's own types, for `read_given`. Make it before the caller can change the value.

    A framework's result becomes {"messages": [...]}, and a list of its messages becomes a list.
    """
    if type(value) is not list:
        for read in _RESULT_READERS:
            if (conversation := read(value)) is not None:
                return {"messages": _copied(conversation)}
    if isinstance(value, Sequence | Iterator) and not isinstance(value, str | bytes):
        return _copied(value)
    return plain(value)


def _copied(items: Iterable[Any]) -> list[Any]:
    return [message for messages in plain(map(_messages_of, items)) for message in messages]


def _messages_of(item: Any) -> list[Any]:
    for read in _ITEM_READERS:
        if (messages := read(item)) is not None:
            return messages
    return [item]


def read_given(task: str, steps: Any) -> Reading:
    """`steps` is what `given_steps` returned."""
    if isinstance(steps, dict) and isinstance(steps.get("messages"), list):
        turns = read_turns(steps["messages"])
        return read_whole_chat(task, turns[_start_of_task(task.strip(), turns) :])
    if not isinstance(steps, list):
        raise InputError(f"steps is a {type(steps).__name__}, not a list. {STEP_FORMS} {_RESULT_FORMS}")
    if any(map(is_message, steps[:3])):
        return read_whole_chat(task, read_turns(steps))
    return Reading(task, "", read_steps(steps))


def _start_of_task(task: str, turns: Sequence[Turn]) -> int:
    """A result holds its thread's earlier tasks too, and this one's outcome says nothing about them."""
    requests = [index for index, turn in enumerate(turns) if turn.role == "user" and task in turn.text]
    exact = [index for index in requests if turns[index].text == task]
    if exact:
        return exact[-1]
    return requests[0] if requests else 0
