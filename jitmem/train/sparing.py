"""Playing fewer episodes for a group: `train.share_episodes` and `train.stop_if_tied`."""

from collections.abc import Sequence
from dataclasses import replace

from jitmem.config import TrainSettings
from jitmem.support.aio import gather
from jitmem.train import reward
from jitmem.train.reward import Rollout, Sample


async def play_groups(samples: Sequence[Sample], settings: TrainSettings) -> list[Rollout]:
    """By default every briefing is played, all at once. No group ever waits for another."""
    if not (settings.share_episodes or settings.stop_if_tied):
        return await reward.play(samples)
    size = settings.group_size
    groups = [samples[start : start + size] for start in range(0, len(samples), size)]
    played = await gather(_play_group(group, settings) for group in groups)
    return [rollout for group in played for rollout in group]


async def _play_group(samples: Sequence[Sample], settings: TrainSettings) -> list[Rollout]:
    unplayed = list(map(reward.unplayed, samples))
    texts = [(rollout.briefing, rollout.abstained) for rollout in unplayed]
    # For each briefing, the place of the one whose episodes it gets.
    sources = [texts.index(text) if settings.share_episodes else place for place, text in enumerate(texts)]
    played = await _play_until_tied(samples, sorted(set(sources)), settings.stop_if_tied)

    async def finish(place: int) -> Rollout:
        if place in played:
            return played[place]
        if sources[place] not in played:
            return unplayed[place]
        source = played[sources[place]]
        twin = replace(unplayed[place], episodes=source.episodes, stuck=source.stuck, is_shared=True)
        return await reward.rewarded(samples[place], twin)

    return await gather(map(finish, range(len(samples))))


async def _play_until_tied(
    samples: Sequence[Sample], places: list[int], first: int | None
) -> dict[int, Rollout]:
    """The first few, and then the others unless those tie. An error is no tie."""
    rollouts = await reward.play([samples[place] for place in places[:first]])
    rewards = {rollout.reward for rollout in rollouts}
    if len(rewards) > 1 or None in rewards:
        rollouts += await reward.play([samples[place] for place in places[len(rollouts) :]])
    return dict(zip(places, rollouts, strict=False))
