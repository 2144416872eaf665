"""Runs whose curators differ only in their training seed, taken together as one row."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jitmem.analysis.compare.flags import check_pairable, differences
from jitmem.analysis.statistics import Scores
from jitmem.analysis.stored import Group, StoredRun, TaskKey
from jitmem.errors import InputError

NamedRuns = Mapping[str, Sequence[str | os.PathLike[str]]]
"""For each pooled row's name, the names or folders of its runs."""

_SEED_SUFFIX = re.compile(r"(?:[-_.@/]+s)?(?:[-_.@/]*seed)?[-_.@/=]*\d*$")
"""What is left of the seed in the common start of names such as trained-seed0 and trained-seed1."""
_OF_THE_CURATOR = {"curator.model", "weights.curator", "passed.curator"}
_OF_THE_WRITER = {"writer.model", "weights.writer", "passed.writer"}


@dataclass(frozen=True)
class PooledRuns:
    """Evaluations of one recipe's curators, one for each training seed. It reads like a single run."""

    name: str
    runs: Sequence[StoredRun]

    @property
    def complete(self) -> bool:
        return all(run.complete for run in self.runs)

    @property
    def seeds(self) -> list[int]:
        return self.runs[0].seeds

    @property
    def seeds_matter(self) -> bool:
        return any(run.seeds_matter for run in self.runs)

    @cached_property
    def tasks(self) -> list[TaskKey]:
        """The tasks that were spoiled in none of the runs."""
        return [task for task in self.runs[0].tasks if all(task in run.tasks for run in self.runs)]

    def scores(self, name: str, tasks: Sequence[TaskKey] | None = None) -> Scores:
        """Seeds by tasks, averaged over the curators."""
        return np.asarray(self._all_scores(name, tasks).mean(0))

    def by_curator(self, name: str, tasks: Sequence[TaskKey] | None = None) -> Scores:
        """Curators by tasks, averaged over the seeds."""
        return np.asarray(self._all_scores(name, tasks).mean(1))

    def _all_scores(self, name: str, tasks: Sequence[TaskKey] | None) -> Scores:
        return np.array([run.scores(name, self.tasks if tasks is None else tasks) for run in self.runs])


Compared = StoredRun | PooledRuns
"""What stands behind one row of a comparison."""


def runs_of(compared: Compared) -> Sequence[StoredRun]:
    return compared.runs if isinstance(compared, PooledRuns) else [compared]


def training_seed(run: StoredRun) -> int | None:
    seed: int | None = (run.training or run.cell.get("training") or {}).get("seed")
    return seed


def check_names(groups: Sequence[Group], named: NamedRuns) -> None:
    runs = [run for group in groups for run in group.runs]
    for name, wanted in named.items():
        if isinstance(wanted, str) or len(set(wanted)) < 2:
            raise InputError(f"The row {name} needs a list of two runs or more to pool.")
        for given in wanted:
            if not any(run.is_called(given) for run in runs):
                names = ", ".join(dict.fromkeys(run.name for run in runs))
                raise InputError(
                    f"{given} is not among these runs, so it cannot be pooled. Choose from: {names}."
                )
        if not any(sum(any(map(run.is_called, wanted)) for run in group.runs) > 1 for group in groups):
            raise InputError(
                f"The runs of {name} lie in different groups. Name their own folders to compare."
            )


def pooled(group: Group, named: NamedRuns, *, automatic: bool) -> list[Compared]:
    """The group's runs in order, with each pooled row in the place of its first run."""
    sets = [
        PooledRuns(name, [run for run in group.runs if any(map(run.is_called, wanted))])
        for name, wanted in named.items()
    ]
    if automatic:
        sets += _found_among([run for run in group.runs if not any(run in each.runs for each in sets)])
    row_of: dict[StoredRun, PooledRuns] = {}
    for each in sets:
        if len(each.runs) < 2:
            continue
        _check(each)
        if twice := [run.name for run in each.runs if run in row_of]:
            raise InputError(f"{twice[0]} is in two pooled rows. Name it in one only.")
        row_of |= dict.fromkeys(each.runs, each)
    compared: list[Compared] = []
    for run in group.runs:
        if (row := row_of.get(run, run)) not in compared:
            compared.append(row)
    names = [row.name for row in compared]
    if taken := [each.name for each in row_of.values() if names.count(each.name) > 1]:
        raise InputError(f"Two rows would be called {taken[0]}. Name the pooled one with --pool-runs.")
    return compared


