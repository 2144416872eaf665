"""Rewrite the memories before the curator sees them. The bank keeps the originals.

python scripts/ablate_memories.py executor.model=openai:gpt-5.4 curator.model=hf:runs/curator
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jitmem


def actions_only(task: str, memories: Sequence[Any]) -> list[Any]:
    return [
        replace(memory, opening="", steps=tuple(replace(step, observation="") for step in memory.steps))
        for memory in memories
    ]


def worst_first(task: str, memories: Sequence[Any]) -> list[Any]:
    return list(reversed(memories))


if __name__ == "__main__":
    config = jitmem.load_config(*sys.argv[1:])
    out, results = config.out or Path("runs/ablate-memories"), []
    for name, rewrite in {"whole": None, "actions-only": actions_only, "worst-first": worst_first}.items():
        config.out = out / name
        results.append(jitmem.evaluate(config, rewrite=rewrite))
    comparison = jitmem.compare(results)
    print(comparison)
    sys.exit(0 if comparison.complete else 3)
