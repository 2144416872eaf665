"""Which tasks a run plays, and in what order."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

from jitmem.config.settings import EnvSettings
from jitmem.errors import InputError
from jitmem.support.hashing import digest
from jitmem.support.names import nearest
from jitmem.types import Task


def shuffled(tasks: Sequence[Task], *seed: object) -> list[Task]:
    """By hash, so that the order is the same in every version of Python and NumPy."""
    return sorted(tasks, key=lambda task: digest(*seed, task.id))


def chosen_tasks(tasks: Sequence[Task], env: EnvSettings) -> list[Task]:
    """Those of a split that the settings pick: by id and kind, and then a sample of what is left."""
    if env.ids:
        ids = _known("env.ids", env.ids, {task.id for task in tasks}, env.split)
        tasks = [task for task in tasks if task.id in ids]
    if env.kinds:
        kinds = _known("env.kinds", env.kinds, {task.kind for task in tasks}, env.split)
        tasks = [task for task in tasks if task.kind in kinds]
    return select(tasks, env.limit, env.per_kind)


def _known(setting: str, wanted: Sequence[str], known: set[str], split: str | None) -> set[str]:
    """The benchmark's own spellings. Letter case counts only where it tells two of them apart."""
    folded = {name.casefold(): name for name in sorted(known)}
    for name in wanted:
        if name not in known and name.casefold() not in folded:
            close = nearest(name, known - {""})
            fix = f"Did you mean {close}?" if close else "Its tasks have none."
            raise InputError(f"{setting}: no chosen task of the split {split} has {name!r}. {fix}")
    return {name if name in known else folded[name.casefold()] for name in wanted}


def select(tasks: Sequence[Task], limit: int | None, per_kind: int | None) -> list[Task]:
    """The same sample for every seed and method, taking from each kind of task in turn."""
    if len({task.key for task in tasks}) < len(tasks) or not tasks:
        raise InputError("The benchmark must list at least one task for this split, and each id only once.")
    taken: Counter[str] = Counter()
    ranked = []
    for task in shuffled(tasks, "sample"):
        taken[task.kind] += 1
        if per_kind is None or taken[task.kind] <= per_kind:
            ranked.append((taken[task.kind], task))
    chosen = {task for _, task in sorted(ranked, key=itemgetter(0))[:limit]}
    return [task for task in tasks if task in chosen]
