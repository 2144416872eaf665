"""The official rules for taking code from a reply."""

import ast
import json
import lzma
import random
from pathlib import Path

import pytest

from jitmem.envs.bigcodebench import extraction
from jitmem.envs.bigcodebench.extraction import extract_code
from tests.support.coding import REAL_DATA, needs_real_data

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")

ANSWER = "def task_func(x):\n    return helper(x)"
HELPER = "def helper(x):\n    return x * SCALE"
CASES = {
    "fences and prose": (f"Sure, it's this:\n```python\n{ANSWER}\n```\nDone!", ANSWER),
    "cut off": (f"```python\n{ANSWER}\n    y = foo(1,", ANSWER),
    "CRLF": (ANSWER.replace("\n", "\r\n"), ANSWER),
    "imports come first": (f"{ANSWER}\nimport os; import re", f"import os\nimport re\n{ANSWER}"),
    "what is reached": (f"SCALE = 'é'\nUNUSED = 1\n{HELPER}\n{ANSWER}", f"SCALE = 'é'\n{HELPER}\n{ANSWER}"),
    "first definition": (f"{ANSWER}\ndef task_func(x):\n    return 2", ANSWER),
    "decorated": (f"@cache\n{HELPER}\n{ANSWER}", ANSWER),
    "try block": (f"try:\n    import a\nexcept ImportError:\n    pass\n{ANSWER}", ANSWER),
    "tuple": (f"helper, other = abs, min\n{ANSWER}", ANSWER),
    "future": (f"from __future__ import annotations\n{ANSWER}", ANSWER),
    "one-line function": ("import os\ndef task_func(): return 1", "import os"),
    "indented with tabs": ("import os\ndef task_func():\n\treturn 1", "import os"),
    "longer example": (f"{ANSWER}\nUse it so:\nimport os\na = 1\nprint(a)", "import os"),
    "tie": (f"{ANSWER}\nOr else:\ndef task_func(y):\n    return y", ANSWER),
    "last comments": (f"{ANSWER}\n\n    # inside\n# outside", f"{ANSWER}\n\n    # inside"),
    "nothing kept": ("a = 1\nprint(a)\nThat's all", "a = 1\nprint(a)"),
    "no code": ("I cannot.\nSo sorry", "I cannot."),
    "newer than 3.10": (f"{ANSWER}\n    try:\n        x\n    except* OSError:\n        pass", ANSWER),
    "null byte": (f"{ANSWER}\n\0", ANSWER),
}


@pytest.mark.parametrize("case", CASES)
def test_each_rule_and_quirk(case):
    reply, code = CASES[case]
    assert extract_code(reply, "task_func") == code


def filled(lines):
    return [line for line in lines if line.strip()]


def longest_by_trying_all(lines):
    best = []
    for start in range(len(lines)):
        for end in range(start + 2, len(lines) + 1):
            try:
                ast.parse("\n".join(lines[start:end]))
            except SyntaxError:
                continue
            best = max(best, filled(lines[start:end]), key=len)
    return best or filled(lines[:1])


@pytest.mark.parametrize("first_look", [6, 60])
def test_the_search_finds_what_trying_every_run_finds(first_look, monkeypatch):
    monkeypatch.setattr(extraction, "_FIRST_LOOK", first_look)
    pieces = [
        ANSWER,
        HELPER,
        "",
        "It's so (you see",
        "```",
        '"""',
        "f(",
        ")",
        "try:",
        "    x",
        "else:",
        "# note",
    ]
    draws = random.Random(0)
    for _ in range(300):
        lines = "\n".join(draws.choices(pieces, k=draws.randint(1, 12))).split("\n")
        assert filled(extraction._Runs(lines).longest()) == longest_by_trying_all(lines)


def test_the_code_is_found_after_thousands_of_lines_of_prose():
    assert extract_code("We should think about it: isn't this hard?\n" * 5000 + ANSWER, "task_func") == ANSWER


def test_a_reply_that_loops_is_parsed_only_so_much(monkeypatch):
    monkeypatch.setattr(extraction, "MOST_PARSED", 50_000)
    lines = [*ANSWER.split("\n"), "Then:", *["call("] * 150]
    runs = extraction._Runs(lines)
    assert runs.longest() == lines[:2]
    assert runs._parsed < 52_000


@needs_real_data
def test_real_answers_give_the_official_solutions():
    with lzma.open(Path(REAL_DATA, "samples.jsonl.xz")) as file:
        samples = list(map(json.loads, file))
    assert len(samples) == 2382
    wrong = [
        row["task_id"] for row in samples if extract_code(row["raw_solution"], "task_func") != row["solution"]
    ]
    assert wrong == []
