"""The reward: the frozen executor plays each sampled briefing, and the benchmark scores the episode.

reward_terms.py has what `train.reward` adds to that score.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import fsum

from jitmem.config.keys import without_environment_keys
from jitmem.errors import InputError, Outage
from jitmem.memory.silence import SILENCE
from jitmem.models.counting import add_usage
from jitmem.models.local.model import LocalModel
from jitmem.runs.results import mean
from jitmem.support.aio import gather
from jitmem.support.files import storable
from jitmem.train.data import Opening, TrainingSet
from jitmem.train.replay import StuckPoint, TrainingEpisode
from jitmem.train.reward_terms import UnknownTokens
from jitmem.train.unrecorded import executor_counted_as
from jitmem.types import Episode, Payload, Role, StopReason, Task, Usage


@dataclass(frozen=True)
class Example:
    """A task, and the curator's prompt for it."""

    training_set: TrainingSet
    task: Task
    prompt: list[int]
    retrieved: Payload
    """The briefing, but for its text."""
    opening: Opening
    step: int
    """Its bank is the one that is in use once so many updates are done."""
    start: StuckPoint | None = None
    """Set where the prompt asks for a later briefing."""

    @property
    def may_abstain(self) -> bool:
        return self.training_set.setup.config.memory.abstain


@dataclass(frozen=True)
class Sample:
    """A briefing that the curator wrote for an example, not yet played."""

    example: Example
    numbers: range
    """One for each of its episodes, which gives that episode seeds of its own."""
    tokens: list[int]
    is_rewarded: bool = True
    """False where only its episodes are wanted, as for a new bank."""
    is_forced: bool = False
    """It is the silence that each group tries, and was not sampled."""
    halts: bool = False
    """Its episode stops where a further briefing falls due."""


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """A briefing, and how it did. Ranks send these to each other."""

    set_name: str = ""
    task: Task
    retrieved: Payload = field(default_factory=Payload)
    briefing: str
    tokens: int
    """How many the curator sampled. Silence has none, since the executor reads none."""
    episodes: list[Episode]
    usage: dict[str, Usage]
    reward: float | None = None
    """What GRPO trains on. None leaves the briefing unscored, and out of the update."""
    terms: Mapping[str, float] = field(default_factory=dict)
    """The parts of the reward, where it is more than the score."""
    failure: str | None = None
    """An error that leaves all of it unscored."""
    is_curated: bool = False
    """The curator wrote the briefing for these episodes, so an empty one is worth a count."""
    is_shared: bool = False
    """Its episodes are those of an identical briefing, whose usage holds what they cost."""
    abstained: bool = False
    is_forced: bool = False
    given_at: int = 0
    """The steps that were played before it. For a first briefing, 0."""
    stuck: StuckPoint | None = None
    """Where one of its episodes would have been briefed again."""

    @property
    def is_ordinary(self) -> bool:
        """A first briefing that was sampled. Only those say how well the curator does."""
        return not (self.is_forced or self.given_at)

    @property
    def is_skipped(self) -> bool:
        """Its group was stopped before it was played."""
        return not (self.episodes or self.failure)

    @property
    def score(self) -> float | None:
        """The benchmark's. An episode that ended in an error has no outcome, and is left out."""
        return mean(episode.outcome.score for episode in self.episodes if episode.outcome)

    @property
    def errors(self) -> list[str]:
        errors = [episode.error for episode in self.episodes if episode.error]
        return [self.failure, *errors] if self.failure else errors

    @property
    def episodes_lost(self) -> int:
        return len(self.episodes) if self.failure else len(self.errors)


async def play(samples: Sequence[Sample]) -> list[Rollout]:
    """All at once: no episode waits for another, and a reward waits only for its own episodes."""
    return await gather(map(_play_and_reward, samples))


async def _play_and_reward(sample: Sample) -> Rollout:
    return await rewarded(sample, await _play(sample))


