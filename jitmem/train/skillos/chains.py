"""SkillOS's rollouts: related tasks played in order from an empty repository, with an edit after each."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from statistics import fmean

from pydantic import Field

from jitmem.agent.episode import describe_failure, play_episode
from jitmem.baselines.base import Lesson, SourceEpisode
from jitmem.baselines.skillos import Calls, Options, Repository, SkillOS
from jitmem.baselines.writer import SAMPLE, Question, Shape, Writer, read_shape
from jitmem.errors import InputError
from jitmem.memory.judge import label
from jitmem.models.counting import add_usage, counted
from jitmem.runs.setup import Setup
from jitmem.runs.tasks import shuffled
from jitmem.support.aio import gather
from jitmem.train.data import held_out, local_curator
from jitmem.train.protocols import Completion, Tokens
from jitmem.train.reward import Rollout, read_reply, unscored_if_spoiled
from jitmem.types import Episode, Experience, Payload, Role, Task, Trajectory, Usage, Verdict

_ASSESS = "skillos-assess.j2"


class Assessment(Shape):
    """A model's opinion of a skill that the curator wrote."""

    issues: list[str] = Field(default_factory=list)
    explanation: str = ""
    valid: bool


@dataclass(frozen=True)
class Edit:
    """What one reply did to the repository."""

    valid_calls: Sequence[bool]
    valid_skills: Sequence[bool]
    repository_tokens: int
    prompt_tokens: int


def reward_terms(successes: Sequence[bool], edits: Sequence[Edit]) -> dict[str, float]:
    """The first task is left out, since no edit came before it. A reply that does nothing earns nothing."""
    return {
        "task": fmean(successes[1:]),
        "calls": fmean(fmean(edit.valid_calls or [0]) for edit in edits),
        "content": fmean(fmean(edit.valid_skills or [0]) for edit in edits),
        "compression": fmean(1 - edit.repository_tokens / edit.prompt_tokens for edit in edits),
    }


def reward(terms: Mapping[str, float], options: Options) -> float:
    weights = {
        "task": 1,
        "calls": options.calls_weight,
        "content": options.content_weight,
        "compression": options.compression_weight,
    }
    return sum(weights[name] * value for name, value in terms.items())


