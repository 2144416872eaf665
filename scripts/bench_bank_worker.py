"""One `Memory` in a process of its own, which scripts/bench_bank.py times call by call.

It reads a call from each line of stdin, and prints its CPU seconds, its sources and the peak megabytes.
It uses only what every release has, so PYTHONPATH may point it at an earlier one.
"""

import json
import sys
import time
from pathlib import Path

import jitmem


def peak_megabytes() -> float:
    """ru_maxrss would begin at the parent's size."""
    [line] = [line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")]
    return int(line.split()[1]) / 1024


memory = None
for line in sys.stdin:
    call = json.loads(line)
    start = time.process_time()
    memory = memory or jitmem.Memory(sys.argv[1])
    if "steps" in call:
        memory.record(call["task"], call.pop("steps"), True, metadata=call.get("where"))
    sources = memory.recall(**call).sources
    print(json.dumps([time.process_time() - start, len(sources), peak_megabytes()]), flush=True)
