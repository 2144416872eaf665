"""What the standard redaction takes out of real logs, what it leaves, and how fast it is.

    python scripts/check_redaction.py FOLDER_OF_LOGS

For each log it prints every distinct text that was changed, to be read for false hits. The misses are counted
on the values that tau2's tools give in fields such as "email", wherever those values come up in an episode.
"""

import difflib
import re
import sys
import time
from collections import Counter
from pathlib import Path

from jitmem.library.importing.hints import Hints
from jitmem.library.importing.importer import Findings, Importer
from jitmem.library.redaction import Redactor
from jitmem.library.sensitive import key_scanner, redact_standard

FIELDS = ("email", "phone_number", "last_name", "full_name", "address1", "dob", "date_of_birth", "last_four")
HOSTILE = ("a", "1", "1 ", "a@", "a.", "a@a.", "+1 ", "4111 ", "DE89 ", "2001:", "password=", "sk-", "\\n")
HOSTILE_KEYS = ("-----BEGIN RSA PRIVATE KEY----- ", "://a:b@")


def texts_in(path: Path) -> list[str]:
    texts = []
    for record in Importer(Hints(), Redactor(), None, False, {}, print).records(path, Findings()):
        texts += [record.trajectory.task.description or "", record.trajectory.opening]
        for step in record.trajectory.steps:
            texts += [step.action, step.observation, step.reasoning]
    return list(filter(None, texts))


def taken_out(text: str, redacted: str) -> list[str]:
    before, after = text.split(), redacted.split()
    changes = difflib.SequenceMatcher(None, before, after).get_opcodes()
    return [" ".join(before[start:end]) for change, start, end, _, _ in changes if change != "equal"]


def check_log(path: Path) -> None:
    texts = texts_in(path)
    started = time.process_time()
    redacted = list(map(redact_standard, texts))
    seconds, size = time.process_time() - started, sum(map(len, texts))
    hits: Counter[str] = Counter()
    for text, result in zip(texts, redacted, strict=True):
        if text != result:
            hits.update(taken_out(text, result))
    print(f"{path.name}: {size:,} characters in {seconds:.2f} s, {hits.total()} hits: {dict(hits)}")
    before, after = "\n".join(texts), "\n".join(redacted)
    for field in FIELDS:
        if values := set(re.findall(rf'"{field}": "([^"]+)"', before)):
            print(f"  {field}: {sum(map(after.count, values))} of {sum(map(before.count, values))} left")


def check_growth(unit: str) -> None:
    seconds = []
    for size in (100_000, 400_000):
        started = time.process_time()
        redact_standard(unit * (size // len(unit)))
        seconds.append(time.process_time() - started)
    print(f"{unit!r} repeated: {seconds[1]:.2f} s for 400,000, {seconds[1] / seconds[0]:.1f} times 100,000's")


if __name__ == "__main__":
    key_scanner()
    for log in sorted(Path(sys.argv[1]).glob("*.json*")):
        check_log(log)
    for unit in (*HOSTILE, *HOSTILE_KEYS):
        check_growth(unit)
