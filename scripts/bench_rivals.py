"""The CPU time that each rival method takes to learn a pool, and the bytes that it writes. It needs Linux.

    python scripts/bench_rivals.py
    python scripts/bench_rivals.py --against ../earlier-checkout --rivals memp --set memory.retriever=dense

With --against, the same work is done on another checkout. Both must then ask their writer the same, end with
the same state, and give the same briefings. bench_rivals_worker.py has the episodes and the scripted writer.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

RIVALS = ("reasoningbank", "memp", "gmemory", "ace", "altk", "skillos")
ROOT = Path(__file__).absolute().parent.parent


def measure(checkout: Path, rival: str, size: int, arguments: argparse.Namespace) -> dict[str, Any]:
    source = "stream" if arguments.stream else "pool"
    command = [
        sys.executable,
        ROOT / "scripts/bench_rivals_worker.py",
        rival,
        str(size),
        source,
        *arguments.set,
    ]
    environment = os.environ | {"PYTHONPATH": str(checkout.absolute()), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"{rival} failed on {checkout}.")
    measured: dict[str, Any] = json.loads(done.stdout)
    return measured


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=RIVALS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 3500], help="episodes to learn")
    parser.add_argument("--stream", action="store_true", help="brief each task first, as an evaluation does")
    parser.add_argument("--set", nargs="+", default=[], metavar="SETTING", help="such as memory.budget=4096")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument(
        "--against-up-to", type=int, default=sys.maxsize, metavar="SIZE", help="it may be slow"
    )
    arguments = parser.parse_args()
    if min(arguments.sizes) < 1:
        parser.error("--sizes must be 1 or more.")
    if arguments.against and not (arguments.against / "jitmem/baselines").is_dir():
        parser.error(f"{arguments.against} is not a checkout of jitmem.")
    return arguments


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    arguments, all_same = read_arguments(), True
    columns = ["rival", "episodes", "writer's calls", "CPU seconds", "MB written"]
    if arguments.against:
        columns += ["other's seconds", "other's MB", "ratio of seconds", "differences"]
    show(*columns)
    show(*["---"] * len(columns))
    for rival in arguments.rivals:
        for size in arguments.sizes:
            ours = measure(ROOT, rival, size, arguments)
            cells = [
                rival,
                f"{size:,}",
                f"{ours['calls']:,}",
                f"{ours['seconds']:.1f}",
                f"{ours['bytes'] / 1e6:.0f}",
            ]
            if arguments.against and size <= arguments.against_up_to:
                other = measure(arguments.against, rival, size, arguments)
                differing = [
                    name for name, digest in ours["digests"].items() if digest != other["digests"][name]
                ]
                cells += [f"{other['seconds']:.1f}", f"{other['bytes'] / 1e6:.0f}"]
                cells += [f"{other['seconds'] / ours['seconds']:.1f}", ", ".join(differing) or "none"]
                all_same = all_same and not differing
            show(*cells)
    if not all_same:
        sys.exit("The two checkouts differ in what a rival asks, stores or delivers.")


if __name__ == "__main__":
    main()
