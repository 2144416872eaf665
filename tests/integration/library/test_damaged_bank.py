"""A bank with a damaged record, or a damaged page."""

import asyncio
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from mcp import Client

import jitmem
from jitmem.config import MemorySettings
from jitmem.errors import InputError
from jitmem.memory.bank import WAITING, Bank, Record
from jitmem.memory.matching import RunMatcher
from jitmem.runs.pool import Pool
from jitmem.serve.mcp import build_server
from jitmem.types import Profile, Step, Task, Trajectory, Verdict
from tests.support.helpers import cli, evaluate
from tests.support.server import completion

BANK = Path("bank.db")
NOT_UTF8 = "CAST(x'fffefdfc' AS TEXT)"
CONTENTS = ("verdict", "provenance", "metadata", "lessons", "trajectory")
DAMAGE = [
    *(
        f"UPDATE contents SET {column} = {value}"
        for column in CONTENTS
        for value in (NOT_UTF8, "'{\"a'", "'[1]'", "'null'")
    ),
    *(
        f"UPDATE headings SET {column} = {value}"
        for column in ("benchmark", "variant", "task_id", "description")
        for value in (NOT_UTF8, "'other'")
    ),
    f"UPDATE headings SET namespace = {NOT_UTF8}",
    "UPDATE headings SET success = 'yes'",
    "UPDATE headings SET success = 0",
    "DELETE FROM contents",
]
BAD_TRAJECTORY = f"UPDATE contents SET trajectory = {NOT_UTF8}"
SUCCESS = Verdict(True, "user")


def fill(verdict=SUCCESS, names=("first", "second", "third"), observation="done"):
    records = [
        Record(
            Trajectory(Task("user", "", name, f"refund {name}"), "", (Step(f"do {name}", observation),)),
            verdict,
            metadata={"team": "a"},
            id=f"id-{name}",
        )
        for name in names
    ]
    with closing(Bank(BANK)) as opened:
        opened.put(records)


def damage(statement=BAD_TRAJECTORY, path=BANK):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(f"{statement} WHERE position = 2")


def bank(*arguments):
    return cli("bank", *arguments, "--bank", BANK)


def exported_ids(done):
    return [json.loads(line)["id"] for line in done.stdout.splitlines()]


@pytest.fixture(params=DAMAGE)
def damaged(request):
    fill()
    damage(request.param)


@pytest.fixture
def one_damaged():
    fill()
    damage()


@pytest.mark.slow
def test_the_commands_reach_the_other_records_and_name_the_damaged_one(damaged):
    for done in (bank("list"), bank("list", "--namespace", "default"), bank("search", "refund second")):
        assert done.exit_code == 0
        assert [name for name in ("first", "second", "third") if name in done.stdout] == ["first", "third"]
    assert "id-second in bank.db is damaged" in bank("list", "--namespace", "default").stderr
    assert bank("show", "id-second").exit_code == 2
    assert bank("stats").exit_code == 0


def test_an_export_says_what_it_lacks_until_the_record_is_deleted(damaged):
    lacking = bank("export")
    assert (lacking.exit_code, exported_ids(lacking)) == (3, ["id-first", "id-third"])
    assert "id-second" in lacking.stderr
    assert bank("delete", "id-second").stdout == "Deleted 1.\n"
    whole = bank("export")
    assert (whole.exit_code, whole.stdout) == (0, lacking.stdout)


def test_a_pool_and_a_runs_own_memory_stop(damaged):
    with pytest.raises(InputError, match=r"id-second in bank\.db is damaged"):
        Pool.read(BANK, "user", Profile())
    with pytest.raises(InputError, match=r"id-second in bank\.db is damaged"):
        RunMatcher(BANK, MemorySettings(), 0).matches(Task("user", "", "", "refund first"), 1)


def test_memory_goes_on_without_it(damaged):
    with jitmem.Memory(BANK) as memory:
        assert set(memory.recall("refund second").sources) == {"id-first", "id-third"}
        assert [record.id for record in memory.records()] == ["id-first", "id-third"]
        with pytest.raises(InputError, match="is damaged"):
            memory.get("id-second")
        assert memory.delete("id-second") == 1
        assert memory.get("id-second") is None


def test_recall_takes_the_next_closest_and_warns_once(one_damaged, warnings):
    with jitmem.Memory(BANK, k=2) as memory:
        assert [len(memory.recall("refund second").sources) for _ in range(2)] == [2, 2]
    assert len(warnings) == 1
    assert "id-second" in warnings[0]


