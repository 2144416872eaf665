"""Erasing all the records of a user, or else saying which may be left."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from itertools import chain
from typing import Any

from jitmem.errors import BankUnavailable, ErasureIncomplete, InputError
from jitmem.library.hidden_tags import as_typed, key_tag, members, rough_tags
from jitmem.library.redaction import Redactor
from jitmem.memory.bank import Bank
from jitmem.memory.damage import DamagedRecord
from jitmem.memory.records import Record, tag
from jitmem.support.names import folded, nearest
from jitmem.support.terminal import log, printable

_PLACEHOLDER = re.compile(r"[\[<{][\w -]{1,40}[\]>}]|\*\*\*|xxxx|redacted", re.IGNORECASE)
"""What redaction functions usually leave in a value's place."""
_SHOWN_IDS = 20


class Match(Enum):
    """How a record stands to one piece of metadata. Where there is doubt, the value says why."""

    YES = "yes"
    NO = "no"
    NO_KEY = "no key"
    REDACTED = "were redacted before jitmem kept a hash of the value"
    NEAR = "have the value in other letter case, with spaces, or inside a list or an object"


class Wanted:
    """One piece of metadata to look for. A flag has no types, and logs mix them, so 7 and "7" are one."""

    def __init__(self, key: str, value: Any, redactor: Redactor) -> None:
        self.key, self._text = key, as_typed(value)
        self._tags = {tag(key, value), tag(key, self._text)}
        with suppress(ValueError, RecursionError):
            if as_typed(parsed := json.loads(self._text)) == self._text:
                self._tags.add(tag(key, parsed))
        self._rough_tags, self._key_tag = rough_tags(key, value), key_tag(key)
        self._redacted = redactor.text(self._text)

    def is_in(self, record: Record) -> bool:
        if not self._tags.isdisjoint(record.hidden_tags):
            return True
        if self.key not in record.metadata:
            return False
        value = record.metadata[self.key]
        return self._text in (as_typed(value), json.dumps(value))

    def match(self, record: Record) -> Match:
        if self.is_in(record):
            return Match.YES
        alike = [value for key, value in record.metadata.items() if folded(key) == folded(self.key)]
        if self._rough_tags and self._rough_tags <= rough_tags(self.key, alike).union(record.hidden_tags):
            return Match.NEAR
        if self._key_tag in record.hidden_tags:
            return Match.NO
        if any(map(self._may_hide_it, members(alike))):
            return Match.REDACTED
        return Match.NO if self.key in record.metadata else Match.NO_KEY

    def _may_hide_it(self, value: Any) -> bool:
        return isinstance(value, str) and (value == self._redacted or bool(_PLACEHOLDER.search(value)))


class Selection:
    """The records to erase, by namespace, since an id names a record only within one."""

    def __init__(self) -> None:
        self._ids: dict[str | None, list[str]] = defaultdict(list)

    def add(self, record_id: str, namespace: str | None) -> None:
        self._ids[namespace].append(record_id)

    def erase_from(self, bank: Bank) -> int:
        return sum(bank.delete(ids, namespace) for namespace, ids in self._ids.items())


class _Search:
    """What one pass over a bank finds of the records with some metadata."""

    def __init__(self, wanted: Sequence[Wanted]) -> None:
        self._wanted = wanted
        self.selection = Selection()
        self.doubtful: dict[str, list[str]] = defaultdict(list)
        """The ids of the records that may match, under the reason for the doubt."""
        self.lacking = 0
        """How many records lack a key, and match on any others."""
        self._seen_keys: set[str] = set()
        self._is_empty = True

    def look_at(self, record: Record) -> None:
        matches = {wanted.key: wanted.match(record) for wanted in self._wanted}
        self._is_empty = False
        self._seen_keys.update(record.metadata, (key for key in matches if matches[key] != Match.NO_KEY))
        doubts = [match for match in matches.values() if match != Match.YES]
        if Match.NO in doubts:
            return
        if Match.NO_KEY in doubts:
            self.lacking += 1
        elif doubts:
            self.doubtful[doubts[0].value].append(record.id)
        else:
            self.selection.add(record.id, record.namespace)

    def note_damage(self, damage: DamagedRecord) -> None:
        self.doubtful["are too damaged to tell whether they match"].append(damage.name)

    def problems(self) -> list[str]:
        problems = []
        for reason, ids in self.doubtful.items():
            more = f", and {len(ids) - _SHOWN_IDS} more" if len(ids) > _SHOWN_IDS else ""
            problems.append(f"These {reason}, and are kept: {', '.join(ids[:_SHOWN_IDS])}{more}.")
        if problems:
            problems.append("Look at them, and delete by id those that should go.")
        for wanted in self._wanted:
            if not self._is_empty and wanted.key not in self._seen_keys:
                closest = nearest(wanted.key, self._seen_keys)
                advice = f"Did you mean {closest}?" if closest else "Importing a log again adds its users."
                problems.append(f"No record has the key {wanted.key}. {advice}")
        return problems


def erase(bank: Bank, where: Mapping[str, Any], namespace: str | None, redactor: Redactor) -> int:
    """Erase the records that have this metadata, or had it before redaction. Returns how many there were.

    Raises ErasureIncomplete, after erasing those, if some others might have it too.
    """
    if not where or any(value in (None, "") for value in where.values()):
        raise InputError('Say whose records to erase, with a key and a value, such as "user" and "ada".')
    search = _Search([Wanted(key, value, redactor) for key, value in where.items()])
    unread = []
    try:
        for record in bank.records(namespace, expired=True, on_damage=search.note_damage):
            search.look_at(record)
        bank.check_pages()
    except BankUnavailable:
        raise
    except InputError as error:
        unread.append(f"Part of the bank cannot be read. {error}")
    erased = search.selection.erase_from(bank)
    if search.lacking:
        log.warning("Records with no %s at all, which are kept: %d.", " or no ".join(where), search.lacking)
    if problems := search.problems() + unread:
        kept = tuple(chain.from_iterable(search.doubtful.values()))
        message = " ".join(["Some of the records to erase may be left.", *problems])
        raise ErasureIncomplete(printable(message), erased, kept)
    return erased
