"""`jitmem.Memory`: just-in-time memory for an agent of your own."""

import asyncio
import os
import uuid
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from jitmem.config import Config, build, merge
from jitmem.errors import InputError
from jitmem.memory.judge import Judge
from jitmem.memory.methods import MethodContext
from jitmem.memory.retrieving import JitMem, Rag
from jitmem.memory.steps import read_steps
from jitmem.models.card import read_card
from jitmem.models.defaults import with_model_defaults
from jitmem.models.roster import Roster
from jitmem.prompts import Prompts
from jitmem.support.aio import Portal
from jitmem.support.files import storable
from jitmem.types import ChatModel, Experience, Payload, Profile, Role, Task, Trajectory, Verdict


def _task(description: str, id_: str) -> Task:
    if not isinstance(description, str) or not description.strip():
        raise InputError("The task must be text that says what the agent is to do.")
    return Task("user", "", id_, storable(description))


def _release(portal: Portal, models: Roster, method: JitMem | Rag) -> None:
    portal.close(models.aclose)
    method.close()


class Memory:
    """A bank of trajectories, and a curator that turns the closest ones into a briefing.

    `curator` and `judge` are `provider:name` strings or ChatModel objects. With no curator, `recall`
    returns the trajectories themselves. The judge defaults to the curator. `k` defaults to 3, or to what
    a trained curator was trained with.
    """

    def __init__(
        self,
        bank: str | os.PathLike[str],
        *,
        curator: str | ChatModel | None = None,
        base_url: str | None = None,
        judge: str | ChatModel | None = None,
        k: int | None = None,
        prompts: str | os.PathLike[str] | None = None,
    ) -> None:
        roles: dict[Role, str | ChatModel | None] = {"curator": curator, "judge": judge or curator}
        values: dict[str, Any] = {"prompts": prompts, "memory": {} if k is None else {"k": k}}
        values |= {
            role: {"model": it, "base_url": base_url} for role, it in roles.items() if isinstance(it, str)
        }
        card = read_card(build(Config, values).curator)
        config = build(Config, with_model_defaults(merge(card.settings if card else {}, values), "eval"))
        given = {role: it for role, it in roles.items() if it is not None and not isinstance(it, str)}
        models = Roster(
            {"curator": config.curator, "judge": config.judge, "writer": config.writer}, given=given
        )
        # A curator of several benchmarks has no one prompt of its own.
        trained = list(card.templates.values()) if card else []
        templates = Prompts(Profile(), config.prompts, trained[0] if len(trained) == 1 else None)

        path = Path(bank).expanduser()
        context = MethodContext(
            folder=path.parent, models=models, prompts=templates, seed=0, settings=config.memory
        )
        self._method = JitMem(context, path) if curator else Rag(context, path)
        self._judge = Judge(models["judge"], templates) if "judge" in models else None
        len(self)  # Opens the bank, so that a wrong path is reported here.
        # Clients belong to one event loop, so every call runs on this one, wherever it comes from.
        self._portal = Portal()
        self._release = weakref.finalize(self, _release, self._portal, models, self._method)

    def recall(self, task: str) -> Payload:
        """A briefing for the task. An empty bank gives an empty one, and no model call."""
        return self._open_portal().run(self._method.recall(_task(task, "")))

    async def arecall(self, task: str) -> Payload:
        return await self._open_portal().arun(self._method.recall(_task(task, "")))

    def record(self, task: str, steps: Iterable[Any], success: bool | None = None) -> Verdict:
        """Store (action, observation) pairs or chat messages. With `success=None`, the judge decides."""
        return self._open_portal().run(self._record(task, steps, success))

    async def arecord(self, task: str, steps: Iterable[Any], success: bool | None = None) -> Verdict:
        return await self._open_portal().arun(self._record(task, steps, success))

    async def _record(self, task: str, steps: Iterable[Any], success: bool | None) -> Verdict:
        id_ = uuid.uuid4().hex
        trajectory = Trajectory(_task(task, id_), *await asyncio.to_thread(read_steps, task, steps))
        if success not in (True, False, None):
            raise InputError("success must be True, False, or None to ask the judge.")
        if success is not None:
            verdict = Verdict(bool(success), "user")
        elif self._judge is None:
            raise InputError("There is no judge to ask. Pass success=True or False, or give Memory a judge.")
        else:
            verdict = await self._judge.verdict(trajectory)
        await self._method.learn(
            id_, [Experience(trajectory, Payload(), verdict, {"command": "Memory.record"})]
        )
        return verdict

    def _open_portal(self) -> Portal:
        if not self._release.alive:
            raise InputError("This Memory is closed. Make a new one.")
        return self._portal

    def __len__(self) -> int:
        """The trajectories that `recall` can return."""
        return len(self._method.library)

    def close(self) -> None:
        """Free the bank and the models now, rather than when the object is collected."""
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
