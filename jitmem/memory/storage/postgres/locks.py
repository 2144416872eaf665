"""The advisory locks that give a transaction its namespaces to itself, until it ends."""

import zlib
from collections.abc import Iterable

from jitmem.memory.storage.store import Connection

_BANK, _NAMESPACE = 0x4A49544D, 0x4A49544E
"""A lock's first number, which keeps it apart from other programs' locks."""
_MOST_NAMESPACES = 32
"""The server has room for about 64 locks for each connection. More namespaces than this lock the bank."""
_HOLDERS_GONE_QUIET = f"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
    AND state_change < now() - ? * interval '1 second' AND pid IN (
        SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted
        AND classid = {_BANK} AND objid = 0 AND objsubid = 2
    )"""


def lock(db: Connection, namespaces: Iterable[str] | None) -> None:
    """None is the whole bank. Every writer takes its locks in one order, so no two wait for each other."""
    keys = None if namespaces is None else sorted({zlib.crc32(name.encode()) >> 1 for name in namespaces})
    if keys is None or len(keys) > _MOST_NAMESPACES:
        db.execute(f"SELECT pg_advisory_xact_lock({_BANK}, 0)")
    elif keys:
        each = "".join(f"; SELECT pg_advisory_xact_lock({_NAMESPACE}, {key})" for key in keys)
        db.execute(f"SELECT pg_advisory_xact_lock_shared({_BANK}, 0){each}")


def end_frozen_writers(db: Connection, seconds: float) -> None:
    """Those of this bank and this user that the server has been waiting on for so long.

    The server's own timeout ends a writer that froze between two statements, but not one that froze while
    it was sending a long record.
    """
    db.execute(_HOLDERS_GONE_QUIET, (seconds,))
