"""A recall never keeps an agent waiting for longer than it asked."""

import asyncio
import pickle
import threading
import time

import pytest

import jitmem
from jitmem.errors import InputError, Outage
from jitmem.library import patience
from jitmem.types import Payload, Reply
from tests.support.server import completion

STEPS = [("act", "seen")]


@pytest.fixture
def hung(server):
    """The server answers nothing until this is set."""
    released = threading.Event()

    def script(body):
        released.wait(30)
        return completion("advice")

    server.script = script
    yield released
    released.set()


def remembering(server, **options):
    memory = jitmem.Memory("bank.db", curator="openai:m", base_url=server.url, **options)
    memory.record("refund order 1", STEPS, True)
    return memory


def test_the_status_tells_a_briefing_from_an_empty_bank_and_from_an_outage(server):
    config = jitmem.load_config("curator.retries=0")
    memory = jitmem.Memory(
        "bank.db", curator="openai:m", base_url=server.url, on_outage="empty", config=config
    )
    assert memory.recall("refund order 2").status == "empty"
    memory.record("refund order 1", STEPS, True)
    assert memory.recall("refund order 2").status == "ok"
    server.script = lambda body: (500, {}, {})
    failed = memory.recall("refund order 2")
    assert failed.status == "outage"
    assert failed == Payload()


def test_the_deadline_bounds_queueing_too(server, hung):
    memory = remembering(server, deadline=0.2, config=jitmem.load_config("curator.concurrency=1"))

    async def many():
        return await asyncio.gather(*(memory.arecall("refund") for _ in range(5)), return_exceptions=True)

    assert [type(result) for result in asyncio.run(many())] == [Outage] * 5
    assert not hung.is_set()


def test_the_deadline_bounds_retries_and_under_empty_defaults_to_the_curators_timeout(server):
    server.script = lambda body: (503, {}, {"Retry-After": "30"})
    memory = remembering(server, on_outage="empty", config=jitmem.load_config("curator.timeout=0.3"))
    assert memory.recall("refund").status == "outage"
    assert len(server.requests) == 1


def test_the_deadline_holds_even_if_the_users_model_blocks_the_event_loop():
    released = threading.Event()

    class Blocking:
        async def complete(self, request):
            released.wait(30)
            return Reply("late")

    memory = jitmem.Memory("bank.db", curator=Blocking(), deadline=0.2)
    memory.record("refund order 1", STEPS, True)
    with pytest.raises(Outage, match="longer than its deadline"):
        memory.recall("refund")
    released.set()


def test_a_curator_that_is_down_is_not_asked_again_until_a_trial_finds_it_back(server, hung, monkeypatch):
    memory = remembering(server, deadline=0.5, on_outage="empty")
    statuses = []
    for _ in range(20):
        statuses.append(memory.recall("refund").status)
        time.sleep(0.01)
    assert statuses == ["outage"] * 20
    assert len(server.requests) <= 3  # The second failure may be counted just after the third began.

    hung.set()
    later = time.monotonic() + 60
    monkeypatch.setattr(patience, "monotonic", lambda: later)
    monkeypatch.setattr(memory, "_deadline", 30)
    monkeypatch.setattr(patience, "_NO_WAIT", 30)
    assert [memory.recall("refund").status for _ in range(2)] == ["ok", "ok"]


def test_a_pickle_keeps_the_deadline(server, hung):
    copy = pickle.loads(pickle.dumps(remembering(server, deadline=0.1)))
    with pytest.raises(Outage, match="deadline"):
        copy.recall("refund")


@pytest.mark.parametrize("deadline", [0, -1, "30", True, float("nan"), float("inf")])
def test_a_deadline_is_a_positive_number(deadline):
    with pytest.raises(InputError, match="deadline is a number of seconds"):
        jitmem.Memory("bank.db", deadline=deadline)
