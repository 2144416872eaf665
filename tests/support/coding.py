"""Made-up tasks in BigCodeBench's format. SECRET marks all that must reach no prompt and no file."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.support.server import completion, prompt_of, role_of

REAL_DATA = os.environ.get("JITMEM_TEST_BIGCODEBENCH_DATA")
needs_real_data = pytest.mark.skipif(not REAL_DATA, reason="set JITMEM_TEST_BIGCODEBENCH_DATA")

TRAIN, HARD = (0, 1, 2, 3, 4), (13, 15)


def problem(number, imports="math"):
    """The task is to add its own number."""
    head = f"import {imports}\ndef task_func(x):\n"
    return {
        "task_id": f"BigCodeBench/{number}",
        "complete_prompt": f'{head}    """Add {number} to x, and round it down."""\n',
        "instruct_prompt": f"Add {number} to x, and round it down.\nStart with:\n```\n{head}```",
        "code_prompt": head,
        "canonical_solution": f"    SECRET_sum = x + {number}\n    return math.floor(SECRET_sum)",
        "test": (
            "import unittest\nclass TestCases(unittest.TestCase):\n    def test_SECRET(self):\n"
            f"        self.assertEqual(task_func(1.5), {number + 1}, 'SECRET')"
        ),
        "entry_point": "task_func",
    }


def write_problems(path, problems):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in problems))


def code_for(number):
    """Wrong for task 1 and task 15. It leaves out the import, which calibration supplies."""
    return f"def task_func(x):\n    return math.floor(x + {number + (number in (1, 15))})"


def programmer(body):
    """A script for the loopback server, whose judge admits everything. Other roles get their usual answer."""
    if role_of(body) == "judge":
        return completion('{"reason": "", "step": null, "success": true}')
    if "Solve the task below" not in prompt_of(body):
        return None
    number = int(re.findall(r"Add (\d+) to x", prompt_of(body))[-1])
    return completion(f"Here you are:\n```python\n{code_for(number)}\nprint(task_func(2))\n```\nIt's done.")
