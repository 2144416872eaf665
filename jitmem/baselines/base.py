"""What the rival methods share: a state that changes a batch at a time, and the episodes behind it."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, TypeVar

from jitmem.baselines.listing import Listing
from jitmem.baselines.patches import working_copy
from jitmem.baselines.similarity import Similarity
from jitmem.baselines.state_files import Learnt, StateFiles
from jitmem.baselines.writer import Writer
from jitmem.config import MemorySettings, Section, build
from jitmem.config.marks import OnlyForJitMem, marked
from jitmem.errors import InputError
from jitmem.memory.bank import Bank, Record
from jitmem.memory.methods import MethodContext
from jitmem.models.tokens import TokenLimit
from jitmem.prompts import Recollection
from jitmem.types import Command, Experience, Message, Payload, Role, Task

State = TypeVar("State")
Options = TypeVar("Options", bound=Section)
T = TypeVar("T")


@dataclass(frozen=True)
class SourceEpisode:
    """An episode that something was learnt from."""

    record: str
    """Its id in the method's bank.db."""
    task: tuple[str, str, str]
    text: str


@dataclass(frozen=True)
class Lesson:
    """An experience to learn from, with the record that cites it."""

    source: SourceEpisode
    experience: Experience

    @property
    def success(self) -> bool:
        return self.experience.verdict.success

    def memory(self, *, reasoning: bool = True, labelled: bool = True) -> Recollection:
        success = self.success if labelled else None
        return Recollection.of(self.experience.trajectory, reasoning=reasoning, success=success)


def is_own(sources: Sequence[SourceEpisode], task: Task) -> bool:
    """Whether an entry was learnt from this very task alone. Showing it would give the answer away."""
    return all(source.task == task.key for source in sources)


def with_latest(sources: list[SourceEpisode], latest: SourceEpisode) -> list[SourceEpisode]:
    """Sources are in the order of learning, so only the last can be the episode at hand."""
    return sources if sources[-1:] == [latest] else [*sources, latest]


def _as_items(entries: Sequence[Any]) -> Mapping[str, Any]:
    return {"items": entries}


