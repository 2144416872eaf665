"""What one process needs to serve a `Memory`: its models, its bank and an event loop."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from jitmem.config import Config, build, explicit, flatten, merge
from jitmem.config.marks import ReadByMemory, marked
from jitmem.errors import InputError, JitmemError, Outage
from jitmem.library.closeness import make_closeness
from jitmem.library.patience import Patience
from jitmem.library.shelf import Preference
from jitmem.library.shelves import ScopedMatcher, Shelves
from jitmem.memory.bank import Bank
from jitmem.memory.damage import Skipped
from jitmem.memory.jitmem import JitMem
from jitmem.memory.judge import Judge
from jitmem.memory.methods import MethodContext
from jitmem.memory.own_retriever import open_index, own_retriever, own_rewrite
from jitmem.memory.rag import Rag
from jitmem.memory.records import tags_of
from jitmem.memory.retrievers import require_dense
from jitmem.memory.storage.headings import Scope
from jitmem.memory.storage.places import Place
from jitmem.models.card import Card, brought_ranking, read_card
from jitmem.models.defaults import with_model_defaults
from jitmem.models.roles import RoleModels
from jitmem.prompts import Prompts
from jitmem.prompts.templates import library_templates
from jitmem.support.aio import LoopThread
from jitmem.support.terminal import log
from jitmem.types import ChatModel, Profile, Reply, Request, Role

_SETTINGS = ("curator", "judge", "prompts", *marked(Config, ReadByMemory))
_WHILE_AN_AGENT_WAITS = {"retries": 2, "timeout": 120, "max_wait": 60}


def chosen_settings(config: Config, allowed: tuple[str, ...]) -> dict[str, Any]:
    """What the user set. Any setting that is not `allowed` would be ignored, and so is refused."""
    if not isinstance(config, Config):
        raise InputError("Pass the settings that jitmem.load_config returns.")
    chosen = explicit(config)
    for key in flatten(chosen):
        if not any(key == name or key.startswith(f"{name}.") for name in allowed):
            raise InputError(f"{key} has no meaning here. These do: {', '.join(allowed)}.")
    return chosen


@dataclass(frozen=True)
class _UsersModel:
    """A user's own model, with any exception that it raises turned into an outage."""

    model: ChatModel

    def __getattr__(self, name: str) -> Any:
        """The wrapper offers just those of `jitmem.hooks` that the model does."""
        return getattr(self.model, name)

    async def complete(self, request: Request) -> Reply:
        try:
            return await self.model.complete(request)
        except JitmemError:
            raise
        except Exception as error:
            raise Outage(f"{type(self.model).__name__} raised {type(error).__name__}: {error}") from error


def _prompts(card: Card | None, overrides: Path | None) -> Prompts:
    """A trained curator never saw the fence. One of several benchmarks has no one prompt of its own."""
    if card is None:
        return Prompts(Profile(), overrides, library_templates())
    if len(card.templates) != 1:
        return Prompts(Profile(), overrides)
    ((benchmark, templates),) = card.templates.items()
    return Prompts(Profile(variables=card.variables.get(benchmark, {})), overrides, templates)


def _curator_as_judge(curator: Mapping[str, Any], judge: Mapping[str, Any]) -> dict[str, Any]:
    """A judge on another server takes only the model's name, so that no key is sent there."""
    is_elsewhere = judge.get("base_url") not in (None, curator.get("base_url"))
    return merge({"model": curator.get("model")} if is_elsewhere else curator, judge)


def _opened(place: Place) -> Bank:
    """Migrated now, so that no recall waits for that."""
    bank = Bank(place, private=True)
    try:
        bank.store.upgrade()
    except InputError as error:  # It may still be fit to read.
        log.warning("The bank keeps its older format, so `where` and every write will fail. %s", error)
    return bank


class MemoryRuntime:
    """The models, the bank and the event loop behind a `Memory`, in one process."""

    def __init__(
        self,
        place: Place,
        namespace: str,
        config: Config,
        arguments: Mapping[str, Any],
        given: Mapping[Role, ChatModel],
        retriever: object = None,
        rewrite: object = None,
        judges: bool = True,
    ) -> None:
        self.process = os.getpid()
        values = merge(chosen_settings(config, _SETTINGS), arguments)
        card = read_card(build(Config, values).curator)
        given = {role: _UsersModel(model) for role, model in given.items()}
        if not judges:
            values.pop("judge", None)
        elif not values.get("judge", {}).get("model"):
            if "curator" in given:
                given.setdefault("judge", given["curator"])
            else:
                values["judge"] = _curator_as_judge(values.get("curator", {}), values.get("judge", {}))
        defaults = dict.fromkeys(("curator", "judge"), _WHILE_AN_AGENT_WAITS)
        values = merge(defaults, card.settings if card else {}, values)
        config = build(Config, with_model_defaults(values, "eval"))
        if config.memory.method != "jitmem" or config.memory.form != "raw":
            raise InputError("This curator was not trained on raw trajectories. Use one that was.")
        self.models = RoleModels({"curator": config.curator, "judge": config.judge}, given=given)
        prompts = _prompts(card, config.prompts)
        own = own_retriever(config.memory, retriever)
        context = MethodContext(
            folder=Path(),
            models=self.models,
            prompts=prompts,
            seed=0,
            settings=config.memory,
            retriever=own,
            rewrite=own_rewrite(config.memory, rewrite),
            ranking=brought_ranking(card, config.memory, optional=own is not None),
        )
        scorer = own if callable(own) else None
        self.has_scores = own is None or scorer is not None
        if own is None and config.memory.first_retriever == "dense":
            require_dense(config.memory.embedder)
        self.judge = Judge(self.models["judge"], prompts) if "judge" in self.models else None
        self.skipped, self.bank = Skipped(), _opened(place)
        closeness_for = partial(make_closeness, self.bank, config.memory, scorer)
        self._shelves = Shelves(self.bank, closeness_for, self.skipped.note)
        self._own_scope = Scope(namespace, successes_only=config.memory.store == "successes")
        self.index = open_index(context, ScopedMatcher(self._shelves, self._own_scope, Preference()))
        self._method = JitMem(context, self.index) if "curator" in self.models else Rag(context, self.index)
        self.judging = asyncio.Lock()
        # Clients belong to one event loop, so every call runs on this one, wherever it comes from.
        self.loop_thread = LoopThread()
        self.patience, self.curator_settings = Patience(self.loop_thread), config.curator

    def method_for(
        self, namespace: str, where: Mapping[str, Any], k: int | None, preference: Preference
    ) -> JitMem | Rag:
        """The method, over only the records that one recall may draw on."""
        scope = self._own_scope._replace(namespace=namespace, tags=frozenset(tags_of(where)))
        index = self.index.over(ScopedMatcher(self._shelves, scope, preference))
        return self._method.over(index, self._method.k if k is None else k)

    def close(self) -> None:
        """Only once, and only in the process that built it."""
        if self.process == os.getpid():
            self.process = 0
            self.loop_thread.close(self.models.aclose)
            self.index.close()
