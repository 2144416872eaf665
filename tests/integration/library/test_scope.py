"""Which records a recall draws on: the tenant's own, related to the task, and each only once."""

import asyncio
import random
import re
import time
from datetime import timedelta

import psutil
import pytest

import jitmem
from jitmem.errors import InputError
from jitmem.library import shelves

STEPS = [("act", "seen")]


@pytest.fixture
def memory(place):
    with jitmem.Memory(place) as opened:
        yield opened


def recalled(memory, task="refund", **options):
    return memory.recall(task, **options).sources


class Everything:
    def search(self, task, records, k):
        return records


@pytest.mark.parametrize(
    "retriever",
    ["bm25", "random", lambda task, tasks: [1] * len(tasks), Everything()],
    ids=["bm25", "random", "function", "object"],
)
def test_a_recall_finds_exactly_the_records_of_its_scope_as_the_bank_changes(place, retriever):
    rng, stored = random.Random(0), {}
    with jitmem.Memory(place, retriever=retriever, k=500) as reader, jitmem.Memory(place) as writer:
        for number in range(120):
            namespace = rng.choice("ab")
            metadata = {key: rng.randrange(2) for key in ("user", "team") if rng.random() < 0.8}
            success = rng.random() < 0.8
            writer.record(
                f"refund {number}", STEPS, success, metadata=metadata, id=str(number), namespace=namespace
            )
            stored[str(number)] = (namespace, metadata, success)
            changed = rng.choice(list(stored))
            home, fields, was_success = stored[changed]
            if rng.random() < 0.2:
                writer.delete(changed, namespace=home)
                del stored[changed]
            elif rng.random() < 0.3:
                writer.feedback(changed, not was_success, namespace=home)
                stored[changed] = (home, fields, not was_success)
            where = {key: rng.randrange(2) for key in ("user", "team") if rng.random() < 0.6}
            expected = [
                id_
                for id_, (home, fields, success) in stored.items()
                if success and home == namespace and where.items() <= fields.items()
            ]
            assert sorted(recalled(reader, where=where, namespace=namespace)) == sorted(expected)


@pytest.mark.parametrize(
    ("where", "found"),
    [
        ({"user": 7.0}, True),
        ({"user": "7"}, False),
        ({"user": None}, False),
        ({"missing": None}, False),
        ({"plan": {"b": 2, "a": [1]}}, True),
        ({"user": 7, "plan": "other"}, False),
        ({"user'; --": 7}, False),
    ],
)
def test_where_means_the_same_to_recall_and_to_records(memory, where, found):
    memory.record("refund", STEPS, True, metadata={"user": 7, "plan": {"a": [1], "b": 2}})
    assert bool(recalled(memory, where=where)) is found
    assert bool(list(memory.records(where))) is found


def test_users_whose_names_are_redacted_alike_stay_apart(place):
    with jitmem.Memory(place, redact=lambda text: re.sub(r"\S+@\S+", "[email]", text)) as memory:
        ada = memory.record("refund 1", STEPS, True, metadata={"user": "ada@example.org"})
        memory.record("refund 2", STEPS, True, metadata={"user": "bob@example.org"})
        memory.feedback(ada.id, score=0.9)
        assert ada.metadata == {"user": "[email]"}
        assert recalled(memory, where={"user": "ada@example.org"}) == (ada.id,)


def test_one_object_serves_more_tenants_than_it_keeps_in_memory_with_no_more_files(memory, monkeypatch):
    monkeypatch.setattr(shelves, "_MOST_SHELVES", 50)
    memory.record("refund", STEPS, True)
    files = psutil.Process().num_fds()
    for tenant in map(str, range(300)):
        memory.record(f"refund {tenant}", STEPS, True, id="ticket-1", namespace=tenant)
    for tenant in map(str, [*range(300), 0]):
        assert memory.recall("refund", namespace=tenant).text.count(f"Task: refund {tenant}\n") == 1
    assert psutil.Process().num_fds() <= files + 8
    assert len(memory._runtime()._shelves._by_scope) == 50


def test_another_tenants_records_do_not_change_the_scores(memory):
    for task in ("refund boots", "exchange shoes"):
        memory.record(task, STEPS, True, metadata={"user": "ada"}, id=task)
    before = recalled(memory, "refund shoes and boots", where={"user": "ada"})
    for number in range(20):
        memory.record(f"refund boots {number}", STEPS, True, metadata={"user": "bob"})
    assert before == recalled(memory, "refund shoes and boots", where={"user": "ada"})
    assert before == ("refund boots", "exchange shoes")


@pytest.mark.parametrize("task", ["Bake sourdough", "What is the capital of France?", "???"])
def test_a_task_with_nothing_in_common_gets_no_briefing_and_costs_no_call(place, server, task):
    with jitmem.Memory(place, curator="openai:m", base_url=server.url) as memory:
        memory.record("What is the state of the refund?", STEPS, True)
        assert memory.recall(task).status == "empty"
        assert server.requests == []
        assert memory.recall(task, min_score=0).status == "ok"


