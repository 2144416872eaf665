"""Ablate what the curator is shown, by settings alone.

python scripts/ablate_inputs.py executor.model=openai:gpt-5.4 curator.model=hf:runs/curator
"""

import sys
from pathlib import Path

import jitmem

ABLATIONS = {
    "full": {},
    "task-hidden": {"memory.show_task": False},
    "with-reasoning": {"memory.show_reasoning": True},
    "one-memory": {"memory.k": 1},
}

if __name__ == "__main__":
    out = jitmem.load_config(*sys.argv[1:]).out or Path("runs/ablate-inputs")
    results = [
        jitmem.evaluate(jitmem.load_config(*sys.argv[1:], changes, {"out": out / name}))
        for name, changes in ABLATIONS.items()
    ]
    comparison = jitmem.compare(results)
    print(comparison)
    sys.exit(0 if comparison.complete else 3)
