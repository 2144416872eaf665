"""Saying what is wrong with a piece of JSON, and which part of the file was not read."""

import json

from jitmem.library.importing.files.log_file import Place
from jitmem.library.importing.formats.values import TOO_DEEP, TOO_LARGE
from jitmem.support.json_stream import TooLarge


def not_json(cause: str, place: Place | None = None) -> str:
    where = f" at {place}" if place else ""
    return f"It is not valid JSON, or is cut off ({cause}{where})."


def json_problem(error: ValueError | RecursionError, place: Place | None = None) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, TooLarge):
        return TOO_LARGE
    if isinstance(error, json.JSONDecodeError):
        return not_json(error.msg.removesuffix(" at"), place)
    return not_json("a number is too long")


def unread(start: Place, end: Place | None) -> str:
    """`end` is where reading went on, or None if it did not."""
    if end is None:
        return f"The rest of the file, from {start}, was not read."
    return f"The text from {start}, to {end}, was not read."
