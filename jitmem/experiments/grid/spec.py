"""Reading the `grid` section of settings files."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeFloat, PositiveInt

from jitmem.config import Config, Section, build, flatten, merge
from jitmem.config.loading import PER_BENCHMARK, SettingsSource, as_layer, combine, read_source
from jitmem.config.marks import ForWholeCommand, marked
from jitmem.errors import InputError
from jitmem.experiments.scheduler import MODELS_AT_ONCE, naming
from jitmem.runs.setup import PassedObjects
from jitmem.support.names import nearest
from jitmem.support.shipped import own_or_shipped

Layer = Mapping[str, Any]

TRAINED = "hf:trained:"
"""How a layer holds `curator.model: trained:NAME`, until its cell knows the folder."""

_AXES = ("benchmarks", "executors", "variants", "pools", "curators")
_OF_AN_ENTRY = ("like", "pool", "only", "against", "pools_of")
_OF_THE_GRID = marked(Config, ForWholeCommand)
_SETTINGS = {*Config.model_fields, PER_BENCHMARK, *_OF_AN_ENTRY}
_NAME = re.compile(r"[a-z0-9][a-z0-9._+=-]{0,63}")


class Figures(Section):
    """What was published for one cell."""

    success: NonNegativeFloat | None = None
    score: NonNegativeFloat | None = None
    steps: NonNegativeFloat | None = None
    input_tokens: NonNegativeFloat | None = None
    output_tokens: NonNegativeFloat | None = None


class _Facts(Section):
    """The keys of the `grid` section that are not axes."""

    baseline: str | None = None
    models_at_once: PositiveInt = MODELS_AT_ONCE
    source: str = ""
    published: dict[str, dict[str, dict[str, Figures]]] = {}  # noqa: RUF012
    published_with: dict[str, dict[Literal["executor", "user"], str]] = {}  # noqa: RUF012
    """For each executor's figures, the names of the models that they were measured with."""


@dataclass
class GridEntry:
    """A benchmark, executor, variant, pool or curator. Its layers stay apart, so that later ones win."""

    name: str
    layers: list[Layer] = field(default_factory=list)
    like: str | None = None
    pool: str | None = None
    only: Sequence[str] = ()
    against: Sequence[str] = ()
    pools_of: str | None = None
    """The benchmark whose pools this one starts from, if not its own."""


