"""What only a bank in PostgreSQL meets: writers side by side, lost connections, logins and privileges."""

import json
import os
import pickle
import re
import threading
import time
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

import jitmem
from jitmem.errors import BankUnavailable, BrokenDatabase, InputError
from jitmem.memory.bank import Bank, Record
from jitmem.memory.records import tag
from jitmem.memory.storage.headings import Scope
from jitmem.memory.storage.postgres import pool, store
from jitmem.memory.storage.rows import Rows, tag_number
from jitmem.types import Task, Trajectory, Verdict
from tests.support.helpers import cli, script
from tests.support.postgres import HOST, PASSWORD, free_port
from tests.support.relay import Relay

pytestmark = pytest.mark.slow

STEPS = [("act", "seen")]


@pytest.fixture
def memory(url):
    with jitmem.Memory(url, k=99) as opened:
        yield opened


@pytest.fixture
def threads():
    with ThreadPoolExecutor(24) as running:
        yield running


@pytest.fixture
def relay(postgres, url):
    with Relay(postgres, url) as running:
        yield running


@pytest.fixture
def guest(postgres, url):
    """A user with no privilege, and its URL of the same database."""
    name = f"guest_{uuid.uuid4().hex[:8]}"
    postgres.run(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
    return name, postgres.url(database_of(url), name)


def database_of(url):
    return url.rpartition("/")[2]


def recalled(memory, namespace=None):
    return set(memory.recall("refund", namespace=namespace).sources)


def sessions(postgres, url, condition="true"):
    query = f"""SELECT pid FROM pg_stat_activity
                WHERE datname = '{database_of(url)}' AND application_name = 'jitmem' AND {condition}"""
    return {pid for (pid,) in postgres.run(query)}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def slow_writer(url, namespace, locked):
    """It has taken its record's position, and commits when the block ends."""
    trajectory = Trajectory(Task("user", "", "slow", "refund slow"), "", ())
    with closing(Bank(url)) as bank, bank.store.writing(locked) as db:
        Rows(bank.store, db).insert(Record(trajectory, Verdict(True, "user"), namespace=namespace, id="slow"))
        yield


@pytest.mark.parametrize("locked", [["a"], None, ["a", *map(str, range(20_000))]], ids=["one", "all", "many"])
def test_a_reader_misses_no_record_of_a_writer_that_began_first_and_commits_last(
    postgres, url, memory, threads, locked
):
    with slow_writer(url, "a", locked):
        quick = threads.submit(memory.record, "refund quick", STEPS, True, id="quick", namespace="a")
        until(lambda: quick.done() or sessions(postgres, url, "wait_event = 'advisory'"))
        recalled(memory, "a")
    quick.result()
    assert recalled(memory, "a") == {"slow", "quick"}


def test_two_namespaces_write_side_by_side_and_commit_in_either_order(url, memory):
    with slow_writer(url, "a", ["a"]):
        memory.record("refund quick", STEPS, True, id="quick", namespace="b")
        assert (recalled(memory, "a"), recalled(memory, "b")) == (set(), {"quick"})
    assert (recalled(memory, "a"), recalled(memory, "b")) == ({"slow"}, {"quick"})


def test_writers_of_the_same_two_namespaces_take_turns_and_never_deadlock(url, threads):
    inside = threading.Lock()

    def write(namespaces):
        with bank.store.writing(namespaces):
            assert inside.acquire(blocking=False)
            time.sleep(0.002)
            inside.release()

    with closing(Bank(url)) as bank:
        list(threads.map(write, ["ab", "ba", "b"] * 20))


def test_waiting_writers_hold_no_recall_up_and_open_few_connections(postgres, url, memory, threads):
    with closing(Bank(url)) as bank:

        def write():
            with bank.store.writing(["a"]):
                pass

        with slow_writer(url, "a", ["a"]):
            waiting = [threads.submit(write) for _ in range(20)]
            until(lambda: len(sessions(postgres, url, "wait_event = 'advisory'")) >= 4)
            assert bank.counts() == {}
            assert len(sessions(postgres, url, "wait_event = 'advisory'")) == 4
        assert [writer.exception() for writer in waiting] == [None] * 20


def test_a_writer_that_freezes_between_statements_loses_its_namespace(url, memory, monkeypatch):
    monkeypatch.setattr(store, "_SECONDS_FROZEN", 0.5)
    with pytest.raises(BankUnavailable), slow_writer(url, "default", ["default"]):
        monkeypatch.setattr(store, "_SECONDS_FROZEN", 20)
        memory.record("refund", STEPS, True, id="quick")
    assert recalled(memory) == {"quick"}


def test_a_writer_that_freezes_in_mid_message_loses_its_namespace(memory, threads, relay, monkeypatch):
    relay.stall_at = b"the rest"
    with jitmem.Memory(relay.url) as frozen:
        writing = threads.submit(frozen.record, "refund", [("act", "the rest")], True)
        assert relay.stalled.wait(60)
        with monkeypatch.context() as patch:
            patch.setattr(store, "_SECONDS_FROZEN", 1)
            with pytest.raises(BankUnavailable, match="lock timeout"):
                memory.record("refund", STEPS, True, id="quick")
        memory.record("refund", STEPS, True, id="quick")
        assert isinstance(writing.exception(), BankUnavailable)
    assert recalled(memory) == {"quick"}


def test_a_record_whose_commit_got_no_answer_is_stored_once_by_the_retry_it_names(memory, relay):
    with jitmem.Memory(relay.url) as writer:
        relay.hang_up_after = b"COMMIT\0"
        with pytest.raises(BankUnavailable, match="safe to retry") as error:
            writer.record("refund", STEPS, True)
        until(lambda: len(memory) == 1)
        retried = writer.record("refund", STEPS, True, id=re.search("id='(.+)'", str(error.value))[1])
    assert list(memory.records()) == [retried]


def test_a_server_that_stops_answering_is_given_up_on(relay, monkeypatch):
    with jitmem.Memory(relay.url) as memory:
        relay.stall_at = b"count(*)"
        with monkeypatch.context() as patch:
            patch.setattr(pool, "_SECONDS_TO_ANSWER", 0.3)
            with pytest.raises(BankUnavailable, match="timeout"):
                len(memory)
        assert len(memory) == 0


def test_the_first_call_after_a_restart_works(postgres, url, memory):
    memory.record("refund", STEPS, True, id="before")
    postgres.stop()
    postgres.start()
    assert recalled(memory) == {"before"}


def test_while_the_database_is_down_calls_say_so(postgres, url, memory):
    with jitmem.Memory(url, on_outage="empty") as calm:
        unopened = pickle.loads(pickle.dumps(calm))
        postgres.stop()
        try:
            assert [copy.recall("refund").status for copy in (calm, unopened)] == ["outage"] * 2
            with pytest.raises(BankUnavailable, match="Cannot reach"):
                memory.recall("refund")
        finally:
            postgres.start()
        assert unopened.recall("refund").status == "empty"


def test_a_forked_child_neither_uses_nor_closes_its_parents_connection(url):
    def session():
        with bank.store.reading() as db:
            return db.execute("SELECT pg_backend_pid()").fetchone()

    with closing(Bank(url)) as bank:
        parents = session()
        if (child := os.fork()) == 0:
            status = 1
            try:
                status = int(session() == parents)
                bank.close()
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        assert session() == parents


def test_commits_wait_for_the_disk_and_retries_see_each_other_whatever_the_defaults(postgres, url, threads):
    for setting in ("synchronous_commit = off", "default_transaction_isolation = serializable"):
        postgres.run(f"ALTER DATABASE {database_of(url)} SET {setting}")
    with closing(Bank(url)) as bank, bank.store.writing(["a"]) as db:
        assert db.execute("SHOW synchronous_commit").fetchone() == ("on",)
    with jitmem.Memory(url) as memory:
        tries = [threads.submit(memory.record, "refund", STEPS, True, id="7") for _ in range(8)]
        assert [attempt.result() for attempt in tries] == list(memory.records()) * 8


def test_several_may_make_the_bank_at_once_and_the_users_tables_are_left_alone(postgres, url, threads):
    postgres.run("CREATE TABLE tags AS SELECT 1 AS position", url)
    for bank in threads.map(Bank, [url] * 8):
        bank.close()
    with jitmem.Memory(url) as memory:
        assert memory.delete(memory.record("refund", STEPS, True, metadata={"user": "ada"}).id) == 1
    assert postgres.run("SELECT * FROM public.tags", url) == [(1,)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE jitmem_bank.bank_format SET version = 99", "Upgrade jitmem"),
        ("DROP TABLE jitmem_bank.bank_format", "not a jitmem bank"),
    ],
)
def test_a_newer_bank_or_a_strangers_schema_is_refused(postgres, url, memory, change, message):
    postgres.run(change, url)
    with pytest.raises(InputError, match=message):
        jitmem.Memory(url)


