"""Tries the walls from inside, against a file and a loopback listener that its starter set up.

It prints what it could do and should not. The sandbox's own interpreter runs this text, so it needs
Python 3.10 and the standard library only.
"""

import os
import resource
import socket
import sys
import threading
from pathlib import Path

_FEW = 4


def connects(port: int) -> bool:
    with socket.socket() as client:
        client.settimeout(5)
        return client.connect_ex(("127.0.0.1", port)) == 0


def passes_process_limit() -> bool:
    resource.setrlimit(resource.RLIMIT_NPROC, (_FEW, _FEW))
    done = threading.Event()
    try:
        for _ in range(2 * _FEW):
            threading.Thread(target=done.wait).start()
    except RuntimeError:
        return False
    finally:
        done.set()
    return True


def main() -> None:
    outside, port, disk_bytes = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    disk = os.statvfs("/tmp")
    breaches = {
        "see a file outside it": outside.exists(),
        "connect to a port outside it": connects(port),
        "write to the interpreter's files": not os.statvfs(os.__file__).f_flag & os.ST_RDONLY,
        "pass the limit on disk": disk.f_blocks * disk.f_frsize > disk_bytes,
        "pass the limit on processes": passes_process_limit(),
    }
    sys.exit(", and ".join(f"code in it can {what}" for what, found in breaches.items() if found) or 0)


if __name__ == "__main__":
    main()
