"""Tasks and agents as a user would write them."""

import json
from pathlib import Path

from tests.support.helpers import rows

ADDER = """
from jitmem.types import AgentResult

def Run(task, briefing):
    total = sum(task.data["numbers"])
    return AgentResult([(f"add{task.data['numbers']}", str(total))], score=total % 2)
"""


def sums(count=20):
    """The settings for a file of tasks, of which every fourth is a test. The odd sums are the wins."""
    tasks = [
        {"id": f"t{n}", "task": f"Add {n} and 2", "numbers": [n, 2], "kind": f"kind{n % 3}"}
        | {"split": "train" if n % 4 != 1 else "test", "secret": "SECRET-OF-THE-ROW"}
        for n in range(count)
    ]
    Path("tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    return ["env.name=dataset", "env.data=tasks.jsonl", "seeds=[0]"]


def episodes_by_id(out):
    return {row["task_id"]: row for row in rows(Path(out) / "episodes.jsonl")}


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())
