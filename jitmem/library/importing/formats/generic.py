"""Guessing where the task, the steps and the outcome are, in an entry of no named format."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from jitmem.errors import InputError
from jitmem.library.importing.formats.layouts import from_parallel_lists, from_role_lines, unfinished_chats
from jitmem.library.importing.formats.messages import (
    ACTION_KEYS,
    Turn,
    is_message,
    is_step,
    read_steps,
    read_turns,
)
from jitmem.library.importing.formats.outcomes import Label, find_label, read_label
from jitmem.library.importing.formats.react import ACTION_LINE
from jitmem.library.importing.formats.tasks import NO_TASK, TaskFinder, is_greeting, is_persona
from jitmem.library.importing.formats.values import Reading, as_text, first, keyed, unpacked
from jitmem.library.importing.hints import Hints
from jitmem.support.names import folded
from jitmem.types import Step

FieldPath = tuple[str, ...]

_STEPS = ("messages", "conversations", "conversation", "steps", "trajectory", "traj", "transcript", "turns")
_VAGUE_STEPS = ("history", "chat", "dialogue", "log", "trace", "actions", "text", "output", "response")
_ANY_STEPS = (*_STEPS, *_VAGUE_STEPS)
_NOT_STEPS = (
    "examples",
    "few_shot",
    "demonstrations",
    "system",
    "system_prompt",
    "tools",
    "expected",
    "gold",
)
_OF_THE_GRADER = ("reward_info", "evaluation_criteria", "action_checks")
_TASKS = ("task", "task_description", "instruction", "goal", "question", "objective", "intent", "problem")
_VAGUE_TASKS = ("query", "request", "input", "prompt")
_OPENINGS = ("opening", "initial_observation", "init_obs", "first_observation", "observation")
_DEEPEST = 6
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class Body:
    """The part of an entry that holds what the agent did."""

    path: FieldPath
    kind: str
    """One of "messages", "steps" and "ReAct text"."""
    value: Any

    @property
    def name(self) -> str:
        return ".".join(self.path) or "the record itself"


class _TaskField(NamedTuple):
    """A field that holds the task."""

    path: str
    text: str


@dataclass(frozen=True)
class Understood:
    """All that was found in one entry."""

    reading: Reading
    label: Label
    steps_found: str


def understand(entry: Any, hints: Hints, skip: int = 0) -> Understood:
    body, guesses = _find_body(entry, hints)
    turns = read_turns(body.value) if body.kind == "messages" else []
    reading = _reading(entry, body, turns, hints, skip)
    reading = replace(reading, guesses=(*guesses, *reading.guesses))
    return Understood(reading, _label(entry, body, hints), f"{body.name} ({body.kind})")


def find_task(entry: Any, turns: Sequence[Turn], hints: Hints, skip: int) -> Reading:
    """Read an entry whose turns are known, but not its task."""
    return _reading(entry, Body(("messages",), "messages", None), turns, hints, skip)


def episodes_in(entry: Any) -> list[Any]:
    """An entry may be a list or a map of episodes."""
    bodies = _all_bodies(entry)
    paths = [body.path for body in bodies if body.kind != "ReAct text" or _rank(body)[0] < len(_STEPS)]
    if not paths and _are_transcripts(bodies):
        parent = _field_at(entry, bodies[0].path[:-1])
        return _branches(parent, [body.path[-1] for body in bodies])
    if len(paths) < 2:
        return [entry]
    fork = next(depth for depth, keys in enumerate(zip(*paths, strict=False)) if len(set(keys)) > 1)
    parent = _field_at(entry, paths[0][:fork])
    branches = list(dict.fromkeys(path[fork] for path in paths))
    are_alike = len({path[fork + 1 :] for path in paths}) < len(paths)
    are_fields = any(folded(branch) in (*_ANY_STEPS, *_VAGUE_TASKS) for branch in branches)
    if isinstance(unpacked(parent), list) or (are_alike and not are_fields):
        return [episode for branch in _branches(parent, branches) for episode in episodes_in(branch)]
    return [entry]


def _branches(parent: Any, with_steps: Sequence[str]) -> list[Any]:
    """The episodes of a list or a map. One whose steps were not found is among them, so as to be reported."""
    parent = unpacked(parent)
    if isinstance(parent, list):
        unfinished = unfinished_chats(parent)
        return [item for index, item in enumerate(parent) if index not in unfinished]
    # A map may have other fields, such as a version. An episode has a key like the others', or their fields.
    found, are_numbered = set(with_steps), all(map(_DIGIT.search, with_steps))
    fields = keyed(parent[with_steps[0]]).keys()
    return [
        item
        for key, item in parent.items()
        if key in found or (are_numbered and _DIGIT.search(key)) or (fields and keyed(item).keys() == fields)
    ]


def _are_transcripts(bodies: Sequence[Body]) -> bool:
    """Whether these ReAct texts are episodes side by side, and not fields such as a prompt and a reply."""
    if len(bodies) < 2 or len({body.path[:-1] for body in bodies}) > 1:
        return False
    names = [folded(body.path[-1]) for body in bodies]
    if any(name in (*_ANY_STEPS, *_VAGUE_TASKS) for name in names):
        return False
    are_numbered = all(map(_DIGIT.search, names))
    each_has_a_task = all(TaskFinder().statements([body.value]) for body in bodies)
    return each_has_a_task and (are_numbered or len(bodies) > 2)


def chat_in(entry: Any, hints: Hints) -> list[Turn] | None:
    """The entry's turns, if it is a chat."""
    body, _ = _find_body(entry, hints)
    return read_turns(body.value) if body.kind == "messages" else None


