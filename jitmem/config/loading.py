"""From YAML files and `key=value` overrides to checked settings."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from jitmem.config.marks import IsPath, group_of, marked
from jitmem.config.meaning import as_meant
from jitmem.config.moved import in_its_run_folder
from jitmem.config.scalars import Unquoted, parse_yaml
from jitmem.config.settings import Config
from jitmem.errors import InputError
from jitmem.support.files import read_text
from jitmem.support.names import nearest
from jitmem.support.shipped import own_or_shipped

S = TypeVar("S", bound=BaseModel)

SettingsSource = str | os.PathLike[str] | Mapping[str, Any]

PER_BENCHMARK = "per_benchmark"
_OVERRIDE = re.compile(r"([\w.-]+)\s*=(.*)", re.DOTALL)


def load_config(*sources: SettingsSource) -> Config:
    """Read YAML files, dotted `key=value` overrides and mappings. Later ones win."""
    values = combine([as_layer(read_source(source)) for source in sources])
    if "grid" in values:
        raise InputError("These settings hold a grid. Run them with `jitmem grid`.")
    return build(Config, values)


def read_source(source: SettingsSource) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    if isinstance(source, str) and (override := _OVERRIDE.fullmatch(source)):
        return {override[1]: _override_value(override[1], override[2])}
    return _read_file(own_or_shipped(Path(source)))


def as_layer(values: Mapping[Any, Any]) -> dict[str, Any]:
    """One source's values, nested, and each with the type that its setting asks for."""
    nested = _nested(values, Config)
    parts = nested.pop(PER_BENCHMARK, None)
    layer: dict[str, Any] = as_meant(nested, Config)
    if parts is not None:
        if not (isinstance(parts, Mapping) and all(isinstance(part, Mapping) for part in parts.values())):
            raise InputError(
                f"{PER_BENCHMARK} maps a benchmark's name to settings, as in webshop.memory.k: 5."
            )
        layer[PER_BENCHMARK] = {
            str(name).lower(): as_meant(_nested(part, Config), Config) for name, part in parts.items()
        }
    return layer


def combine(layers: Sequence[Mapping[str, Any]], benchmark: str | None = None) -> dict[str, Any]:
    """Merge layers. Each one's settings for the chosen benchmark come right after its others."""
    name = benchmark or str(flatten(merge(*layers)).get("env.name") or Config().env.name).strip().lower()
    merged: dict[str, Any] = {}
    for layer in layers:
        per_benchmark = layer.get(PER_BENCHMARK) or {}
        merged = merge(merged, layer, per_benchmark.get(name, {}))
    # The settings of the other benchmarks are not used, but a mistake in them is still reported.
    for other, part in (merged.pop(PER_BENCHMARK, None) or {}).items():
        if other != name and difflib.SequenceMatcher(None, other, name).ratio() > 0.8:
            raise InputError(f"{PER_BENCHMARK}.{other} names no benchmark. Did you mean {name}?")
        build(Config, merge({key: merged[key] for key in part if key in merged}, part))
    return merged


def _override_value(key: str, text: str) -> Any:
    text = text.strip()
    if text.lower() in ("", "null", "~"):
        return None
    # Other text is not read as YAML, which would take ": " for a mapping and " #" for a comment.
    if key.lower() in marked(Config, IsPath) or not text.startswith(("[", "{", '"', "'")):
        return Unquoted(text)
    try:
        return parse_yaml(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        raise InputError(f"The value of {key} is not valid YAML. Check its brackets and quotes.") from None


def _read_file(path: Path) -> Mapping[str, Any]:
    if not path.exists():
        raise InputError(f"There is no file {path}. Arguments are YAML files, or settings as key=value.")
    try:
        values = parse_yaml(read_text(path))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}. Write `key: value`, indented by spaces.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as settings: {error}.") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} does not hold settings. Write lines of `key: value`.")
    return in_its_run_folder(path, values or {})


def _nested(values: Mapping[Any, Any], model: type[BaseModel] | None) -> dict[str, Any]:
    """Expand dotted keys. Our own keys may come in any case; those of free-form mappings keep theirs."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        head, _, rest = str(key).strip().partition(".")
        section = None
        if model:
            head = head.lower().replace("-", "_")
            section = group_of(model, head)
        if rest or (section and isinstance(value, Mapping)):
            value = _nested({rest: value} if rest else value, section)
        elif value is None and model is Config and section:
            value = {}  # A heading whose lines are all commented out.
        result = merge(result, {head: value})
    return result


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping) and isinstance(result.get(key), Mapping):
                result[key] = merge(result[key], value)
            else:
                result[key] = value
    return result


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            result |= flatten(value, f"{prefix}{key}.")
        else:
            result[f"{prefix}{key}"] = value
    return result


def explicit(settings: BaseModel) -> dict[str, Any]:
    """What the user set, by file, override or assignment, as opposed to what is a default."""
    result: dict[str, Any] = {}
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if isinstance(value, BaseModel):
            if inner := explicit(value):
                result[name] = inner
        elif name in settings.model_fields_set or value != field.default:
            result[name] = value
    return result


def _keys(model: type[BaseModel], prefix: str) -> Iterator[str]:
    for name in model.model_fields:
        if section := group_of(model, name):
            yield from _keys(section, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}"


def build(model: type[S], values: Mapping[str, Any], prefix: str = "") -> S:
    """Validate settings. Messages leave the values out, since one may be a key typed in the wrong place."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = [_describe(problem, model, prefix) for problem in error.errors()]
        raise InputError("\n".join(problems)) from None


def _describe(problem: ErrorDetails, model: type[BaseModel], prefix: str) -> str:
    key = prefix + ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        key = next(iter(flatten({key: problem["input"]})), key)
        close = nearest(key, _keys(model, prefix))
        fix = f"Did you mean {close}?" if close else "Remove it."
        return f"{key} is not a setting. {fix}"
    if problem["type"] == "model_type":
        members = [member for member in _keys(model, prefix) if member.startswith(key)]
        return f"{key} is a group of settings. Set one of them, such as {nearest(f'{key}.model', members)}."
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}."
