"""What every registered memory method does in a whole run."""

import json
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

import jitmem
from jitmem.envs.alfworld.benchmark import ALFWorld
from jitmem.memory.methods import _METHODS
from jitmem.types import Outcome
from tests.support.helpers import ROOT, cli, evaluate, results, start
from tests.support.server import completion, prompt_of, role_of


@pytest.fixture(params=_METHODS)
def method(request, settings):
    return [
        *settings,
        f"memory.method={request.param}",
        "seeds=0",
        "env.max_steps=8",
        "env.split=train",
        "env.limit=20",
    ]


def memory_of(out):
    files = [*Path(out).glob("memory/**/*.json"), *Path(out).glob("memory/**/*.md")]
    return {path.relative_to(out): path.read_text() for path in files}


class Inverted(ALFWorld):
    """The same games, with a verifier that says the opposite."""

    def open(self, task, **named):

        @asynccontextmanager
        async def opened():
            async with super(Inverted, self).open(task, **named) as env:
                truthful = env.result

                async def result():
                    won = not (await truthful()).success
                    return Outcome(float(won), won)

                env.result = result
                yield env

        return opened()


@pytest.mark.slow
def test_a_method_is_deterministic_resumable_and_blind_to_the_verifier_unless_told(method, server, games):
    def asked():
        bodies = sorted(json.dumps(body) for body in server.requests if role_of(body) != "check")
        server.requests.clear()
        return bodies

    whole = evaluate(*method, "executor.concurrency=1", "out=whole")
    requests, remembers = asked(), "memory.method=none" not in method
    assert whole.complete
    assert not list(Path("whole").glob("memory/*/changes"))
    assert any(row["payload"] for row in whole.episodes) == remembers

    # Killed in the middle of its last call but three, which for a rival is while it learns.
    process, count = start("eval", *method, "out=killed"), iter(range(len(requests) - 2, -(10**6), -1))
    lock = threading.Lock()

    def kill(body):
        with lock:
            return process.kill() if next(count) == 0 else None

    server.script = kill
    process.communicate()
    assert process.returncode == -9
    server.script = lambda body: None
    assert evaluate(*method, "out=killed").complete
    assert results("killed") == results("whole")
    assert memory_of("killed") == memory_of("whole")
    assert sorted(set(asked())) == sorted(set(requests))

    evaluate(*method, "out=inverted", benchmark=Inverted(games))
    assert asked() == requests
    evaluate(*method, "memory.labels=verifier", "env.limit=8", "out=told", benchmark=Inverted(games))
    # ALTK-Evolve keeps the label as evidence, and shows it to no model.
    labels_reach_a_prompt = remembers and "memory.method=altk" not in method
    told = asked()
    evaluate(*method, "memory.labels=verifier", "env.limit=8", "out=truth")
    assert (asked() != told) == labels_reach_a_prompt


@pytest.mark.slow
def test_a_frozen_method_does_not_change(method, server, pool):
    frozen = [
        *method,
        f"memory.init={pool}",
        "memory.init_successes=10",
        "memory.frozen=true",
        "env.split=valid_seen",
    ]
    evaluate(*frozen, "env.limit=1", "out=one"), evaluate(*frozen, "env.limit=6", "out=six")
    assert memory_of("one") == memory_of("six")
    assert not server.of("judge")
    [first], later = (jitmem.compare(out).episodes for out in ("one", "six"))
    assert first["payload"] == next(row["payload"] for row in later if row["task_id"] == first["task_id"])


def test_malformed_replies_are_counted_in_the_results(settings, server):
    server.script = lambda body: completion("Sorry.") if role_of(body) == "writer" else None
    summary = evaluate(*settings, "memory.method=reasoningbank", "env.limit=3", "env.max_steps=2").summary
    assert summary["usage"]["writer"]["malformed"] == 6
    assert "6 of the writer's 6 replies" in " ".join(summary["warnings"])


@pytest.mark.slow
def test_one_grid_compares_all_nine_on_both_benchmarks_with_a_teacher_as_writer(
    settings, server, games, shop
):
    data = [f"grid.benchmarks.alfworld.env.data={games}", f"grid.benchmarks.webshop.env.data={shop}"]
    small = [setting for setting in settings if "env.data" not in setting]
    small += ["seeds=0", "env.limit=8", "env.max_steps=4"]
    teacher = ["writer.model=openai:teacher", f"writer.base_url={server.url}"]
    done = cli("grid", ROOT / "eval/methods.yaml", *small, *data, *teacher)
    assert done.exit_code == 0, done.output
    assert {body["model"] for body in server.of("writer")} == {"teacher"}
    assert [row["complete"] for row in jitmem.compare("runs/paper").rows] == [True] * 18
    assert not any("Your score" in prompt_of(body) for body in server.of("writer"))


def test_calibrate_chooses_altks_delivery_from_one_memory(settings, server, pool):
    small = [
        "calibrate={k: 1, selection_tasks: 3, fresh_tasks: 3}",
        "env.max_steps=2",
        "memory.init_successes=4",
    ]
    done = cli("calibrate", *settings, *small, "memory.method=altk", f"memory.init={pool}")
    assert done.exit_code == 0, done.output
    tried = json.loads(Path("runs/calibrate/calibration.json").read_text())["settings"]
    assert list(tried) == ["none", "altk-core-and-1", "altk-core-and-10", "altk-full"]
    assert (
        tried["altk-core-and-1"]["selection"]["payload_words"]
        < tried["altk-full"]["selection"]["payload_words"]
    )
    asked = [json.dumps(body) for body in server.of("writer")]
    assert len(asked) == len(set(asked)) > 4
    assert cli("eval", "runs/calibrate/calibrated.yaml", "env.limit=1").exit_code == 0
