"""Several addresses for one executor."""

import asyncio
import re
import threading
import time
from collections import Counter

import pytest

import jitmem
from jitmem.config import ModelSettings
from jitmem.errors import InputError
from jitmem.models.limits import Limits
from jitmem.models.replicas import Replica, Replicas
from tests.helpers import evaluate, results, script
from tests.server import Server, prompt_of


@pytest.fixture
def twin():
    with Server() as running:
        yield running


def test_episodes_spread_evenly_and_each_stays_on_its_address(settings, server, twin):
    both = f"executor.base_url=[{server.url}, {twin.url}/]"
    result = evaluate(*settings, both, "memory.method=none", "seeds=0", "env.max_steps=4")
    turns = [
        Counter(re.search(r"step (\d+) of", it)[1] for it in each.prompts("executor"))
        for each in (server, twin)
    ]
    assert [it["1"] for it in turns] == [6, 6] and server.of("check") and twin.of("check")
    tasks = [
        {re.search(r"Your task: (.*)", it)[1] for it in each.prompts("executor")} for each in (server, twin)
    ]
    once = {task for task, count in Counter(row["task"] for row in result.episodes).items() if count == 1}
    assert once and not tasks[0] & tasks[1] & once


@pytest.mark.parametrize("fault", ["dies", "hangs"])
def test_losing_an_address_changes_no_result(settings, server, twin, fault):
    evaluate(*settings, "out=alone")
    released = threading.Event()

    def fail_midway(body):
        if "step 3 of" in prompt_of(body):
            released.wait(30) if fault == "hangs" else threading.Thread(target=twin.vanish).start()

    twin.script = fail_midway
    both = [f"executor.base_url={server.url},{twin.url}", "executor={retries: 0, timeout: 3}"]
    evaluate(*settings, *both, "out=both")
    released.set()
    assert twin.of("executor") and results("both") == results("alone")


def test_an_address_that_keeps_failing_rests_longer_until_it_answers():
    broken, sound = Replica("a", None), Replica("b", None)
    replicas, rests = Replicas([broken, sound]), []
    for _ in range(8):
        assert replicas.failed(broken) and not replicas.failed(broken) and replicas.pick() is sound
        rests.append(round(broken.out_until - time.monotonic(), -1))
        broken.out_until = 0
    assert rests == [30, 60, 120, 240, 480, 960, 1800, 1800]
    broken.answered()
    replicas.failed(broken)
    assert broken.out_until - time.monotonic() <= 30


def test_a_wrong_model_behind_one_address_stops_the_run_before_it_starts(settings, server, twin):
    twin.script = lambda body: (404, {"error": {"message": "no such model"}}, {})
    with pytest.raises(InputError, match=re.escape(twin.url)):
        evaluate(*settings, f"executor.base_url={server.url},{twin.url}")
    assert not server.of("executor")


def test_every_address_is_checked_for_keys():
    with pytest.raises(InputError, match="leave keys"):
        jitmem.load_config("executor.base_url=http://127.0.0.1:1/v1,http://me:secret@127.0.0.1:2/v1")


def test_ranks_divide_a_servers_limits_among_them():
    async def limits():
        return Limits([ModelSettings(concurrency=10, tpm=1000)], processes=4)

    part = asyncio.run(limits())
    assert (part.concurrency, part.tpm) == (2, 250)


def test_the_episode_benchmark_runs():
    assert '"lock_step_s"' in script("bench_episodes.py", "--episodes=8", "--calls=2", "--median=0.01")
