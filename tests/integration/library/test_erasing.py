"""Erasing a user works, or says that it did not."""

import json
import pickle
import re
import sqlite3
import stat
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import jitmem
from jitmem.errors import ErasureIncomplete, InputError
from jitmem.memory.bank import Bank, Record
from jitmem.memory.storage.places import bank_place
from jitmem.memory.storage.rows import tag_number
from jitmem.types import Step, Task, Trajectory, Verdict
from tests.support.helpers import cli
from tests.support.logs import chat, load

STEPS = [("refund()", "done")]
in_a_file = pytest.mark.parametrize("place", ["bank.db"])


def hide_addresses(text):
    return re.sub(r"\S+@\S+", "[email]", text)


@pytest.fixture
def memory(place):
    with jitmem.Memory(place, redact=hide_addresses) as opened:
        yield opened


def add(memory, id_, user, **options):
    memory.record(f"refund {id_}", STEPS, True, id=id_, metadata={"user": user}, **options)


def add_as_it_is(place, id_, **fields):
    """As the first release stored it, with no time and no hidden tags."""
    trajectory = Trajectory(Task("user", "", id_, f"refund {id_}"), "", (Step("refund()", "done"),))
    with closing(Bank(bank_place(place))) as opened:
        opened.put([replace(Record(trajectory, Verdict(True, "user"), id=id_), **fields)])


def left(memory, **options):
    return [record.id for record in memory.records(**options)]


@pytest.fixture
def bank(place):
    return lambda *arguments: cli("bank", *arguments, "--bank", place)


def test_a_user_is_found_behind_the_redaction(memory):
    add(memory, "hers", "ada@example.org")
    add(memory, "his", "bob@example.org")
    assert memory.erase({"user": "ada@example.org"}) == 1
    assert left(memory) == ["his"]
    assert memory.recall("refund hers").sources == ("his",)
    assert memory.erase({"user": "ada@example.org"}) == 0


def test_the_commands_find_such_a_user_too(memory, bank):
    add(memory, "hers", "ada@example.org")
    add(memory, "his", "bob@example.org")
    assert json.loads(bank("export", "--where", "user=ada@example.org").stdout)["id"] == "hers"
    done = bank("delete", "--where", "user=ada@example.org")
    assert (done.exit_code, done.stdout) == (0, "Deleted 1.\n")
    assert left(memory) == ["his"]


@pytest.mark.parametrize("asked", [7, "7", 7.0])
@pytest.mark.parametrize("redact", [None, lambda text: text.replace("7", "[number]")])
def test_a_number_and_its_text_are_one_user(place, asked, redact):
    with jitmem.Memory(place, redact=redact) as memory:
        for id_, user in {"number": 7, "text": "7", "other": 77, "padded": "07"}.items():
            add(memory, id_, user)
        assert memory.erase({"user": asked}) == 2
        assert left(memory) == ["other", "padded"]


def test_it_keeps_to_one_namespace_and_needs_every_key(memory):
    add(memory, "same", "ada")
    add(memory, "same", "ada", namespace="acme")
    memory.record("refund", STEPS, True, id="team", metadata={"user": "ada", "team": "b"})
    assert memory.erase({"user": "ada", "team": "b"}) == 1
    assert memory.erase({"user": "ada"}, namespace="acme") == 1
    assert left(memory) == ["same"]


def test_expired_records_are_erased_too(memory, place):
    add_as_it_is(place, "expired", metadata={"user": "ada"}, expires_at=1.0)
    assert memory.erase({"user": "ada"}) == 1


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [
        ({"user": "[email]"}, "were redacted"),
        ({"user": "a***@example.org"}, "were redacted"),
        ({"user": "Ada@Example.org "}, "letter case"),
        ({"User": "ada@example.org"}, "letter case"),
        ({"user": ["bob", "ada@example.org"]}, "inside a list"),
    ],
)
@in_a_file
def test_doubt_is_an_error_after_the_rest_is_erased(memory, place, metadata, reason, bank):
    add(memory, "sure", "ada@example.org")
    add_as_it_is(place, "doubtful", metadata=metadata)
    with pytest.raises(ErasureIncomplete, match=reason) as raised:
        memory.erase({"user": "ada@example.org"})
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.erased, error.kept) == (1, ("doubtful",))
    assert left(memory) == ["doubtful"]
    done = bank("delete", "--where", "user=ada@example.org")
    assert (done.exit_code, done.stdout) == (3, "Deleted 0.\n")
    assert "doubtful" in done.stderr


@pytest.mark.parametrize("user", ["Ada@Example.org", ["ada@example.org"]])
@in_a_file
def test_a_near_miss_is_seen_behind_the_redaction(memory, user):
    add(memory, "near", user)
    with pytest.raises(ErasureIncomplete, match="kept: near"):
        memory.erase({"user": "ada@example.org"})


def test_an_older_pseudonym_is_known_by_the_function_that_made_it(place):
    add_as_it_is(place, "older", metadata={"user": "ecila"})
    memory = jitmem.Memory(place, redact=lambda text: text[::-1])
    with pytest.raises(ErasureIncomplete, match="kept: older"):
        memory.erase({"user": "alice"})


