"""What a bank holds: records, each in a namespace, and found again by its metadata."""

import hashlib
import json
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from jitmem.errors import InputError
from jitmem.types import MemoryRecord, Trajectory, Verdict

DEFAULT_NAMESPACE = "default"
USER_KEY = "user"
"""The metadata under which an import keeps whose episode it is."""
WAITING = Verdict(False, "none", "It has no verdict yet.")
_NO_VERDICT = "no_verdict"
"""In a waiting record's provenance: why the judge that was asked gave none."""


def checked_namespace(name: object) -> str:
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 200):
        raise InputError("A namespace is 1 to 200 printable characters. Choose another.")
    return name


def _comparable(value: Any) -> Any:
    """Values that are equal in Python, such as 1, 1.0 and True, then have the same JSON."""
    if isinstance(value, dict):
        return {key: _comparable(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_comparable, value))
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return value


def tag(key: str, value: Any) -> str:
    """A hash that stands for one piece of metadata."""
    text = json.dumps([key, _comparable(value)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def tags_of(metadata: Mapping[str, Any]) -> set[str]:
    return {tag(key, value) for key, value in metadata.items()}


@dataclass(frozen=True)
class Record:
    """A trajectory with its label, as a bank holds it. Times are POSIX seconds."""

    trajectory: Trajectory
    verdict: Verdict
    provenance: Mapping[str, Any] = field(default_factory=dict)
    lessons: tuple[str, ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    namespace: str = DEFAULT_NAMESPACE
    id: str = ""
    created_at: float | None = None
    """A run's records have none, so that its results do not depend on the clock."""
    expires_at: float | None = None
    recall: str | None = None
    """The id of the recall that this episode followed."""
    hidden_tags: tuple[str, ...] = ()
    """The tags of the metadata that redaction has changed, as it was before."""

    @property
    def success(self) -> bool | None:
        return None if self.verdict == WAITING else self.verdict.success

    @property
    def why_no_verdict(self) -> str | None:
        """Set if a judge was asked, and refused or could not be understood."""
        return self.provenance.get(_NO_VERDICT)

    @property
    def tags(self) -> set[str]:
        return tags_of(self.metadata) | set(self.hidden_tags)

    def has_tags(self, wanted: Set[str]) -> bool:
        """Whether it has the metadata behind all of these, or had it before redaction."""
        return not wanted or wanted <= self.tags

    def has_expired(self, now: float) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def public(self) -> MemoryRecord:
        """As the user's own code sees it."""
        return MemoryRecord(
            id=self.id,
            task=self.trajectory.task.description or "",
            opening=self.trajectory.opening,
            steps=self.trajectory.steps,
            success=self.success,
            reason=self.why_no_verdict or self.verdict.reason,
            metadata=self.metadata,
            namespace=self.namespace,
            score=self.verdict.score,
            created_at=None if self.created_at is None else datetime.fromtimestamp(self.created_at, UTC),
        )

    def completed_by(self, other: "Record") -> "Record":
        """With the user, the time and the hidden tags that only `other` has, if it is otherwise the same."""
        metadata = dict(self.metadata)
        if USER_KEY in other.metadata:
            metadata.setdefault(USER_KEY, other.metadata[USER_KEY])
        if (self.trajectory, metadata) != (other.trajectory, other.metadata):
            return self
        if not set(self.hidden_tags) <= set(other.hidden_tags):
            return self
        created_at = other.created_at if self.created_at is None else self.created_at
        return replace(self, metadata=metadata, created_at=created_at, hidden_tags=other.hidden_tags)

    def judged(self, verdict: Verdict) -> "Record":
        """With this verdict. One that could not be read leaves the record waiting, and is noted."""
        provenance = {key: value for key, value in self.provenance.items() if key != _NO_VERDICT}
        if verdict.parsed:
            return replace(self, verdict=verdict, provenance=provenance)
        return replace(self, provenance=provenance | {_NO_VERDICT: verdict.reason})
