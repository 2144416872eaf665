"""How much disk rollouts/ takes for each episode, on the trajectories in some banks.

python scripts/bench_rollouts.py BANK...

Each row gets another trajectory, though a real group plays one task eight times and compresses better.
Banks hold no briefings, so each row has 2,000 characters of English from Python's manual in place of one.
"""

import argparse
import gzip
import json
import random
import tempfile
import time
from itertools import islice
from pathlib import Path
from pydoc_data.topics import topics
from statistics import fmean

import jitmem
from jitmem.runs.rollouts import KeptEpisode, KeptRollout, RolloutFile
from jitmem.types import MemoryRecord, Outcome, StopReason, Task, Trajectory, Usage

ROWS_OF_A_STEP = 256
EPISODES_OF_THE_PAPER = 25_600
BRIEFING_CHARACTERS = 2000
PROSE = " ".join(" ".join(topics.values()).split())


def as_rollout(number: int, record: MemoryRecord, others: list[MemoryRecord]) -> KeptRollout:
    rng, score = random.Random(number), float(bool(record.success))
    start = rng.randrange(len(PROSE) - BRIEFING_CHARACTERS)
    sources = tuple(other.id for other in rng.choices(others, k=3))
    episode = KeptEpisode(
        trajectory=Trajectory(Task("bench", "", record.id, record.task), record.opening, record.steps),
        outcome=Outcome(score, bool(score)),
        stop_reason=StopReason.DONE,
        usage={"executor": Usage(len(record.steps), rng.randrange(50_000), rng.randrange(5000))},
    )
    return KeptRollout(
        phase="step",
        step=1,
        group=number // 8,
        benchmark="bench",
        task_id=record.id,
        task=record.task,
        sources=sources,
        retrieved=sources,
        briefing=PROSE[start : start + BRIEFING_CHARACTERS],
        payload_tokens=BRIEFING_CHARACTERS // 4,
        score=score,
        reward=score,
        advantage=rng.uniform(-1, 1),
        episodes=(episode,),
    )


def measure(bank: Path) -> dict[str, object]:
    with jitmem.Memory(bank) as memory:
        records = list(islice(memory.records(), ROWS_OF_A_STEP))
    rollouts = [as_rollout(number, record, records) for number, record in enumerate(records)]
    with tempfile.TemporaryDirectory() as folder:
        file = RolloutFile.of(Path(folder), "step", 1)
        start = time.process_time()
        file.write(rollouts)
        seconds, written = time.process_time() - start, file.path.read_bytes()
    return {
        "bank": bank.name,
        "episodes": len(records),
        "mean_steps": round(fmean(len(record.steps) for record in records), 1),
        "unzipped_kb_each": round(len(gzip.decompress(written)) / len(records) / 1e3, 1),
        "kb_each": round(len(written) / len(records) / 1e3, 1),
        "paper_mb": round(len(written) / len(records) * EPISODES_OF_THE_PAPER / 1e6),
        "cpu_s_to_write_a_step": round(seconds / len(records) * ROWS_OF_A_STEP, 2),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("banks", nargs="+", type=Path)
    for path in parser.parse_args().banks:
        print(json.dumps(measure(path)))