def test_a_database_that_is_not_utf8_is_refused(postgres):
    with pytest.raises(InputError, match="needs UTF8"):
        jitmem.Memory(postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0"))


def test_odd_text_and_large_numbers_come_back_as_they_were(memory):
    odd = "refund ? %s $1 \\ '; -- 환불 🙂"
    record = memory.record(f"{odd}\0", [("\0", odd)], True, id=odd, namespace=odd, metadata={"\0": 2**70})
    assert memory.get(odd, namespace=odd) == record
    assert memory.recall(odd, namespace=odd, where={"\0": 2**70}).sources == (odd,)
    assert memory.get("\0") is None
    assert memory.record("refund", STEPS, True, id="🙂" * 200, namespace="🙂" * 200).success


def test_embeddings_are_kept_as_bytes_and_not_for_a_deleted_record(url, memory):
    memory.record("refund", STEPS, True)
    with closing(Bank(url)) as bank:
        for vector in (b"old", b"\0\xff"):
            bank.embeddings.save("model", "default", {1: vector, 2: vector})
        assert bank.embeddings.load("model", [1, 2, 2**40]) == {1: b"\0\xff"}


def test_a_record_that_was_changed_by_hand_is_named_and_can_be_deleted(postgres, url, memory):
    memory.record("refund", STEPS, True, id="7")
    postgres.run("UPDATE jitmem_bank.contents SET trajectory = '{'", url)
    complaint = cli("bank", "export", "--bank", url).stderr
    assert "The record 7 in postgresql://admin@" in complaint
    assert PASSWORD not in complaint
    assert memory.delete("7") == 1


@pytest.mark.parametrize(
    ("given", "kind", "message"),
    [
        ("admin:wrong-sesame@{server}/postgres", BrokenDatabase, "Check the user and the password"),
        ("admin:{password}@{server}/nowhere", BrokenDatabase, "createdb"),
        ("{server}/nowhere?user=admin&password={password}", BrokenDatabase, "createdb"),
        ("admin:{password}@{server}/postgres?sslmode=maybe", BrokenDatabase, "options"),
        ("admin:{password}@{nobody}/postgres", BankUnavailable, "Check the address"),
    ],
)
def test_a_failure_to_connect_names_the_fix_and_never_the_password(postgres, given, kind, message):
    parts = {"server": f"{HOST}:{postgres.port}", "nobody": f"{HOST}:{free_port()}", "password": PASSWORD}
    with pytest.raises(kind, match=message) as error:
        jitmem.Memory("postgresql://" + given.format(**parts))
    assert "sesame" not in "".join(traceback.format_exception(error.value))


def test_a_schema_made_for_a_user_is_enough_to_make_a_bank(postgres, url, guest):
    name, guests_url = guest
    with pytest.raises(BrokenDatabase, match="CREATE on the database"):
        jitmem.Memory(guests_url)
    postgres.run(f"CREATE SCHEMA jitmem_bank AUTHORIZATION {name}", url)
    with jitmem.Memory(guests_url) as memory:
        assert memory.record("refund", STEPS, True).success


def test_a_bank_is_private_until_the_privileges_in_its_error_are_granted(postgres, url, memory, guest):
    name, guests_url = guest
    with pytest.raises(BrokenDatabase, match="USAGE on the schema"):
        jitmem.Memory(guests_url)
    postgres.run(f"GRANT USAGE ON SCHEMA jitmem_bank TO {name}", url)
    postgres.run(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA jitmem_bank TO {name}", url)
    with jitmem.Memory(guests_url) as second:
        second.feedback(second.record("refund", STEPS, id="7").id, True)
    assert recalled(memory) == {"7"}


def pages_read(bank, scope, after):
    """By the queries of one recall, which are run under EXPLAIN as well."""
    pages, execute = [], store._Statements.execute

    def explained(db, statement, parameters=()):
        [(plan,)] = execute(db, f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {statement}", parameters)
        pages.append(plan[0]["Plan"]["Shared Hit Blocks"] + plan[0]["Plan"]["Shared Read Blocks"])
        return execute(db, statement, parameters)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store._Statements, "execute", explained)
        found, _ = bank.headings.of_scope(scope, after=after, most=100_000, on_damage=print)
    return len(found), sum(pages)


@pytest.mark.parametrize("statistics", ["SELECT", "ANALYZE"], ids=["before ANALYZE", "after it"])
def test_a_scoped_recall_reads_its_own_rows_and_not_the_bank(postgres, url, memory, statistics):
    ada, shop = tag("user", "ada"), tag("app", "shop")
    postgres.run(
        f"""SET search_path = jitmem_bank;
        INSERT INTO headings (id, namespace, success, benchmark, variant, task_id, description)
        SELECT n, CASE WHEN n % 4000 = 1 THEN 'small' ELSE 'large' END, 1, '', '', '', repeat('refund ', 50)
        FROM generate_series(1, 40000) n;
        INSERT INTO tags SELECT {tag_number("large", shop)}, position FROM headings;
        INSERT INTO tags SELECT CASE WHEN position % 4000 = 0 THEN {tag_number("large", ada)}
        ELSE position % 1000 END, position FROM headings; {statistics}""",
        url,
    )
    cases = [
        (Scope("small"), 0),
        (Scope("large", frozenset([ada])), 0),
        (Scope("large", frozenset([ada, shop])), 0),
        (Scope("large"), 39_990),
        (Scope("large", frozenset([shop])), 39_990),
    ]
    with closing(Bank(url)) as bank:
        found, pages = zip(*(pages_read(bank, *case) for case in cases), strict=True)
    assert found == (10,) * 5
    assert max(pages) < 400, pages  # The headings alone fill 2,000.


def test_no_record_is_lost_doubled_or_shown_to_another_tenant_through_kills_and_restarts(postgres):
    counts = json.loads(script("check_postgres.py", "--seconds", 2, "--restarts", 2, "--pause", 0.2))
    assert counts["faults"] == dict.fromkeys(counts["faults"], 0)
    assert counts["database crashes"] == counts["database restarts"] == 1
    assert min(counts["acknowledged by processes"], counts["acknowledged by servers"]) > 0
