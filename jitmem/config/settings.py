"""Every setting, with the paper's value as its default. Each command and benchmark adds a few more."""

from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from jitmem.config.launch import LaunchSettings
from jitmem.config.marks import (
    CarriedByCurator,
    DecidesPlay,
    ForWholeCommand,
    NoneIsAValue,
    NotForTraining,
    OnlyForJitMem,
    OnlyForTraining,
    Operational,
    ReadByMemory,
    SelectsTasks,
    SharedWithPools,
)
from jitmem.config.roles import CommandLine, ExecutorSettings, ModelSettings
from jitmem.config.roles import Prices as Prices  # Older pickles look for it here.
from jitmem.config.section import Name, NameOrCode, Names, OptionalPath, Section, listed
from jitmem.config.training import MixPart as MixPart  # And for this.
from jitmem.config.training import TrainSettings
from jitmem.support.user_code import names_code

RERANKERS = ("learned", "valued")
RETRIEVERS = ("bm25", "dense", "random", *RERANKERS)


def _known_retriever(name: str) -> str:
    if name not in RETRIEVERS and not names_code(name):
        raise ValueError(f"choose from {', '.join(RETRIEVERS)}, or name your own as FILE.py:NAME")
    return name


class EnvSettings(Section):
    """The benchmark, and which of its tasks are played."""

    name: NameOrCode = "alfworld"
    """One of our benchmarks, such as `alfworld`, `webshop` or `dataset`, or your own as `FILE.py:NAME`."""
    split: Annotated[str | None, SelectsTasks] = None
    """Unset, it is the benchmark's test split for eval, and its training split otherwise."""
    data: Annotated[OptionalPath, Operational] = None
    """The data set or folder. Unset: its variable, such as ALFWORLD_DATA, then ~/.cache/NAME."""
    engine: Name | None = None
    """For ALFWorld, `fast` (the default) or `official`."""
    ids: Annotated[Names | None, SelectsTasks] = None
    """Use only the tasks with these ids."""
    kinds: Annotated[Names | None, SelectsTasks] = None
    """Use only the tasks of these types."""
    limit: Annotated[PositiveInt | None, SelectsTasks] = None
    """Use only this many tasks: a fixed sample, spread evenly over the task types."""
    per_kind: Annotated[PositiveInt | None, SelectsTasks] = None
    """Use at most this many tasks of each type."""
    max_steps: PositiveInt = 30
    """The step limit of an episode."""
    options: dict[str, JsonValue] = {}
    """The benchmark's own settings."""


class AgentSettings(Section):
    """The user's own agent, which plays each task in place of the built-in executor."""

    function: str | None = None
    """`FILE.py:NAME` of a function from a task and a briefing to an `AgentResult`."""
    command: CommandLine | None = None
    """A program that reads the task and the briefing as JSON, and writes its result as JSON."""
    concurrency: Annotated[PositiveInt, Operational] = 16
    """Episodes that the agent plays at once, in each process."""
    timeout: Annotated[PositiveFloat, Operational] = 600
    """Seconds for one episode. One that takes longer is an error."""

    @property
    def is_set(self) -> bool:
        return bool(self.function or self.command)


class MemorySettings(Section):
    """The memory method: what it stores, what it retrieves, and what the curator is shown."""

    method: Annotated[NameOrCode, CarriedByCurator] = "jitmem"
    """`jitmem` curates what is retrieved, `rag` pastes it, and `none` gives nothing."""
    k: Annotated[NonNegativeInt, CarriedByCurator, ReadByMemory] = 3
    """Trajectories to retrieve. With 0, the curator is still called."""
    words: Annotated[PositiveInt | None, ReadByMemory, OnlyForJitMem] = None
    """Ask the curator for at most this many words, and cut off any more."""
    show_task: Annotated[bool, CarriedByCurator, ReadByMemory, OnlyForJitMem] = True
    """Whether the curator sees the task at hand. Retrieval uses it either way."""
    show_reasoning: Annotated[bool, CarriedByCurator, ReadByMemory, OnlyForJitMem] = False
    """Whether memories include the executor's reasoning."""
    show_opening: Annotated[bool, CarriedByCurator, OnlyForJitMem] = False
    """Whether the curator sees the episode's first observation."""
    abstain: Annotated[bool, CarriedByCurator, ReadByMemory, OnlyForJitMem] = False
    """Whether the curator may say that it has nothing useful. The executor then gets no briefing."""
    rebriefs: Annotated[int, CarriedByCurator, OnlyForJitMem] = Field(0, ge=0, le=10)
    """How many more times memory may be asked in an episode, when the executor is stuck."""
    stuck_after: Annotated[PositiveInt, CarriedByCurator, OnlyForJitMem] = 3
    """The executor is stuck after so many fruitless steps in a row."""
    retriever: Annotated[NameOrCode, AfterValidator(_known_retriever), CarriedByCurator, ReadByMemory] = (
        "bm25"
    )
    """`bm25`, `dense` or `random`, a reranker (`learned` or `valued`), or your own as `FILE.py:NAME`."""
    shortlist_by: Annotated[Literal["bm25", "dense"], CarriedByCurator, ReadByMemory, OnlyForJitMem] = "bm25"
    """What finds the candidates of a reranker."""
    rewrite: Annotated[str | None, ReadByMemory, OnlyForJitMem] = None
    """`FILE.py:NAME` of a function that changes what was retrieved, before it is shown."""
    embedder: Annotated[str, CarriedByCurator, ReadByMemory] = "sentence-transformers/all-MiniLM-L6-v2"
    """The dense retriever's model."""
    store: Annotated[Literal["successes", "all"], CarriedByCurator, ReadByMemory, OnlyForJitMem] = "successes"
    """What can be retrieved. With `all`, each memory shows its label."""
    form: Annotated[Literal["raw", "distilled"], CarriedByCurator, OnlyForJitMem] = "raw"
    """With `distilled`, up to 3 lessons by the writer stand in for each trajectory."""
    labels: Literal["judge", "verifier"] = "judge"
    """Who labels an episode for memory."""
    init: Annotated[OptionalPath, Operational] = None
    """A pool to start from. It is never changed."""
    init_successes: PositiveInt | None = None
    """Read the pool only up to this many successes."""
    frozen: bool = False
    """Learn nothing from this run's episodes."""
    budget: Annotated[PositiveInt, CarriedByCurator, ReadByMemory] = 32768
    """Tokens in the curator's prompt, or in rag's briefing."""
    options: dict[str, JsonValue] = {}
    """The method's own settings."""

    @property
    def first_retriever(self) -> str:
        """What scores the whole bank."""
        return self.shortlist_by if self.retriever in RERANKERS else self.retriever


