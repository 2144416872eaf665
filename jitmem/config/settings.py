"""Every setting, with the paper's value as its default. Each command and benchmark adds a few more."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

PROVIDERS = ("openai", "gemini", "anthropic", "vllm", "llamacpp", "hf", "scripted")


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("give the name of an environment variable, not its value")
    return name


def _path_text(value: object) -> object:
    return str(value) if isinstance(value, int) else value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(values: object) -> object:
    if isinstance(values, str):
        return values.split(",")
    return [values] if isinstance(values, int) else values


def _joined(values: object) -> object:
    return ",".join(map(str, values)) if isinstance(values, list | tuple) else values


def _plain_address(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write an address such as http://127.0.0.1:8000/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError("leave keys and parameters out of it: use api_key_env, headers_env or query")
    return url.strip().rstrip("/")


def _command_line(text: str) -> str:
    if not any("{port}" in word for word in shlex.split(text)):
        raise ValueError("put {port} where the server takes its port")
    return text


def _part_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9_-]{1,40}", name) or name in ("main", "bank"):
        raise ValueError("name it with up to 40 letters, digits, - and _, and neither main nor bank")
    return name


UserPath = Annotated[Path, BeforeValidator(_path_text), AfterValidator(Path.expanduser)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Name = Annotated[str, BeforeValidator(_lower)]
PartName = Annotated[Name, AfterValidator(_part_name)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        validate_assignment=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, value: object, info: ValidationInfo) -> object:
        field = cls.model_fields[info.field_name or ""]
        options = (field.annotation, *get_args(field.annotation))
        if any(get_origin(option) is Literal for option in options):
            return _lower(value)
        if isinstance(value, bool) and bool not in options:
            raise ValueError("true and false are not values for this setting")
        return value


class Prices(Section):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    """Input tokens."""
    output: NonNegativeFloat
    """Output tokens, thinking included."""
    cached: NonNegativeFloat | None = None
    """Cached input tokens. Unset, they cost as much as other input."""
    cache_write: NonNegativeFloat | None = None
    """Input tokens written to a cache. Unset, it is the input price, times 1.25 for anthropic."""


class ModelSettings(Section):
    model: str | None = None
    """`provider:name`. The providers are openai, gemini, anthropic, vllm, llamacpp, hf and scripted."""
    base_url: Annotated[str | None, BeforeValidator(_joined)] = None
    """The server's address, usually ending in /v1, or a list of replicas. vllm and llamacpp need it."""
    api_key_env: VariableName | None = None
    """The environment variable that holds the key. Unset, it is the provider's usual one."""
    temperature: NonNegativeFloat = 1.0
    """Sampling temperature. 0 is greedy."""
    top_p: float | None = Field(None, gt=0, le=1)
    """Nucleus sampling."""
    top_k: PositiveInt | None = None
    """Top-k sampling. Not for hosted APIs."""
    max_tokens: PositiveInt = 4096
    """The output limit, thinking included."""
    thinking: bool | None = None
    """The model's thinking switch. Not for openai or gemini."""
    reasoning_effort: Name | None = None
    """Sent to the server as it is."""
    concurrency: PositiveInt | None = None
    """Calls in flight to this server, or the batch size for hf. Unset, it is 64."""
    rpm: PositiveInt | None = None
    """Requests a minute to this server."""
    tpm: PositiveInt | None = None
    """Tokens a minute to this server."""
    timeout: PositiveFloat = 600
    """Seconds that one attempt may take."""
    deadline: PositiveFloat | None = None
    """Seconds that a call may take with all its retries, from when it is first sent."""
    retries: NonNegativeInt = 8
    """Further attempts after a 429, a 5xx, a time-out or a lost connection."""
    headers_env: dict[str, VariableName] = {}
    """Extra headers: each header's name, and the environment variable that holds its value."""
    query: dict[str, str] = {}
    """Extra query parameters, such as Azure's api-version."""
    extra_body: dict[str, JsonValue] = {}
    """Extra request fields. A null removes a field that jitmem would send."""
    prices: Prices | None = None
    """With prices, results also give dollars."""
    device: Name = "auto"
    """For hf: cpu, cuda, cuda:N or mps. auto takes the best one present."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """For hf. auto is bfloat16 on CUDA, and float32 elsewhere."""

    @field_validator("model")
    @classmethod
    def _has_provider(cls, model: str | None) -> str | None:
        if model is None:
            return None
        provider, _, name = (part.strip() for part in model.partition(":"))
        if provider.lower() not in PROVIDERS or not name:
            raise ValueError(f"write provider:name, where the provider is one of {', '.join(PROVIDERS)}")
        return f"{provider.lower()}:{name}"

    @field_validator("base_url")
    @classmethod
    def _are_plain_addresses(cls, urls: str | None) -> str | None:
        return None if urls is None else ",".join(dict.fromkeys(map(_plain_address, urls.split(","))))

    @field_validator("query")
    @classmethod
    def _holds_no_key(cls, query: dict[str, str]) -> dict[str, str]:
        if any(re.search(r"(?:key|token|secret)$", name, re.IGNORECASE) for name in query):
            raise ValueError("a key here would be saved with the run: use api_key_env or headers_env")
        return query

    @property
    def provider(self) -> str:
        return (self.model or "").partition(":")[0]

    @property
    def name(self) -> str:
        return (self.model or "").partition(":")[2]


class ExecutorSettings(ModelSettings):
    style: Literal["steps", "transcript", "tools", "code"] = "steps"
    """docs/models.md describes each. tau2's default is `tools`, and AppWorld's `code`."""
    history: NonNegativeInt = 3
    """Past steps in a `steps` prompt."""
    patience: PositiveInt = 5
    """Replies in a row with no action, after which the episode ends."""


class EnvSettings(Section):
    name: Name = "alfworld"
    """The benchmark: `alfworld`, `webshop`, `tau2` or `appworld`."""
    split: str | None = None
    """Unset, it is the benchmark's test split for eval, and its training split otherwise."""
    data: UserPath | None = None
    """The data folder. Unset, it is ALFWORLD_DATA, WEBSHOP_DATA or APPWORLD_ROOT, then ~/.cache/NAME."""
    engine: Name | None = None
    """For ALFWorld, `fast` (the default) or `official`."""
    limit: PositiveInt | None = None
    """Use only this many tasks: a fixed sample, spread evenly over the task types."""
    per_kind: PositiveInt | None = None
    """Use at most this many tasks of each type."""
    max_steps: PositiveInt = 30
    """The step limit of an episode."""
    options: dict[str, JsonValue] = {}
    """The benchmark's own settings."""


