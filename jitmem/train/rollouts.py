"""The reward: the frozen executor plays each sampled payload, all at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jitmem.agent.episode import Arena, play_episode
from jitmem.errors import FatalModelError
from jitmem.models.counting import add_usage
from jitmem.models.local import LocalModel
from jitmem.support.aio import Portal, gather
from jitmem.train.examples import Example
from jitmem.types import Outcome, Payload, Role, Task, Usage


@dataclass(frozen=True)
class Sample:
    example: Example
    number: int
    """Unique in the run, so that each episode gets seeds of its own."""
    tokens: list[int]
    truncated: bool


@dataclass(frozen=True)
class Rollout:
    """As much of an episode as training needs. Ranks send these to each other."""

    payload: str
    outcome: Outcome | None
    steps: int
    usage: dict[Role, Usage]
    error: str | None


@dataclass(frozen=True)
class Player:
    arena: Arena
    curator: LocalModel
    portal: Portal
    seed: int

    def play(self, samples: Sequence[Sample]) -> list[Rollout]:
        try:
            return self.portal.run(gather(map(self._play, samples)))
        except FatalModelError as error:
            # Reported as rows, so that every rank stops at the same point, with a checkpoint.
            return [Rollout("", None, 0, {}, str(error)) for _ in samples]

    async def _play(self, sample: Sample) -> Rollout:
        example = sample.example
        text, _ = self.curator.answer(sample.tokens, truncated=sample.truncated)

        async def recall(_: Task) -> Payload:
            return replace(example.retrieved, text=text)

        episode = await play_episode(
            self.arena, example.task, recall, seed=self.seed, sample=sample.number, opening=example.opening
        )
        sampling = Usage(1, example.prompt_tokens, len(sample.tokens), 0, int(sample.truncated))
        usage = add_usage(episode.usage, {"curator": sampling})
        return Rollout(text, episode.outcome, len(episode.trajectory.steps), usage, episode.error)
