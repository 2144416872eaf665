"""What a model, a method or a benchmark may offer beyond its protocol in `jitmem.types`.

Each is optional. An object offers one by having its member: it inherits from nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeGuard, TypeVar

from jitmem.types import Ask, Command, Message, Payload, Profile, Role, Task, Trajectory

Hook = TypeVar("Hook")


def offers(thing: object, hook: type[Hook]) -> TypeGuard[Hook]:
    """Unlike `isinstance` from Python 3.12 on, this also sees what a wrapper forwards with `__getattr__`."""
    members = [*vars(hook), *hook.__annotations__]
    return all(hasattr(thing, name) for name in members if not name.startswith("_"))


# Any passed object


class Closeable(Protocol):
    """A method or a benchmark that holds files or processes. It is closed when the run ends."""

    def close(self) -> None: ...


class Fingerprinted(Protocol):
    """An object that says itself what identifies it. A resume refuses a change to this."""

    fingerprint: object


# Models


class HasPromptLimit(Protocol):
    """A model that knows how many tokens of prompt it can read. Memories are cut to fit that."""

    prompt_limit: int


class CountsTokens(Protocol):
    """A model with its tokenizer at hand. Without this, a prompt's length is estimated, generously."""

    def count_tokens(self, messages: Sequence[Message]) -> int: ...


# Methods, once built


class MayNotLearn(Protocol):
    """A method whose `learns` is false is given no experiences, and needs no judge."""

    learns: bool


class ChecksTask(Protocol):
    """A method that is shown the longest task before anything is paid for, and may raise InputError."""

    def check(self, task: Task) -> None: ...


class ReadsEpisode(Protocol):
    """A method that can use the episode so far, for `memory.show_opening` and `memory.rebriefs`."""

    async def recall_during(self, so_far: Trajectory) -> Payload | None:
        """With no steps, the first briefing. None if there is nothing to recall from, at no cost."""


class FinishesPool(Protocol):
    """A method with work to do once it has learnt the whole of a starting pool."""

    async def finish_pool(self) -> None: ...


class FinishesStream(Protocol):
    """A method with work to do once it has learnt a run's last batch. A resume may call it again."""

    async def finish_stream(self) -> None: ...


# Methods' classes


class HasDefaults(Protocol):
    """A method with default settings of its own, nested as in a YAML file."""

    def defaults(self, command: Command) -> Mapping[str, Any]: ...


class BoundsCalls(Protocol):
    """A method that can tell --dry-run the most calls that it makes. `settings` holds the `memory.*` keys."""

    def most_calls(self, settings: Any, recalls: int, experiences: int) -> Mapping[Role, int] | None: ...


class HasDoses(Protocol):
    """A method that tells `calibrate` which `memory.*` settings deliver more or less of its memory."""

    def doses(self, ks: Sequence[int]) -> Mapping[str, Mapping[str, Any]]: ...


class HasTrainedTemplates(Protocol):
    """A method whose trained model carries other templates than the curator's."""

    trained_templates: Sequence[str]


# Benchmarks


class HasOperationalOptions(Protocol):
    """A benchmark with `env.options` that cannot affect results, and so may change on a resume."""

    operational_options: Sequence[str]


class ChecksTasks(Protocol):
    """A benchmark that is shown the tasks that its Envs will play, before anything is paid for."""

    def check_tasks(self, split: str, tasks: Sequence[Task]) -> None:
        """Raises InputError for a task that it could not score."""


class HasOwnAgentProfile(Protocol):
    """A benchmark whose profile differs where the user's own agent plays its tasks."""

    def own_agent_profile(self, split: str) -> Profile: ...


class DescribesDemonstrations(Protocol):
    """A benchmark that says where `scripted:expert` gets its solutions. Results carry the note."""

    demonstration_note: str


class BoundsUserCalls(Protocol):
    """A benchmark that can tell --dry-run the most calls that its simulated user makes in an episode."""

    most_user_calls: int


class BoundsExecutorCalls(Protocol):
    """A benchmark whose steps may take several calls each. It tells --dry-run the most for a task."""

    def most_executor_calls(self, task: Task) -> int: ...


class HasReplyLengths(Protocol):
    """A benchmark that tells --dry-run the fewest and the most tokens to assume in the executor's reply."""

    reply_tokens: tuple[int, int]


class HasRequirements(Protocol):
    """A benchmark that needs more than its data. `jitmem doctor` prints a line for each thing."""

    def requirements(self) -> Mapping[str, Callable[[], str]]:
        """For each, a check that says how it stands, or raises InputError."""


class MayLackDownload(Protocol):
    """A benchmark that can list its tasks while `jitmem fetch` still has something to download for it."""

    lacks_download: bool


class Downloads(Protocol):
    """A benchmark's class, for `jitmem data get` and `jitmem fetch`. It returns a line to print."""

    def download(self, folder: Path | None, url: str | None = None, *, full: bool = False) -> str: ...


class MayNeedFullData(Protocol):
    """A benchmark whose options may call for the large variant of its download."""

    needs_full_data: bool


class Generates(Protocol):
    """A benchmark's class, for `jitmem data generate`. It returns a line to print."""

    def generate(self, folder: Path, *, seed: int, train: int, valid: int) -> str: ...


class PutsQuestions(Protocol):
    """An Env that draws each action from the executor's replies to its own questions."""

    async def decide(self, ask: Ask) -> str:
        """The next action, which `step` is then given."""


class Solvable(Protocol):
    """An Env that knows the commands that win it, for `scripted:expert`."""

    async def solution(self) -> Sequence[str]: ...