def test_another_namespace_can_neither_see_nor_delete_it(one_damaged):
    with jitmem.Memory(BANK, namespace="other") as memory:
        assert (memory.get("id-second"), memory.delete("id-second", "row-2")) == (None, 0)


def test_mcp_recalls_the_other_records(one_damaged):
    async def recall(memory):
        async with Client(build_server(memory)) as client:
            return await client.call_tool("recall", {"task": "refund second"})

    with jitmem.Memory(BANK) as memory:
        assert set(asyncio.run(recall(memory)).structured_content["sources"]) == {"id-first", "id-third"}


def test_a_record_whose_id_is_damaged_is_named_by_its_row():
    fill()
    # Only the table's copy of the id changes, and not its index's.
    BANK.write_bytes(BANK.read_bytes().replace(b"id-seconddefault", b"id-\xff\xfe\xfd\xfcnddefault"))
    assert "jitmem bank delete row-2" in bank("list").stderr
    assert bank("delete", "row-1").exit_code == 2
    assert bank("delete", "row-2").stdout == "Deleted 1.\n"
    done = bank("export")
    assert (done.exit_code, exported_ids(done)) == (0, ["id-first", "id-third"])


def test_deleting_by_metadata_says_what_it_could_not_check(one_damaged):
    done = bank("delete", "--where", "team=a")
    assert (done.exit_code, done.stdout) == (3, "Deleted 2.\n")
    assert "are kept: id-second" in done.stderr


def test_deleting_a_namespace_takes_its_damaged_records_too(one_damaged):
    done = bank("delete", "--all", "--namespace", "default")
    assert (done.exit_code, done.stdout) == (0, "Deleted 3.\n")


def test_importing_an_earlier_export_restores_the_record():
    fill()
    bank("export", "--output", "backup.jsonl")
    damage()
    assert "Restored 1" in bank("import", "backup.jsonl").stdout
    assert sorted(bank("export").stdout.splitlines()) == sorted(Path("backup.jsonl").read_text().splitlines())


def test_importing_a_damaged_bank_copies_the_rest(one_damaged):
    done = cli("bank", "import", BANK, "--bank", "copy.db")
    assert done.exit_code == 3
    assert "id-second" in done.stderr
    assert exported_ids(cli("bank", "export", "--bank", "copy.db")) == ["id-first", "id-third"]


def test_the_other_waiting_records_are_judged(server):
    server.script = lambda body: completion('{"success": true}')
    fill(WAITING)
    damage()
    done = bank("judge", "judge.model=vllm:m", f"judge.base_url={server.url}")
    assert done.exit_code == 3
    assert "Judged 2" in done.stdout
    assert done.stderr.count("id-second in bank.db is damaged") == 1


def test_an_evaluation_stops_at_a_damaged_pool_before_any_episode(settings, server, pool):
    BANK.write_bytes(pool.read_bytes())
    damage()
    with pytest.raises(InputError, match="is damaged"):
        evaluate(*settings, f"memory.init={BANK}")
    assert not server.of("executor")


def test_a_page_of_noise_gives_a_clear_error():
    fill()
    data = BANK.read_bytes()
    start = data.index(b"id-seconddefault") // 4096 * 4096
    BANK.write_bytes(data[:start] + b"\xff" * 4096 + data[start + 4096 :])
    done = bank("list")
    assert done.exit_code == 2
    assert "The bank bank.db is damaged. Restore it" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_four_bad_bytes_anywhere_give_no_traceback_and_no_silent_loss(seed):
    fill(names=[f"n{number}" for number in range(12)], observation="seen " * 100)
    whole, expected, rng = BANK.read_bytes(), bank("export").stdout, random.Random(seed)
    in_use = [offset for offset, byte in enumerate(whole[:-4]) if byte]
    page_headers = [page + offset for page in range(0, len(whole), 4096) for offset in range(12)]
    for offset in rng.sample(in_use, 15) + rng.sample(page_headers, 15):
        BANK.write_bytes(whole[:offset] + b"\xff\xfe\xfd\xfc" + whole[offset + 4 :])
        done = bank("export")
        assert done.exit_code != 0 or done.stdout == expected, offset
        for command in (["list"], ["search", "refund"], ["stats"], ["delete", "--where", "team=a"]):
            assert bank(*command).exit_code in (0, 2, 3), offset
