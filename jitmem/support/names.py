"""Looking names up, with a useful message when one is wrong."""

import difflib
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from jitmem.errors import InputError
from jitmem.support.user_code import load_code, names_code


@lru_cache(maxsize=4096)
def folded(key: str) -> str:
    """isSuccess, "Is Success" and IS_SUCCESS are all is_success."""
    return re.sub(r"[\s_-]+", "_", re.sub("(?<=[a-z])(?=[A-Z])", "_", key.strip())).lower()


def nearest(name: str, known: Iterable[str]) -> str | None:
    matches = difflib.get_close_matches(name.lower(), sorted(known), n=1, cutoff=0.0)
    return matches[0] if matches else None


def load_plugin(setting: str, name: str, built_in: Mapping[str, str], group: str) -> Any:
    """Import what `name` stands for: one of our own targets, an entry point, or the user's code."""
    if names_code(name):
        return load_code(setting, name)
    known = {point.name: point for point in entry_points(group=group)} if name not in built_in else {}
    known |= {key: EntryPoint(key, target, group) for key, target in built_in.items()}
    if name not in known:
        choices = ", ".join(sorted(known))
        raise InputError(
            f"{setting}={name} is unknown. Choose from: {choices}. Or name your own, as FILE.py:NAME."
        )
    return known[name].load()