async def rewarded(sample: Sample, rollout: Rollout) -> Rollout:
    """With the reward that its episodes earn, if any of them has an outcome."""
    example = sample.example
    scored = [episode for episode in rollout.episodes if episode.outcome]
    if not scored or not sample.is_rewarded:
        return rollout
    rule = example.training_set.reward
    try:
        terms = await rule.terms(rollout.briefing, rollout.tokens, example.task, scored)
    except Outage as error:
        # From the start, it is a mistake in the settings. Later it is a stray, not worth the run so far.
        if isinstance(error, UnknownTokens) and example.step <= 0:
            raise InputError(f"{error} Then choose another out.") from None
        return replace(rollout, failure=storable(without_environment_keys(str(error))))
    return replace(rollout, reward=fsum(terms.values()) if terms else rollout.score, terms=terms)


async def _play(sample: Sample) -> Rollout:
    example, rollout = sample.example, unplayed(sample)
    setup, set_name = example.training_set.setup, example.training_set.name
    briefing = replace(example.retrieved, text=rollout.briefing, abstained=rollout.abstained)
    plays = {
        number: TrainingEpisode(setup.episode_setup, briefing, example.start, halts=sample.halts)
        for number in sample.numbers
    }
    seed, opening, world = setup.config.train.seed, example.opening.observation, example.training_set.world
    with executor_counted_as(executor_key(set_name)):
        played = await gather(
            episode.play(
                example.task, opening, seed=seed, sample=number, world=number if world is None else world
            )
            for number, episode in plays.items()
        )
    episodes = [unscored_if_spoiled(episode) for episode in played]
    spent = by_executor(add_usage(*(episode.usage for episode in episodes)), set_name)
    stuck = next((episode.stuck for episode in plays.values() if episode.stuck), None)
    return replace(rollout, episodes=episodes, usage=add_usage(rollout.usage, spent), stuck=stuck)


def unplayed(sample: Sample) -> Rollout:
    """The briefing, and what it cost to write."""
    example, set_name = sample.example, sample.example.training_set.name
    text, sampling = read_reply(example.training_set.curator, example.prompt, sample.tokens)
    reply = Payload(SILENCE if sample.is_forced else text)
    briefing = example.training_set.method(example.step).curator.read(reply)
    return Rollout(
        set_name=set_name,
        task=replace(example.opening.describe(example.task), data={}),
        retrieved=example.retrieved,
        briefing=briefing.text,
        tokens=0 if briefing.abstained else len(sample.tokens),
        episodes=[],
        usage=add_usage(
            by_executor(example.opening.usage, set_name),
            {"curator": Usage() if sample.is_forced else sampling},
        ),
        is_curated=True,
        abstained=briefing.abstained,
        is_forced=sample.is_forced,
        given_at=len(example.start.so_far.steps) if example.start else 0,
    )


def read_reply(curator: LocalModel, prompt: list[int], tokens: list[int]) -> tuple[str, Usage]:
    """The text of sampled tokens, as evaluation would read it, and what sampling them used."""
    truncated = len(tokens) >= curator.output_limit and not curator.ends(tokens)
    text, _ = curator.answer(tokens, truncated=truncated)
    return text, Usage(1, len(prompt), len(tokens), 0, int(truncated))


def unscored_if_spoiled(episode: Episode) -> Episode:
    """A refusal of the benchmark's own model says nothing about the briefing, so it is no reward."""
    if episode.outcome and episode.outcome.refused:
        return replace(episode, stop_reason=StopReason.ERROR, outcome=None, error="user.model was refused.")
    return episode


def executor_key(set_name: str) -> str:
    """Each executor of a mix is counted apart, since their prices differ."""
    return f"executor.{set_name}" if set_name else "executor"


def by_executor(usage: Mapping[Role, Usage], set_name: str) -> dict[str, Usage]:
    return {executor_key(set_name) if role == "executor" else role: used for role, used in usage.items()}
