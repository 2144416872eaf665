"""Make a small stand-in for Mind2Web, in the official layout, from single steps of its training split.

    python scripts/mind2web_sample.py steps.jsonl.xz runs/mind2web-sample

A row of the input is one action with its task's fields and its `previous_actions`, and each candidate has a
`rank`. Each row that has a target becomes a task, which ends at that action. The earlier actions have no
page, so they are history only, and count as wrong. The target is moved into the best five ranks, so that
both protocols ask about it. This shows that a run works. Its scores say nothing about Mind2Web.
"""

import argparse
import json
import lzma
import pickle
from pathlib import Path
from typing import Any

from jitmem.envs.mind2web.official import RANKS_FILE
from jitmem.envs.mind2web.pages import Page

BEST_RANKS = 5
TESTED_EVERY = 3
TASK_FIELDS = ("annotation_id", "website", "domain", "subdomain", "confirmed_task")
ACTION_FIELDS = ("action_uid", "cleaned_html", "operation", "pos_candidates", "neg_candidates")


def as_task(row: dict[str, Any]) -> dict[str, Any]:
    operation = row["operation"]
    description = f"[{row['pos_candidates'][0]['tag']}]  {words_of_target(row)} -> {operation['op']}"
    if operation["op"] != "CLICK":
        description += f": {operation['value']}"
    earlier = [without_page(number, text) for number, text in enumerate(row["previous_actions"])]
    return {
        **{name: row[name] for name in TASK_FIELDS},
        "action_reprs": [*row["previous_actions"], description],
        "actions": [*earlier, {name: row[name] for name in ACTION_FIELDS}],
    }


def words_of_target(row: dict[str, Any]) -> str:
    [choice] = Page(row["cleaned_html"]).prune([row["pos_candidates"][0]["backend_node_id"]]).choices
    return choice.label.partition("]  ")[2]


def without_page(number: int, description: str) -> dict[str, Any]:
    operation, _, value = description.rpartition(" -> ")[2].partition(": ")
    return {
        "action_uid": f"earlier-{number}",
        "cleaned_html": "<html> </html>",
        "operation": {"op": operation if operation in ("TYPE", "SELECT") else "CLICK", "value": value},
        "pos_candidates": [],
        "neg_candidates": [],
    }


def ranks_of(row: dict[str, Any]) -> dict[str, int]:
    target, *others = (*row["pos_candidates"], *row["neg_candidates"])
    others.sort(key=lambda candidate: candidate["rank"])
    others.insert(target["rank"] % BEST_RANKS, target)
    return {candidate["backend_node_id"]: rank for rank, candidate in enumerate(others)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("steps", type=Path, help="The steps, as JSON lines compressed with xz.")
    parser.add_argument("folder", type=Path, help="A new folder, to use as env.data.")
    arguments = parser.parse_args()
    if arguments.folder.exists() and any(arguments.folder.iterdir()):
        parser.error(f"{arguments.folder} is not empty. Choose a new folder.")
    try:
        with lzma.open(arguments.steps) as file:
            rows = [row for row in map(json.loads, file) if row["pos_candidates"]]
    except (OSError, lzma.LZMAError, ValueError, KeyError) as error:
        parser.error(f"cannot read steps from {arguments.steps}: {error}")

    by_task = {row["annotation_id"]: row for row in rows}  # So that no task is in both splits.
    splits: dict[str, list[dict[str, Any]]] = {"train": [], "test_task": []}
    for number, task_id in enumerate(sorted(by_task)):
        splits["train" if number % TESTED_EVERY else "test_task"].append(as_task(by_task[task_id]))
    for split, tasks in splits.items():
        (arguments.folder / split).mkdir(parents=True)
        (arguments.folder / split / f"{split}_0.json").write_text(json.dumps(tasks))
        print(f"{split}: {len(tasks)} tasks")
    ranks = {f"{task_id}_{row['action_uid']}": ranks_of(row) for task_id, row in by_task.items()}
    (arguments.folder / RANKS_FILE).write_bytes(pickle.dumps({"ranks": ranks}))
    print(f"This is not the official data. Use it with env.name=mind2web env.data={arguments.folder}")


if __name__ == "__main__":
    main()