def _found_among(runs: Sequence[StoredRun]) -> Iterator[PooledRuns]:
    """The cells of a grid's variant, and the other runs whose curators say that they share a recipe."""
    variants: dict[str, list[StoredRun]] = {}
    alike: list[list[StoredRun]] = []
    for run in runs:
        if run.variant:
            variants.setdefault(run.variant, []).append(run)
        elif run.training:
            for members in alike:
                if _same_training(run, members[0]) and not _other_differences(run, members[0]):
                    members.append(run)
                    break
            else:
                alike.append([run])
    for name, members in variants.items():
        yield PooledRuns(name, members)
    alike = [members for members in alike if len(members) > 1]
    stems = list(map(_common_name, alike))
    taken = Counter([*stems, *variants, *(run.name for run in runs)])
    for stem, members in zip(stems, alike, strict=True):
        yield PooledRuns(
            stem if stem and taken[stem] == 1 else "+".join(run.name for run in members), members
        )


def _common_name(runs: Sequence[StoredRun]) -> str:
    start = os.path.commonprefix([run.name for run in runs])  # noqa: RUF071
    return _SEED_SUFFIX.sub("", start)


def _same_training(run: StoredRun, other: StoredRun) -> bool:
    return all(run.training.get(key) == other.training.get(key) for key in ("recipe", "checkpoint"))


def _other_differences(run: StoredRun, other: StoredRun) -> list[str]:
    """The settings and hashes that differ, apart from which curator it is."""
    allowed = set(_OF_THE_CURATOR)
    if all(each.settings.get("writer.model") == each.settings.get("curator.model") for each in (run, other)):
        allowed |= _OF_THE_WRITER
    return [key for key in differences(run, other) if key not in allowed]


def _check(pool: PooledRuns) -> None:
    started = [run for run in pool.runs if run.manifest]
    for index, run in enumerate(started):
        for earlier in started[:index]:
            check_pairable(run, earlier)
            cannot = f"{earlier.name} and {run.name} cannot be pooled"
            if keys := _other_differences(run, earlier):
                raise InputError(
                    f"{cannot}: more than their curator differs ({', '.join(keys)}). "
                    "Evaluate both with the same settings, or compare them as two rows."
                )
            if _same_curator(run, earlier):
                raise InputError(
                    f"{cannot}: they have the same curator or training seed, which would count twice. "
                    "Leave one out, or train with another train.seed."
                )
    if pool.complete and not pool.tasks:
        raise InputError(
            f"The runs of {pool.name} have no scored task in common. Compare them as several rows."
        )


def _same_curator(run: StoredRun, other: StoredRun) -> bool:
    """Two seeds that learnt nothing end with the same weights, and are still two draws from their recipe."""
    seeds = training_seed(run), training_seed(other)
    if None not in seeds:
        return seeds[0] == seeds[1]
    weights = [each.manifest.get("hashes", {}).get("weights", {}).get("curator") for each in (run, other)]
    return None not in weights and bool(weights[0] == weights[1])


def pooled_flags(pool: PooledRuns) -> Iterator[str]:
    count = len(pool.runs)
    yield f"It pools {count} training seeds, and its ± is the standard deviation between their curators."
    if count == 2:
        yield "Two training seeds say little about how much seeds vary, so its intervals are wide."
    known = [run for run in pool.runs if run.training]
    if not all(_same_training(run, known[0]) for run in known):
        yield "Not like for like: its curators differ in their recipe or checkpoint, not only their seed."
    elif pool.complete and len(known) < count:
        yield "Its runs do not all record how their curators were trained, so that was not checked."
        # A server may have given one name to each seed's curator in turn.
        if not all(differences(run, other) for run, other in itertools.combinations(pool.runs, 2)):
            yield "Nothing tells some of its curators apart. If they are one, its intervals are too narrow."


def why_apart(run: StoredRun, rows: Sequence[Compared]) -> Iterator[str]:
    """For a run that was not pooled, though pooling was asked for, the reason."""
    others = [runs_of(row)[0] for row in rows if row is not run]
    trained = [other for other in others if other.summary.get("curator")]
    if not (run.summary.get("curator") and trained):
        return
    if not run.training:
        yield (
            "Not pooled: its curator's training seed is unknown. Run its command again, which repeats no "
            "call and looks for the training run, or use --pool-runs."
        )
        return
    for other in trained:
        if not other.training or training_seed(other) == training_seed(run):
            continue
        reasons = _other_differences(run, other)
        reasons += [
            f"the training {key}"
            for key in ("recipe", "checkpoint")
            if run.training[key] != other.training[key]
        ]
        yield f"Not pooled with {other.name}, from which it also differs in: {', '.join(reasons)}."
