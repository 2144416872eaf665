"""The user's own retrieval: a retriever, which may see whole records, and a rewrite of what it finds."""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import Any, cast

from jitmem.config import MemorySettings
from jitmem.errors import InputError
from jitmem.memory.bank import Record
from jitmem.memory.distiller import Distiller
from jitmem.memory.index import Index
from jitmem.memory.matching import Matcher, RunMatcher
from jitmem.memory.methods import MethodContext, Rewrite, Scorer
from jitmem.memory.reranking.learned import LearnedIndex
from jitmem.memory.reranking.valued import ValuedIndex
from jitmem.support.aio import run_sync
from jitmem.support.user_calls import call_user, check_callable
from jitmem.support.user_code import describe_crash, load_code, names_code
from jitmem.types import MemoryRecord, Retriever, Task

_RERANKERS: dict[str, Callable[..., Index]] = {"learned": LearnedIndex, "valued": ValuedIndex}


def own_rewrite(settings: MemorySettings, passed: Any = None) -> Rewrite | None:
    """The one that was passed, or else the one that the settings name, if any."""
    if passed is None and settings.rewrite is None:
        return None
    rewrite: Rewrite = load_code("memory.rewrite", settings.rewrite or "") if passed is None else passed
    check_callable("The rewrite", rewrite, "task", "memories")
    if inspect.iscoroutinefunction(rewrite):
        raise InputError("The rewrite is async. Make it a plain function: it runs on a thread of its own.")
    return rewrite


def own_retriever(settings: MemorySettings, passed: Any = None) -> Scorer | Retriever | None:
    """The same for a function that scores the stored tasks, or an object with `search`, or its class."""
    if passed is None and not names_code(settings.retriever):
        return None
    retriever = load_code("memory.retriever", settings.retriever) if passed is None else passed
    if inspect.isclass(retriever):
        try:
            retriever = retriever()
        except Exception as error:
            raise InputError(
                f"The retriever is a class that could not be made. Name an instance. {describe_crash(error)}"
            ) from error
    if isinstance(retriever, Retriever) and not callable(retriever):
        check_callable("The retriever's search", retriever.search, "task", "records", "k")
    elif inspect.iscoroutinefunction(retriever):
        raise InputError("An async retriever must be an object with search(task, records, k).")
    else:
        check_callable("A retriever with no search method", retriever, "task", "stored_tasks")
    return cast(Scorer | Retriever, retriever)


def open_index(context: MethodContext, matcher: Matcher | None = None) -> Index:
    """With the retriever that the context asks for. By default, over the bank in the method's folder."""
    settings, retriever = context.settings, context.retriever
    distiller = Distiller(context) if settings.form == "distilled" else None
    if matcher is None:
        scorer = retriever if callable(retriever) else None
        matcher = RunMatcher(context.folder / "bank.db", settings, context.seed, scorer)
    if retriever is None and settings.retriever in _RERANKERS:
        return _RERANKERS[settings.retriever](context.ranking, matcher, distiller)
    if retriever is None or callable(retriever):
        return Index(matcher, distiller)
    return RecordIndex(retriever, matcher, distiller)


class RecordIndex(Index):
    """Hands the user's retriever every record that the task may recall, oldest first."""

    def __init__(self, retriever: Retriever, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._own_retriever = retriever

    def search(self, task: Task, k: int) -> list[Record]:
        return run_sync(self.find(task, k))

    async def find(self, task: Task, k: int) -> list[Record]:
        recallable = await asyncio.to_thread(self._matcher.recallable, task) if k else []
        if not recallable:
            return []
        shown = tuple(public for _, public in recallable)
        search = partial(self._own_retriever.search, task.description or "", shown, k)
        found = await call_user(search, "The retriever")
        ids = await call_user(partial(_first_ids, found, k), "The retriever")  # It may be a generator.
        by_id = {record.id: record for record, _ in recallable}
        if not by_id.keys() >= set(ids):
            raise InputError("The retriever's search must return some of the records that it was given.")
        return [by_id[id_] for id_ in dict.fromkeys(ids)]


def _first_ids(found: object, k: int) -> list[str]:
    """What is no record has no id."""
    records = list(islice(found, k)) if isinstance(found, Iterable) else [found]
    return [record.id if isinstance(record, MemoryRecord) else "" for record in records]
