"""A Memory's bank under threads, processes, kills, a full disk and wrong files."""

import multiprocessing
import random
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import jitmem
from jitmem.errors import InputError
from jitmem.memory.bank import Bank

STEPS = [("act", "seen")]


def test_files_that_are_not_banks_or_are_newer_are_refused_unharmed(tmp_path):
    (tmp_path / "text.db").write_text("not a database, but someone's notes")
    (tmp_path / "byte.db").write_text("x")
    Bank(tmp_path / "newer.db").close()
    for name, statement in (("other.db", "CREATE TABLE theirs (x)"), ("newer.db", "PRAGMA user_version = 9")):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.execute(statement)
    for name, message in (
        ("text.db", "not a database"),
        ("other.db", "not a jitmem bank"),
        ("byte.db", "not a jitmem bank"),
        ("newer.db", "Upgrade"),
    ):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=message):
            jitmem.Memory(name)
        assert (tmp_path / name).read_bytes() == before


def test_six_killed_writers_lose_no_acknowledged_record(tmp_path):
    code = """
import sys, jitmem
memory = jitmem.Memory("bank.db")
for number in range(10**5):
    memory.record(f"{sys.argv[1]} {number}", [("act", "seen")], success=True)
    print(sys.argv[1], number, flush=True)
"""
    writers = [
        subprocess.Popen([sys.executable, "-c", code, str(number)], stdout=subprocess.PIPE, text=True)
        for number in range(6)
    ]

    def kill_at_random(number):
        rng, writer = random.Random(number), writers[number]
        lines = [writer.stdout.readline() for _ in range(rng.randint(5, 40))]
        time.sleep(rng.random() / 20)
        writer.kill()
        writer.wait()
        return {line.strip() for line in [*lines, *writer.stdout] if line.endswith("\n")}

    with ThreadPoolExecutor(6) as threads:
        acknowledged = set().union(*threads.map(kill_at_random, range(6)))
    assert len(acknowledged) >= 30
    assert acknowledged <= {
        record.trajectory.task.description for record in Bank(tmp_path / "bank.db", writable=False)
    }


def test_a_full_disk_gives_a_clear_error_and_harms_nothing():
    code = """
import resource, jitmem
memory, free = jitmem.Memory("bank.db"), resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, free[1]))
try:
    while True:
        memory.record("fill", [("act", "x" * 9000)], True)
except jitmem.errors.InputError as error:
    print(len(memory), error)
resource.setrlimit(resource.RLIMIT_FSIZE, free)
memory.record("room again", [("act", "seen")], True)
"""
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "free space" in said
    assert len(list(jitmem.Memory("bank.db").records())) == int(said.split()[0]) + 1 > 5
    with closing(sqlite3.connect("bank.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def record_and_find(memory, name):
    for number in range(10):
        stored = memory.record(f"{name}x{number}", STEPS, True)
        assert memory.recall(stored.task).sources[0] == stored.id


def test_one_object_serves_threads_and_forked_and_spawned_processes():
    memory = jitmem.Memory("bank.db")
    with ThreadPoolExecutor(4) as threads:
        working = [threads.submit(record_and_find, memory, f"thread{number}") for number in range(4)]
        children = [
            multiprocessing.get_context(how).Process(target=record_and_find, args=(memory, f"{how}{number}"))
            for number, how in enumerate(("fork", "fork", "spawn"))
        ]
        for child in children:
            child.start()
        for child in children:
            child.join(60)
            child.kill()
    assert [future.result() for future in working] == [None] * 4
    assert [child.exitcode for child in children] == [0] * 3
    assert len(memory) == 70
