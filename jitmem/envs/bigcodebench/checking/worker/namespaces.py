"""The walls between one check and the others, inside the sandbox. Python 3.10 reaches them only by ctypes."""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

_NEW_MOUNT_IPC_USER_PID_NET = 0x00020000 | 0x08000000 | 0x10000000 | 0x20000000 | 0x40000000
_MS_NOSUID_NODEV, _MS_NOEXEC, _MS_BIND, _MS_REC = 2 | 4, 8, 0x1000, 0x4000
_PR_SET_CHILD_SUBREAPER = 36
_CAPABILITY_VERSION_3 = 0x20080522
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_MOST_FILES = 200_000
_TEMPORARY = Path("/tmp")
_libc = ctypes.CDLL(None, use_errno=True)


def enter(disk_mb: int) -> None:
    """Take new namespaces. The next child is the first process in them."""
    user, group = os.getuid(), os.getgid()
    _require(_libc.unshare(_NEW_MOUNT_IPC_USER_PID_NET), "make a check's namespaces")
    Path("/proc/self/setgroups").write_text("deny")
    # A check is never root, even in name, since root would get its rights back by starting a program.
    Path("/proc/self/uid_map").write_text(f"{user or 1000} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _replace_temporary_folder(disk_mb)
    _mount_empty(Path("/dev/shm"), disk_mb)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def furnish() -> None:
    """For the first process: show only the check's processes, and allow no further namespaces."""
    _mount("proc", Path("/proc"), "proc", _MS_NOSUID_NODEV | _MS_NOEXEC)
    Path("/proc/sys/user/max_user_namespaces").write_text("0")


def drop_rights() -> None:
    """After this, a process can neither undo the mounts nor look inside its parents."""
    header, nothing = struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24)
    _require(_libc.capset(header, nothing), "give up capabilities")


def adopt_orphans() -> None:
    _require(_libc.prctl(_PR_SET_CHILD_SUBREAPER, 1), "adopt orphans")


def _replace_temporary_folder(disk_mb: int) -> None:
    """The new /tmp is empty, but for an interpreter that was installed under the old one."""
    old = os.open(_TEMPORARY, os.O_RDONLY)
    _mount_empty(_TEMPORARY, disk_mb)
    _carry_over(Path(f"/proc/self/fd/{old}"), _TEMPORARY)
    os.close(old)


def _carry_over(old: Path, new: Path) -> None:
    """Repeat a folder's links and mounts, and the folders that lead to them."""
    for source in old.iterdir():
        target = new / source.name
        if source.is_symlink():
            new.mkdir(parents=True, exist_ok=True)
            target.symlink_to(source.readlink())
        elif source.stat().st_dev != old.stat().st_dev:
            new.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                target.mkdir()
            else:
                target.touch()
            _mount(str(source), target, "", _MS_BIND | _MS_REC)
        elif source.is_dir():
            _carry_over(source, target)


def _mount_empty(folder: Path, disk_mb: int) -> None:
    _mount("tmpfs", folder, "tmpfs", _MS_NOSUID_NODEV, f"size={disk_mb}m,nr_inodes={_MOST_FILES}")


def _mount(source: str, target: Path, kind: str, flags: int, options: str = "") -> None:
    result = _libc.mount(
        os.fsencode(source), bytes(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    )
    _require(result, f"mount {target}")


def _require(result: int, action: str) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"Cannot {action}: {os.strerror(number)}")
