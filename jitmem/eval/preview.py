"""`jitmem preview`: the requests of a task's first step, built by the real code and sent to no model."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from jitmem.agent.episode import play_episode
from jitmem.agent.recalling import recall_from
from jitmem.config import Config
from jitmem.errors import InputError
from jitmem.hooks import BoundsExecutorCalls, offers
from jitmem.memory.judge import label
from jitmem.memory.methods import learns
from jitmem.models.roles import RoleModels
from jitmem.runs.pool import learn_pool
from jitmem.runs.resolve import resolve
from jitmem.runs.resources import Resources, close
from jitmem.runs.setup import ROLES, PassedObjects, Setup
from jitmem.runs.tasks import shuffled
from jitmem.support.names import nearest
from jitmem.types import AgentResult, ChatModel, Reply, Request, Role, Task


@dataclass
class Preview:
    """What a run would send for one task, and notes on why it looks so."""

    task: Task | None = None
    requests: dict[Role, Request] = field(default_factory=dict)
    """The first request of each role."""
    notes: list[str] = field(default_factory=list)


class _Recorder:
    """Stands in for a role's model: it keeps the first request, and answers with a placeholder."""

    def __init__(self, role: Role, preview: Preview, in_process: ChatModel | None) -> None:
        self._role, self._preview, self._in_process = role, preview, in_process

    def __getattr__(self, name: str) -> Any:
        """An in-process model measures prompts with its tokenizer, which decides what is cut."""
        if name in ("prompt_limit", "count_tokens"):
            return getattr(self._in_process, name)
        raise AttributeError(name)

    async def complete(self, request: Request) -> Reply:
        self._preview.requests.setdefault(self._role, request)
        text = f"[the {self._role}'s reply]"
        if self._role == "executor":
            text = request.choices[0] if request.choices else "<action>[the executor's action]</action>"
        return Reply(text)


def _recorders(config: Config, resources: Resources, preview: Preview) -> dict[Role, ChatModel]:
    settings = {role: getattr(config, role) for role in ROLES}
    real = RoleModels(settings, shared_models=resources.shared_models)
    recorders: dict[Role, ChatModel] = {}
    for role in ROLES:
        in_process = real[role].model if settings[role].provider == "hf" else None
        recorders[role] = _Recorder(role, preview, in_process)
    return recorders


def _in_place_of_the_agent(preview: Preview, task: Task, briefing: str) -> AgentResult:
    preview.notes.append("Your agent is not called. It would get the task, and the briefing as text.")
    return AgentResult([("[the agent's action]", "[what followed]")], score=0)


def _find(tasks: list[Task], wanted: str | None) -> Task:
    if wanted is None:
        return tasks[0]
    exact = [task for task in tasks if task.id == wanted]
    found = exact or [
        task for task in tasks if wanted.lower() in f"{task.id} {task.description or ''}".lower()
    ]
    if not found:
        close_id = nearest(wanted, (task.id for task in tasks))
        raise InputError(
            f"No task of this split has `{wanted}` in its id or its text. Did you mean {close_id}?"
        )
    return found[0]


async def preview(config: Config, wanted: str | None) -> Preview:
    """`wanted` is a task's id, or some of its words. Without it, the first seed's first task is shown."""
    seen = Preview()
    with ExitStack() as stack:
        resources = Resources(config)
        stack.callback(resources.close)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        config = resolve(config, "eval", resources.benchmark(config))
        config.out = scratch
        agent = partial(_in_place_of_the_agent, seen) if config.agent.is_set else None
        passed = PassedObjects(models=_recorders(config, resources, seen), agent=agent)
        setup = Setup(config, "eval", passed, resources)
        seed = config.seeds[0]
        method = setup.method(scratch, seed)
        stack.callback(close, method)
        if setup.pool:
            await learn_pool(method, setup.pool.experiences, config.batch_size)
        elif learns(method) and config.memory.k:
            seen.notes.append(
                "The bank is empty, as in a run's first batch, so nothing is retrieved and no curator is "
                "called. Set memory.init to a pool, or to a run's memory/seed-0/bank.db."
            )
        task = _find(shuffled(setup.tasks, seed), wanted)
        # Where a step is not one call, the first step may make none.
        stop_after = None if offers(setup.benchmark, BoundsExecutorCalls) else 1
        briefly = replace(setup.episode_setup, stop_after=stop_after)
        episode = await play_episode(briefly, task, recall_from(method, config.memory), seed=seed)
        if episode.error:
            raise InputError(f"The task {task.id} could not be played: {episode.error}")
        if learns(method) and not config.memory.frozen:
            await label(episode, setup.judge())
        seen.task = episode.trajectory.task
        seen.notes += [f"Cut to fit: {cut}." for cut in episode.payload.cuts]
    return seen
