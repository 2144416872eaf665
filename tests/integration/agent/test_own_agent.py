"""A user's own agent, as a function, through collect and evaluate."""

import asyncio
import re
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import jitmem
from jitmem.envs.alfworld.benchmark import ALFWorld
from jitmem.errors import InputError
from jitmem.memory.bank import Bank
from jitmem.types import AgentResult, Usage
from tests.support.helpers import cli, evaluate, start, wait_for
from tests.support.own_agents import ADDER, all_bytes, episodes_by_id, sums
from tests.support.server import completion

STEPS = [("add", "done")]
BRIEFING = 'Add the two numbers,\n  and then say "done" to the café.'


@pytest.fixture
def tasks():
    return [*sums(), "out=out"]


@pytest.fixture
def bare(tasks):
    return [*tasks, "memory.method=none"]


def win(task, briefing):
    return AgentResult(STEPS, 1)


def test_a_named_function_fills_a_pool_with_its_steps_and_scores(tasks):
    Path("My Agent.py").write_text(ADDER)
    assert cli("collect", *tasks, "agent.function=My Agent.py:Run").exit_code == 0
    records = {record.trajectory.task.id: record for record in Bank(Path("out/bank.db"))}
    assert len(records) == 15
    assert [(step.action, step.observation) for step in records["t3"].trajectory.steps] == [
        ("add[3, 2]", "5")
    ]
    assert {id_ for id_, record in records.items() if record.success} == {"t3", "t7", "t11", "t15", "t19"}
    assert records["t3"].provenance["executor"] == "agent:Run"
    assert b"SECRET-OF-THE-ROW" not in all_bytes("out")


def test_the_agent_gets_the_briefing_and_the_bank_does_not(tasks, server):
    server.script = lambda body: completion(BRIEFING)
    briefings = []

    async def agent(task, briefing):
        briefings.append(briefing)
        call = {"function": {"name": "note", "arguments": {"text": briefing}}}
        messages = [
            {"role": "system", "content": briefing},
            {"role": "user", "content": f"{briefing}\n\n{task.description}"},
            {"role": "assistant", "content": f"I was told: {briefing}", "tool_calls": [call]},
            {"role": "tool", "content": f"noted {briefing!r}"},
            {"role": "assistant", "content": "The sum is ready."},
        ]
        return AgentResult(messages, 1)

    curator = ["curator.model=vllm:c", f"curator.base_url={server.url}", "batch_size=1"]
    assert evaluate(*tasks, *curator, agent=agent).summary["complete"]
    assert briefings == ["", *[BRIEFING] * 4]
    last = list(Bank(Path("out/memory/seed-0/bank.db")))[-1].trajectory
    assert last.opening == ""
    assert [step.action for step in last.steps] == ['note({"text": "[briefing]"})', "The sum is ready."]
    assert b"two numbers" not in all_bytes("out/memory")
    assert "SECRET-OF-THE-ROW" not in str(server.requests)


def raises(error):
    def fail():
        raise error

    return fail


FAILURES = {
    "raised KeyError: 'x' (test_own_agent.py": raises(KeyError("x")),
    "raised SystemExit": lambda: sys.exit(3),
    "raised StopIteration": raises(StopIteration()),
    "raised TimeoutError: its own": raises(TimeoutError("its own")),
    "raised CancelledError": raises(asyncio.CancelledError()),
    "raised InputError": raises(InputError("from its own Memory")),
    "the key [key] is wrong": raises(ValueError("the key hunter2hunter2 is wrong")),
    "returned a NoneType": lambda: None,
    "returned a tuple": lambda: (STEPS, 1),
    "score is 'nan'": lambda: AgentResult(STEPS, float("nan")),
    "score is 'None'": lambda: AgentResult(STEPS, None),
    "neither true nor false": lambda: AgentResult(STEPS, 1, success="no"),
    "metric speed is 'fast'": lambda: AgentResult(STEPS, 1, metrics={"speed": "fast"}),
    "steps cannot be read": lambda: AgentResult("the answer", 1),
    "usage cannot be read": lambda: AgentResult(STEPS, 1, usage={"tokens": 3}),
}


