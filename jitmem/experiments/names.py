"""Names for the folders of runs, made from the values of settings."""

import re

from jitmem.support.hashing import digest
from jitmem.support.user_code import names_code


def as_name(text: str, longest: int = 64) -> str:
    return re.sub(r"[^a-z0-9._+=-]+", "-", text.lower()).strip("-.")[-longest:] or "default"


def name_of_value(value: str) -> str:
    """Of a benchmark or a method. The user's code gets a hash too, since two files may define one NAME."""
    if names_code(value):
        return f"{as_name(value.rpartition(':')[2], 40)}-{digest(value)[:6]}"
    return as_name(value)
