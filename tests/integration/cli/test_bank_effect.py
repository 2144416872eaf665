"""`jitmem bank effect`, on banks that a scripted agent filled through `Memory`."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

import jitmem
from tests.support.helpers import cli
from tests.support.server import completion

STEPS = [("refund", "done")]


def play(memory, episodes, *, with_briefing, without, namespace=None):
    """An agent whose chance of success depends only on whether it has a briefing."""
    chance = random.Random(0)
    memory.record("refund order 0", STEPS, True, namespace=namespace)
    for order in range(episodes):
        task = f"refund order {order}"
        payload = memory.recall(task, namespace=namespace)
        success = chance.random() < (with_briefing if payload.text else without)
        memory.record(task, STEPS, success, recall=payload, namespace=namespace)


def effect(*arguments):
    return cli("bank", "effect", "--bank", "bank.db", *arguments)


def figures(*arguments):
    done = effect("--json", *arguments)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


@pytest.fixture
def memory():
    with jitmem.Memory("bank.db", holdout=0.5) as opened:
        yield opened


def test_a_known_effect_is_found_in_its_namespace_and_none_in_another(memory):
    play(memory, 80, with_briefing=0.9, without=0.3, namespace="helped")
    play(memory, 80, with_briefing=0.6, without=0.6, namespace="unmoved")

    low, high = figures("--namespace", "helped")["success"]["interval"]
    assert 0 < low < 0.6 < high
    assert "Memory raised success by" in effect("--namespace", "helped").stdout

    low, high = figures("--namespace", "unmoved")["success"]["interval"]
    assert low < 0 < high
    assert "No effect on success is shown so far" in effect("--namespace", "unmoved").stdout

    both = figures()
    assert both["with_memory"]["recalls"] + both["held_out"]["recalls"] == 160


def test_an_agent_that_records_only_when_it_was_briefed_is_warned(memory):
    memory.record("refund order 0", STEPS, True)
    for _ in range(30):
        payload = memory.recall("refund order 1")
        if payload.text:
            memory.record("refund order 1", STEPS, True, recall=payload)
    assert "Warning: The arms differ in how often success is missing" in effect().stderr
    assert figures()["success"]["finding"] == "not_shown"


def test_feedback_fills_in_outcomes_and_changes_them(memory):
    waiting = []
    for _ in range(20):
        payload = memory.recall("refund order 1")
        waiting.append((memory.record("refund order 1", STEPS, recall=payload), payload.status == "held_out"))
    assert figures()["success"]["estimate"] is None
    for record, _ in reversed(waiting):
        memory.feedback(record.id, True)
    assert figures()["success"]["estimate"] == 0
    for record, held_out in waiting:
        memory.feedback(record.id, not held_out, score=0.25 if held_out else 1)
    assert figures()["success"]["estimate"] == 1
    assert figures()["score"]["estimate"] == 0.75


def test_the_curators_cost_is_shown_for_each_recall(server):
    server.script = lambda body: completion("advice", usage={"prompt_tokens": 900, "completion_tokens": 100})
    config = jitmem.load_config("curator.prices.input=1", "curator.prices.output=10")
    with jitmem.Memory(
        "bank.db", curator="openai:m", base_url=server.url, holdout=0.5, config=config
    ) as memory:
        play(memory, 10, with_briefing=1, without=1)
    shown = figures()
    assert shown["with_memory"]["recalls"] == len(server.of("curator"))
    assert shown["with_memory"]["cost"]["input_tokens"]["mean"] == 900
    assert shown["with_memory"]["cost"]["dollars"]["mean"] == pytest.approx(0.0019)
    assert shown["held_out"]["cost"]["dollars"]["mean"] == 0


def test_dates_choose_the_recalls(memory):
    play(memory, 6, with_briefing=1, without=1)
    between = datetime.now(UTC)
    play(memory, 4, with_briefing=1, without=1)

    def count(*arguments):
        shown = figures(*arguments)
        return shown["with_memory"]["recalls"] + shown["held_out"]["recalls"]

    assert count("--before", between.replace(tzinfo=None)) == 6
    assert count("--since", f"{between + timedelta(hours=2):%Y-%m-%dT%H:%M:%S.%f}+02:00") == 4
    assert count("--since", "2020-01-01") == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--since", "last week"], "--since takes a date or time such as"),
        (["--since", "2026-02-01", "--before", "2026-01-01"], "--since must be earlier"),
        (["--before", "2020-01-01"], "none of them fits"),
        (["--namespace", "typo"], "none of them fits"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(memory, arguments, message):
    memory.recall("refund order 1")
    done = effect(*arguments)
    assert done.exit_code == 2
    assert message in done.stderr


def test_a_bank_with_no_holdout_says_how_to_get_one():
    with jitmem.Memory("bank.db") as memory:
        play(memory, 2, with_briefing=1, without=1)
    done = effect()
    assert done.exit_code == 2
    assert "holdout=0.1" in done.stderr