def shared_turns(chats: Sequence[Sequence[Turn]]) -> int:
    """How many turns all these chats start with, if the user then says something different in each."""
    if len(chats) < 3:
        return 0
    for count, turns in enumerate(zip(*chats, strict=False)):
        if len(set(turns)) > 1:
            users_differ = all(turn.role == "user" for turn in turns) and len(set(turns)) > len(turns) / 2
            follows_the_agent = count > 0 and chats[0][count - 1].role == "assistant"
            return count if users_differ and follows_the_agent else 0
    return 0


def _field_at(value: Any, path: Sequence[str]) -> Any:
    """Raises LookupError."""
    for key in path:
        value = unpacked(value)
        if isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", key):
            value = value[int(key)]
        elif isinstance(value, dict) and key in value:
            value = value[key]
        else:
            value = keyed(value)[folded(key)]
    return value


def _flagged(entry: Any, path: str, flag: str) -> Any:
    """The field that a flag names."""
    try:
        return _field_at(entry, [path] if folded(path) in keyed(entry) else path.split("."))
    except LookupError:
        raise InputError(f"It has no field {path}. Check {flag}.") from None


# The steps


def _kind(value: Any, *, named: bool) -> str | None:
    """Bare pairs count as steps only in a field that is `named` as steps are."""
    if isinstance(value, str):
        return "ReAct text" if ACTION_LINE.search(value) else None
    if not isinstance(value, list) or not value:
        return None
    if any(map(is_message, value[:3])):
        return "messages"
    is_pair = isinstance(value[0], list) and len(value[0]) == 2 and not is_message(value[0][0])
    return "steps" if any(map(is_step, value[:2])) or (is_pair and named) else None


def _usual_body(value: Any, path: FieldPath) -> Body | None:
    kind = _kind(value, named=bool(path) and folded(path[-1]) in _ANY_STEPS)
    return Body(path, kind, value) if kind else None


def _unusual_body(value: Any, path: FieldPath) -> Body | None:
    if steps := from_parallel_lists(value):
        return Body((*path, "actions"), "steps", steps)
    messages = from_role_lines(value)
    return Body(path, "messages", messages) if messages else None


def _bodies(value: Any, as_body: Callable[[Any, FieldPath], Body | None], path: FieldPath) -> Iterator[Body]:
    if path and folded(path[-1]) in (*_ANY_STEPS, "data", "result"):
        value = unpacked(value)
    if body := as_body(value, path):
        yield body
    elif isinstance(value, dict | list) and len(path) < _DEEPEST:
        children = value.items() if isinstance(value, dict) else enumerate(value)
        unfinished = unfinished_chats(value)
        for key, child in children:
            if key not in unfinished and folded(str(key)) not in (*_NOT_STEPS, *_OF_THE_GRADER):
                yield from _bodies(child, as_body, (*path, str(key)))


def _all_bodies(entry: Any) -> list[Body]:
    """The unusual layouts count only where there is no usual one."""
    return list(_bodies(entry, _usual_body, ())) or list(_bodies(entry, _unusual_body, ()))


def _rank(body: Body) -> tuple[int, bool, int]:
    """The clearest name comes first, then lists before text, and then the shallowest."""
    name = folded(body.path[-1]) if body.path else ""
    vagueness = _ANY_STEPS.index(name) if name in _ANY_STEPS else len(_ANY_STEPS)
    return vagueness, body.kind == "ReAct text", len(body.path)


def _find_body(entry: Any, hints: Hints) -> tuple[Body, list[str]]:
    """The steps' place, and what had to be guessed."""
    if hints.steps:
        value = unpacked(_flagged(entry, hints.steps, "--steps"))
        path, kind = tuple(hints.steps.split(".")), _kind(value, named=True)
        body = Body(path, kind, value) if kind else _unusual_body(value, path)
        if not body:
            raise InputError(f"{hints.steps} holds no messages, steps or ReAct text. Check --steps.")
        return body, []
    bodies = sorted(_all_bodies(entry), key=_rank)
    if not bodies:
        raise InputError(
            "No messages, steps or ReAct text were found. Name their field with --steps. "
            "A table needs the columns role and content, or action and observation."
        )
    best, *rivals = bodies
    for rival in rivals:
        if rival.kind != "ReAct text" or best.kind == "ReAct text":
            return best, [f"{rival.name} could hold the steps too. --steps chooses."]
    return best, []


