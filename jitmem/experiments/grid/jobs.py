"""The settings of each run in a grid: its cells, their pools, and the trainings of their curators."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from jitmem.config import Config, ModelSettings, build, flatten, merge
from jitmem.config.loading import PER_BENCHMARK, combine
from jitmem.config.marks import OfTheServer, SelectsTasks, SharedWithPools, marked
from jitmem.config.settings import EnvSettings
from jitmem.errors import InputError
from jitmem.experiments.grid import passed
from jitmem.experiments.grid.axes import benchmarks_of, executors_of
from jitmem.experiments.grid.cells import Cell, Training
from jitmem.experiments.grid.published import why_not_comparable
from jitmem.experiments.grid.spec import TRAINED, Grid, GridEntry, Layer
from jitmem.experiments.scheduler import Job, naming
from jitmem.models.defaults import provider_of
from jitmem.runs.resolve import UNTRAINED_CURATOR
from jitmem.runs.setup import ROLES

_MEMORY_OF_THE_TEST = ("init", "init_successes", "frozen", "labels")
_OF_THE_GROUP = ("env.name", "executor.model", "agent.function", "agent.command")


class Group:
    """One benchmark with one executor: a folder of cells that are compared with each other."""

    def __init__(self, grid: Grid, benchmark: GridEntry, executor: GridEntry) -> None:
        self._grid, self._benchmark, self._executor = grid, benchmark, executor
        self._name = f"{benchmark.name}/{executor.name}"

    @cached_property
    def _base(self) -> dict[str, Any]:
        return combine([*self._benchmark.layers, *self._executor.layers, *self._grid.common])

    @cached_property
    def _env(self) -> str:
        """As `per_benchmark` names it."""
        return build(Config, self._base).env.name.lower()

    def _with(self, values: Mapping[str, Any], layers: Sequence[Layer]) -> dict[str, Any]:
        for layer in layers:
            values = _changed(values, layer, self._env)
        return dict(values)

    def _own(self, layers: Sequence[Layer]) -> dict[str, Any]:
        """What the layers set for this benchmark, with nothing inherited."""
        return merge(*(merge(layer, layer.get(PER_BENCHMARK, {}).get(self._env, {})) for layer in layers))

    def cells(self, variant: GridEntry) -> list[Cell]:
        """One, or one for each seed of the curator that it trains, or none if it is for other groups."""
        grid = self._grid
        for axis, entry in ((grid.benchmarks, self._benchmark), (grid.executors, self._executor)):
            wanted = [name for name in variant.only if name in axis]
            if wanted and entry.name not in wanted:
                return []
        inherited = _with_lineage(grid.variants, variant, "variant")
        with naming(f"{self._name}/{variant.name}"):
            values = self._with(self._base, inherited.layers)
            model = str(flatten(values).get("curator.model"))
            if not model.startswith(TRAINED) or not _needs_curator(flatten(values)):
                return [self._cell(inherited, values, None)]
            return [
                self._cell(inherited, values, each) for each in self._trainings(model.removeprefix(TRAINED))
            ]

    def _cell(self, variant: GridEntry, values: Mapping[str, Any], training: Training | None) -> Cell:
        grid, benchmark, executor = self._grid, self._benchmark.name, self._executor.name
        name = f"{self._name}/{variant.name}"
        label: dict[str, Any] = {
            "group": f"{benchmark}, {executor}",
            "baseline": grid.baseline,
            "order": list(grid.variants).index(variant.name),
            "published": None,
        }
        if training:
            seed = training.job.config.train.seed
            name, label["training"] = f"{name}@seed{seed}", {"variant": variant.name, "seed": seed}
            values = merge(values, {"curator": {"model": f"hf:{training.job.config.out}"}})
        else:
            values = _without_trained_curator(values)
        pool = self._pool(variant.pool) if variant.pool else None
        start = {"memory": {"init": pool.config.out}} if pool else {}
        config = build(Config, merge(values, start, {"out": grid.out / name}))
        objects = passed.for_cell(grid.passed, self._own(variant.layers), config, trained=bool(training))
        figures = grid.published.get(variant.name, {}).get(executor, {}).get(benchmark)
        not_comparable = why_not_comparable(grid, executor, config) if figures else None
        if figures and not not_comparable:
            label["published"] = figures.model_dump(exclude_none=True) | {"source": grid.source}
        job = Job(name, config, "eval", objects)
        return Cell(benchmark, executor, variant.name, job, pool, label, not_comparable, training)

    def _off_the_test(self) -> dict[str, Any]:
        """The group's settings, without those that choose the tasks to test on."""
        return _without(self._base, "env", marked(EnvSettings, SelectsTasks))

    def _pool(self, name: str) -> Job:
        grid, shared = self._grid, marked(Config, SharedWithPools)
        if self._benchmark.pools_of:
            return Group(grid, grid.benchmarks[self._benchmark.pools_of], self._executor)._pool(name)
        if name not in grid.pools:
            raise InputError(f"There is no pool {name}. Describe it under grid.pools.")
        layers, folder = grid.pools[name].layers, f"{self._name}/pools/{name}"
        values = self._with(
            {key: value for key, value in self._off_the_test().items() if key in shared}, layers
        )
        config = build(Config, values | {"out": grid.out / folder})
        return Job(folder, config, "collect", passed.for_pool(grid.passed, self._own(layers)))

    def _trainings(self, name: str) -> list[Training]:
        grid = self._grid
        if name not in grid.curators:
            raise InputError(f"There is no curator {name} to train. Describe it under grid.curators.")
        curator = _with_lineage(grid.curators, grid.curators[name], "curator")
        with naming(f"grid.curators.{name}"):
            benchmark = _against(curator, grid.benchmarks, benchmarks_of(grid)) or self._benchmark
            executor = _against(curator, grid.executors, executors_of(grid)) or self._executor
            return Group(grid, benchmark, executor)._trainings_here(curator)

    def _trainings_here(self, curator: GridEntry) -> list[Training]:
        own, base = self._own(curator.layers), self._off_the_test()
        base = _without_trained_curator(_without(base, "memory", _MEMORY_OF_THE_TEST))
        values = self._with(base, curator.layers)
        self._check_curator(values)
        start = flatten(values).get("curator.model") or UNTRAINED_CURATOR
        pool = self._pool(curator.pool) if curator.pool else None
        bank = {"train": {"bank": pool.config.out}} if pool else {}
        values = merge(values, bank, {"curator": {"model": start}})
        chosen = build(Config, values)
        objects = passed.for_training(self._grid.passed, own)
        trainings = []
        for seed in chosen.seeds if "seeds" in own else [chosen.train.seed]:
            folder = f"{self._name}/curators/{curator.name}@seed{seed}"
            config = build(Config, merge(values, {"train": {"seed": seed}, "out": self._grid.out / folder}))
            trainings.append(Training(Job(folder, config, "train", objects), pool))
        return trainings

    def _check_curator(self, values: Mapping[str, Any]) -> None:
        """Its folder and its pool are this group's, so it must not play another benchmark or executor."""
        chosen, group = (flatten(build(Config, each).model_dump()) for each in (values, self._base))
        for key in _OF_THE_GROUP:
            if chosen[key] != group[key]:
                raise InputError(
                    f"It sets another {key} than {self._name} has. To train with another of the grid's "
                    "benchmarks or executors, name that under `against`."
                )
        if str(chosen["curator.model"]).startswith(TRAINED):
            raise InputError(
                "It cannot start from another curator of the grid. Set curator.model to hf:NAME."
            )


