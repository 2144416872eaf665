"""Finding whose episode a log's entry is, and when it took place."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from jitmem.library.importing.formats.messages import CONTENT_KEYS, ROLE_KEYS, ROLES
from jitmem.library.importing.formats.spans import USER_ATTRIBUTES
from jitmem.library.importing.formats.values import as_text, first, keyed, unpacked
from jitmem.library.importing.hints import Hints
from jitmem.support.names import folded

_USERS = ("user_id", "userid", *USER_ATTRIBUTES, "end_user_id", "customer_id", "user_email", "user")
_TIMES = ("created_at", "timestamp", "start_time", "started_at", "create_time")
_VAGUE_TIMES = ("created", "start", "time", "datetime", "date", "last_update_time")
"""These may as well hold a duration or a step's number."""
_NESTED = (
    *("metadata", "meta", "info", "trace", "attributes", "time"),
    *("otel_span", "langfuse_observation", "gemini_row", "openhands_event", "pi_entry"),
)
_LISTS = ("messages", "conversations", "conversation", "steps", "turns", "observations", "events", "history")
_REPLIES = frozenset(("assistant", "bot", "gpt", "ai", "reply"))
_EARLIEST, _LATEST = 946_684_800, 4_102_444_800
"""The years 2000 and 2100. Between them, a number's size shows its unit."""
_MOST_CHARACTERS = 320

_SEVERAL_USERS = "An episode names several users. It is stored, and erased, under the first."
_NO_ZONE = "A time with no zone was taken for UTC."


@dataclass
class Origin:
    """An episode's user and time, where each was found, and what had to be guessed."""

    user: str | int | None = None
    created_at: float | None = None
    places: dict[str, str] = field(default_factory=dict)
    guesses: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Holder:
    """An object within an entry that may name its user or time. A tool's arguments are none."""

    prefix: str
    fields: Mapping[str, Any]

    def is_users_turn(self) -> bool:
        return ROLES.get(as_text(first(self.fields, ROLE_KEYS)).strip().lower()) == "user"

    def at(self, path: str) -> Any:
        """A dotted path may also be one key, as a span's attributes are."""
        if folded(path) in self.fields:
            return self.fields[folded(path)]
        value: Any = self.fields
        for key in path.split("."):
            value = unpacked(value)
            if isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", key):
                value = value[int(key)] if -len(value) <= int(key) < len(value) else None
            else:
                value = keyed(value).get(folded(key))
        return value


def _with_nested(prefix: str, value: Any) -> Iterator[_Holder]:
    if fields := keyed(unpacked(value)):
        yield _Holder(prefix, fields)
        for name in filter(fields.__contains__, _NESTED):
            yield from _with_nested(f"{prefix}{name}.", fields[name])


def _holders(entry: Any) -> list[_Holder]:
    """The entry itself comes before its rows."""
    holders = list(_with_nested("", entry))
    fields = {"messages": entry} if isinstance(entry, list) else keyed(entry)
    for name in _LISTS:
        rows = fields.get(name)
        for row in rows if isinstance(rows, list) else ():
            holders += _with_nested(f"{name}.*.", row)
    return holders


def _filled(
    holders: Sequence[_Holder], usual: Sequence[str], flagged: str | None
) -> Iterator[tuple[_Holder, str, Any]]:
    """Each field that is filled in, with its name and its value, the likeliest first."""
    if flagged and flagged.lower() == "none":
        return
    for holder in holders:
        names = [flagged] if flagged else filter(holder.fields.__contains__, usual)
        for name in names:
            if (value := holder.at(name)) not in (None, ""):
                yield holder, name, value


def _as_user(value: Any) -> str | int | None:
    if isinstance(value, dict):
        fields = keyed(value)
        return None if fields.keys() & set(CONTENT_KEYS) else _as_user(first(fields, ("id", "email")))
    if isinstance(value, float) and value.is_integer():  # As pandas writes a column of ids with gaps.
        return int(value)
    if isinstance(value, str) and len(value) <= _MOST_CHARACTERS:
        return re.sub(r"^(\d+)\.0$", r"\1", value.strip()) or None
    return value if isinstance(value, int) and not isinstance(value, bool) else None


def _find_user(origin: Origin, holders: Sequence[_Holder], flagged: str | None, task: str) -> None:
    # In a table of messages, the agent's rows may hold the agent's own id.
    users_turns_first = sorted(holders, key=_Holder.is_users_turn, reverse=True)
    users: dict[str, list[str | int]] = {}
    for holder, name, value in _filled(users_turns_first, _USERS, flagged):
        user = _as_user(value)
        if name == "user" and not flagged and isinstance(value, str):
            if holder.fields.keys() & _REPLIES or user == task:
                continue
            if len(value.split()) > 1:
                origin.guesses.append(
                    "The field user reads like a message. If it is a name, pass --user user."
                )
                continue
        if user is not None:
            origin.places.setdefault("user", holder.prefix + name)
            users.setdefault(name, []).append(user)
    if users:
        under_first_name = next(iter(users.values()))
        origin.user = under_first_name[0]
        if len(set(map(str, under_first_name))) > 1:
            origin.guesses.append(_SEVERAL_USERS)
    elif flagged and flagged.lower() != "none":
        origin.guesses.append(f"There is no user in {flagged}. Check --user.")


def _as_time(value: Any) -> datetime | None:
    """From ISO 8601, or from seconds since 1970 or their thousandths, millionths or billionths."""
    with suppress(TypeError, ValueError, OverflowError):
        for unit in (1, 1e3, 1e6, 1e9):
            if _EARLIEST <= float(value) / unit < _LATEST:
                return datetime.fromtimestamp(float(value) / unit, UTC)
    with suppress(ValueError):
        time = datetime.fromisoformat(as_text(value).strip().upper().replace(" UTC", "Z").replace("/", "-"))
        if 1970 < time.year < 2100:
            return time
    return None


def _find_time(origin: Origin, holders: Sequence[_Holder], flagged: str | None) -> None:
    unread = flagged if flagged and flagged.lower() != "none" else None
    for holder, name, value in _filled(holders, (*_TIMES, *_VAGUE_TIMES), flagged):
        if time := _as_time(value):
            origin.created_at = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
            origin.places["time"] = holder.prefix + name
            if time.tzinfo is None:
                origin.guesses.append(_NO_ZONE)
            return
        if name in _TIMES:
            unread = unread or name
    if unread:
        origin.guesses.append(
            f"No time could be read from {unread}. --time takes a field in ISO 8601 or Unix time."
        )


def find_origin(entry: Any, around: Any, hints: Hints, task: str) -> Origin:
    """`around` is what held this episode among others, and may name the user of them all."""
    holders = _holders(entry)
    if around is not entry:
        holders += _with_nested("", around)
    origin = Origin()
    _find_user(origin, holders, hints.user, task)
    _find_time(origin, holders, hints.time)
    origin.guesses = list(dict.fromkeys(origin.guesses))
    return origin
