"""Signs that a log was misread, whatever its format."""

import re

from jitmem.library.importing.formats.parts import NAMELESS
from jitmem.types import Trajectory

_RAW_JSON = re.compile(r"""\s*(?:\[\s*){0,4}[\[{]\s*["']""")
# Earlier versions stored a call with no name as None(...), and their exports still hold that.
_NAMELESS_CALL = re.compile(rf"^(?:{NAMELESS}|None)\(", re.MULTILINE)


def doubts_about(trajectory: Trajectory) -> list[str]:
    doubts = []
    if _RAW_JSON.match(trajectory.task.description or ""):
        doubts.append("The task looks like raw JSON. If its text is in a field, name that with --task.")
    if any(_NAMELESS_CALL.search(step.action) for step in trajectory.steps):
        doubts.append('A call has no name. Put the name of its tool in the call, as "name".')
    if not any(step.observation for step in trajectory.steps):
        doubts.append(
            "No step has an observation. If the log holds them, put them in a field named observation, "
            "or in messages from the role tool."
        )
    return doubts