def _against(
    curator: GridEntry, axis: Mapping[str, GridEntry], played: Sequence[GridEntry]
) -> GridEntry | None:
    """The entry of this axis that the curator is always trained with, if it names one."""
    named = [axis[name] for name in curator.against if name in axis]
    if len(named) > 1:
        raise InputError("`against` takes one benchmark and one executor at most. For more, use train.mix.")
    if named and named[0] not in played:
        raise InputError(
            f"It is trained against {named[0].name}, which a top-level setting has replaced. "
            "Choose the cells with --only instead."
        )
    return named[0] if named else None


def _with_lineage(entries: Mapping[str, GridEntry], entry: GridEntry, kind: str) -> GridEntry:
    """The entry, with all that it takes from those that it is like."""
    line = [entry]
    while (like := line[0].like) is not None:
        if like not in entries or entries[like] in line:
            raise InputError(
                f"The {kind} {line[0].name} is like {like}, which is missing, or leads back to it."
            )
        line.insert(0, entries[like])
    whole = GridEntry(entry.name)
    for ancestor in line:
        whole.layers += ancestor.layers
        whole.pool, whole.against = ancestor.pool or whole.pool, ancestor.against or whole.against
    return whole


def _needs_curator(settings: Mapping[str, Any]) -> bool:
    """Raw retrieval calls none, but may use the reranker that one was trained with."""
    if settings.get("memory.method") == "rag":
        return settings.get("memory.retriever") == "learned"
    return settings.get("memory.method") != "none"


def _without(values: Mapping[str, Any], group: str, names: Sequence[str]) -> dict[str, Any]:
    kept = {name: value for name, value in values.get(group, {}).items() if name not in names}
    return {**values, group: kept}


def _without_trained_curator(values: Mapping[str, Any]) -> dict[str, Any]:
    is_trained = str(flatten(values).get("curator.model")).startswith(TRAINED)
    return _without(values, "curator", ["model"]) if is_trained else dict(values)


def _changed(values: Mapping[str, Any], layer: Layer, env: str) -> dict[str, Any]:
    """The settings with a layer on top.

    A role that gets another provider inherits nothing, so that no key goes to a wrong server. One that gets
    another model loses its prices. One that is set to `executor` takes the executor's server.
    """
    values = dict(values)
    changes = combine([{key: value for key, value in layer.items() if value != "executor"}], env)
    for role in ROLES:
        old, new = dict(values.get(role) or {}), changes.get(role)
        if layer.get(role) == "executor":
            shared = marked(ModelSettings, OfTheServer)
            old = {name: value for name, value in values.get("executor", {}).items() if name in shared}
        elif isinstance(new, Mapping) and old.get("model") and new.get("model") not in (None, old["model"]):
            old = {} if provider_of(new) != provider_of(old) else old | {"prices": ModelSettings().prices}
        values[role] = old
    return merge(values, changes)
