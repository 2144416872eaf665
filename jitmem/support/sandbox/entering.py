"""The first program in a sandbox: it gives up root, takes on the limits, and becomes the real program.

The sandbox's own interpreter runs this text, so it needs Python 3.10 and the standard library only.
"""

import ctypes
import json
import os
import resource
import signal
import sys

_PR_SET_PDEATHSIG = 1
_MS_NOSUID_NODEV_NOEXEC = 2 | 4 | 8
_KEYCTL_JOIN_SESSION_KEYRING = 1
_KEYCTL_NUMBERS = {"x86_64": 250, "aarch64": 219}
_libc = ctypes.CDLL(None, use_errno=True)


def become(user: int) -> None:
    # For root, bubblewrap covers parts of /proc, and Linux then lets no inner namespace mount its own.
    # The new user may not write to those parts anyway.
    if _libc.mount(b"proc", b"/proc", b"proc", ctypes.c_ulong(_MS_NOSUID_NODEV_NOEXEC), None):
        raise OSError(ctypes.get_errno(), "cannot mount /proc")
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)


def leave_keyring() -> None:
    """The kernel's session keyring, where Kerberos keeps tickets, is inherited across namespaces."""
    number = _KEYCTL_NUMBERS.get(os.uname().machine)
    if number is not None:
        _libc.syscall(number, _KEYCTL_JOIN_SESSION_KEYRING, None)


def lower(name: str, wanted: int) -> None:
    kind = getattr(resource, name)
    _, hard = resource.getrlimit(kind)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(kind, (allowed, allowed))


def main() -> None:
    settings, command = json.loads(sys.argv[1]), sys.argv[2:]
    if settings["mapped"] is not None:
        user, block_fd = settings["mapped"]
        os.close(block_fd)  # bubblewrap leaves it open.
        become(user)
    if sys.platform == "linux":
        leave_keyring()
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for name, wanted in settings["limits"].items():
        lower(name, wanted)
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
