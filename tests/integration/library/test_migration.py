"""Banks that the first release wrote."""

import hashlib
import json
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import jitmem
from jitmem.memory.bank import Bank
from tests.released.archive import unpack
from tests.support.helpers import cli

BANK = Path("bank.db")
# The cache is so small that changed pages reach the file before the commit, as they do in a large bank.
KILLED_AT_A_STATEMENT = """
import os, signal, sys
from pathlib import Path
from jitmem.memory.bank import Bank
store, left = Bank(Path("bank.db")).store, int(sys.argv[1])
def count(statement):
    global left
    left -= 1
    if left < 0 or statement == "COMMIT":
        os.kill(os.getpid(), signal.SIGKILL)
with store.reading() as db:
    db.execute("PRAGMA cache_size = 1")
    db.set_trace_callback(count)
store.upgrade()
"""


@pytest.fixture(autouse=True)
def released():
    unpack()


def execute(statement, path=BANK):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def everything():
    with closing(Bank(BANK, writable=False)) as bank:
        return list(bank)


def enlarge(copies):
    """With more records of format 1, each like the first."""
    [(position,)] = execute("SELECT min(position) FROM headings WHERE success = 1")
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1000 UNION SELECT i + 1 FROM n WHERE i < {999 + copies})"
    heading = "'copy-' || i, namespace, success, benchmark, variant, task_id, description"
    contents = "verdict, provenance, metadata, lessons, trajectory"
    for table, columns in (("headings", heading), ("contents", contents)):
        execute(
            f"{numbers} INSERT INTO {table} SELECT i, {columns} FROM n, {table} WHERE position = {position}"
        )


def test_reading_leaves_the_file_as_it_is():
    before = hashlib.sha256(BANK.read_bytes()).digest()
    for command in (["list"], ["stats"], ["export"], ["search", "refund"]):
        assert cli("bank", *command, "--bank", BANK).exit_code == 0
    assert cli("bank", "import", BANK, "--bank", "copy.db").exit_code == 0
    assert hashlib.sha256(BANK.read_bytes()).digest() == before


def test_a_migrated_bank_has_every_record_and_the_tables_of_a_new_one():
    before = everything()
    jitmem.Memory(BANK).close()
    jitmem.Memory("new.db").close()
    assert everything() == before
    assert execute("PRAGMA user_version") == [(2,)]
    listing = "SELECT name, sql FROM sqlite_master ORDER BY name"
    shapes = [
        [(name, (sql or "").split()) for name, sql in execute(listing, path)] for path in (BANK, "new.db")
    ]
    assert shapes[0] == shapes[1]


def test_old_records_are_found_by_their_metadata_and_their_copies_count_once():
    enlarge(5)
    record = next(record for record in everything() if record.success)
    execute(f"""UPDATE contents SET metadata = '{json.dumps({"user": "old"})}' WHERE position >= 1000""")
    with jitmem.Memory(BANK, namespace=record.namespace) as memory:
        assert memory.recall(record.trajectory.task.description, where={"user": "old"}).sources == (
            "copy-1004",
        )
        assert memory.feedback("copy-1004", False).created_at is None


def test_a_position_is_never_used_again():
    enlarge(1)
    execute("DELETE FROM headings WHERE position = 1000")
    execute("DELETE FROM contents WHERE position = 1000")
    jitmem.Memory(BANK).record("new", [("a", "b")], True)
    assert execute("SELECT max(position) FROM headings") == [(1001,)]


def test_a_damaged_record_is_carried_over_and_can_be_deleted():
    enlarge(1)
    execute("UPDATE contents SET trajectory = '{' WHERE position = 1000")
    jitmem.Memory(BANK).close()
    assert "copy-1000 in bank.db is damaged" in cli("bank", "list", "--bank", BANK).stderr
    assert cli("bank", "delete", "copy-1000", "--bank", BANK).stdout == "Deleted 1.\n"


def test_several_may_open_it_at_once():
    before = everything()
    banks = [Bank(BANK) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda bank: bank.store.upgrade(), banks))
    assert everything() == before


@pytest.mark.slow
def test_a_kill_at_any_stage_loses_nothing():
    enlarge(300)
    before, original, was_torn = everything(), BANK.read_bytes(), False
    for statements in (3, 6, 8, 14, 200, 10**6):
        killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_STATEMENT, str(statements)])
        assert killed.returncode == -9
        was_torn |= BANK.read_bytes() != original
        assert everything() == before
        assert execute("PRAGMA user_version") == [(1,)]
    assert was_torn
    jitmem.Memory(BANK).close()
    assert execute("PRAGMA user_version") == [(2,)]
    assert everything() == before
