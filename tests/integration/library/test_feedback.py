"""A record's time, id and score, its late outcome, and its expiry."""

import asyncio
import json
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import jitmem
from jitmem.errors import InputError, RecordConflict, UnknownRecord
from tests.support.helpers import cli
from tests.support.server import completion

STEPS = [("act", "seen")]


@pytest.fixture
def memory(place):
    with jitmem.Memory(place) as opened:
        yield opened


def test_a_record_has_its_time_id_and_score(memory):
    before = datetime.now(UTC)
    record = memory.record("refund\0", STEPS, True, id="ticket-7", score=0.8)
    assert (record.id, record.success, record.score, record.namespace) == ("ticket-7", True, 0.8, "default")
    assert before <= record.created_at <= datetime.now(UTC)
    assert memory.get("ticket-7") == record


@pytest.mark.parametrize(("score", "success"), [(1, True), (0.99, False), (0, False)])
def test_a_score_alone_is_a_success_only_if_it_is_full(memory, score, success):
    assert memory.record("refund", STEPS, score=score).success is success


def test_retries_store_one_record_even_at_the_same_moment(memory):
    with ThreadPoolExecutor(8) as pool:
        tries = list(pool.map(lambda _: memory.record("refund", STEPS, True, id="ticket-7"), range(8)))
    assert tries == list(memory.records()) * 8


def test_a_retry_pays_no_judge_and_undoes_no_feedback(place, server):
    server.script = lambda body: completion('{"success": true}')
    with jitmem.Memory(place, judge="openai:m", base_url=server.url) as memory:
        assert memory.record("refund", STEPS, id="7").success is True
        memory.feedback("7", False)
        assert memory.record("refund", STEPS, id="7").success is False
        assert memory.record("refund", STEPS, True, id="7").success is False
    assert len(server.requests) == 1


def test_a_retry_may_bring_the_outcome_that_was_missing(memory):
    first = memory.record("refund", STEPS, id="7")
    second = memory.record("refund", STEPS, True, id="7")
    assert (second.success, second.created_at) == (True, first.created_at)


@pytest.mark.parametrize(
    "change", [{"task": "other"}, {"steps": [("a", "b")]}, {"metadata": {"user": "bob"}}]
)
def test_an_id_is_not_given_to_another_record(memory, change):
    arguments = {"task": "refund", "steps": STEPS, "success": True, "metadata": {"user": "ada"}, "id": "7"}
    first = memory.record(**arguments)
    with pytest.raises(RecordConflict, match="new id"):
        memory.record(**arguments | change)
    assert list(memory.records()) == [first]


def test_a_late_retry_does_not_restore_an_erased_record(memory):
    memory.record("refund", STEPS, True, id="7")
    memory.delete("7")
    with pytest.raises(RecordConflict, match="was erased"):
        memory.record("refund", STEPS, True, id="7")


def test_each_namespace_has_ids_of_its_own(memory, place):
    for namespace in "ab":
        memory.record(f"refund {namespace}", STEPS, True, id="7", namespace=namespace)
    memory.feedback("7", False, namespace="a")
    assert [memory.get("7", namespace=namespace).success for namespace in "ab"] == [False, True]
    with pytest.raises(UnknownRecord, match="no record 7"):
        memory.feedback("7", False)
    assert "Name the namespace" in cli("bank", "delete", "7", "--bank", place).stderr
    assert "refund b" in cli("bank", "show", "7", "--namespace", "b", "--bank", place).stdout
    assert memory.delete("7", namespace="a") == 1
    assert memory.record("refund b", STEPS, True, id="7", namespace="b").success


