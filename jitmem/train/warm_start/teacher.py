"""A stronger model's briefings for the bank's tasks, for the warm start to imitate."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, closing
from pathlib import Path
from typing import Any

from jitmem.errors import ContextOverflow, InputError
from jitmem.models.counting import counted
from jitmem.prompts import is_bundled
from jitmem.runs.journal import Journal, JournalEntry
from jitmem.runs.pool import Pool
from jitmem.support.aio import gather
from jitmem.support.terminal import log, progress
from jitmem.types import ChatModel, Command, Env, Message, Payload, Profile, Reply, Request, Task, Usage

_JOURNAL = "teacher.db"


async def ask_teacher(
    teacher: ChatModel, prompts: Sequence[tuple[Message, ...]], out: Path, seed: int
) -> list[str]:
    """A briefing for each prompt, or "" where it was cut off or refused. None is paid for twice."""

    async def ask(item: int, prompt: tuple[Message, ...]) -> str:
        entry = journal.get("payload", seed, item)
        if entry is None:
            with counted(seed, "teacher", item) as usage:
                try:
                    reply = await teacher.complete(Request(prompt))
                except ContextOverflow as error:
                    raise InputError(
                        f"{error}\nLower memory.budget, or give the teacher more context."
                    ) from None
            briefing = Payload("" if reply.finish_reason == "length" else reply.text)
            entry = await journal.commit("payload", seed, item, JournalEntry(usage, briefing))
        bar.advance()
        return entry.payload.text if entry.payload else ""

    with closing(Journal(out / _JOURNAL)) as journal, progress("asking the teacher", len(prompts)) as bar:
        briefings = await gather(ask(item, prompt) for item, prompt in enumerate(prompts))
    if not any(briefings):
        raise InputError(
            "The teacher's briefings were all empty, cut off or refused. "
            "Raise teacher.max_tokens, or choose another teacher.model."
        )
    if not all(briefings):
        log.warning(
            "%d of the teacher's briefings were empty, cut off or refused, and are left out.",
            briefings.count(""),
        )
    return briefings


def teacher_usage(out: Path) -> dict[str, Usage]:
    if not (out / _JOURNAL).exists():
        return {}
    with closing(Journal(out / _JOURNAL)) as journal:
        return {str(role): used for role, used in journal.usage("payload").items()}


class BankAlone:
    """Stands in for the benchmark and the executor in a run that only learns from a teacher."""

    def __init__(self, bank: Path) -> None:
        tasks = [experience.trajectory.task for experience in Pool.read(bank, "", Profile()).experiences]
        self._tasks = list({task.key: task for task in tasks}.values())

    def defaults(self, command: Command) -> Mapping[str, Any]:
        return {"env": {"split": "bank"}}

    def profile(self, split: str) -> Profile:
        name = self._tasks[0].benchmark
        # A data set's prompts need its options, which a bank does not hold.
        return Profile(prompts=name if is_bundled(name) and name != "dataset" else "general")

    def tasks(self, split: str) -> Sequence[Task]:
        return self._tasks

    def open(self, task: Task, **_: Any) -> AbstractAsyncContextManager[Env]:
        raise InputError("A bank alone cannot be played. Raise train.steps to use the benchmark.")

    async def complete(self, request: Request) -> Reply:
        raise InputError("There is no executor in this run. Raise train.steps to use one.")
