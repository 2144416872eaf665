"""What a batch changed in a rival's state, as JSON that is about as large as the change.

A state is a dataclass of numbers, lists and dicts, which hold frozen entries. A method changes an entry by
putting another in its place. So a copy can share the entries, and one that is the same object is unchanged.

A patch is one of these:

    {"value": ...}                             a new value, whole
    {"fields": {name: patch}}                  a dataclass, of which these fields changed
    {"items": [...]}                           a list, made of new values and of these:
        {"keep": [start, stop]}                    a stretch of the old list
        {"at": place, "patch": patch}              an entry of the old list that changed
    {"keys": patch, "values": {key: patch}}    a dict: the list of its keys, and the values that changed
"""

from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import compress, count
from operator import is_not
from typing import Any, TypeVar, cast

from pydantic_core import to_jsonable_python

Patch = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Identified:
    """An entry of a list that is known by its id, so that a change to it need not store all of it again."""

    id: str


def working_copy(state: T) -> T:
    """A copy whose own lists and dicts may be changed. Their entries are shared."""
    if isinstance(state, list | dict):
        return cast(T, state.copy())
    if is_dataclass(state) and not isinstance(state, type):
        parts = {field.name: working_copy(getattr(state, field.name)) for field in fields(state)}
        return replace(state, **parts)
    return state


def patch_between(old: Any, new: Any) -> Patch:
    if type(old) is type(new):
        if isinstance(new, list):
            return {"items": _items(old, new)}
        if isinstance(new, dict):
            changed = compress(new, map(is_not, map(old.get, new), new.values()))
            values = {key: patch_between(old.get(key), new[key]) for key in changed}
            return {"keys": patch_between(list(old), list(new)), "values": values}
        if is_dataclass(new):
            pairs = {
                field.name: (getattr(old, field.name), getattr(new, field.name)) for field in fields(new)
            }
            return {"fields": {name: patch_between(*pair) for name, pair in pairs.items() if is_not(*pair)}}
    return {"value": to_jsonable_python(new)}


def _identity(entry: object) -> str | int:
    return entry.id if isinstance(entry, Identified) else id(entry)


def _items(old: list[Any], new: list[Any]) -> list[Patch]:
    # Most lists only grow at their end, so the start that both share is found without a loop in Python.
    shared = next(compress(count(), map(is_not, old, new)), min(len(old), len(new)))
    items: list[Patch] = [{"keep": [0, shared]}]
    places = {_identity(entry): place for place, entry in enumerate(old[shared:], shared)}
    for entry in new[shared:]:
        place = places.get(_identity(entry))
        if place is None:
            items.append({"value": to_jsonable_python(entry)})
        elif old[place] is not entry:
            items.append({"at": place, "patch": patch_between(old[place], entry)})
        elif "keep" in items[-1] and items[-1]["keep"][1] == place:
            items[-1]["keep"][1] += 1
        else:
            items.append({"keep": [place, place + 1]})
    return items


def patched(old: Any, patch: Patch) -> Any:
    """The new value as JSON, from the old one as JSON."""
    if "value" in patch:
        return patch["value"]
    if "fields" in patch:
        return old | {name: patched(old.get(name), part) for name, part in patch["fields"].items()}
    if "keys" in patch:
        values = old | {key: patched(old.get(key), part) for key, part in patch["values"].items()}
        return {key: values[key] for key in patched(list(old), patch["keys"])}
    entries = []
    for item in patch["items"]:
        if "keep" in item:
            entries += old[slice(*item["keep"])]
        elif "at" in item:
            entries.append(patched(old[item["at"]], item["patch"]))
        else:
            entries.append(item["value"])
    return entries
