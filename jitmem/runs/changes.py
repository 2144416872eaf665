"""How a run differs from the one in its folder. What only an upgrade of jitmem brought is no difference."""

import re
from collections.abc import Mapping
from typing import Any

from jitmem.config import Config, flatten, merge
from jitmem.config.keys import without_keys
from jitmem.config.trl_options import misleading
from jitmem.memory.methods import method_defaults
from jitmem.runs.fingerprints import had_released_fingerprint
from jitmem.runs.identity import HELD_VALUES, is_operational
from jitmem.runs.manifest import MANIFEST
from jitmem.runs.setup import Setup

_HASH = "the hash of "
_TEMPLATE_HASH = re.compile(rf"{_HASH}(train\.mix\.[^.]+\.)?prompts\.")
_HELD_HASH = f"{_HASH}{HELD_VALUES}."
_UNSET = "(unset)"


def describe_changes(
    saved: Mapping[str, Any], current: Mapping[str, Any], setup: Setup, mix: Mapping[str, Setup]
) -> str:
    """Given two identities, a line for each difference."""
    before, now = _flat(saved), _flat(current)
    assumed = before | _equivalents(saved, now, setup)
    parts = {"": setup} | {f"train.mix.{name}.": part for name, part in mix.items()}
    for prefix, part in parts.items():
        assumed = _defaults_of_newer_settings(before, now, prefix, part) | assumed
        for key in _now_operational(before, prefix, part):
            del assumed[key]
    for key in _now_refused(before, now):
        assumed.pop(key, None)
    keys = sorted(key for key in assumed.keys() | now.keys() if _differs(key, assumed, now))
    # A role that only one of the two runs uses would bury the cause under all its settings.
    keys = [key for key in keys if key in before and key in now] or keys
    lines = [f"  {key}: {assumed.get(key, _UNSET)} then, {now.get(key, _UNSET)} now" for key in keys]
    if any(key.startswith(_HELD_HASH) for key in keys):
        lines.append(
            f"If such a value cannot affect results, as a cache, set its hash to null in {MANIFEST}."
        )
    return "\n".join(lines)


def _flat(identity: Mapping[str, Any]) -> dict[str, Any]:
    settings = identity.get("settings", {})
    # The first release saved a key that was typed into extra_body.
    hidden = without_keys({key: value for key, value in settings.items() if ".extra_body." in key})
    return {**settings, **hidden, **flatten(identity.get("hashes", {}), _HASH)}


def _differs(key: str, before: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    if _TEMPLATE_HASH.match(key) or key.startswith(_HELD_HASH):
        # Templates come and go with upgrades, and a log or a counter has no hash.
        return None not in (before.get(key), now.get(key)) and before[key] != now[key]
    return bool(before.get(key, _UNSET) != now.get(key, _UNSET))


def _equivalents(saved: Mapping[str, Any], now: Mapping[str, Any], setup: Setup) -> dict[str, Any]:
    """The present values that differ from the saved ones, and yet continue the same run."""
    hashes, same = saved.get("hashes", {}), []
    saved_seeds = set(saved.get("settings", {}).get("seeds", ()))
    if setup.command == "eval" and saved_seeds <= set(now["seeds"]):
        same.append("seeds")  # Each stream stands alone, so more can be added.
    if setup.command == "train":
        same.append("train.steps")  # No step depends on how many follow. train/extension.py has the limits.
    if HELD_VALUES not in hashes:  # The first release wrote this manifest.
        passed = hashes.get("passed", {})
        for name, thing in setup.passed.objects().items():
            if had_released_fingerprint(thing, passed.get(name, "")):
                same.append(f"{_HASH}passed.{name}")
        if f"{_HASH}passed.method" in same:
            same.append("memory.method")  # It recorded any passed method as jitmem.
    return {key: now[key] for key in same}


def _now_operational(before: Mapping[str, Any], prefix: str, setup: Setup) -> list[str]:
    """The saved keys that an earlier version counted as affecting results, and this one does not."""
    names = [key.removeprefix(prefix) for key in before if key.startswith(prefix)]
    return [
        prefix + name for name in names if not name.startswith("train.mix.") and is_operational(name, setup)
    ]


def _now_refused(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The keys of train.trl that an earlier version took, and that have to be removed to resume."""
    saved = {key: key.split(".")[2] for key in before if key.startswith("train.trl.")}
    refused = misleading({name: before[key] for key, name in saved.items()})
    return [key for key, name in saved.items() if name in refused and key not in now]


def _defaults_of_newer_settings(
    before: Mapping[str, Any], now: Mapping[str, Any], prefix: str, setup: Setup
) -> dict[str, Any]:
    """A setting that did not exist when the run began has had its default all along."""
    newer = {key.removeprefix(prefix) for key in now.keys() - before.keys() if key.startswith(prefix)}
    benchmark, config = setup.benchmark, setup.config.model_copy(deep=True)
    newer_options = [name for name in config.env.options if f"env.options.{name}" in newer]
    if newer_options and setup.passed.benchmark is None:
        # A benchmark reports the options that it was given as its defaults, so ask one without these.
        for name in newer_options:
            del config.env.options[name]
        benchmark = setup.resources.benchmark(config)
    defaults = merge(
        Config().model_dump(mode="json"),
        benchmark.defaults(setup.command),
        method_defaults(setup.method_factory(), setup.command),
    )
    return {prefix + key: value for key, value in flatten(defaults).items() if key in newer}
