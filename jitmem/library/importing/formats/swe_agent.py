"""SWE-agent's .traj files: the steps are in `trajectory`, and the prompt in `history`."""

from typing import Any

from jitmem.library.importing.formats.issues import issue_in
from jitmem.library.importing.formats.messages import Turn, read_turns
from jitmem.library.importing.formats.tasks import first_request
from jitmem.library.importing.formats.transcript import LogFormat, Transcript, answered, objects, said
from jitmem.library.importing.formats.values import as_text, keyed


def _recognises(entry: Any) -> bool:
    fields = keyed(entry)
    steps = objects(fields.get("trajectory"))
    has_steps = bool(steps) and steps[0].keys() >= {"action", "observation", "response"}
    return has_steps and "environment" in fields and bool(objects(fields.get("history")))


def _read(entry: Any) -> Transcript:
    fields = keyed(entry)
    prompt = first_request(read_turns(objects(fields["history"])))
    turns = said("user", prompt)
    for step in objects(fields["trajectory"]):
        turns.append(
            Turn("assistant", as_text(step.get("action")).strip(), as_text(step.get("thought")).strip())
        )
        turns.append(answered(step.get("observation")))
    return Transcript(turns, issue_in(prompt))


FORMAT = LogFormat("a SWE-agent trajectory", _recognises, _read)
