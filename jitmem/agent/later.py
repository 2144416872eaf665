"""Showing the executor a later briefing, in a way that leaves the start of its prompt as it was."""

from collections.abc import Sequence
from dataclasses import replace

from jitmem.agent.players import ExecutorView
from jitmem.errors import InputError
from jitmem.prompts import Prompts
from jitmem.prompts.views import SAMPLES
from jitmem.types import Step

_TEMPLATE = "later-briefing.j2"


def check_later_briefings(prompts: Prompts, style: str) -> None:
    prompts.use(_TEMPLATE, {"payload": "payload"})
    marked = SAMPLES["transcript.j2"] | {"steps": [Step("action", _TEMPLATE)]}
    if style == "transcript" and _TEMPLATE not in prompts.text("transcript.j2", **marked):
        raise InputError(
            "A later briefing follows an observation, and this transcript.j2 shows none. "
            "Set memory.rebriefs=0, or use other prompts."
        )


def notes_by_step(view: ExecutorView, prompts: Prompts) -> dict[int, str]:
    """The words for each later briefing, by the steps that were played before it. Silence adds none."""
    return {
        later.step: prompts.text(_TEMPLATE, payload=later.payload.text.strip())
        for later in view.later
        if later.payload.text.strip()
    }


def with_notes_after_briefing(view: ExecutorView, prompts: Prompts) -> ExecutorView:
    """For a prompt that forgets old steps: the notes follow the first briefing, and stay."""
    notes = notes_by_step(view, prompts)
    if not notes:
        return view
    return replace(view, briefing="\n\n".join(filter(None, [view.briefing, *notes.values()])))


def steps_with_notes(view: ExecutorView, prompts: Prompts) -> Sequence[Step]:
    """For a transcript: each note is one line after the observation at which it came."""
    steps = list(view.steps)
    for played, note in notes_by_step(view, prompts).items():
        step = steps[played - 1]
        steps[played - 1] = replace(step, observation=f"{step.observation}\n{' '.join(note.split())}")
    return steps