@pytest.mark.parametrize("message", FAILURES)
@pytest.mark.parametrize("is_async", [False, True])
def test_a_failure_is_an_error_and_no_loss(bare, monkeypatch, message, is_async):
    monkeypatch.setenv("SHOP_API_KEY", "hunter2hunter2")

    def plain(task, briefing):
        return FAILURES[message]() if task.id == "t5" else win(task, briefing)

    async def awaited(task, briefing):
        return plain(task, briefing)

    summary = evaluate(*bare, agent=awaited if is_async else plain).summary
    failed = episodes_by_id("out")["t5"]
    assert not summary["complete"]
    assert failed["score"] is None
    assert message.removeprefix("raised " if is_async else "") in failed["error"]
    assert [row["score"] for row in episodes_by_id("out").values()].count(1) == 4


@pytest.mark.parametrize("how", ["plain", "async"])
def test_a_hang_is_an_error_and_a_resume_plays_only_that_task(bare, how):
    released, played = threading.Event(), []

    def plain(task, briefing):
        played.append(task.id)
        if task.id == "t5":
            released.wait()
        return win(task, briefing)

    async def awaited(task, briefing):
        played.append(task.id)
        if task.id == "t5" and not released.is_set():
            await asyncio.Future()
        return win(task, briefing)

    agent = plain if how == "plain" else awaited
    first = evaluate(*bare, "agent.timeout=0.5", "agent.concurrency=1", agent=agent).summary
    assert first["errors"] == [
        "The agent gave no result in 0.5 seconds. If it needs more, raise agent.timeout."
    ]
    released.set()
    assert evaluate(*bare, agent=agent).summary["complete"]
    assert played[5:] == ["t5"]


def test_an_async_agent_that_blocks_its_loop_does_not_hold_up_the_next_run(bare):
    released = threading.Event()

    async def blocking(task, briefing):
        released.wait()

    async def awaited(task, briefing):
        return win(task, briefing)

    assert "blocking its event loop" in str(evaluate(*bare, "agent.timeout=0.2", agent=blocking).summary)
    assert evaluate(*bare, "out=next", agent=awaited).summary["complete"]
    released.set()


def test_an_async_agent_runs_on_the_loop_that_awaits_the_run(bare):
    loops = []

    async def agent(task, briefing):
        loops.append(asyncio.get_running_loop())
        return win(task, briefing)

    async def main():
        await jitmem.aevaluate(jitmem.load_config(*bare), agent=agent)
        return asyncio.get_running_loop()

    assert [asyncio.run(main())] * 5 == loops


@pytest.mark.parametrize("concurrency", [3, 150])
def test_exactly_so_many_episodes_play_at_once(concurrency):
    together, counts, playing = threading.Barrier(concurrency, timeout=30), [], set()

    def agent(task, briefing):
        playing.add(task.id)
        together.wait()
        counts.append(len(playing))
        time.sleep(0.01)
        playing.remove(task.id)
        return win(task, briefing)

    config = jitmem.load_config(
        *sums(3 * concurrency), f"env.limit={2 * concurrency}", f"agent.concurrency={concurrency}"
    )
    assert jitmem.collect(config, agent=agent).summary["complete"]
    assert max(counts) == concurrency


def test_an_agent_that_gives_up_at_once_is_scored(bare):
    def agent(task, briefing):
        return AgentResult([] if task.id == "t1" else [{"role": "user", "content": task.description}], 0)

    assert evaluate(*bare, agent=agent).summary["complete"]
    assert {row["score"] for row in episodes_by_id("out").values()} == {0}


def test_success_follows_the_score_unless_it_is_given(bare):
    given = {"t1": (np.float32(0.5), None), "t5": (0.5, np.True_), "t9": (2, None), "t13": (1, False)}

    def agent(task, briefing):
        return AgentResult(STEPS, *given.get(task.id, (True, None)))

    evaluate(*bare, agent=agent)
    wins = {id_ for id_, row in episodes_by_id("out").items() if row["success"]}
    assert wins == {"t5", "t9", "t17"}


def test_one_episode_cannot_change_the_row_of_another(bare):
    def agent(task, briefing):
        task.data["numbers"].append(0)
        return AgentResult(STEPS, len(task.data["numbers"]) == 3)

    assert evaluate(*bare, "seeds=[0,1]", agent=agent).summary["success_rate"] == 1


def test_usage_that_the_agent_does_not_give_is_unknown(bare):
    used = evaluate(*bare, agent=win).summary["usage"]["executor"]
    assert (used["input_tokens"], used["output_tokens"], used["dollars"]) == (None, None, None)