class CalibrateSettings(Section):
    """What `jitmem calibrate` tries, and on how many tasks."""

    split: str | None = None
    """Where its tasks come from. Unset, it is the benchmark's training split."""
    margin: float = Field(3, gt=0, lt=100)
    """The loss against the best setting, in points, that a cheaper one must stay under."""
    metric: Literal["success", "score"] = "success"
    """What those points are of."""
    k: Annotated[list[PositiveInt], BeforeValidator(listed)] = Field([1, 3, 5], min_length=1)
    """The values of memory.k to try, with the curator and as raw trajectories."""
    words: Annotated[list[PositiveInt], BeforeValidator(listed)] = [40, 150]
    """The values of memory.words to try, besides no limit."""
    pool_tasks: PositiveInt = 300
    """Tasks to collect a pool on, unless memory.init gives one."""
    selection_tasks: PositiveInt = 320
    """The most tasks on which all the settings race."""
    fresh_tasks: PositiveInt = 1600
    """The most tasks on which the three finalists are then tested."""


class Config(Section):
    """All the settings of a command, as `load_config` returns them."""

    env: Annotated[EnvSettings, DecidesPlay, SharedWithPools] = Field(default_factory=EnvSettings)
    executor: Annotated[ExecutorSettings, DecidesPlay, SharedWithPools] = Field(
        default_factory=ExecutorSettings
    )
    agent: Annotated[AgentSettings, DecidesPlay, SharedWithPools] = Field(default_factory=AgentSettings)
    curator: ModelSettings = Field(default_factory=ModelSettings)
    judge: Annotated[ModelSettings, SharedWithPools] = Field(default_factory=ModelSettings)
    writer: ModelSettings = Field(default_factory=ModelSettings)
    user: Annotated[ModelSettings, DecidesPlay, SharedWithPools] = Field(default_factory=ModelSettings)
    teacher: ModelSettings = Field(default_factory=ModelSettings)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    train: Annotated[TrainSettings, OnlyForTraining] = Field(default_factory=TrainSettings)
    launch: Annotated[LaunchSettings, Operational] = Field(default_factory=LaunchSettings)
    calibrate: Annotated[CalibrateSettings, Operational] = Field(default_factory=CalibrateSettings)
    seeds: Annotated[list[NonNegativeInt], BeforeValidator(listed), NotForTraining] = Field(
        [0, 1, 2], min_length=1
    )
    """One task order for each seed."""
    batch_size: Annotated[PositiveInt, NotForTraining] = 10
    """Tasks that share one snapshot of the bank."""
    budget_usd: Annotated[NonNegativeFloat | None, Operational, ForWholeCommand] = None
    """Start no more work once this many dollars are spent, earlier commands on the same run included."""
    budget_tokens: Annotated[NonNegativeInt | None, Operational, ForWholeCommand] = None
    """The same, for the input and output tokens of all roles."""
    prompts: Annotated[OptionalPath, Operational, SharedWithPools] = None
    """A folder of templates that override ours."""
    out: Annotated[OptionalPath, Operational, ForWholeCommand, NoneIsAValue] = None
    """The run folder. Unset, it is runs/COMMAND."""

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("list each seed once")
        return seeds
