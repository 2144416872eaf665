"""Compare our log-probabilities and gradients with stock GRPOTrainer's, on briefings of unequal length.

python scripts/check_grpo.py [--tolerance 1e-5] [jitmem settings]
torchrun --nproc-per-node 2 scripts/check_grpo.py
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from grpo_pair import Work, train, write_model

CASES = [
    ("Qwen3", []),
    ("Qwen3", ["train.lora_rank=4"]),
    ("Llama", ["train.trl.activation_checkpointing=false"]),
    ("Llama", ["train.lora_rank=4", "train.micro_batch=2"]),
    ("Qwen2", ["train.trl.num_iterations=2", "train.clip=0.02"]),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--tolerance", type=float, default=1e-5)
    parser.add_argument("--ours", action="append", default=[], help="a setting that stock does not get")
    args = parser.parse_args()
    work, passed = Work(prompt=60, briefing=20, briefings=4, groups=4, uneven=True), True
    scratch = tempfile.TemporaryDirectory()
    # Before the ranks meet, since only the first saves a model after that.
    models = {name: write_model(Path(scratch.name, name), "tiny", name) for name in dict(CASES)}
    # Stock goes first, since FSDP stays switched on for the rest of a process.
    records = [
        [
            train(who, models[name], work, "curator.device=cpu", *case, *args.settings, *own)
            for name, case in CASES
        ]
        for who, own in (("stock", []), ("ours", args.ours))
    ]
    for (architecture, settings), stock, ours in zip(CASES, *records, strict=True):
        errors = ours.errors(stock)
        passed &= all(error < args.tolerance for error in errors.values())
        sys.stdout.write(json.dumps({"architecture": architecture, "settings": settings, **errors}) + "\n")
    sys.exit(not passed)