def test_a_record_waits_for_feedback_and_no_judge_is_paid_for_it(place, server):
    server.script = lambda body: completion('{"success": true}')
    models = {"curator": "openai:m", "base_url": server.url}
    with jitmem.Memory(place, judge=False, **models) as memory, jitmem.Memory(place, **models) as judging:
        record = memory.record("refund", STEPS)
        assert memory.recall("refund").status == "empty"
        assert server.requests == []
        judging.record("other", STEPS)
        assert memory.get(record.id).success is None
        assert asyncio.run(memory.afeedback(record.id, True)).created_at == record.created_at
        assert judging.recall("refund").sources == (record.id,)
        memory.feedback(record.id, False, reason="It was reopened.")
        assert judging.recall("refund").status == "empty"
        assert judging.get(record.id).reason == "It was reopened."


@pytest.mark.parametrize(
    ("feedback", "expected"),
    [({"score": 0.3}, (True, 0.3)), ({"success": True}, (True, 0.8)), ({"success": False}, (False, None))],
)
def test_feedback_keeps_what_it_leaves_out_unless_the_outcome_changed(memory, feedback, expected):
    memory.record("refund", STEPS, True, id="7", score=0.8)
    corrected = memory.feedback("7", **feedback)
    assert (corrected.success, corrected.score) == expected
    assert memory.get("7") == corrected


def test_an_expired_record_is_gone_for_every_reader_and_the_next_record_removes_it(
    memory, place, monkeypatch
):
    with jitmem.Memory(place, expire_after=timedelta(hours=1)) as writer:
        writer.record("refund soon", STEPS, True, id="soon")
        writer.record("refund late", STEPS, True, id="late", expire_after=timedelta(days=9))
    assert len(memory.recall("refund").sources) == 2
    tomorrow = time.time() + 86_400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert memory.recall("refund").sources == ("late",)
    assert (len(memory), memory.get("soon")) == (1, None)
    assert [record.id for record in memory.records()] == ["late"]
    assert "soon" not in cli("bank", "export", "--bank", place).stdout
    with pytest.raises(UnknownRecord):
        memory.feedback("soon", True)
    memory.record("other", STEPS, True)
    assert memory.delete("soon") == 0


def test_an_export_keeps_times_scores_and_redacted_users(place):
    with jitmem.Memory(place, redact=lambda text: text.replace("ada", "[name]"), expire_after=999) as memory:
        record = memory.record("refund", STEPS, True, score=0.5, metadata={"user": "ada"}, recall="r")
    cli("bank", "export", "--bank", place, "--output", "all.jsonl")
    assert cli("bank", "import", "all.jsonl", "--bank", "copy.db").exit_code == 0
    with jitmem.Memory("copy.db") as copy:
        assert list(copy.records({"user": "ada"})) == [record]
    assert json.loads(cli("bank", "export", "--bank", "copy.db").stdout) == json.loads(
        Path("all.jsonl").read_text()
    )


def test_a_new_bank_is_private_and_an_old_one_keeps_its_mode():
    jitmem.Memory("bank.db").record("refund", STEPS, True)
    cli("bank", "import", "bank.db", "--bank", "copy.db")
    assert [stat.S_IMODE(Path(name).stat().st_mode) for name in ("bank.db", "copy.db")] == [0o600] * 2
    Path("bank.db").chmod(0o660)
    jitmem.Memory("bank.db").record("refund", STEPS, True)
    assert stat.S_IMODE(Path("bank.db").stat().st_mode) == 0o660


@pytest.mark.parametrize(
    "options",
    [
        {"id": 7},
        {"id": ""},
        {"id": "a\nb"},
        {"score": 5},
        {"score": True},
        {"expire_after": 0},
        {"recall": 7},
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_stored(memory, options):
    with pytest.raises(InputError, match=f"^{next(iter(options))} is"):
        memory.record("refund", STEPS, True, **options)
    assert list(memory.records()) == []


@pytest.mark.parametrize("url", ["sqlite:///bank.db", "mysql://host/bank", Path("postgresql://host/bank")])
def test_a_url_never_becomes_a_local_folder(url):
    with pytest.raises(InputError, match="postgresql://"):
        jitmem.Memory(url)
    assert list(Path().iterdir()) == []
