"""The samples of an Inspect log in JSON."""

from typing import Any

from jitmem.library.importing.formats.messages import read_turns
from jitmem.library.importing.formats.parts import text_of
from jitmem.library.importing.formats.transcript import LogFormat, Row, Transcript, objects
from jitmem.library.importing.formats.values import as_text, keyed

_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_ATTACHMENT = "attachment://"


def _recognises(entry: Any) -> bool:
    fields = keyed(entry)
    return fields.keys() >= {"id", "epoch", "input", "target"} and bool(objects(fields.get("messages")))


def _message(message: Row, attachments: Any) -> Row:
    content = message.get("content")
    if isinstance(content, str) and content.startswith(_ATTACHMENT) and isinstance(attachments, dict):
        content = attachments.get(content.removeprefix(_ATTACHMENT), content)
    if error := keyed(message.get("error")):
        shown, cause = text_of(content), as_text(error.get("message"))
        return message | {"content": shown if cause in shown else f"{cause}\n{shown}", "is_error": True}
    return message | {"content": content}


def _read(entry: Any) -> Transcript:
    sample = keyed(entry)
    messages = [_message(message, sample.get("attachments")) for message in objects(sample["messages"])]
    scores = {}
    if isinstance(sample.get("scores"), dict):
        for scorer, score in sample["scores"].items():
            value = keyed(score).get("value", score)
            scores[f"scores.{scorer}.value"] = _GRADES.get(as_text(value), value)
    if not scores and sample.get("error"):
        # As an outcome that cannot be read, it is safe from --assume-success.
        scores["error"] = "unscored"
    return Transcript(read_turns(messages), scores=scores, outcomes=list(scores))


FORMAT = LogFormat("an Inspect sample", _recognises, _read)