class Grid:
    """A grid as its files and overrides describe it: its axes, and the settings common to all cells."""

    def __init__(self, sources: Sequence[SettingsSource], passed: PassedObjects | None = None) -> None:
        self.passed = passed or PassedObjects()
        self.common: list[Layer] = []
        self._axes: dict[str, dict[str, GridEntry]] = {axis: {} for axis in _AXES}
        self.benchmarks, self.executors, self.variants, self.pools, self.curators = self._axes.values()
        self._facts: dict[str, Any] = {}
        for source in sources:
            if not isinstance(source, str | os.PathLike | Mapping):
                raise InputError("Describe a grid by YAML files, `key=value` overrides and mappings.")
            folder = Path()
            if not isinstance(source, Mapping) and _is_file(source):
                folder = own_or_shipped(Path(source)).parent
            self._read(read_source(source), folder)
        if not self.variants:
            raise InputError(
                "There is no grid here. List variants under grid.variants, as eval/main.yaml does."
            )
        facts = build(_Facts, self._facts, "grid.")
        self.baseline = (facts.baseline or next(iter(self.variants))).lower()
        self.models_at_once = facts.models_at_once
        self.source, self.published = facts.source, facts.published
        self.published_with: Mapping[str, Mapping[Any, str]] = facts.published_with
        self.config = build(
            Config, {key: value for key, value in combine(self.common).items() if key in _OF_THE_GRID}
        )
        self.out = self.config.out or Path("runs/grid")
        self._check()

    def common_value(self, key: str) -> Any:
        return flatten(merge(*self.common)).get(key)

    def _check(self) -> None:
        if self.baseline not in self.variants:
            raise InputError(f"grid.baseline must be a variant. Choose from: {', '.join(self.variants)}.")
        if self.published and not self.source:
            raise InputError("Published figures need a source. Set grid.source.")
        for variant in self.variants.values():
            if unknown := set(variant.only) - {*self.benchmarks, *self.executors}:
                raise InputError(
                    f"The variant {variant.name} is only for {min(unknown)}, which this grid does not have."
                )
        collecting = [name for name, benchmark in self.benchmarks.items() if benchmark.pools_of is None]
        for benchmark in self.benchmarks.values():
            if benchmark.pools_of not in (None, *collecting):
                raise InputError(
                    f"The benchmark {benchmark.name} cannot take the pools of {benchmark.pools_of}. "
                    f"Name one that collects its own: {', '.join(collecting) or 'there is none'}."
                )
        for curator in self.curators.values():
            if unknown := set(curator.against) - {*self.benchmarks, *self.executors}:
                raise InputError(
                    f"The curator {curator.name} is trained against {min(unknown)}, which is not among "
                    "this grid's benchmarks and executors."
                )
        if self.curators and "curators" in self.variants:
            raise InputError("The trained curators go in a folder named `curators`. Rename that variant.")

    def _read(self, values: Mapping[Any, Any], folder: Path) -> None:
        common = {}
        for key, value in values.items():
            head, _, rest = str(key).strip().partition(".")
            if head.lower() != "grid":
                common[key] = value
            else:
                section = {rest: value} if rest else _mapping(value, "grid")
                for inner, item in section.items():
                    self._read_part(str(inner), item, folder)
        self.common.append(_as_layer(common))

    def _read_part(self, key: str, value: Any, folder: Path) -> None:
        part, _, rest = key.partition(".")
        part = part.lower()
        if part in _AXES:
            entries = {rest: value} if rest else _mapping(value, f"grid.{part}")
            for name, entry in entries.items():
                self._read_entry(part, str(name), entry, folder)
        elif part == "published" and isinstance(value, str):
            self._facts = merge(self._facts, _lowered(read_source(folder / value)))
        elif part in _Facts.model_fields and not rest:
            self._facts = merge(self._facts, _lowered({part: value}))
        else:
            close = nearest(part, [*_AXES, *_Facts.model_fields])
            raise InputError(f"grid.{key} is not a setting. Did you mean grid.{close}?")

    def _read_entry(self, axis: str, key: str, value: Any, folder: Path) -> None:
        name, setting = _name_and_setting(key)
        if not _NAME.fullmatch(name) or name == "pools":
            raise InputError(
                f"grid.{axis}.{key}: name it with up to 64 letters, digits and . _ + = -, and not `pools`."
            )
        entry = self._axes[axis].setdefault(name, GridEntry(name))
        items = [{setting: value}] if setting else _listed(value)
        with naming(f"grid.{axis}.{name}"):
            for item in items:
                layer = _as_layer(
                    read_source(folder / item) if isinstance(item, str) else _mapping(item, "It")
                )
                if misplaced := layer.keys() & _OF_THE_GRID:
                    raise InputError(f"{min(misplaced)} is for the whole grid. Move it to the top level.")
                if axis in ("variants", "curators"):
                    entry.like = _word(layer, "like", entry.like)
                    entry.pool = _word(layer, "pool", entry.pool)
                if axis == "benchmarks":
                    entry.pools_of = _word(layer, "pools_of", entry.pools_of)
                if axis == "variants":
                    entry.only = _words(layer, "only", entry.only)
                if axis == "curators":
                    entry.against = _words(layer, "against", entry.against)
                entry.layers.append(layer)


def _as_layer(values: Mapping[Any, Any]) -> dict[str, Any]:
    layer = as_layer(values)
    for part in (layer, *layer.get(PER_BENCHMARK, {}).values()):
        model = flatten(part).get("curator.model")
        provider, _, name = str(model).partition(":")
        if provider.strip().lower() == "trained":
            part["curator"] = {**part["curator"], "model": TRAINED + name.strip().lower()}
    return layer


def _name_and_setting(key: str) -> tuple[str, str]:
    """A name may hold dots, as gpt-5.4 does. It ends where a setting begins."""
    words = key.strip().split(".")
    end = next((index for index in range(1, len(words)) if words[index].lower() in _SETTINGS), len(words))
    return ".".join(words[:end]).lower(), ".".join(words[end:])


def _is_file(source: Any) -> bool:
    try:
        return own_or_shipped(Path(source)).is_file()
    except OSError:  # An override can be too long for a path.
        return False


def _word(layer: dict[str, Any], key: str, before: str | None) -> str | None:
    value = layer.pop(key, before)
    return None if value is None else str(value).lower()


def _words(layer: dict[str, Any], key: str, before: Sequence[str]) -> list[str]:
    return [str(word).lower() for word in _listed(layer.pop(key, before) or [])]


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _lowered(values: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        str(key).lower(): _lowered(value) if isinstance(value, Mapping) else value
        for key, value in values.items()
    }


def _mapping(value: Any, what: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{what} must hold lines of `name: value`. See docs/experiments.md.")
    return value or {}
