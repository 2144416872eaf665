"""jitmem's own records: the lines of an export, and the rows of a run."""

from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from jitmem.errors import InputError
from jitmem.memory.bank import DEFAULT_NAMESPACE, WAITING, Record, checked_namespace
from jitmem.memory.storage.rows import LATEST_TIME
from jitmem.support.hashing import digest
from jitmem.types import SEALED, Verdict

EXPORT_FORMAT = 2
_MARK = "jitmem_export"
_RECORD = TypeAdapter(Record)
_OF_A_RUN = {"task_id", "benchmark", "variant", "stop_reason", "payload", "steps", "verdict"}


def exported(record: Record) -> dict[str, Any]:
    trajectory, task = record.trajectory, record.trajectory.task
    return {
        _MARK: EXPORT_FORMAT,
        "id": record.id,
        "namespace": record.namespace,
        "task": task.description,
        "success": record.success,
        "metadata": record.metadata,
        "opening": trajectory.opening,
        "steps": [asdict(step) for step in trajectory.steps],
        "benchmark": task.benchmark,
        "variant": task.variant,
        "task_id": task.id,
        "kind": task.kind,
        "verdict": asdict(record.verdict),
        "lessons": record.lessons,
        "provenance": record.provenance,
        "created_at": record.created_at,
        "expires_at": record.expires_at,
        "recall": record.recall,
        "hidden_tags": record.hidden_tags,
    }


def is_export(value: Any) -> bool:
    return isinstance(value, dict) and _MARK in value


def is_run_row(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= _OF_A_RUN


def _validated(row: dict[str, Any], **rest: Any) -> Record:
    if row.get("variant") == SEALED:
        raise InputError("This test episode shows its answers. Import a run on the training split instead.")
    task = {name: row.get(name) for name in ("benchmark", "variant", "kind")}
    task |= {"id": row.get("task_id"), "description": row.get("task")}
    trajectory = {"task": task, "opening": row.get("opening"), "steps": row.get("steps")}
    try:
        return _RECORD.validate_python({"trajectory": trajectory, **rest})
    except ValidationError as error:
        raise InputError(
            f"Its {error.errors()[0]['loc'][-1]} is not as jitmem wrote it. Restore it."
        ) from None


def from_export(row: dict[str, Any], success: bool | None, namespace: str | None) -> Record:
    if row[_MARK] not in range(1, EXPORT_FORMAT + 1):
        raise InputError(
            f"This jitmem reads exports up to format {EXPORT_FORMAT}. Upgrade jitmem to import it."
        )
    names = ("verdict", "provenance", "lessons", "metadata", "namespace", "id")
    newer = {
        name: row[name] for name in ("created_at", "expires_at", "recall", "hidden_tags") if row.get(name)
    }
    record = _validated(row, **{name: row.get(name) for name in names}, **newer)
    if not all(0 <= time <= LATEST_TIME for time in (record.created_at or 0, record.expires_at or 0)):
        raise InputError("Its times are not as jitmem wrote them, in seconds since 1970. Restore it.")
    if success != record.success:  # Someone has corrected the label by hand.
        record = replace(record, verdict=WAITING if success is None else Verdict(success, "user"))
    if namespace in (None, checked_namespace(record.namespace)):
        return record
    return replace(record, namespace=namespace or DEFAULT_NAMESPACE, id=digest(namespace, record.id))


def from_run(row: dict[str, Any], success: bool | None) -> Record:
    return _validated(row, verdict=WAITING if success is None else Verdict(success, "verifier"))
