"""The seams of training: what the trainer offers a method, and what a method gives the trainer."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from jitmem.config import Config
from jitmem.models.local.model import LocalModel
from jitmem.runs.setup import Setup
from jitmem.support.aio import LoopThread
from jitmem.train.context import TrainingContext
from jitmem.train.data import TrainingSet
from jitmem.train.reward import Rollout

Tokens = list[int]
Logprobs = list[float | None]
"""Of each token. TRL gives None where vLLM reported NaN."""


class Completion(NamedTuple):
    """One reply of the curator, with its prompt: a row of the batch that is trained on."""

    prompt: Tokens
    tokens: Tokens
    logprobs: Logprobs | None
    """If the sampler reports them."""


class Policy(Protocol):
    """The curator, with the weights that are being trained."""

    def reseed(self, *key: object) -> None:
        """From here on, draws follow from `train.seed` and the key, whatever came before."""

    def write(self, prompts: Sequence[Tokens], copies: int = 1) -> list[Completion]:
        """`copies` replies to each prompt, side by side. Every rank has to ask for equally many."""


class Step(Protocol):
    """What one update is made from."""

    @property
    def completions(self) -> Sequence[Completion]:
        """This rank's. Each `train.group_size` in a row are a group, and are compared with each other."""

    @property
    def lag(self) -> int:
        """The updates that were made since its completions were sampled."""

    def rewards(self) -> list[float | None]:
        """One for each completion, or None for an error. The first call may wait for every rank."""

    def rollouts(self) -> list[Rollout]:
        """Those of all the ranks, for the metrics."""


class Steps(Protocol):
    """Where a run's steps come from."""

    def step(self, context: TrainingContext, number: int, policy: Policy) -> Step:
        """The one whose update is next, counted from 0."""

    def save(self, checkpoint: Path, step: int) -> None:
        """Whatever a resume needs to go on as an unbroken run would. Every rank calls it."""

    def load(self, checkpoint: Path) -> None: ...

    def abandon(self, context: TrainingContext) -> None:
        """Training ends early, so give up the episodes that are still in play."""


class TrainableMethod(Protocol):
    """A memory method whose curator GRPO can train. methods.py lists them."""

    needs_bank: ClassVar[bool]
    setups: Mapping[str, Setup]
    """By name in `train.mix`. The run's own is first, under ""."""
    training_sets: Sequence[TrainingSet]
    """Their banks are filled, refreshed, and used for the warm start. A method with no bank has none."""
    curator: LocalModel
    prompt_tokens: int
    """The most that a prompt may have."""
    turns: int | None
    """The completions in a rollout, if it has several."""
    steps: Steps

    def __init__(self, setup: Setup, loop_thread: LoopThread, stack: ExitStack) -> None:
        """What it opens is closed by `stack`."""

    @staticmethod
    def check(config: Config, *, taught: bool) -> None:
        """Refuse settings that the method would ignore. `taught` says whether there is a teacher."""

    def validate(self, context: TrainingContext, step: int, policy: Policy) -> list[Rollout]:
        """The rollouts of all the ranks on the held-out tasks, with the same seeds every time."""