def test_a_budget_stops_the_agent_and_a_larger_one_goes_on(bare):
    def agent(task, briefing):
        return AgentResult(STEPS, 1, usage=Usage(2, 500_000, 250_000))

    with pytest.raises(InputError, match=r"executor\.prices"):
        evaluate(*bare, "budget_usd=2", agent=agent)
    priced = [*bare, "executor.prices.input=1", "executor.prices.output=2"]
    assert evaluate(*priced, "budget_usd=2", agent=agent).summary["usage"]["executor"]["dollars"] == 2
    used = evaluate(*priced, "budget_usd=9", agent=agent).summary["usage"]["executor"]
    assert (used["calls"], used["dollars"]) == (10, 5)


def test_a_budget_is_not_passed_by_an_agent_that_gives_no_usage(bare):
    summary = evaluate(*bare, "budget_tokens=1000", agent=win).summary
    assert len(episodes_by_id("out")) == 1
    assert "sent no token counts" in summary["errors"][0]


def test_a_resume_refuses_an_edited_agent_but_not_a_new_comment(bare):
    Path("agent.py").write_text(ADDER)
    command = ["eval", *bare, "agent.function=agent.py:Run"]
    assert cli(*command).exit_code == 0
    Path("agent.py").write_text(f"# Adds.\n{ADDER}")
    assert cli(*command, "agent.concurrency=2", "agent.timeout=5").exit_code == 0
    Path("agent.py").write_text(f"{ADDER}\nPROMPT = 'held by a framework'\n")
    refused = cli(*command)
    assert refused.exit_code == 2
    assert "file of agent.function" in " ".join(refused.output.split())


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("agent.function=none.py:run", "there is no file"),
        ("agent.function=agent.py:run", "It defines Run"),
        ("agent.function=agent.py", "Write FILE.py:NAME"),
        ("agent.function=agent.py:AgentResult", "is a class"),
        ("agent.function=os.path:abspath", "must be a function of (task, briefing)"),
        ("agent.command=sh executor.model=scripted:expert", "Your agent would play"),
        ("agent.function=passed:win", "Run that script again"),
        ("agent.command=no-such-program x", "not a program that can be run"),
        ("agent.command=sh -c 'unclosed", "No closing quotation"),
        ("agent.command=sh --key sk-abcdefghij0123456789abc", "would be saved"),
        ('agent={function: "agent.py:Run", command: sh}', "not both"),
    ],
)
def test_an_agent_that_cannot_play_is_refused_before_anything_is_made(tasks, setting, message):
    Path("agent.py").write_text(ADDER)
    refused = cli("collect", *tasks, *re.split(" (?=executor)", setting))
    assert refused.exit_code == 2
    assert message in " ".join(refused.output.split())
    assert not Path("out").exists()


@pytest.mark.parametrize("unknown", [None, ""])
def test_a_task_that_is_known_only_after_reset_reaches_the_agent(games, unknown):
    seen = []

    def agent(task, briefing):
        seen.append(task.description)
        return win(task, briefing)

    class Unworded(ALFWorld):
        def tasks(self, split):
            self.worded = {task.id: task for task in super().tasks(split)}
            return [replace(task, description=unknown) for task in self.worded.values()]

        def open(self, task, **keywords):
            return super().open(self.worded[task.id], **keywords)

    settings = ["env.limit=1", "memory.method=none", "seeds=[0]"]
    summary = evaluate(*settings, agent=agent, benchmark=Unworded(data=games)).summary
    assert seen[0]
    assert any("own, and not the benchmark's" in note for note in summary["notes"])


def test_preview_does_not_call_the_agent(tasks):
    Path("agent.py").write_text("def run(task, briefing):\n    open('called', 'w')\n")
    shown = cli("preview", *tasks, "agent.function=agent.py:run", "curator.model=vllm:c", "memory.k=0")
    assert "Add " in shown.output
    assert not Path("called").exists()


def test_after_kill_9_no_finished_episode_is_played_again(bare):
    Path("agent.py").write_text(
        "import os, time\nfrom jitmem.types import AgentResult\n"
        "def run(task, briefing):\n"
        "    with open('played', 'a') as log:\n        print(task.id, file=log)\n"
        "    while task.id == 't5' and not os.path.exists('go'):\n        time.sleep(0.05)\n"
        "    return AgentResult([('a', 'b')], 1)\n"
    )
    command = ["eval", *bare, "agent.function=agent.py:run"]
    process, log = start(*command), Path("out/episodes.jsonl")
    wait_for(lambda: log.exists() and log.read_text().count("\n") == 4, process)
    process.kill()
    process.communicate()
    Path("go").touch()
    assert cli(*command).exit_code == 0
    assert Path("played").read_text().split()[5:] == ["t5"]
