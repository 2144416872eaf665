"""Checking what a caller hands to `Memory`, before anything is stored or paid for."""

from datetime import timedelta
from numbers import Integral, Real
from typing import Any

from jitmem.errors import InputError
from jitmem.library.importing.formats.values import plain
from jitmem.support.files import storable
from jitmem.types import Payload

Duration = float | timedelta
"""A number is seconds."""

_DAY, _CENTURY = 86_400, 3_155_760_000
_MOST_K, _MOST_CONDITIONS, _LONGEST_ID = 1000, 32, 200


def _is_number(value: Any) -> bool:
    """And a finite one."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and bool(abs(value) < 1e300)


def task(given: object) -> str:
    if not isinstance(given, str) or not given.strip():
        raise InputError("The task must be text that says what the agent is to do.")
    return str(plain(given))


def deadline(seconds: Any) -> float | None:
    if seconds is not None and not (_is_number(seconds) and 0 < seconds <= _DAY):
        raise InputError(f"deadline is a number of seconds, above 0 and up to {_DAY}.")
    return None if seconds is None else float(seconds)


def duration(name: str, given: Any) -> float | None:
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if seconds is not None and not (_is_number(seconds) and 0 < seconds <= _CENTURY):
        raise InputError(f"{name} is a timedelta or a number of seconds, above 0 and up to 100 years.")
    return None if seconds is None else float(seconds)


def holdout(share: Any) -> float:
    if not (_is_number(share) and 0 <= share <= 1):
        raise InputError("holdout is the share of recalls that get no memory, from 0 to 1, such as 0.1.")
    return float(share)


def seed(given: Any) -> int:
    if isinstance(given, bool) or not isinstance(given, Integral):
        raise InputError("seed is a whole number.")
    return int(given)


def k(given: Any) -> int | None:
    if given is not None and not (
        _is_number(given) and isinstance(given, Integral) and 0 <= int(given) <= _MOST_K
    ):
        raise InputError(f"k is a whole number from 0 to {_MOST_K}.")
    return None if given is None else int(given)


def min_score(score: Any) -> float | None:
    if score is not None and not _is_number(score):
        raise InputError("min_score is a number, such as 0.3: how close a stored task must be to this one.")
    return None if score is None else float(score)


def score(given: Any) -> float | None:
    if given is not None and not (_is_number(given) and 0 <= given <= 1):
        raise InputError("score is a number from 0 to 1. Divide it by the best score that there can be.")
    return None if given is None else float(given)


def success(given: Any) -> bool | None:
    given = plain(given)
    if given not in (True, False, None):
        raise InputError("success must be True, False, or None if it is not known yet.")
    return None if given is None else bool(given)


def where(given: Any) -> dict[str, Any]:
    wanted = {} if given is None else plain(given)
    if not isinstance(wanted, dict) or len(wanted) > _MOST_CONDITIONS:
        raise InputError(f'where is a dict of up to {_MOST_CONDITIONS} values, such as {{"user": "ada"}}.')
    return wanted


def _is_id(value: object) -> bool:
    return (
        isinstance(value, str) and bool(value.strip()) and value.isprintable() and len(value) <= _LONGEST_ID
    )


def new_id(given: Any) -> str | None:
    if given is not None and not _is_id(given):
        raise InputError(f'id is text of 1 to {_LONGEST_ID} printable characters, such as "ticket-7".')
    return None if given is None else str(given)


def record_id(given: object) -> str:
    if not isinstance(given, str):
        raise InputError("Pass a record's id, such as one of payload.sources.")
    return storable(given)


def recall(given: object) -> str | None:
    recall_id = given.id if isinstance(given, Payload) else given
    if recall_id is not None and not _is_id(recall_id):
        raise InputError("recall is what Memory.recall returned, or the id of that.")
    return None if recall_id is None else str(recall_id)