def test_a_task_of_only_small_words_still_finds_its_like(memory):
    record = memory.record("Who are you?", STEPS, True)
    assert recalled(memory, "who are you") == (record.id,)


def test_k_and_min_score_hold_for_one_call(memory):
    tasks = ("refund red boots", "refund red hat", "refund a parcel that was lost", "bake bread")
    for task in tasks:
        memory.record(task, STEPS, True, id=task)
    assert recalled(memory, tasks[0], k=1) == tasks[:1]
    assert recalled(memory, tasks[0], min_score=1) == tasks[:1]
    assert recalled(memory, tasks[0], min_score=0.3) == tasks[:2]
    assert recalled(memory, tasks[0], min_score=1000) == ()
    assert recalled(memory, tasks[0], k=9) == tasks[:3]
    assert asyncio.run(memory.arecall(tasks[0], k=2)).sources == tasks[:2]


def test_identical_trajectories_take_one_place_and_the_newest_has_it(memory):
    memory.record("refund boots by post", STEPS, True, id="other task")
    memory.record("refund boots", [("act", "seen otherwise")], True, id="other steps")
    for number in range(40):
        memory.record("refund boots", STEPS, True, id=f"copy {number}")
    assert set(recalled(memory, "refund boots")) == {"copy 39", "other steps", "other task"}
    memory.delete(*(f"copy {number}" for number in range(1, 40)))
    assert set(recalled(memory, "refund boots")) == {"copy 0", "other steps", "other task"}


def test_a_recent_record_is_preferred_but_not_to_a_far_closer_one(place, monkeypatch):
    with jitmem.Memory(place) as plain, jitmem.Memory(place, prefer_recent=timedelta(days=30)) as recent:
        year_ago = time.time() - 365 * 86_400
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: year_ago)
            plain.record("refund red boots", STEPS, True, id="old")
        plain.record("refund red boots today", STEPS, True, id="new")
        plain.record("refund a parcel", STEPS, True, id="stranger")
        assert recalled(plain, "refund red boots") == ("old", "new", "stranger")
        assert recalled(recent, "refund red boots") == ("new", "old", "stranger")


@pytest.mark.parametrize(
    "options",
    [
        {"where": "ada"},
        {"where": ""},
        {"where": dict.fromkeys(map(str, range(33)))},
        {"namespace": ""},
        {"k": -1},
        {"k": 1.5},
        {"k": True},
        {"k": 10**400},
        {"min_score": "high"},
        {"min_score": float("nan")},
        {"recall": jitmem.types.Payload()},
    ],
)
def test_a_bad_argument_is_named_and_never_widens_the_scope(memory, options):
    with pytest.raises(InputError, match=next(iter(options))):
        memory.recall("refund", **options)


def test_a_retriever_with_no_scores_refuses_what_needs_them():
    with pytest.raises(InputError, match="gives no scores"):
        jitmem.Memory("bank.db", retriever=Everything(), prefer_recent=60)
    with pytest.raises(InputError, match="gives no scores"):
        jitmem.Memory("bank.db", retriever=Everything()).recall("refund", min_score=0.5)


@pytest.mark.slow
def test_embeddings_are_computed_once_and_go_with_their_record(place, monkeypatch):
    from jitmem.library import closeness

    embedded, embed = [], closeness.embed_together
    monkeypatch.setattr(
        closeness, "embed_together", lambda model, texts: embedded.extend(texts) or embed(model, texts)
    )
    tasks = ["wash the mug", "refund my order"]
    with jitmem.Memory(place, retriever="dense") as memory:
        for task in tasks:
            memory.record(task, STEPS, True, id=task, metadata={"user": "ada"})
        assert recalled(memory, "clean a cup") == ("wash the mug",)
    with jitmem.Memory(place, retriever="dense") as memory:
        assert recalled(memory, "I want my money back", where={"user": "ada"}) == ("refund my order",)
        assert recalled(memory, "Prove that there are infinitely many primes") == ()
        assert embedded == tasks
        memory.delete(tasks[0])
        with memory._runtime().bank.store.reading() as db:
            assert db.execute("SELECT count(*) FROM embeddings").fetchone() == (1,)


@pytest.mark.parametrize("sample", [7, 10_000])
def test_the_best_distinct_records_are_found_however_many_copies_lie_above_them(monkeypatch, sample):
    monkeypatch.setattr("jitmem.library.shelf._SAMPLE", sample)
    rng = random.Random(0)
    numbers = [min(rng.randrange(150), 40) for _ in range(200)]
    with jitmem.Memory("bank.db", retriever=lambda task, tasks: map(float, tasks)) as memory:
        ids = {number: memory.record(str(number), STEPS, True).id for number in numbers}
        for k in (1, 3, 20, 100):
            assert recalled(memory, k=k) == tuple(ids[number] for number in sorted(ids, reverse=True)[:k])