# The task


def _surroundings(entry: Any, body: Body) -> Iterator[tuple[str, dict[str, Any]]]:
    """The objects around the steps, nearest first. Other branches may hold a grader's secrets."""
    for depth in reversed(range(len(body.path))):
        try:
            fields = keyed(_field_at(entry, body.path[:depth]))
        except LookupError:
            continue
        prefix = "".join(f"{key}." for key in body.path[:depth])
        yield prefix, fields
        for name in ("task", "metadata", "meta", "input"):
            if isinstance(fields.get(name), dict):
                inner = keyed(fields[name])
                if name == "task":
                    inner = {"task": first(inner, ("description", "text"))} | inner
                yield f"{prefix}{name}.", inner


def _task_field(
    entry: Any, body: Body, names: Sequence[str], system_prompts: Sequence[str], *, any_word: bool = False
) -> _TaskField | None:
    """The nearest such field that reads like a task. One word is taken for an id, unless `any_word`."""
    for prefix, fields in _surroundings(entry, body):
        for name in names:
            if not isinstance(fields.get(name), str):
                continue
            text = fields[name].strip()
            is_id = text.isascii() and " " not in text and not (any_word and text.isalpha())
            if not (is_id or is_greeting(text) or is_persona(text) or text in system_prompts):
                return _TaskField(f"{prefix}{name}", text)
    return None


def _reading(entry: Any, body: Body, turns: Sequence[Turn], hints: Hints, skip: int) -> Reading:
    system_prompts = [turn.text for turn in turns if turn.role == "system"]
    finder = TaskFinder(pattern=hints.task_pattern, skip=skip)

    def read_body(finder: TaskFinder) -> Reading:
        if body.kind == "steps":
            return _from_steps(entry, body, finder)
        return finder.in_turns(turns) if body.kind == "messages" else finder.in_text(body.value)

    def read_with(field: _TaskField) -> Reading:
        is_verbatim = hints.task and not hints.task_pattern
        statements = [] if is_verbatim else finder.statements([field.text])
        task = statements[-1].task if statements else field.text.strip()
        if not task:
            raise InputError(f"Its task, {field.path}, is empty.")
        return replace(read_body(replace(finder, given=task)), found=field.path)

    if hints.task:
        return read_with(_TaskField(hints.task, as_text(_flagged(entry, hints.task, "--task"))))
    if hints.task_pattern:
        return read_body(finder)
    if field := _task_field(entry, body, _TASKS, system_prompts):
        return read_with(field)
    try:
        return read_body(finder)
    except InputError as error:
        vague = _task_field(entry, body, (*_VAGUE_TASKS, *_TASKS), system_prompts, any_word=True)
        if str(error) != NO_TASK or vague is None:
            raise
        return read_with(vague)


def _from_steps(entry: Any, body: Body, finder: TaskFinder) -> Reading:
    items, guesses = body.value, []
    openings = (first(fields, _OPENINGS) for _, fields in _surroundings(entry, body))
    opening = next(filter(None, openings), "")
    if isinstance(items[0], dict) and not first(keyed(items[0]), ACTION_KEYS):
        opening = opening or first(keyed(items[0]), ("observation", "obs"))
        items = items[1:]
    steps = read_steps(items)
    seen = [step.observation for step in steps]
    if not opening and finder.statements(seen[:1]) and not finder.statements(seen[-1:]):
        opening, *later = [*seen, ""]
        steps = tuple(
            Step(step.action, after, step.reasoning) for step, after in zip(steps, later, strict=True)
        )
        guesses.append("The first observation states the task, so each was taken to come before its action.")
    statements = finder.statements([as_text(opening)])
    if not (finder.given or statements):
        raise InputError(NO_TASK)
    return Reading(
        finder.given or statements[-1].task, as_text(opening), steps, "the opening", tuple(guesses)
    )


# The outcome


def flagged_label(entry: Any, path: str, min_score: float | None) -> Label:
    if path.lower() == "none":
        return Label()
    return read_label(path, _flagged(entry, path, "--outcome"), min_score)


def _label(entry: Any, body: Body, hints: Hints) -> Label:
    if hints.outcome:
        return flagged_label(entry, hints.outcome, hints.min_score)
    label = find_label(entry, hints.min_score)
    if label == Label() and body.kind == "steps" and "reward" in (last := keyed(body.value[-1])):
        label = read_label("the last step's reward", last["reward"], hints.min_score)
        return replace(label, guesses=(*label.guesses, "The last step's reward was taken for the outcome."))
    return label
