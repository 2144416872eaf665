"""The system in one file: its protocols, and the values that pass between them.

    Task -> MemoryMethod.recall -> Payload -> a ChatModel acts in an Env -> Trajectory
         -> Verdict -> Experience -> MemoryMethod.learn

A Benchmark lists the tasks and opens their Envs. The verifier's Outcome stays in the Episode.
A user's own Agent may take the place of the ChatModel and the Env, and bring a Retriever and a Reward.
jitmem/hooks.py names what a model, a method or a benchmark may offer besides.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import InitVar, dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

Role = Literal["executor", "curator", "judge", "writer", "user", "teacher"]
Command = Literal["collect", "train", "eval"]

NO_ACTION = "(no action)"
"""The action of a step whose reply held none."""
SEALED = "sealed"
"""The variant of a test task whose trajectory shows its answers. No bank takes such a trajectory."""


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run one tool."""

    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, so possibly malformed."""


@dataclass(frozen=True)
class Message:
    """One turn of a prompt."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    signed: str = ""
    """That of the `Reply` which this message repeats."""


@dataclass(frozen=True)
class Request:
    """All that one call to a model sends."""

    messages: tuple[Message, ...]
    """A final assistant message is text for the model to continue."""
    tools: tuple[Mapping[str, Any], ...] = ()
    """Function definitions in OpenAI's format."""
    choices: tuple[str, ...] = ()
    """If given, the reply should be exactly one of these."""
    schema: Mapping[str, Any] | None = None
    """A JSON schema for the reply, enforced where the model offers that."""
    seed: int | None = None
    max_tokens: int | None = None
    """Replaces the role's own output limit for this call."""
    stable_through: str = ""
    """Later calls repeat the prompt up to the end of this text, so that part is worth caching."""


@dataclass(frozen=True)
class Usage:
    """What some calls cost. None is unknown, and stays unknown in a sum."""

    calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    """Thinking included."""
    cached_tokens: int | None = 0
    """The part of the input that came from a prefix cache."""
    truncated: int = 0
    """Calls that ended at the output limit."""
    cache_write_tokens: int = 0
    """The part of the input that a provider billed as written to its cache."""
    malformed: int = 0
    """Replies that a memory method could not use, wholly or in part."""
    refused: int = 0
    """Calls that the model or a content filter declined."""
    served_by: tuple[str, ...] = ()
    """The models that the replies named, which may not be the one asked for."""

    def __add__(self, other: "Usage") -> "Usage":
        def add(left: int | None, right: int | None) -> int | None:
            return None if left is None or right is None else left + right

        return Usage(
            self.calls + other.calls,
            add(self.input_tokens, other.input_tokens),
            add(self.output_tokens, other.output_tokens),
            add(self.cached_tokens, other.cached_tokens),
            self.truncated + other.truncated,
            self.cache_write_tokens + other.cache_write_tokens,
            self.malformed + other.malformed,
            self.refused + other.refused,
            tuple(sorted({*self.served_by, *other.served_by})),
        )


@dataclass(frozen=True)
class Reply:
    """What one call to a model gives back."""

    text: str
    """The answer alone: thinking goes to `reasoning`."""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str = "stop"
    """As in OpenAI's API: "length" means cut off at the output limit, and "content_filter" refused."""
    usage: Usage = Usage(1, None, None, None)
    signed: str = ""
    """Signed thinking, which the provider wants back with this turn. It is opaque, and never stored."""

    @property
    def refused(self) -> bool:
        """The model or a filter declined. Asking again would not help, and there is no answer to use."""
        return self.finish_reason == "content_filter"


class ChatModel(Protocol):
    """A language model, or anything that answers like one."""

    async def complete(self, request: Request) -> Reply:
        """Raises ContextOverflow, Outage or FatalModelError from jitmem.errors."""


@dataclass(frozen=True)
class Task:
    """One thing for the agent to do, in one benchmark."""

    benchmark: str
    variant: str
    id: str
    description: str | None = None
    """None where the task is known only after reset, from `Observation.task`."""
    kind: str = ""
    if TYPE_CHECKING:
        data: Mapping[str, Any] = field(default_factory=dict)
        """The rest of a data set's row, its `answer` included. It reaches no prompt and no bank."""
    else:
        # As an InitVar, it is left out wherever a task is compared, hashed, printed or stored.
        data: InitVar[Mapping[str, Any] | None] = None

        def __post_init__(self, data: Mapping[str, Any] | None) -> None:
            object.__setattr__(self, "data", dict(data or {}))

    @property
    def key(self) -> tuple[str, str, str]:
        return self.benchmark, self.variant, self.id


@dataclass(frozen=True)
class Action:
    """What the executor does at one step: a command, or tool calls."""

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    aside: str = ""
    """What the model said beside its tool calls."""


