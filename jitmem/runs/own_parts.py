"""The user's own parts of a run that its settings name: loading them, and noticing when they change."""

from functools import partial

from jitmem.agent.own.agent import Function, OwnAgent
from jitmem.agent.own.asking import ASK_AGAIN, can_ask
from jitmem.agent.own.program import Program
from jitmem.config import Config
from jitmem.errors import InputError
from jitmem.memory.methods import PASSED
from jitmem.memory.own_retriever import own_retriever, own_rewrite
from jitmem.models.limits import Limits
from jitmem.support.user_calls import check_callable
from jitmem.support.user_code import hash_of_code, load_code, source_file
from jitmem.types import Agent, Command, Reward


def named_agent(config: Config) -> Agent | None:
    name = config.agent.function
    if name and name.startswith(PASSED):
        raise InputError(f"agent.function={name} is an object that a script passed. Run that script again.")
    return load_code("agent.function", name) if name else None


def named_reward(config: Config, command: Command) -> Reward | None:
    name = config.train.reward.function
    return load_code("train.reward.function", name) if name and command == "train" else None


def own_agent(config: Config, function: Agent | None, limits: Limits) -> OwnAgent | None:
    settings = config.agent
    if function is not None:
        offered = {ASK_AGAIN: None} if can_ask(function) else {}
        check_callable("The agent", partial(function, **offered) if offered else function, "task", "briefing")
        name = (settings.function or "").rpartition(":")[2]
        return OwnAgent(f"agent:{name}", Function(function), limits, settings.timeout)
    if settings.command:
        program = Program(settings.command)
        return OwnAgent(f"agent:{program.name}", program, limits, settings.timeout)
    return None


def check_own_parts(config: Config, command: Command) -> None:
    """Load them all, for a command that pays for other work before it needs them."""
    own_agent(config, named_agent(config), Limits([]))
    named_reward(config, command)
    own_retriever(config.memory)
    own_rewrite(config.memory)


def file_hashes(config: Config, command: Command) -> dict[str, str]:
    """The files that the settings name as code. A function's hash cannot see into a framework's objects."""
    named = {
        "env.name": config.env.name,
        "agent.function": config.agent.function,
        "memory.method": config.memory.method,
        "memory.retriever": config.memory.retriever,
        "memory.rewrite": config.memory.rewrite,
        "train.reward.function": config.train.reward.function if command == "train" else None,
    }
    files = {setting: [path] for setting, name in named.items() if name and (path := source_file(name))}
    if config.agent.command:
        files["agent.command"] = Program(config.agent.command).files
    return {f"file of {setting}": " ".join(map(hash_of_code, paths)) for setting, paths in files.items()}
