"""`memory.abstain`: the reply by which a curator says that it has nothing useful."""

import re
from dataclasses import replace

from jitmem.types import Payload

SILENCE = "No briefing"

_SILENT_REPLY = re.compile(rf"\W*{SILENCE}\W*", re.IGNORECASE)


def read_silence(briefing: Payload) -> Payload:
    """Only a whole reply counts, so that advice which begins with the same words is still given."""
    if _SILENT_REPLY.fullmatch(briefing.text):
        return replace(briefing, text="", abstained=True)
    return briefing