class MemorySettings(Section):
    method: Name = "jitmem"
    """`jitmem` curates what is retrieved, `rag` pastes it, and `none` gives nothing."""
    k: NonNegativeInt = 3
    """Trajectories to retrieve. With 0, the curator is still called."""
    words: PositiveInt | None = None
    """Ask the curator for at most this many words, and cut off any more."""
    show_task: bool = True
    """Whether the curator sees the task at hand. Retrieval uses it either way."""
    show_reasoning: bool = False
    """Whether memories include the executor's reasoning."""
    retriever: Literal["bm25", "dense", "random"] = "bm25"
    """How task descriptions are matched."""
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The dense retriever's model."""
    store: Literal["successes", "all"] = "successes"
    """What can be retrieved. With `all`, each memory shows its label."""
    form: Literal["raw", "distilled"] = "raw"
    """With `distilled`, up to 3 lessons by the writer stand in for each trajectory."""
    labels: Literal["judge", "verifier"] = "judge"
    """Who labels an episode for memory."""
    init: UserPath | None = None
    """A pool to start from. It is never changed."""
    init_successes: PositiveInt | None = None
    """Read the pool only up to this many successes."""
    frozen: bool = False
    """Learn nothing from this run's episodes."""
    budget: PositiveInt = 32768
    """Tokens in the curator's prompt, or in rag's payload."""
    options: dict[str, JsonValue] = {}
    """The method's own settings."""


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


