"""What a curator may be told beyond the paper's prompt: the episode so far, and that it may stay silent.

Each is a small template, whose text follows the prompt's last user message. So they work with any curator.j2.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from jitmem.config import MemorySettings
from jitmem.memory.silence import SILENCE
from jitmem.memory.truncation import fit
from jitmem.models.tokens import TokenLimit
from jitmem.prompts import Prompts, Recollection
from jitmem.types import Message, Step, Trajectory

_ABSTAIN, _OPENING, _STUCK = "curator-abstain.j2", "curator-opening.j2", "curator-stuck.j2"
_EPISODE = Recollection("task", "opening", (Step("action", "observation"),))
_SAMPLES: dict[str, dict[str, Any]] = {
    _ABSTAIN: {"silence": SILENCE},
    _OPENING: {"episode": _EPISODE},
    _STUCK: {"episode": _EPISODE},
}


def added_templates(settings: MemorySettings) -> list[str]:
    """Those that these settings put to use."""
    in_use = {_ABSTAIN: settings.abstain, _OPENING: settings.show_opening, _STUCK: settings.rebriefs}
    return [name for name, is_used in in_use.items() if is_used]


def check_additions(prompts: Prompts, settings: MemorySettings) -> None:
    for name in added_templates(settings):
        prompts.use(name, _SAMPLES[name])


@dataclass(frozen=True)
class Additions:
    """The paragraphs to add to one prompt."""

    prompts: Prompts
    settings: MemorySettings
    episode: Recollection | None = None
    cuts: tuple[str, ...] = ()

    def showing(
        self, so_far: Trajectory, limit: TokenLimit, render: Callable[[Self], tuple[Message, ...]]
    ) -> Self:
        """With the episode, in at most half of the room. `render` gives the prompt with no memories."""
        # Some benchmarks open with the task itself, which memory.show_task may be hiding.
        opening = "" if so_far.opening == so_far.task.description else so_far.opening
        if not (opening or so_far.steps):
            return self
        episode = replace(Recollection.of(so_far), task="", opening=opening)
        half = replace(limit, tokens=(limit.tokens + limit.count(render(self))) // 2)
        kept, cuts = fit(
            [episode], lambda some: not some or half.fits(render(replace(self, episode=some[0])))
        )
        named = tuple(cut.replace("memory 1", "episode so far") for cut in cuts)
        return replace(self, episode=kept[0] if kept else None, cuts=named)

    def added_to(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        paragraphs = self._paragraphs()
        if not paragraphs:
            return messages
        # A final assistant message is the start of the answer, and has to stay last.
        answer = messages[-1:] if messages[-1].role == "assistant" else ()
        asking = list(messages[: len(messages) - len(answer)])
        if asking and asking[-1].role == "user":
            paragraphs.insert(0, asking.pop().content)
        return (*asking, Message("user", "\n\n".join(paragraphs)), *answer)

    def _paragraphs(self) -> list[str]:
        paragraphs = []
        if self.episode:
            name = _STUCK if self.episode.steps else _OPENING
            paragraphs.append(self.prompts.text(name, episode=self.episode))
        if self.settings.abstain:
            paragraphs.append(self.prompts.text(_ABSTAIN, silence=SILENCE))
        return paragraphs
