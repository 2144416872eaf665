"""Withholding memory from some recalls, and linking each episode's outcome to its recall."""

import sqlite3
import time
from contextlib import closing

import pytest

import jitmem
from jitmem.errors import InputError, Outage
from jitmem.memory.bank import Bank
from jitmem.memory.storage.places import bank_place
from tests.support.server import completion

STEPS = [("act", "seen")]


def logged(place):
    with closing(Bank(bank_place(place))) as bank:
        return list(bank.recalls.rows())


def curated(place, server, *settings, **options):
    config = jitmem.load_config("curator.retries=0", *settings)
    memory = jitmem.Memory(place, curator="openai:m", base_url=server.url, config=config, **options)
    memory.record("refund", STEPS, True, id="first")
    return memory


def arms(place, count, **options):
    with jitmem.Memory(place, **options) as memory:
        return [memory.recall("the same task").status == "held_out" for _ in range(count)]


def test_the_share_is_kept_even_for_one_task_and_a_new_object_for_each_recall(place):
    drawn = [held_out for _ in range(20) for held_out in arms(place, 10, holdout=0.25)]
    assert 30 < sum(drawn) < 70
    assert drawn[:100] != drawn[100:]
    assert [row.held_out for row in logged(place)] == drawn


def test_the_draw_follows_the_seed():
    drawn = [arms(f"{name}.db", 30, holdout=0.5, seed=seed) for name, seed in enumerate((1, 1, 2))]
    assert drawn[0] == drawn[1]
    assert drawn[0] != drawn[2]


def test_a_held_out_episode_gets_no_briefing_at_any_step_and_costs_no_call(place, server):
    first = curated(place, server, holdout=1).recall("refund")
    later = curated(place, server).recall("refund", STEPS, recall=first.id)
    assert [(briefing.status, briefing.text) for briefing in (first, later)] == [("held_out", "")] * 2
    assert server.requests == []
    assert len(logged(place)) == 1


def test_the_cost_of_later_briefings_is_added_to_the_first(place, server):
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    server.script = lambda body: completion("advice", usage=usage)
    prices = "curator.prices={input: 2, output: 10}"
    memory = curated(place, server, prices, holdout=1e-9)
    first = memory.recall("refund")
    assert memory.recall("refund", STEPS, recall=first).id == first.id
    [row] = logged(place)
    assert (row.status, row.curator_calls, row.input_tokens, row.output_tokens) == ("ok", 2, 200, 20)
    assert row.dollars == pytest.approx(0.0006)


def test_the_outcome_follows_feedback_and_outlives_the_record(place):
    with jitmem.Memory(place, holdout=0.5) as memory:
        briefing = memory.recall("refund")
        memory.record("refund", STEPS, True, recall=briefing, namespace="stranger")
        assert logged(place)[0].answered_at is None
        record = memory.record("refund", STEPS, recall=briefing)
        assert (logged(place)[0].success, logged(place)[0].steps) == (None, 1)
        memory.feedback(record.id, True, score=0.7)
        memory.delete(record.id)
    assert (logged(place)[0].success, logged(place)[0].score) == (True, 0.7)


def test_an_outage_stays_in_the_arm_that_was_to_get_memory(place, server):
    server.script = lambda body: (500, {}, {})
    memory = curated(place, server, holdout=1e-9, on_outage="empty")
    memory.record("refund", STEPS, False, recall=memory.recall("refund"))
    with pytest.raises(Outage):
        curated(place, server, holdout=1e-9).recall("refund")
    rows = [(row.held_out, row.status, row.success, row.dollars) for row in logged(place)]
    assert rows == [(False, "outage", False, None), (False, "outage", None, None)]


def test_with_no_holdout_or_with_bad_input_nothing_is_logged(place):
    with jitmem.Memory(place) as memory, jitmem.Memory(place, holdout=0.5) as holding:
        assert memory.record("refund", STEPS, True, recall=memory.recall("refund")).success
        with pytest.raises(InputError):
            holding.recall("refund", [1])
    assert logged(place) == []


def test_the_deadline_covers_a_locked_bank():
    memory = jitmem.Memory("bank.db", holdout=0.5, deadline=0.2, on_outage="empty")
    with closing(sqlite3.connect("bank.db")) as db:
        db.execute("BEGIN EXCLUSIVE")
        began = time.monotonic()
        assert memory.recall("refund").status == "outage"
        assert time.monotonic() - began < 30


@pytest.mark.parametrize("holdout", [-0.1, 10, "0.1", True, None])
def test_a_holdout_is_a_share(holdout):
    with pytest.raises(InputError, match="holdout is the share"):
        jitmem.Memory("bank.db", holdout=holdout)