@dataclass(frozen=True)
class Observation:
    """What the benchmark shows after a reset or a step."""

    text: str
    """The benchmark's own words, unedited."""
    actions: tuple[str, ...] = ()
    done: bool = False
    score: float = 0.0
    success: bool = False
    task: str | None = None
    tools: tuple[Mapping[str, Any], ...] = ()
    instructions: str = ""
    edited_text: str | None = None
    """Set where `text` holds something that memory must not, such as the score."""
    results: tuple[str, ...] = ()
    """After tool calls, the result of each."""
    edited_action: str | None = None
    """Set where only a part of the last action counted, such as the code in a reply. It is what is stored."""

    @property
    def memory_text(self) -> str:
        """What trajectories store, and so what prompts show."""
        return self.text if self.edited_text is None else self.edited_text


@dataclass(frozen=True)
class Question:
    """One call that an Env asks of the executor on the way to an action. executor.j2 words it."""

    task: str
    observation: str
    history: tuple[str, ...] = ()
    """Earlier actions."""
    options: tuple[str, ...] = ()
    """The template's `actions`."""
    earlier: tuple[Message, ...] = ()
    """Turns that go before the template's last message."""
    replies: tuple[str, ...] = ()
    """Well-formed replies. The transcript style lets a model choose only among these."""


Ask = Callable[[Question], Awaitable[str]]
"""Gives the text of the executor's reply."""


@dataclass(frozen=True)
class Outcome:
    """The verifier's result."""

    score: float
    success: bool
    metrics: Mapping[str, float] = field(default_factory=dict)
    refused: bool = False
    """A model of the benchmark's own, such as a simulated customer, was refused. The agent did not lose."""


class Env(Protocol):
    """One task in play."""

    async def reset(self) -> Observation: ...

    async def step(self, action: str | Action) -> Observation: ...

    async def result(self) -> Outcome:
        """Score the episode however it ended, the step limit included."""


@dataclass(frozen=True)
class Step:
    """An action and what followed it."""

    action: str
    observation: str
    """What followed the action."""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()


@dataclass(frozen=True)
class Trajectory:
    """What the agent saw and did. It holds no score and no stop reason, since memory may read it."""

    task: Task
    opening: str
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Rubric:
    """For a judge that gives partial credit. The model gives the marks, and the arithmetic is ours."""

    marks: Mapping[str, Literal["boolean", "number"]]
    """What the judge's JSON must hold. Numbers run from 0 to 1."""
    score: Callable[[Mapping[str, float]], float]
    threshold: float
    """A score of this or more is admitted."""


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What a run needs to know about one split of a benchmark."""

    prompts: str | Path = "general"
    """The name of a bundled set of templates, or a folder of them."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    """Values for those templates, as `benchmark.NAME`."""
    data_hash: str = ""
    """Changes when the data does, which stops a resume."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Facts about the data, for the run's manifest."""
    dialect: str = ""
    """The command language. A bank in another one is refused."""
    foreign_command: str | None = None
    """A regular expression for commands of other dialects. A prompt that teaches one is refused."""
    notes: tuple[str, ...] = ()
    """Printed with every result, for example that the games are generated."""
    rubric: Rubric | None = None
    """Without one, the judge answers yes or no."""
    scripted: Mapping[str, ChatModel] = field(default_factory=dict)
    """Rule-based stand-ins, chosen as `scripted:NAME`."""
    offered: Callable[[Sequence[str]], Sequence[str]] | None = None
    """Narrows the actions that a prompt lists."""
    choices: Callable[[str, Sequence[Step], Sequence[str]], Sequence[str]] | None = None
    """For the transcript style: from the task, the steps and those actions, what decoding may choose."""
    roles: tuple[Role, ...] = ()
    """The models that `open` needs, such as a user simulator."""
    measures: Callable[[Sequence[tuple[Task, bool]]], Mapping[str, float]] | None = None
    """The benchmark's own figures, from 0 to 1, given one seed's tasks and whether each succeeded."""
    environment: str = ""
    """Names the software that scores depend on. A change stops a resume, and comparisons flag it."""
    averages: Callable[[Sequence[Outcome]], Mapping[str, float]] | None = None
    """Like `measures`, for figures that need one seed's whole outcomes. They bring no pass^k."""


class Benchmark(Protocol):
    """A set of tasks, and the world in which they are played."""

    def defaults(self, command: Command) -> Mapping[str, Any]:
        """This benchmark's settings for a command, nested as in a YAML file. They include env.split."""

    def profile(self, split: str) -> Profile: ...

    def tasks(self, split: str) -> Sequence[Task]:
        """In an order that depends on nothing but the data."""

    def open(
        self,
        task: Task,
        *,
        seed: int = 0,
        models: Mapping[Role, ChatModel] | None = None,
        opening: Observation | None = None,
    ) -> AbstractAsyncContextManager[Env]:
        """`models` holds counted roles such as a user simulator. `opening` replays a recorded reset."""


