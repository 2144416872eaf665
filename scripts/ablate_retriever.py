"""Compare BM25 with a retriever of your own.

python scripts/ablate_retriever.py executor.model=openai:gpt-5.4 curator.model=hf:runs/curator
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import jitmem


def word_overlap(task: str, stored_tasks: Sequence[str]) -> list[float]:
    """A score for each stored task. jitmem takes the top k, and never the task's own trajectory."""
    words = set(task.split())
    return [len(words & set(other.split())) / len(words | set(other.split())) for other in stored_tasks]


if __name__ == "__main__":
    config = jitmem.load_config(*sys.argv[1:])
    out, results = config.out or Path("runs/ablate-retriever"), []
    for name, retriever in {"bm25": None, "word-overlap": word_overlap}.items():
        config.out = out / name
        results.append(jitmem.evaluate(config, retriever=retriever))
    comparison = jitmem.compare(results)
    print(comparison)
    sys.exit(0 if comparison.complete else 3)