class Baseline(ABC, Generic[State, Options]):
    """A rival method. Its memory is a state, which memory.md shows to people. bank.db has its episodes."""

    state_type: type[State]
    options_type: type[Options]
    templates: ClassVar[Mapping[str, Mapping[str, Any]]]
    """Each of its templates, with values to try it on. `memories` and `items` are always given."""
    k: ClassVar[int | None] = None
    """The default of memory.k, for a method that retrieves."""
    writer_calls: ClassVar[int | None] = None
    """The most calls that learning from one episode takes, if there is a bound."""

    def __init__(self, context: MethodContext) -> None:
        settings = context.settings
        for name in marked(MemorySettings, OnlyForJitMem):
            if getattr(settings, name) != MemorySettings.model_fields[name].default:
                raise InputError(f"memory.{name} has no meaning for {settings.method}. Remove it.")
        if context.rewrite:
            raise InputError(
                f"rewrite has no meaning for {settings.method}, which retrieves no trajectories."
            )
        self.context, self.settings = context, settings
        self.options = self.read_options(settings)
        for name, sample in self.templates.items():
            context.prompts.use(name, {"memories": [], "items": [], **sample})
        self.writer = Writer(context.models["writer"], context.prompts, settings.budget, context.seed)
        self.similarity = Similarity(context)
        self._files = StateFiles(context.folder, self.state_type, self.describe)
        self._using_files = threading.Lock()
        self._bank: Bank | None = None
        self._opening = threading.Lock()

    @classmethod
    def read_options(cls, settings: MemorySettings) -> Options:
        return build(cls.options_type, settings.options, "memory.options.")

    @classmethod
    def defaults(cls, command: Command) -> Mapping[str, Any]:
        memory: dict[str, Any] = {"options": cls.options_type().model_dump()}
        if cls.k:
            memory["k"] = cls.k
        return {"memory": memory}

    @classmethod
    def most_calls(cls, settings: MemorySettings, recalls: int, experiences: int) -> dict[Role, int] | None:
        return {"writer": cls.writer_calls * experiences} if cls.writer_calls else None

    @classmethod
    def doses(cls, ks: Sequence[int]) -> dict[str, dict[str, Any]]:
        """For calibrate: `memory` settings that deliver more or less of one and the same state."""
        return {f"k{k}": {"k": k} for k in ks} if cls.k else {"whole": {}}

    @abstractmethod
    async def deliver(self, state: State, task: Task) -> Payload:
        """The briefing for a task. This must not change the state."""

    @abstractmethod
    async def update(self, state: State, lessons: Sequence[Lesson], *, pooled: bool) -> None:
        """Learn by changing `state`. A pool ends with a call that has no lessons.

        It is a copy, but its entries are shared: replace one, and never change it or a list in it.
        """

    @abstractmethod
    def describe(self, state: State) -> Mapping[str, str]:
        """Markdown files for people, by their path in the method's folder."""

    def _load(self) -> Learnt[State]:
        with self._using_files:
            return self._files.load()

    def _save(self, batch_id: str, state: State) -> None:
        with self._using_files:
            self._files.add(batch_id, state)

    def _fold_changes(self) -> None:
        with self._using_files:
            self._files.fold_changes()

    @property
    def state(self) -> State:
        return self._load().state

    @property
    def bank(self) -> Bank:
        with self._opening:
            self._bank = self._bank or Bank(self.context.folder / "bank.db")
            return self._bank

    def remembered(self, source: SourceEpisode, *, reasoning: bool = False) -> Recollection:
        record = self.bank.find(source.record)
        if record is None:
            raise InputError(f"{self.context.folder / 'bank.db'} lacks an episode of state.json. Restore it.")
        return Recollection.of(record.trajectory, reasoning=reasoning)

    async def recall(self, task: Task) -> Payload:
        return await self.deliver((await asyncio.to_thread(self._load)).state, task)

    async def learn(self, batch_id: str, experiences: Sequence[Experience]) -> None:
        learnt = await asyncio.to_thread(self._load)
        if batch_id in learnt.batches:
            return
        # Nothing reads these before the state names them, so a batch that fails leaves no trace in recall.
        lessons = await asyncio.to_thread(self._store, batch_id, experiences)
        state = working_copy(learnt.state)
        await self.update(state, lessons, pooled=batch_id.startswith("init-"))
        await asyncio.to_thread(self._save, batch_id, state)

    def _store(self, batch_id: str, experiences: Sequence[Experience]) -> list[Lesson]:
        records = [Record(played.trajectory, played.verdict, played.provenance) for played in experiences]
        lessons = []
        for record_id, experience in zip(self.bank.add(batch_id, records), experiences, strict=True):
            task = experience.trajectory.task
            lessons.append(Lesson(SourceEpisode(record_id, task.key, task.description or ""), experience))
        return lessons

    async def finish_pool(self) -> None:
        await self.learn("init-end", [])
        await asyncio.to_thread(self._fold_changes)

    async def finish_stream(self) -> None:
        await asyncio.to_thread(self._fold_changes)

    def brief(
        self,
        template: str,
        entries: Sequence[T],
        variables: Callable[[Sequence[T]], Mapping[str, Any]] = _as_items,
    ) -> tuple[Payload, Sequence[T]]:
        """A briefing of as many entries as fit, counted from the first, and the entries that it shows."""

        def messages(count: int) -> tuple[Message, ...]:
            given = {"memories": [], "items": [], **variables(entries[:count])}
            return self.context.prompts.messages(template, **given) if count else ()

        listing = Listing(len(entries), messages, TokenLimit(self.context.payload_tokens))
        kept = listing.most_that_fit() or 0
        cuts = (f"kept {kept} of {len(entries)} entries",) if kept < len(entries) else ()
        text = "\n\n".join(message.content for message in listing.messages(kept))
        return Payload(text, cuts=cuts), entries[:kept]

    def close(self) -> None:
        with self._opening:
            if self._bank is not None:
                self._bank.close()
            self._bank = None
        with self._using_files:
            self._files.close()


def citing(briefing: Payload, sources: Sequence[tuple[str, SourceEpisode]]) -> Payload:
    """The briefing with its sources: each entry's id, and the episode that the entry first came from."""
    ids = tuple(entry_id for entry_id, _ in sources)
    task_ids = tuple(source.task[2] for _, source in sources)
    return replace(briefing, sources=ids, source_tasks=task_ids)
