"""What a reader must know before trusting a comparison, and what rules one out."""

from collections.abc import Iterator, Mapping
from typing import Any

from jitmem.analysis.stored import POOL, StoredRun
from jitmem.config import Config, ModelSettings, flatten
from jitmem.config.marks import DecidesPlay, SelectsTasks, marked
from jitmem.errors import InputError
from jitmem.models.retired import is_retired, retirement_day
from jitmem.runs.replies import SETTINGS_DO_NOT_FIT, describe_refusals, share_warnings

_PLAYING = (
    *(f"{group}." for group in marked(Config, DecidesPlay)),
    "prompts.executor",
    "prompts.transcript",
    "prompts.chat",
    "environment",
    "weights.executor",
    "passed.executor",
    "passed.benchmark",
    "passed.agent",
    "held_values.agent",
    "held_values.file of agent.",
    "held_values.file of env.",
)
"""How the names start of the settings and hashes that decide an episode, apart from its memory."""


_DEFAULTS = flatten(Config().model_dump(mode="json"))


def check_pairable(run: StoredRun, baseline: StoredRun) -> None:
    hashes = [run.data_hash, baseline.data_hash]
    if run.complete and baseline.complete:
        # Where a simulated customer words the task, the words differ from run to run.
        same_data = hashes[0] == hashes[1] and "user.model" in run.settings
        ours, theirs = (stored.tasks.keys() | stored.spoiled_tasks for stored in (run, baseline))
        same = ours == theirs if same_data else run.tasks == baseline.tasks
        shared = sum(key in baseline.tasks and baseline.tasks[key] == text for key, text in run.tasks.items())
        detail = f" ({len(baseline.tasks)} and {len(run.tasks)}, with {shared} in common)"
    else:
        same, detail = None in hashes or hashes[0] == hashes[1], ""
    if not same:
        raise InputError(
            f"{baseline.folder} and {run.folder} played different tasks{detail}, so they cannot be paired. "
            "Give both the same env settings, or compare them one at a time."
        )


def _facts(run: StoredRun) -> dict[str, Any]:
    return {**run.settings, **flatten(run.manifest.get("hashes", {}))}


def differences(run: StoredRun, baseline: StoredRun) -> dict[str, tuple[Any, Any]]:
    """Each setting or hash, as (the baseline's, the run's). A role that only one uses counts by its model."""
    theirs, ours = _facts(baseline), _facts(run)
    if not (theirs and ours):
        return {}

    def counts(key: str) -> bool:
        if (key in ours) != (key in theirs) and ours.get(key, theirs.get(key)) == _DEFAULTS.get(key):
            return False  # One run is older than this setting, and so had its default.
        role = key.partition(".")[0]
        if role == "held_values" and None in (ours.get(key), theirs.get(key)):
            return False  # A log or a counter has no hash.
        one_sided = (f"{role}.model" in ours) != (f"{role}.model" in theirs) or role in ("weights", "prompts")
        return not one_sided or key.endswith(".model") or (key in ours and key in theirs)

    keys = sorted(key for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key))
    selecting = marked(Config, SelectsTasks)
    return {key: (theirs.get(key), ours.get(key)) for key in keys if counts(key) and key not in selecting}


def pairing_flags(run: StoredRun, baseline: StoredRun, baseline_name: str) -> Iterator[str]:
    """Where the baseline pools several runs, `baseline` is the first, and `baseline_name` is that of all."""
    if not run.manifest:
        yield "INCOMPLETE: it has not started. Run its command again."
    elif run.nothing_fitted:
        yield f"INCOMPLETE: {SETTINGS_DO_NOT_FIT}"
    elif not run.complete:
        planned = f" of {run.summary['planned']}" if run.summary.get("planned") else ""
        yield (
            f"INCOMPLETE: {len(run.rows)}{planned} episodes are scored. Its figures cover only those, "
            "and it is not paired. Run its command again."
        )
    changed = differences(run, baseline)
    if unlike := [key for key in changed if key.startswith(_PLAYING) or key == "data"]:
        yield f"Not like for like: more than its memory differs from {baseline_name}: {', '.join(unlike)}."
    for role in ("executor", "user"):
        ours, theirs = run.served_by.get(role), baseline.served_by.get(role)
        if ours and theirs and ours != theirs and f"{role}.model" not in changed:
            yield f"Not like for like: its {role}'s replies named {ours}, and the baseline's {theirs}."
    executor = ModelSettings.model_construct(model=run.settings.get("executor.model"))
    if run.cell.get("published") and is_retired(executor):
        yield (
            f"{executor.model} was retired on {retirement_day(executor)}. If this run is newer, another "
            "model may have answered, and the published figure does not apply."
        )
    if run.complete and baseline.complete and run.seeds != baseline.seeds:
        yield f"Its seeds differ from those of {baseline_name}, so it is paired by task alone."
    if run.complete and run.seeds_matter and len(run.seeds) == 1:
        yield "With one seed, its intervals leave out the variation between task orders. Add seeds."


def own_flags(run: StoredRun) -> Iterator[str]:
    curator = run.summary.get("curator") or {"trained_with": {}}
    for key, trained in curator["trained_with"].items():
        if trained != (tested := curator["tested_with"].get(key)):
            yield f"The curator was trained with {key}={trained}, and tested with {tested}."
    yield from run.summary.get("warnings", ())
    if "replies" not in run.summary:
        yield from share_warnings(run.replies)
    yield from describe_refusals(run.replies)
    yield from run.summary.get("notes", run.manifest.get("notes", ()))


def unknown_costs(row: Mapping[str, Any]) -> Iterator[str]:
    per_task = row["per_task"]
    unknown = [role for role, used in per_task.items() if used["dollars"] is None]
    if POOL in unknown and per_task[POOL]["calls"] is None:
        unknown.remove(POOL)
        yield "What its starting bank cost is unknown, since no collection's summary.json lay beside it."
    if row["agent"] and "executor" in unknown and per_task["executor"]["input_tokens"] is None:
        unknown.remove("executor")
        yield "What its agent cost is unknown, since the agent did not return its usage for every episode."
    if unknown and any(used["dollars"] for used in per_task.values()):
        yield (
            f"Dollars are unknown for: {', '.join(unknown)}. Set the prices (0 for your own hardware), and "
            "run the same command again, which repeats no call."
        )
