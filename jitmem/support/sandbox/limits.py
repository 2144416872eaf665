"""What a sandboxed program may use."""

import platform
import re
import sys
from dataclasses import dataclass

MEGABYTE = 2**20
_ROOM_FOR_THE_USERS_OTHER_THREADS = 4096


@dataclass(frozen=True)
class Limits:
    """Memory and CPU time are for each process, and disk for each folder. Threads count as processes."""

    memory_mb: int = 8192
    processes: int = 512
    disk_mb: int = 1024
    cpu_seconds: int | None = None


def process_allowance(processes: int, *, walls: bool) -> int:
    """The value of RLIMIT_NPROC that leaves a program room for so many processes.

    Since 5.14, Linux counts in each user namespace apart. Otherwise all of the user's threads count.
    """
    kernel = [int(number) for number in re.findall(r"\d+", platform.release())[:2]]
    if walls and sys.platform == "linux" and kernel >= [5, 14]:
        return processes
    return processes + _ROOM_FOR_THE_USERS_OTHER_THREADS
