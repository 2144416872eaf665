"""Asking a memory method for an episode's briefings, and showing it no more than the settings allow."""

from jitmem.agent.episode import Recall
from jitmem.config import MemorySettings
from jitmem.hooks import ReadsEpisode, offers
from jitmem.types import MemoryMethod, Payload, Trajectory


def recall_from(method: MemoryMethod, settings: MemorySettings) -> Recall:
    async def recall(so_far: Trajectory) -> Payload | None:
        if (so_far.steps or settings.show_opening) and offers(method, ReadsEpisode):
            return await method.recall_during(so_far)
        return None if so_far.steps else await method.recall(so_far.task)

    return recall
