"""The reward: the frozen executor plays each sampled payload, all at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from jitmem.agent.episode import play_episode
from jitmem.eval.results import mean
from jitmem.models.counting import add_usage
from jitmem.support.aio import gather
from jitmem.train.courses import Example
from jitmem.types import Episode, Payload, Role, Task, Usage


@dataclass(frozen=True)
class Sample:
    example: Example
    numbers: range
    """One for each of its episodes, which gives that episode seeds of its own."""
    tokens: list[int]


@dataclass(frozen=True)
class Rollout:
    """A payload, and how it did. Ranks send these to each other."""

    course: str
    payload: str
    episodes: list[Episode]
    usage: dict[str, Usage]
    terms: Mapping[str, float] | None = None
    """Where the reward is more than the episodes' score: its parts, and their weighted sum as `reward`."""
    failure: str | None = None
    """An error that leaves all of it unscored."""

    @property
    def errors(self) -> list[str]:
        return [it.error for it in self.episodes if it.error] or list(filter(None, [self.failure]))

    @property
    def score(self) -> float | None:
        if self.terms or self.failure:
            return self.terms["reward"] if self.terms else None
        return mean(it.outcome.score for it in self.episodes if it.outcome)


def executor_key(course: str) -> str:
    """Each executor of a mix is counted apart, since their prices differ."""
    return f"executor.{course}" if course else "executor"


def by_executor(usage: Mapping[Role, Usage], course: str) -> dict[str, Usage]:
    return {executor_key(course) if role == "executor" else role: it for role, it in usage.items()}


async def play(samples: Sequence[Sample]) -> list[Rollout]:
    return await gather(map(_play, samples))


async def _play(sample: Sample) -> Rollout:
    example, course = sample.example, sample.example.course
    arena, seed = course.setup.arena, course.setup.config.train.seed
    truncated = len(sample.tokens) >= course.curator.output_limit and not course.curator.ends(sample.tokens)
    text, _ = course.curator.answer(sample.tokens, truncated=truncated)

    async def recall(_: Task) -> Payload:
        return replace(example.retrieved, text=text)

    episodes = await gather(
        play_episode(arena, example.task, recall, seed=seed, sample=number, opening=example.opening)
        for number in sample.numbers
    )
    sampling = Usage(1, len(example.prompt), len(sample.tokens), 0, int(truncated))
    spent = [example.opening_usage, *(it.usage for it in episodes)]
    usage = add_usage(*(by_executor(it, course.name) for it in spent), {"curator": sampling})
    return Rollout(course.name, text, episodes, usage)
