"""`memory.rebriefs` in training: noting where an episode got stuck, and playing it again from there.

The replies that led there are kept, and stand in for the models. So a replay costs no call, and rebuilds the
benchmark's state and the executor's conversation by the same code as the first time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from jitmem.agent.episode import EpisodeSetup, play_episode
from jitmem.agent.executor import ModelExecutor
from jitmem.errors import Outage
from jitmem.types import (
    ChatModel,
    Episode,
    Observation,
    Payload,
    Reply,
    Request,
    Role,
    StopReason,
    Task,
    Trajectory,
)

_WENT_ANOTHER_WAY = (
    "The same actions did not lead to the same observations, so the episode cannot be replayed. Have the "
    "benchmark draw from the seed that `open` is given, or train with memory.rebriefs=0."
)


@dataclass(frozen=True)
class StuckPoint:
    """All that it takes to bring an episode back to where memory would have been asked again."""

    so_far: Trajectory
    world: int
    opening: Observation | None
    briefings: tuple[Payload, ...]
    replies: Mapping[Role, tuple[Reply, ...]]

    def storable(self) -> "StuckPoint":
        """Signed thinking is never stored."""
        replies = {
            role: tuple(replace(reply, signed="") for reply in kept) for role, kept in self.replies.items()
        }
        return replace(self, replies=replies)


class _Tape:
    """A model that first repeats the replies of an earlier episode, and keeps all that it gives."""

    def __init__(self, model: ChatModel, earlier: Sequence[Reply]) -> None:
        self._model, self._earlier = model, earlier
        self.replies: list[Reply] = []

    async def complete(self, request: Request) -> Reply:
        number = len(self.replies)
        reply = self._earlier[number] if number < len(self._earlier) else await self._model.complete(request)
        self.replies.append(reply)
        return reply


class TrainingEpisode:
    """One play of a sampled briefing: the first of its episode, or one that is given at `start`.

    Nothing is sampled during play. If a further briefing falls due, that point is noted in `stuck`, and the
    executor goes on without one. With `halts`, the episode ends there instead, for the caller to go on with.
    """

    def __init__(
        self, setup: EpisodeSetup, briefing: Payload, start: StuckPoint | None, *, halts: bool
    ) -> None:
        self._start, self._halts = start, halts
        self._briefings = (*start.briefings, briefing) if start else (briefing,)
        self._asked = 0
        self._tapes: dict[Role, _Tape] = {}
        self._setup = self._taped(setup) if setup.rebriefs.most else setup
        self.stuck: StuckPoint | None = None

    def _taped(self, setup: EpisodeSetup) -> EpisodeSetup:
        def tape(role: Role, model: ChatModel) -> _Tape:
            self._tapes[role] = _Tape(model, self._start.replies[role] if self._start else ())
            return self._tapes[role]

        executor = setup.executor
        if isinstance(executor, ModelExecutor):
            executor = replace(executor, model=tape("executor", executor.model))
        models = {role: tape(role, model) for role, model in setup.models.items()}
        return replace(setup, executor=executor, models=models)

    async def play(
        self, task: Task, opening: Observation | None, *, seed: int, sample: int, world: int
    ) -> Episode:
        world = self._start.world if self._start else world

        async def recall(so_far: Trajectory) -> Payload | None:
            number, self._asked = self._asked, self._asked + 1
            if number < len(self._briefings):
                return self._briefing(number, so_far)
            if self.stuck is None:
                replies = {role: tuple(tape.replies) for role, tape in self._tapes.items()}
                self.stuck = StuckPoint(so_far, world, opening, self._briefings, replies)
            if self._halts:
                raise Outage("It waits for a later briefing.")
            return None

        episode = await play_episode(
            self._setup, task, recall, seed=seed, sample=sample, opening=opening, world=world
        )
        if episode.outcome and self._asked < len(self._briefings):
            return replace(episode, stop_reason=StopReason.ERROR, outcome=None, error=_WENT_ANOTHER_WAY)
        return episode

    def _briefing(self, number: int, so_far: Trajectory) -> Payload:
        if self._start and number == len(self._start.briefings) and so_far != self._start.so_far:
            raise Outage(_WENT_ANOTHER_WAY)
        return self._briefings[number]
