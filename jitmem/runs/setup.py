"""Everything that a run needs, built and checked before it spends anything."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from jitmem.agent.episode import EpisodeSetup
from jitmem.agent.executor import EXPERT, Executor, Expert, ModelExecutor
from jitmem.agent.own.agent import OwnAgent
from jitmem.agent.stuck import RebriefRule
from jitmem.config import Config, ModelSettings
from jitmem.errors import InputError
from jitmem.hooks import ChecksTasks, DescribesDemonstrations, HasOwnAgentProfile, HasPromptLimit, offers
from jitmem.memory.judge import Judge
from jitmem.memory.methods import MethodContext, MethodFactory, Rewrite, Scorer, find_method, learns
from jitmem.memory.own_retriever import own_retriever, own_rewrite
from jitmem.models.card import Card, brought_ranking, read_card
from jitmem.models.defaults import FALLBACKS
from jitmem.models.limits import Limits
from jitmem.models.roles import RoleModels
from jitmem.prompts import Prompts
from jitmem.runs.curator_use import card_of
from jitmem.runs.episode_reading import check_episode_reading
from jitmem.runs.fingerprints import HeldValues
from jitmem.runs.own_parts import named_agent, named_reward, own_agent
from jitmem.runs.pool import Pool
from jitmem.runs.resolve import card_for, checked, resolve, with_passed_agent
from jitmem.runs.resources import Resources
from jitmem.runs.sealed import check_command, check_learning
from jitmem.runs.tasks import chosen_tasks
from jitmem.runs.upgrades import kept_templates
from jitmem.support.terminal import log
from jitmem.types import (
    Agent,
    Benchmark,
    ChatModel,
    Command,
    MemoryMethod,
    Profile,
    Retriever,
    Reward,
    Role,
    Task,
)

ROLES: tuple[Role, ...] = get_args(Role)

_TRAINED_ROLES: tuple[Role, ...] = ("curator", "writer")
_GOES_ON = "The run in %s goes on with %s, as it began. Choose another out for today's."


@dataclass(frozen=True)
class PassedObjects:
    """Objects that stand in for what the settings would build."""

    benchmark: Benchmark | None = None
    method: MethodFactory | None = None
    models: Mapping[Role, ChatModel] | None = None
    retriever: Scorer | Retriever | None = None
    rewrite: Rewrite | None = None
    tasks: Sequence[Task] | None = None
    memory_folder: Path | None = None
    """Where several runs read one frozen memory, its folder."""
    agent: Agent | None = None
    reward: Reward | None = None
    awaits_pool: bool = False
    """The run is only being checked, before its pool has been collected."""

    def functions(self) -> dict[str, object]:
        given: dict[str, object] = {
            "method": self.method,
            "retriever": self.retriever,
            "rewrite": self.rewrite,
        }
        given |= {"agent": self.agent, "reward": self.reward}
        return {name: function for name, function in given.items() if function is not None}

    def objects(self) -> dict[str, object]:
        """All that a resume has to recognise, by keyword or role."""
        objects = self.functions()
        objects.update((self.models or {}).items())
        if self.benchmark is not None:
            objects["benchmark"] = self.benchmark
        return objects


class Setup:
    """A run's resolved settings, tasks, templates, models and starting bank."""

    def __init__(
        self, config: Config, command: Command, passed: PassedObjects, shared: Resources | None = None
    ) -> None:
        self.command, self.passed = command, passed
        config = with_passed_agent(config, passed.agent)
        self.resources = shared or Resources(config, command)
        self._owns_resources = shared is None
        self.benchmark = passed.benchmark or self.resources.benchmark(config)
        read_card(checked(config).curator)  # Downloaded now, so that `resolve` finds it for any command.
        customer = config.user.model
        self.config = config = resolve(config, command, self.benchmark, passed.method)
        if config.env.split is None or config.out is None:
            raise InputError("This benchmark has no default split. Set env.split.")
        self.out: Path = config.out
        self.own = self._own_parts()
        """The passed objects, and beside them the functions that the settings name."""
        self.held_values = HeldValues(self.own.functions())
        self.agent = own_agent(config, self.own.agent, self.resources.agent_limits(config))
        self.executor_name = self.agent.name if self.agent else config.executor.model
        self.tasks = passed.tasks or chosen_tasks(self.benchmark.tasks(config.env.split), config.env)
        check_command(self.tasks, config.env.split, command)
        self.profile = self._profile(config.env.split)
        self.name = self.tasks[0].benchmark
        """The benchmark's name."""

        self._brought_card = card_for(config)
        # From any card, so that raw retrieval can be tested with a curator's reranker.
        self.ranking = brought_ranking(
            read_card(config.curator), config.memory, optional=self._may_lack_ranking()
        )
        """Training changes it in place."""
        carried = self._brought_card.templates.get(self.name) if self._brought_card else None
        self.prompts = Prompts(self.profile, config.prompts, carried, kept_templates(self.out))
        if customer not in (None, config.user.model):
            log.warning(_GOES_ON, self.out, f"user.model={config.user.model}")
        self.settings: dict[Role, ModelSettings] = {role: getattr(config, role) for role in ROLES}
        self.models = self._models()
        benchmark_models = self._benchmark_models()
        self.episode_setup = EpisodeSetup(
            self.benchmark,
            self._executor(),
            benchmark_models,
            config.env.max_steps,
            config.executor.patience,
            rebriefs=RebriefRule(config.memory.rebriefs, config.memory.stuck_after),
        )
        self.pool = self._pool()
        self.reward = self.own.reward

    def _may_lack_ranking(self) -> bool:
        """Training makes one, and a run with no memory or with the user's own retriever reads none."""
        return (
            self.command == "train" or self.config.memory.method == "none" or self.own.retriever is not None
        )

    def _own_parts(self) -> PassedObjects:
        config, passed = self.config, self.passed
        return replace(
            passed,
            retriever=own_retriever(config.memory, passed.retriever),
            rewrite=own_rewrite(config.memory, passed.rewrite),
            agent=named_agent(config) if passed.agent is None else passed.agent,
            reward=named_reward(config, self.command) if passed.reward is None else passed.reward,
        )

    def _profile(self, split: str) -> Profile:
        """Also has the benchmark check its tasks, unless the user's own agent scores them."""
        if self.agent and offers(self.benchmark, HasOwnAgentProfile):
            return self.benchmark.own_agent_profile(split)
        if not self.agent and offers(self.benchmark, ChecksTasks):
            self.benchmark.check_tasks(split, self.tasks)
        return self.benchmark.profile(split)

    def _models(self) -> RoleModels:
        """A passed model also serves the role that falls back on its own."""
        given = dict(self.passed.models or {})
        for role, fallback in FALLBACKS.items():
            if fallback in given and self.settings[role].model == self.settings[fallback].model:
                given.setdefault(role, given[fallback])
        return RoleModels(
            self.settings,
            scripted=self.profile.scripted,
            given=given,
            shared_models=self.resources.shared_models,
        )

    def _benchmark_models(self) -> dict[Role, ChatModel]:
        """The models that the benchmark calls itself, such as a simulated user."""
        roles = set(self.profile.roles)
        if "user" in self.models:
            roles.add("user")
        return {role: self.models[role] for role in roles}

    def _pool(self) -> Pool | None:
        path = self.config.memory.init
        if self.command == "train" and self.config.train.bank:
            path = self.config.train.bank
        if path is None:
            return None
        if path.resolve().is_relative_to(self.out.resolve()):
            raise InputError(f"The starting bank, {path}, is inside this run's folder. Choose another out.")
        return self.resources.pool(path, self.name, self.profile, self.config.memory.init_successes)

    def _executor(self) -> Executor | OwnAgent:
        settings = self.config.executor
        if self.agent:
            if self.resources.wallet.allowance.dollars is not None and settings.prices is None:
                raise InputError(
                    "budget_usd needs the prices of your agent's model. Set executor.prices.input and "
                    "executor.prices.output, in dollars for a million tokens, or 0 to leave the agent out."
                )
            return self.agent
        if settings.model == EXPERT:
            return Expert()
        if settings.provider == "scripted" and settings.style != "transcript":
            raise InputError(f"{settings.model} has to see the whole game. Set executor.style=transcript.")
        return ModelExecutor(self.models["executor"], self.prompts, settings, self.profile)

    def warn_of_outdated_templates(self) -> None:
        """Call it once the methods have taken their templates."""
        if names := sorted(self.prompts.outdated & self.prompts.hashes().keys()):
            log.warning(_GOES_ON, self.out, f"older templates ({', '.join(names)})")

    def method_factory(self) -> MethodFactory:
        return self.passed.method or find_method(self.config.memory.method)

    def method(self, folder: Path, seed: int) -> MemoryMethod:
        factory = self.method_factory()
        method = factory(
            MethodContext(
                folder=folder,
                models=self.models,
                prompts=self.prompts,
                seed=seed,
                settings=self.config.memory,
                retriever=self.own.retriever,
                rewrite=self.own.rewrite,
                executor_room=self._executor_room(),
                ranking=self.ranking,
            )
        )
        check_episode_reading(self, method)
        if learns(method) and not self.config.memory.frozen:
            check_learning(self.tasks, self.config.env.split)
        return method

    def executor_limits(self) -> Limits:
        return self.agent.limits if self.agent else self.models.limits("executor")

    def _executor_room(self) -> int | None:
        """A briefing may fill half of the executor's context, where that is known."""
        executor = self.models.in_use.get("executor")
        if executor and offers(executor.model, HasPromptLimit) and executor.model.prompt_limit:
            return executor.model.prompt_limit // 2
        return None

    def judge(self) -> Judge | None:
        """None where the verifier labels the episodes. Otherwise the role is in use from here on."""
        if self.config.memory.labels != "judge":
            return None
        return Judge(self.models["judge"], self.prompts, self.profile.rubric)

    def settings_in_use(self) -> dict[Role, ModelSettings]:
        """A user's agent is counted and priced as the executor."""
        roles: list[Role] = ["executor"] if self.agent else []
        return {role: self.settings[role] for role in (*roles, *self.models.in_use)}

    def stand_ins(self) -> list[str]:
        """What a reader must know before taking this run's episodes for a model's work on the benchmark."""
        notes = list(self.profile.notes)
        if self.agent and not offers(self.benchmark, HasOwnAgentProfile):
            notes.append(f"The scores are {self.agent.name}'s own, and not the benchmark's.")
        if self.executor_name == EXPERT and offers(self.benchmark, DescribesDemonstrations):
            notes.append(self.benchmark.demonstration_note)
        elif self.executor_name == EXPERT:
            notes.append("These are expert demonstrations: the expert reads the game's hidden state.")
        for role in self.models.in_use:
            if self.settings[role].provider == "scripted":
                notes.append(f"The {role} is {self.settings[role].model}: a script, not a language model.")
        return notes

    def provenance(self) -> dict[str, Any]:
        """What the bank records with each of this run's episodes."""
        return {
            "command": self.command,
            "executor": self.executor_name,
            "split": self.config.env.split,
            "dialect": self.profile.dialect,
            "notes": self.stand_ins(),
        }

    def notes(self) -> list[str]:
        """What a reader must know of this run, of its starting bank, and of its curator's training."""
        notes = self.stand_ins()
        if self.pool:
            notes += self.pool.notes
        if card := self.card_in_use():
            notes += [f"About the curator's training: {note}" for note in card.notes]
        return notes

    def card_in_use(self) -> Card | None:
        """The card that a trained curator brought, if the run calls that model, as curator or as writer."""
        in_use = self.settings_in_use()
        called = [in_use[role].model for role in _TRAINED_ROLES if role in in_use]
        return self._brought_card if self.config.curator.model in called else None

    def card(self, step: int = 0) -> Card:
        """The card to save with a curator that this run has trained for so many steps."""
        return card_of(self, step)

    async def aclose(self) -> None:
        await self.models.aclose()
        if self._owns_resources:
            self.resources.close()
