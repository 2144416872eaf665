"""`train.mix`: the settings of each further benchmark or executor that a curator trains with."""

from typing import Any

from jitmem.config import Config, build, explicit, load_config, merge
from jitmem.errors import InputError
from jitmem.runs.resolve import load_benchmark, resolve


def part_config(main: Config, name: str) -> Config:
    """`main` is resolved. Another benchmark or model inherits nothing, so no key goes to a wrong server."""
    part, values = main.train.mix[name], explicit(main)
    try:
        own = explicit(load_config({"env": part.env, "executor": part.executor}))
    except InputError as error:
        raise InputError(f"In train.mix.{name}: {error}") from None
    changes: dict[str, Any] = {}
    for section, field in (("env", "name"), ("executor", "model")):
        inherited, chosen = values[section], own.get(section, {})
        same = chosen.get(field) in (None, getattr(getattr(main, section), field))
        changes[section] = merge(inherited, chosen) if same else chosen
    if own.get("executor", {}).get("model"):  # It plays this part, in place of the user's agent.
        changes["agent"] = {}
    config = build(Config, values | changes)
    if part.bank is not None or config.env.name != main.env.name:
        config.train.bank, config.memory.init = part.bank, None
    return config


def all_configs(config: Config) -> dict[str, Config]:
    """Resolved, by name in `train.mix`. The run's own is under ""."""
    main = resolve(config, "train", load_benchmark(config))
    parts = {name: part_config(main, name) for name in main.train.mix}
    return {"": main} | {name: resolve(part, "train", load_benchmark(part)) for name, part in parts.items()}