@in_a_file
def test_redacting_another_key_later_does_not_settle_the_doubt(place):
    add_as_it_is(place, "older", metadata={"user": "[email]", "phone": "555"})
    done = cli("bank", "import", place, "--bank", "copy.db", "--redact-pattern", "555")
    assert done.exit_code == 0
    assert cli("bank", "delete", "--bank", "copy.db", "--where", "user=ada@example.org").exit_code == 3


def test_a_key_that_no_record_has_is_an_error(memory):
    assert memory.erase({"usr": "ada"}) == 0
    add(memory, "hers", "ada")
    with pytest.raises(ErasureIncomplete, match=r"No record has the key usr\. Did you mean user\?"):
        memory.erase({"usr": "ada"})


def test_records_with_no_user_are_counted(memory, warnings):
    add(memory, "hers", "ada")
    memory.record("refund", STEPS, True)
    assert memory.erase({"user": "ada"}) == 1
    assert warnings == ["Records with no user at all, which are kept: 1."]


@in_a_file
def test_a_damaged_record_may_be_the_users(memory):
    add(memory, "whole", "ada")
    add(memory, "broken", "bob")
    with closing(sqlite3.connect("bank.db")) as db, db:
        db.execute("UPDATE contents SET metadata = '{' WHERE position = 2")
    with pytest.raises(ErasureIncomplete, match=r"too damaged.*broken") as raised:
        memory.erase({"user": "ada"})
    assert raised.value.erased == 1


@pytest.mark.parametrize("where", [{}, None, {"user": None}, {"user": ""}, "ada"])
@in_a_file
def test_a_missing_user_erases_nobody(memory, where):
    add(memory, "kept", None)
    with pytest.raises(InputError):
        memory.erase(where)
    assert left(memory) == ["kept"]


@in_a_file
def test_the_bytes_leave_the_file(memory):
    for number in range(40):
        user, word = [("ada@example.org", "aardvark"), ("bob@example.org", "badger")][number % 2]
        steps = [(f"{word}()", f"{word} " * 50 * number)]
        memory.record(word, steps, False, id=f"{word}-{number}", metadata={"user": user})
        memory.feedback(f"{word}-{number}", True, reason=word)
    with closing(Bank(Path("bank.db"))) as opened, closing(sqlite3.connect("bank.db")) as db:
        positions = db.execute("SELECT position FROM headings WHERE description = 'aardvark'").fetchall()
        opened.embeddings.save("model", "default", {position: b"her vector" for (position,) in positions})
        hidden = set(opened.find("aardvark-0").hidden_tags) - set(opened.find("badger-1").hidden_tags)
    traces = [b"aardvark", b"her vector", *(tag.encode() for tag in hidden)]
    traces += [tag_number("default", tag).to_bytes(8) for tag in hidden]

    def found():
        return [trace for trace in traces for path in Path().glob("bank.db*") if trace in path.read_bytes()]

    assert len(set(found())) == 6
    assert memory.erase({"user": "ada@example.org"}) == 20
    assert found() == []


@in_a_file
def test_no_import_restores_an_erased_record_unless_asked(memory, bank):
    log = [chat("refund", "refund()", "done", success=True, user_id=user) for user in ("ada", "bob")]
    load(log)
    bank("export", "--output", "backup.jsonl")
    assert memory.erase({"user": "ada"}) == 1
    for again in (load(log), load(log, "--replace"), bank("import", "backup.jsonl")):
        assert again.exit_code == 0
        assert "1 had been erased, and were left out." in again.stdout
    assert left(memory, where={"user": "ada"}) == []
    assert "Added 1." in load(log, "--restore-erased").stdout


@in_a_file
def test_an_export_is_its_owners_alone(memory, bank):
    add(memory, "hers", "ada")
    Path(".backup.jsonl.partial").touch(mode=0o644)
    bank("export", "--output", "backup.jsonl")
    assert stat.S_IMODE(Path("backup.jsonl").stat().st_mode) == 0o600


def test_deleting_by_age_and_by_expiry(memory, place, bank):
    add(memory, "new", "ada")
    add_as_it_is(place, "old", created_at=time.time() - 31 * 86_400)
    add_as_it_is(place, "timeless")
    add_as_it_is(place, "expired", expires_at=1.0)
    assert bank("delete", "--expired").stdout == "Deleted 1.\n"
    done = bank("delete", "--older-than", 30)
    assert done.stdout == "Deleted 1.\n"
    assert "no time, which are kept: 1" in done.stderr
    assert left(memory) == ["new", "timeless"]


@pytest.mark.parametrize(
    "flags", ["--older-than -1", "--older-than nan", "--expired hers", "--where user=ada --where user=bob"]
)
@in_a_file
def test_an_unclear_deletion_is_refused(memory, flags, bank):
    add(memory, "hers", "ada")
    assert bank("delete", *flags.split()).exit_code == 2
    assert left(memory) == ["hers"]


def test_list_and_show_give_the_time_and_the_score(place, bank):
    add_as_it_is(place, "one", created_at=1767603600.0, verdict=Verdict(True, "user", score=0.75))
    for shown in (bank("list").stdout, bank("show", "one").stdout):
        assert "2026-01-05 09:00" in shown
        assert "0.75" in shown