@dataclass(frozen=True)
class Payload:
    """The briefing: what memory tells the executor. It is never stored in the bank."""

    text: str = ""
    sources: tuple[str, ...] = ()
    """Ids of the records that it was made from, in rank order."""
    source_tasks: tuple[str, ...] = ()
    """The task id of each source."""
    cuts: tuple[str, ...] = ()
    """What was dropped or shortened to fit the token budget."""
    abstained: bool = False
    """The curator said that it has nothing useful, so the text is empty."""
    status: Literal["ok", "empty", "held_out", "outage"] = field(default="ok", compare=False)
    """From `Memory.recall`: whether there is a briefing, nothing to say, a holdout, or a failure."""
    id: str = field(default="", compare=False)
    """From `Memory.recall`: what `record(recall=...)` links the episode's outcome to."""


@dataclass(frozen=True)
class LaterBriefing:
    """A briefing that was given during an episode, under `memory.rebriefs`."""

    step: int
    """How many steps had been played."""
    payload: Payload


@dataclass(frozen=True)
class Verdict:
    """Whether an episode succeeded, as memory is told."""

    success: bool
    source: Literal["judge", "verifier", "user", "none"]
    reason: str = ""
    score: float | None = None
    parsed: bool = True
    """False where the judge gave no usable answer, which counts as a rejection."""


@dataclass(frozen=True)
class Experience:
    """A finished episode, as memory learns from it."""

    trajectory: Trajectory
    payload: Payload
    verdict: Verdict
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """Where it came from: the command, the executor and the data. For the record, not for prompts."""


@dataclass(frozen=True, kw_only=True)
class MemoryRecord:
    """A trajectory as `jitmem.Memory` holds it."""

    id: str
    task: str
    opening: str
    steps: tuple[Step, ...]
    success: bool | None
    """None while it waits for a judge or for feedback."""
    reason: str
    metadata: Mapping[str, Any]
    namespace: str = "default"
    score: float | None = None
    """A grade from 0 to 1, if it was given one."""
    created_at: datetime | None = None
    """In UTC. A record from a run, or from a bank of format 1, has none."""


class MemoryMethod(Protocol):
    """A kind of memory: it briefs the executor before a task, and learns from episodes afterwards."""

    async def recall(self, task: Task) -> Payload: ...

    async def learn(self, batch_id: str, experiences: Sequence[Experience]) -> None:
        """Atomic, and a no-op for a batch id that was learnt before."""


class StopReason(StrEnum):
    """Why an episode ended."""

    DONE = "done"
    STEP_LIMIT = "step_limit"
    CONTEXT_OVERFLOW = "context_overflow"
    NO_ACTION = "no_action"
    TRUNCATED = "truncated"
    REFUSED = "refused"
    """The executor's call was refused, or that of a simulated customer."""
    ERROR = "error"
    """Infrastructure failed. The only reason that has no score."""


@dataclass(frozen=True)
class Episode:
    """One play of a task: its trajectory, its briefing, and the verifier's result."""

    trajectory: Trajectory
    payload: Payload
    stop_reason: StopReason
    outcome: Outcome | None
    """None if and only if the stop reason is ERROR."""
    usage: Mapping[Role, Usage] = field(default_factory=dict)
    error: str | None = None
    rescued: int = 0
    """The replies whose action only a lenient reading found."""
    later: tuple[LaterBriefing, ...] = ()


@dataclass(frozen=True)
class AgentResult:
    """What a user's own agent did on one task, and how well."""

    steps: Any
    """Whatever `Memory.record` reads: (action, observation) pairs, `Step`s, or chat messages."""
    score: float
    success: bool | None = None
    """Unset, it is whether the score is 1 or more."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    usage: Usage | None = None
    """What its calls cost, counted as the executor's. Unset, that is unknown."""


class Agent(Protocol):
    """A user's own agent, which plays a task in the executor's place. If it raises, that is an error.

    One that also has a parameter named `ask_again` is given a function from its steps to a later briefing.
    """

    def __call__(self, task: Task, briefing: str, /) -> AgentResult | Awaitable[AgentResult]: ...


RewardTerms = float | Mapping[str, float]


class Reward(Protocol):
    """A user's own terms, by name, which training adds to the mean score of a briefing's episodes."""

    def __call__(
        self, briefing: str, episodes: Sequence[Episode], /
    ) -> RewardTerms | Awaitable[RewardTerms]: ...


@runtime_checkable
class Retriever(Protocol):
    """A user's own retriever, which sees whole records."""

    def search(
        self, task: str, records: Sequence[MemoryRecord], k: int, /
    ) -> Iterable[MemoryRecord] | Awaitable[Iterable[MemoryRecord]]:
        """Up to k of these records, the best first."""