class TrainSettings(Section):
    bank: UserPath | None = None
    """The pool that `jitmem collect` wrote."""
    steps: NonNegativeInt = 100
    """GRPO updates. 0 stops after the warm start."""
    tasks_per_step: PositiveInt = 32
    """Groups in one update."""
    group_size: int = Field(8, ge=2)
    """Payloads sampled for each task."""
    episodes_per_payload: PositiveInt = 1
    """A payload's reward is the mean of this many episodes."""
    micro_batch: PositiveInt | None = None
    """Payloads in one pass. Unset, it is a whole group, or 1 for a model that cannot share its prompt."""
    learning_rate: PositiveFloat = 1e-6
    """Constant after the warm-up."""
    warmup_steps: NonNegativeInt = 5
    """Steps of linear warm-up. The first has a rate of 0."""
    kl: NonNegativeFloat = 0.001
    """The weight of the k3 KL term in the loss."""
    clip: PositiveFloat = 0.2
    """The ratio's clip range, on both sides."""
    lora_rank: PositiveInt | None = None
    """Train a LoRA adapter of this rank on every linear layer. Unset, all weights train."""
    validation_tasks: NonNegativeInt = 128
    """Training tasks to hold out, up to a fifth of them."""
    validate_every: PositiveInt = 10
    """Steps between validations. There is also one at the start and at the end."""
    save_every: PositiveInt = 5
    """Steps between checkpoints."""
    max_errors: float = Field(0.1, ge=0, lt=1)
    """Checkpoint and stop when more than this share of a step's episodes error."""
    max_hours: PositiveFloat | None = None
    """Checkpoint and stop before this command has run for so long."""
    check_memory: bool = True
    """Refuse to start if the estimate says that memory cannot suffice."""
    refresh_bank_at: Annotated[list[PositiveInt], BeforeValidator(_listed)] = []
    """After each of these steps, rebuild the bank from episodes played with the curator."""
    mix: dict[PartName, MixPart] = {}
    """Further benchmarks and executors, by names of your choice."""
    warm_start_examples: NonNegativeInt = 0
    """Supervised examples before GRPO: a teacher's payloads, or else each task's own trajectory."""
    warm_start_learning_rate: PositiveFloat = 1e-4
    """The warm start's peak rate."""
    seed: NonNegativeInt = 0
    """Decides task order, held-out tasks and sampling."""
    trl: dict[str, JsonValue] = {}
    """Further GRPOConfig arguments, such as use_vllm or report_to."""


class LaunchSettings(Section):
    """For `jitmem launch`, on each node. GPUs count from 0 among those that the job was given."""

    trainer_gpus: Annotated[list[NonNegativeInt], BeforeValidator(_listed)] = Field([0], min_length=1)
    """One training process for each. With curator.device=cpu, only their number matters."""
    executor_gpus: Annotated[list[NonNegativeInt], BeforeValidator(_listed)] = []
    """Where to serve the executor. With none, no server is started."""
    gpus_per_executor: PositiveInt = 1
    """GPUs for each server."""
    server: Annotated[str, AfterValidator(_command_line)] = (
        "vllm serve {model} --host 127.0.0.1 --port {port} --tensor-parallel-size {gpus} "
        "--enable-prompt-tokens-details"
    )
    """The server's command. It is ready when /health answers."""
    start_timeout: PositiveFloat = 1800
    """Seconds that the servers may take to start."""
    requeue: bool = False
    """Under Slurm, requeue the job when train.max_hours are used."""


class CalibrateSettings(Section):
    split: str | None = None
    """Where its tasks come from. Unset, it is the benchmark's training split."""
    margin: float = Field(3, gt=0, lt=100)
    """The loss against the best setting, in points, that a cheaper one must stay under."""
    metric: Literal["success", "score"] = "success"
    """What those points are of."""
    k: Annotated[list[PositiveInt], BeforeValidator(_listed)] = Field([1, 3, 5], min_length=1)
    """The values of memory.k to try, with the curator and as raw trajectories."""
    words: Annotated[list[PositiveInt], BeforeValidator(_listed)] = [40, 150]
    """The values of memory.words to try, besides no limit."""
    pool_tasks: PositiveInt = 300
    """Tasks to collect a bank on, unless memory.init gives one."""
    selection_tasks: PositiveInt = 320
    """The most tasks on which all the settings race."""
    fresh_tasks: PositiveInt = 1600
    """The most tasks on which the three finalists are then tested."""


class Config(Section):
    env: EnvSettings = Field(default_factory=EnvSettings)
    executor: ExecutorSettings = Field(default_factory=ExecutorSettings)
    curator: ModelSettings = Field(default_factory=ModelSettings)
    judge: ModelSettings = Field(default_factory=ModelSettings)
    writer: ModelSettings = Field(default_factory=ModelSettings)
    user: ModelSettings = Field(default_factory=ModelSettings)
    teacher: ModelSettings = Field(default_factory=ModelSettings)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
    launch: LaunchSettings = Field(default_factory=LaunchSettings)
    calibrate: CalibrateSettings = Field(default_factory=CalibrateSettings)
    seeds: Annotated[list[NonNegativeInt], BeforeValidator(_listed)] = Field([0, 1, 2], min_length=1)
    """One task order for each seed."""
    batch_size: PositiveInt = 10
    """Tasks that share one snapshot of the bank."""
    budget_usd: NonNegativeFloat | None = None
    """Start no more work once this many dollars are spent, earlier commands on the same run included."""
    budget_tokens: NonNegativeInt | None = None
    """The same, for the input and output tokens of all roles."""
    prompts: UserPath | None = None
    """A folder of templates that override ours."""
    out: UserPath | None = None
    """The run folder. Unset, it is runs/COMMAND."""

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("list each seed once")
        return seeds
