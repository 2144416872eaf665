"""Who a sandbox runs as.

Root would still own the host's files inside a user namespace, and RLIMIT_NPROC does not bind it. So root's
sandboxes run as `nobody`. bubblewrap maps only one user, but it can wait while we map a second.
"""

import json
import os
from pathlib import Path

NOBODY = 65534


def must_leave_root() -> bool:
    """False too in a container with a single user, whose root is an ordinary user of the host."""
    if os.getuid() != 0:
        return False
    ranges = [map(int, line.split()) for line in Path("/proc/self/uid_map").read_text().splitlines()]
    return any(first <= NOBODY < first + count for first, _, count in ranges)


def mapping_arguments(info_fd: int, block_fd: int) -> list[str]:
    """Have bubblewrap report its child on one pipe and wait on the other. entering.py gives up the rights."""
    arguments = ["--info-fd", str(info_fd), "--userns-block-fd", str(block_fd)]
    for capability in ("CAP_SETUID", "CAP_SETGID", "CAP_SYS_ADMIN"):
        arguments += ["--cap-add", capability]
    return arguments


def map_nobody(info: bytes) -> None:
    child = json.loads(info)["child-pid"]
    for name in ("uid_map", "gid_map"):
        Path(f"/proc/{child}/{name}").write_text(f"0 0 1\n{NOBODY} {NOBODY} 1\n")
