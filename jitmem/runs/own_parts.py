"""The user's own parts of a run that its settings name: loading them, and noticing when they change."""

from typing import Any

from jitmem.agent.own.agent import Function, OwnAgent
from jitmem.agent.own.program import Program
from jitmem.config import Config
from jitmem.errors import InputError
from jitmem.memory.methods import PASSED
from jitmem.models.limits import Limits
from jitmem.support.user_calls import check_callable
from jitmem.support.user_code import hash_of_code, load_code, names_code, source_file
from jitmem.types import Agent, Command


def named_functions(config: Config, command: Command) -> dict[str, tuple[str, str]]:
    """By the keyword that would pass it, each function's setting and what that names."""
    named = {"agent": ("agent.function", config.agent.function)}
    if command == "train":
        named["reward"] = ("train.reward.function", config.train.reward.function)
    return {keyword: (setting, name) for keyword, (setting, name) in named.items() if name}


def load_function(setting: str, name: str) -> Any:
    if name.startswith(PASSED):
        raise InputError(f"{setting}={name} is an object that a script passed. Run that script again.")
    return load_code(setting, name)


def own_agent(config: Config, function: Agent | None, limits: Limits) -> OwnAgent | None:
    settings = config.agent
    if function is not None:
        check_callable("The agent", function, "task", "briefing")
        name = (settings.function or "").rpartition(":")[2]
        return OwnAgent(f"agent:{name}", Function(function), limits, settings.timeout)
    if settings.command:
        program = Program(settings.command)
        return OwnAgent(f"agent:{program.name}", program, limits, settings.timeout)
    return None


def check_own_parts(config: Config, command: Command) -> None:
    """Load them all, for a command that pays for other work before it needs them."""
    named = named_functions(config, command)
    functions = {keyword: load_function(*named[keyword]) for keyword in named}
    own_agent(config, functions.get("agent"), Limits([]))


def file_hashes(config: Config, command: Command) -> dict[str, str]:
    """The files that the settings name as code. A function's hash cannot see into a framework's objects."""
    named = dict(named_functions(config, command).values())
    named |= {"env.name": config.env.name, "memory.method": config.memory.method}
    files = {setting: [source_file(name)] for setting, name in named.items() if names_code(name)}
    if config.agent.command:
        files["agent.command"] = [*Program(config.agent.command).files]
    return {
        f"file of {setting}": " ".join(hash_of_code(path) for path in paths if path)
        for setting, paths in files.items()
    }
