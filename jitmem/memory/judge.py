"""The gate: a model reads a trajectory, and says whether it succeeded."""

import json
import re
from typing import Any

from jitmem.errors import ContextOverflow
from jitmem.models.providers import object_schema
from jitmem.prompts import Prompts, Recollection
from jitmem.support.terminal import log
from jitmem.types import ChatModel, Request, Trajectory, Verdict

# The reason comes first, so that the verdict can follow from it.
SCHEMA = object_schema(
    reason={"type": "string"}, step={"type": ["integer", "null"]}, success={"type": "boolean"}
)
_WARN_AFTER = 10
_MOST_OBJECTS_TRIED = 200


def read_verdict(text: str) -> Verdict:
    """Prose and code fences around the JSON are fine. No verdict, or two that disagree, is a rejection."""
    found: list[tuple[bool, str]] = []
    for match in list(re.finditer(r"\{", text))[-_MOST_OBJECTS_TRIED:]:
        try:
            value: dict[str, Any] = json.JSONDecoder(strict=False).raw_decode(text, match.start())[0]
        except (ValueError, RecursionError):
            continue
        fields = {key.lower(): item for key, item in value.items()}
        answer = str(fields.get("success")).lower()
        if answer in ("true", "false"):
            found.append((answer == "true", str(fields.get("reason") or "")))
    if len({success for success, _ in found}) != 1:
        return Verdict(False, "judge", f"No verdict could be read from: {text[:200]}", parsed=False)
    success, reason = found[-1]
    return Verdict(success, "judge", reason.encode(errors="replace").decode())


class Judge:
    def __init__(self, model: ChatModel, prompts: Prompts) -> None:
        self._model, self._prompts = model, prompts
        self._judged = self._admitted = self._unparsed = 0

    async def verdict(self, trajectory: Trajectory) -> Verdict:
        messages = self._prompts.messages("judge.j2", memory=Recollection.of(trajectory))
        try:
            verdict = read_verdict((await self._model.complete(Request(messages, schema=SCHEMA))).text)
        except ContextOverflow:
            verdict = Verdict(
                False, "judge", "The trajectory is longer than the judge's context.", parsed=False
            )
        self._judged += 1
        self._admitted += verdict.success
        self._unparsed += not verdict.parsed
        if self._judged == _WARN_AFTER and not self._admitted:
            log.warning(admitted_nothing(self._judged, self._unparsed))
        return verdict


def admitted_nothing(judged: int, unparsed: int) -> str:
    return (
        f"The judge admitted none of {judged} episodes, and gave no readable verdict on {unparsed}. "
        "Memory gains no successes. If the executor does succeed, choose a stronger judge.model."
    )
