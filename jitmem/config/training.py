"""The settings of `jitmem train`."""

import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from jitmem.config.marks import Operational
from jitmem.config.section import Name, OptionalPath, Section, UserPath, listed


def _part_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9_-]{1,40}", name) or name in ("main", "bank"):
        raise ValueError("name it with up to 40 letters, digits, - and _, and neither main nor bank")
    return name


PartName = Annotated[Name, AfterValidator(_part_name)]


class MixPart(Section):
    """A further benchmark or executor to train with."""

    weight: PositiveFloat = 1
    """Its share of the groups, where the run's own benchmark and executor have 1."""
    bank: UserPath | None = None
    """Its pool. On the run's own benchmark, it is train.bank if unset."""
    env: dict[str, JsonValue] = {}
    """Changes to `env`. Another benchmark inherits nothing."""
    executor: dict[str, JsonValue] = {}
    """Changes to `executor`. Another model inherits nothing."""


class RewardSettings(Section):
    """What training adds to the score. A negative weight is a cost."""

    payload_tokens: float = 0
    """The weight of each token of the briefing."""
    executor_tokens: float = 0
    """The weight of each input and output token of the executor, in a mean episode."""
    steps: float = 0
    """The weight of each step, in a mean episode."""
    function: str | None = None
    """`FILE.py:NAME` of a function from a briefing and its episodes to terms of your own."""
    concurrency: Annotated[PositiveInt, Operational] = 16
    """Calls of that function at once, in each process."""
    timeout: Annotated[PositiveFloat, Operational] = 120
    """Seconds for one call of that function. One that takes longer is an error."""

    @property
    def adds_terms(self) -> bool:
        return bool(self.payload_tokens or self.executor_tokens or self.steps or self.function)


class TrainSettings(Section):
    """How a curator is trained: the pool, the warm start, GRPO, validation and checkpoints."""

    bank: Annotated[OptionalPath, Operational] = None
    """The pool that `jitmem collect` wrote."""
    steps: NonNegativeInt = 100
    """GRPO steps. 0 stops after the warm start. Raising it extends a finished run."""
    tasks_per_step: PositiveInt = 32
    """Groups in one step."""
    group_size: int = Field(8, ge=2)
    """Briefings sampled for each task."""
    episodes_per_payload: PositiveInt = 1
    """A briefing's reward is the mean of this many episodes."""
    lag: int = Field(0, ge=0, le=8)
    """How many updates old a step's briefings may be. So many later steps are in play during each one."""
    candidates: int = Field(1, ge=1, le=64)
    """Tasks to consider for each group. The one whose rewards are the least likely to tie is played."""
    share_episodes: bool = False
    """Play a group's identical briefings once, and give each of them that result."""
    stop_if_tied: int | None = Field(None, ge=2)
    """Play so many of a group's briefings first, and the others only if those rewards differ."""
    silence_floor: float = Field(0.2, ge=0, le=0.5)
    """With memory.abstain, a silence that did better than its group counts as at least this likely."""
    reward: RewardSettings = Field(default_factory=RewardSettings)
    micro_batch: Annotated[PositiveInt | None, Operational] = None
    """Briefings in one pass. Unset, it is a whole group, or 1 for a model that cannot share its prompt."""
    learning_rate: PositiveFloat = 1e-6
    """Constant after the warm-up."""
    warmup_steps: NonNegativeInt = 5
    """Steps of linear warm-up. The first has a rate of 0."""
    kl: NonNegativeFloat = 0.001
    """The weight of the k3 KL term in the loss."""
    clip: PositiveFloat = 0.2
    """The ratio's clip range. It acts only with train.lag, or with train.trl.num_iterations above 1."""
    lora_rank: PositiveInt | None = None
    """Train a LoRA adapter of this rank on every linear layer. Unset, all weights train."""
    validation_tasks: NonNegativeInt = 128
    """Training tasks to hold out, up to a fifth of them."""
    validate_every: Annotated[PositiveInt, Operational] = 10
    """Steps between validations. There is also one at the start and at the end."""
    save_minutes: Annotated[PositiveFloat, Operational] = 30
    """Minutes between checkpoints. Stopping early saves one too."""
    save_every: Annotated[PositiveInt | None, Operational] = None
    """Also save a checkpoint every so many steps."""
    max_errors: Annotated[float, Operational] = Field(0.1, ge=0, lt=1)
    """Checkpoint and stop when more than this share of a step's episodes error."""
    max_hours: Annotated[PositiveFloat | None, Operational] = None
    """Checkpoint and stop before this command has run for so long."""
    check_memory: Annotated[bool, Operational] = True
    """Refuse to start if the estimate says that memory cannot suffice."""
    refresh_bank_at: Annotated[list[PositiveInt], BeforeValidator(listed)] = []
    """After each of these steps, rebuild the bank from episodes played with the curator."""
    mix: Annotated[dict[PartName, MixPart], Operational] = {}
    """Further benchmarks and executors, by names of your choice."""
    warm_start_examples: NonNegativeInt = 0
    """Supervised examples before GRPO: a teacher's briefings, or else each task's own trajectory."""
    warm_start_learning_rate: PositiveFloat = 1e-4
    """The warm start's peak rate."""
    seed: NonNegativeInt = 0
    """Decides task order, held-out tasks and sampling."""
    trl: dict[str, JsonValue] = {}
    """Further GRPOConfig arguments, such as use_vllm or report_to."""