class SkillTrainingSet:
    """What SkillOS trains on: chains of tasks, and the models that label episodes and assess skills."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.seed = setup, setup.config.train.seed
        self.curator = local_curator(setup)
        method = setup.method(setup.out / "memory", self.seed)
        assert isinstance(method, SkillOS)
        self.method = method
        self.validation = held_out(setup.tasks, setup.config.train)
        kept_out = set(self.validation)
        self.training = [task for task in setup.tasks if task not in kept_out]
        if len(self.training) < method.options.chain:
            raise InputError(
                f"There are only {len(self.training)} training tasks. Lower memory.options.chain."
            )
        self.judge = setup.judge()
        setup.prompts.use(_ASSESS, {"memories": [SAMPLE], "skill": "skill"})
        self.assessor: Writer | None = None
        if method.options.content_weight:
            role: Role = "teacher" if "teacher" in setup.models else "judge"
            self.assessor = Writer(
                setup.models[role], setup.prompts, setup.config.memory.budget, self.seed, role
            )

    def related_tasks(self, number: int) -> list[Task]:
        """A drawn task and others of its type. If the type has too few, other types fill the chain up."""
        drawn = shuffled(self.training, self.seed, "chain", number)
        related = [task for task in drawn if task.kind == drawn[0].kind]
        others = [task for task in drawn if task.kind != drawn[0].kind]
        return (related + others)[: self.method.options.chain]

    def validation_chains(self) -> list[list[Task]]:
        ordered = sorted(self.validation, key=attrgetter("kind"))
        length = max(min(self.method.options.chain, len(ordered)), 2)
        return [ordered[start : start + length] for start in range(0, len(ordered) - length + 1, length)]


@dataclass
class Chain:
    """One rollout. After an error it only keeps step with the others, and gets no reward."""

    data: SkillTrainingSet
    tasks: Sequence[Task]
    number: int
    repository: Repository = field(default_factory=Repository)
    episodes: list[Episode] = field(default_factory=list)
    replies: list[Completion] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    usage: dict[Role, Usage] = field(default_factory=dict)
    error: str | None = None
    _lesson: Lesson | None = None

    async def play(self, position: int) -> Tokens:
        """Play a task, and return the curator's prompt about it."""
        if not self.error:
            self._lesson = await self._play(position)
        if self._lesson is None or self.error:
            return self.data.curator.encode_text(".")
        return await asyncio.to_thread(self._prompt, self._lesson)

    async def _play(self, position: int) -> Lesson | None:
        async def recall(so_far: Trajectory) -> Payload:
            return await self.data.method.deliver(self.repository, so_far.task)

        task = self.tasks[position]
        episode = await play_episode(
            self.data.setup.episode_setup, task, recall, seed=self.data.seed, sample=self.number
        )
        episode = unscored_if_spoiled(episode)
        self.episodes.append(episode)
        self.usage, self.error = add_usage(self.usage, episode.usage), episode.error
        if self.error or (verdict := await self._verdict(episode)) is None:
            return None
        source = SourceEpisode(
            f"{self.number}-{position}", task.key, episode.trajectory.task.description or ""
        )
        return Lesson(source, Experience(episode.trajectory, episode.payload, verdict))

    async def _verdict(self, episode: Episode) -> Verdict | None:
        with counted(self.data.seed, self.number, episode.trajectory.task.key) as usage:
            try:
                return await label(episode, self.data.judge, with_score=False)
            except Exception as failure:
                self.error = describe_failure(failure)
                return None
            finally:
                self.usage = add_usage(self.usage, usage)

    def _prompt(self, lesson: Lesson) -> Tokens:
        method = self.data.method
        return self.data.curator.encode(method.writer.prompt(method.question(self.repository, lesson)))

    async def edit(self, reply: Completion) -> None:
        """Carry out the calls in the curator's reply to the prompt that `play` returned."""
        self.replies.append(reply)
        curator, lesson = self.data.curator, self._lesson
        if self.error or lesson is None:
            return
        text, sampling = read_reply(curator, reply.prompt, reply.tokens)
        parsed = read_shape(text, Calls)
        before = list(self.repository.skills.values())
        valid = [self.repository.execute(call, lesson.source) for call in parsed.calls] if parsed else []
        skills = list(self.repository.skills.values())
        written = [skill.markdown for skill in skills if not any(skill is old for old in before)]
        with counted() as usage:
            try:
                assessed = await gather(self._assess(lesson, skill) for skill in written)
            except Exception as failure:
                assessed, self.error = [], describe_failure(failure)
        size = sum(len(curator.encode_text(skill.markdown)) for skill in skills)
        self.edits.append(Edit(valid, assessed, size, len(reply.prompt)))
        if parsed is None or not all(valid):
            sampling = replace(sampling, malformed=1)
        self.usage = add_usage(self.usage, usage, {"curator": sampling})

    async def _assess(self, lesson: Lesson, skill: str) -> bool:
        if self.data.assessor is None:
            return False
        question = Question(_ASSESS, [lesson.memory()], facts={"skill": skill})
        reply = await self.data.assessor.ask(Assessment, question, lesson.source.record, skill)
        return reply is not None and reply.valid

    def rollout(self) -> Rollout:
        shown = "\n\n".join(skill.markdown for skill in self.repository.skills.values())
        played = Rollout(
            task=self.episodes[0].trajectory.task,
            briefing=shown,
            tokens=sum(len(reply.tokens) for reply in self.replies),
            episodes=self.episodes,
            usage={str(role): used for role, used in self.usage.items()},
        )
        if self.error:
            return replace(played, failure=self.error)
        successes = [episode.outcome is not None and episode.outcome.success for episode in self.episodes]
        terms = reward_terms(successes, self.edits)
        terms["reward"] = reward(terms, self.data.method.options)
        return replace(played, reward=terms["reward"], terms=terms)
