"""From what the user set to what a command runs with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jitmem.envs
from jitmem.config import Config, build, explicit, merge
from jitmem.errors import InputError
from jitmem.memory.methods import PASSED, MethodFactory, built_in_name, find_method, method_defaults
from jitmem.models.card import Card, read_card
from jitmem.models.defaults import provider_of, with_model_defaults, without_refused
from jitmem.models.providers import is_hosted
from jitmem.runs.fingerprints import name_of
from jitmem.runs.upgrades import with_former_customer
from jitmem.types import Agent, Benchmark, Command

UNTRAINED_CURATOR = "hf:Qwen/Qwen3-8B"
_COMMAND_DEFAULTS: dict[Command, dict[str, Any]] = {
    "eval": {},
    "collect": {"seeds": [0], "memory": {"method": "none", "labels": "verifier"}},
    "train": {"curator": {"model": UNTRAINED_CURATOR}, "memory": {"labels": "verifier", "frozen": True}},
}


def checked(config: Config) -> Config:
    if not isinstance(config, Config):
        raise InputError("Pass the settings that jitmem.load_config returns.")
    return config


def load_benchmark(config: Config) -> Benchmark:
    env = checked(config).env
    if misplaced := env.options.keys() & {"name", "data", "engine"}:
        name = min(misplaced)
        raise InputError(f"env.options.{name} is not a setting. Did you mean env.{name}?")
    return jitmem.envs.load(env.name, data=env.data, engine=env.engine, **env.options)


def card_for(config: Config, *, download: bool = True) -> Card | None:
    """A trained curator's card, unless the run asks for another method than the one that it learnt."""
    card = read_card(config.curator, download=download)
    wanted = explicit(config.memory).get("method")
    if card is None or wanted is None or wanted.startswith(PASSED):
        return card
    return card if wanted == card.settings["memory"].get("method", "jitmem") else None


def _named_after(method: MethodFactory, config: Config) -> Config:
    """Set memory.method for a passed method: to its built-in name, the chosen name, or `passed:NAME`."""
    named = config.model_copy(deep=True)
    chosen = explicit(config.memory).get("method")
    named.memory.method = built_in_name(method) or chosen or PASSED + name_of(method)
    return named


def with_passed_agent(config: Config, agent: Agent | None) -> Config:
    """A passed agent replaces the one that the settings name, and is recorded as `passed:NAME`."""
    if agent is None:
        return config
    named = checked(config).model_copy(deep=True)
    named.agent.function, named.agent.command = PASSED + name_of(agent), None
    return named


def resolve(
    config: Config, command: Command, benchmark: Benchmark, method: MethodFactory | None = None
) -> Config:
    """Strongest first: the user's settings, a trained curator's, the method's, benchmark's and command's."""
    config = _named_after(method, checked(config)) if method else checked(config)
    chosen = _chosen(config)
    defaults = merge(
        _COMMAND_DEFAULTS[command],
        without_refused(benchmark.defaults(command), chosen),
        _thinking_default(chosen.get("executor", {})),
        _agent_defaults(config),
    )
    # A recipe names a model on the hub, and must be readable with no internet. `Setup` asks the hub.
    card = card_for(config, download=command != "train")
    carried = card.settings if card else {}
    name = merge(defaults, carried, chosen).get("memory", {}).get("method", config.memory.method)
    if method is None or not name.startswith(PASSED):
        defaults = merge(defaults, method_defaults(find_method(name), command))
    if method is not None:
        defaults = merge(defaults, method_defaults(method, command))
    values = merge(defaults, carried, chosen, {"out": config.out or Path("runs") / command})
    return build(Config, with_model_defaults(with_former_customer(values), command))


def _chosen(config: Config) -> dict[str, Any]:
    """What the user set. For the four settings below, null asks for the default, and so is no choice."""
    chosen = explicit(config)
    for group, name in (("env", "split"), ("env", "data"), ("env", "engine"), ("curator", "model")):
        if name in chosen.get(group, {}) and chosen[group][name] is None:
            del chosen[group][name]
    return chosen


def _thinking_default(executor: Mapping[str, Any]) -> dict[str, Any]:
    """A benchmark's default for thinking is meant for an open model, and not for the transcript style."""
    if is_hosted(provider_of(executor)):
        return {"executor": {"thinking": None}}
    if executor.get("style") == "transcript":
        return {"executor": {"thinking": False}}
    return {}


def _agent_defaults(config: Config) -> dict[str, Any]:
    """The judge falls back on the executor's model. With neither, the agent's own word is all there is."""
    if config.agent.function and config.agent.command:
        raise InputError("Set agent.function or agent.command, not both.")
    if config.agent.is_set and config.executor.provider == "scripted":
        raise InputError(
            f"Your agent would play, and not {config.executor.model}. Remove executor.model, or the agent."
        )
    if config.agent.is_set and not (config.judge.model or config.executor.model):
        return {"memory": {"labels": "verifier"}}
    return {}
