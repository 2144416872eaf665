"""SkillOS: a repository of Markdown skills, which the writer edits after every task."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Annotated, Any, ClassVar

import yaml
from pydantic import Field, NonNegativeFloat

from jitmem.baselines.base import Baseline, Lesson, SourceEpisode, citing, is_own, with_latest
from jitmem.baselines.similarity import Ranking
from jitmem.baselines.writer import SAMPLE, AnyCase, Question, Shape, Text, one_line
from jitmem.config import Section, merge
from jitmem.support.hashing import digest
from jitmem.types import Command, Payload, Task

_LONGEST_NAME = 100


class Options(Section):
    """`memory.options` of SkillOS. Only training reads them."""

    chain: int = Field(10, ge=2)
    calls_weight: NonNegativeFloat = 1.0
    content_weight: NonNegativeFloat = 0.1
    compression_weight: NonNegativeFloat = 0.05


class Call(Shape):
    """One edit that the writer asks for."""

    tool: Annotated[Text, AnyCase] = Field(json_schema_extra={"enum": ["insert", "update", "delete"]})
    name: Text = ""
    new_name: Text = ""
    description: Text = ""
    body: Text = ""


class Calls(Shape):
    """The writer's reply after a task."""

    calls: list[Call]


@dataclass(frozen=True)
class Skill:
    """A named piece of advice, with the Markdown that models and people read."""

    name: str
    description: str
    body: str
    sources: list[SourceEpisode]
    markdown: str = ""

    def __post_init__(self) -> None:
        if not self.markdown:
            header = {"name": self.name, "description": self.description}
            front = yaml.safe_dump(header, sort_keys=False, allow_unicode=True, width=2**20)
            object.__setattr__(self, "markdown", f"---\n{front}---\n{self.body}")

    @cached_property
    def text(self) -> str:
        """What a task is matched with."""
        return f"{self.name} {self.description} {self.body}"


@dataclass
class Repository:
    """The state of SkillOS: its skills, by name."""

    skills: dict[str, Skill] = field(default_factory=dict)

    def execute(self, call: Call, source: SourceEpisode) -> bool:
        """Returns whether the call was valid. One that is not changes nothing."""
        name, description = one_line(call.name), one_line(call.description)
        old, new_name = self.skills.get(name), one_line(call.new_name) or name
        if call.tool == "insert" and self._is_free(name) and description and call.body:
            self.skills[name] = Skill(name, description, call.body, [source])
        elif call.tool == "delete" and old:
            del self.skills[name]
        elif call.tool == "update" and old and (description or call.body or new_name != name):
            if new_name != name and not self._is_free(new_name):
                return False
            del self.skills[name]
            sources = with_latest(old.sources, source)
            self.skills[new_name] = Skill(
                new_name, description or old.description, call.body or old.body, sources
            )
        else:
            return False
        return True

    def _is_free(self, name: str) -> bool:
        return 0 < len(name) <= _LONGEST_NAME and name not in self.skills


_SKILL = Skill("name", "description", "body", [])


def _path_of(name: str) -> str:
    """The writer chose the name, so it never becomes a path as it is."""
    slug = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
    return f"skills/{slug[:60]}-{digest(name)[:6]}.md"


class SkillOS(Baseline[Repository, Options]):
    """Delivers the k skills nearest to a task, and has the writer edit them after each episode."""

    state_type, options_type, k = Repository, Options, 5
    writer_calls = 1
    templates: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "skillos-curate.j2": {"memories": [SAMPLE], "items": [_SKILL], "reason": "reason"},
        "skillos-deliver.j2": {"items": [_SKILL]},
    }
    trained_templates = ("skillos-curate.j2", "trajectory.j2")

    @classmethod
    def defaults(cls, command: Command) -> Mapping[str, Any]:
        training = {
            "memory": {"labels": "judge", "budget": 16384},
            "curator": {"max_tokens": 4096},
            "train": {"steps": 60},
        }
        return merge(super().defaults(command), training if command == "train" else {})

    def _nearest(self, state: Repository, text: str) -> Ranking[Skill]:
        skills = list(state.skills.values())
        return self.similarity.closest_first(text, skills, [skill.text for skill in skills])

    def question(self, state: Repository, lesson: Lesson) -> Question:
        skills = list(islice(self._nearest(state, lesson.source.text), self.settings.k))
        return Question(
            "skillos-curate.j2", [lesson.memory()], skills, {"reason": lesson.experience.verdict.reason}
        )

    async def update(self, state: Repository, lessons: Sequence[Lesson], *, pooled: bool) -> None:
        for lesson in lessons:
            question = await asyncio.to_thread(self.question, state, lesson)
            reply = await self.writer.ask(Calls, question, lesson.source.record)
            valid = [state.execute(call, lesson.source) for call in reply.calls] if reply else []
            if not all(valid):
                self.writer.count_malformed()

    async def deliver(self, state: Repository, task: Task) -> Payload:
        return await asyncio.to_thread(self._select, state, task)

    def _select(self, state: Repository, task: Task) -> Payload:
        nearest = self._nearest(state, task.description or "")
        skills = nearest.first(self.settings.k, lambda skill: not is_own(skill.sources, task))
        briefing, kept = self.brief("skillos-deliver.j2", skills)
        return citing(briefing, [(skill.name, skill.sources[0]) for skill in kept])

    def describe(self, state: Repository) -> Mapping[str, str]:
        files = {_path_of(name): skill for name, skill in state.skills.items()}
        index = "".join(f"- [{skill.name}]({path}): {skill.description}\n" for path, skill in files.items())
        pages = {path: f"{skill.markdown}\n" for path, skill in files.items()}
        return {"memory.md": f"# SkillOS\n\n{index}", **pages}
