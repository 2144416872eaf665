"""Checking that a run can show its memory method the episode, where the settings ask for that."""

from typing import TYPE_CHECKING

from jitmem.agent.later import check_later_briefings
from jitmem.agent.own.asking import can_ask
from jitmem.errors import InputError
from jitmem.hooks import ReadsEpisode, offers
from jitmem.memory.methods import NoMemory
from jitmem.types import MemoryMethod

if TYPE_CHECKING:
    from jitmem.runs.setup import Setup


def check_episode_reading(setup: "Setup", method: MemoryMethod) -> None:
    """Refuse `show_opening` and `rebriefs` where they would do nothing, and yet be reported as on."""
    memory = setup.config.memory
    if isinstance(method, NoMemory) or not (memory.show_opening or memory.rebriefs):
        return
    if not offers(method, ReadsEpisode):
        raise InputError(
            f"memory.show_opening and memory.rebriefs need a method with recall_during, and {memory.method} "
            "has none. Remove them."
        )
    if setup.agent is None:
        if memory.rebriefs:
            check_later_briefings(setup.prompts, setup.config.executor.style)
    elif memory.show_opening:
        raise InputError(
            "Your agent brings its own world, so jitmem sees no first observation. Put that in the task's "
            "text, and set memory.show_opening=false."
        )
    elif setup.command == "train":
        raise InputError(
            "Training a later briefing replays the episode, which jitmem cannot do for your agent. "
            "Train with memory.rebriefs=0, and set it when you evaluate."
        )
    elif setup.own.agent is None or not can_ask(setup.own.agent):
        raise InputError(
            "Your agent cannot ask again. Make it a function of (task, briefing, ask_again), or set "
            "memory.rebriefs=0."
        )
