"""Through the real engine, on tasks that tests/support/appworld_tasks.py makes."""

import asyncio
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

import jitmem
from jitmem.envs.appworld.benchmark import completion as measures
from jitmem.envs.appworld.installing import python_of
from jitmem.envs.appworld.servers import environment
from jitmem.types import Task
from tests.support.benchmarks import a_step_is_trained, every_method_runs
from tests.support.helpers import ROOT, cli, start, wait_for
from tests.support.server import completion, role_of

INSTALLED = os.environ.get("JITMEM_TEST_APPWORLD")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not INSTALLED, reason="set JITMEM_TEST_APPWORLD to AppWorld's folder"),
]
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Fetched from a mirror on loopback, into a path that AppWorld alone could not use."""
    mirror, root = tmp_path_factory.mktemp("mirror"), tmp_path_factory.mktemp("agent-memory")
    python = python_of(Path(INSTALLED))
    subprocess.run(
        [python, "-P", ROOT / "tests/support/appworld_tasks.py"], env=environment(mirror), check=True
    )
    (root / "jitmem-venv").symlink_to(python.parent.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mirror)) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        get = ["data", "get", "appworld", root, "--url"]
        assert "No data arrived" in cli(*get, f"http://127.0.0.1:{http.server_port}/none").output
        assert "with 4 tasks" in cli(*get, f"http://127.0.0.1:{http.server_port}").output
        http.shutdown()
    return root


@pytest.fixture
def coder(root, server):
    """It works the sum out in one step, and hands it in at the next. It gets the second task wrong."""

    def script(body):
        if role_of(body) == "judge":
            return completion('{"success": true}')
        if body["model"] != "executor" or role_of(body) == "check":
            return None
        number = int(re.search(r"What is (\d)", body["messages"][1]["content"])[1])
        code = "apis.supervisor.complete_task(answer=total)"
        if len(body["messages"]) == 2:
            code = f"total = {number} + {0 if number == 2 else 10}\nprint(total)"
        return completion(f"A plan.\n```python\n{code}\n```\nOutput: invented\n```python\ntotal = 0\n```")

    server.script = script
    roles = [
        f"{role}.{setting}"
        for role in ("executor", "curator")
        for setting in (f"model=vllm:{role}", f"base_url={server.url}")
    ]
    return ["env.name=appworld", f"env.data={root}", "env.options.servers=1", *roles]


def servers(parent):
    """With the sandbox, the last of these is the server itself, and the others are bubblewrap."""
    children = psutil.Process(parent).children(recursive=True)
    return [child for child in children if "serve.py" in " ".join(child.cmdline())]


def test_one_right_and_one_wrong_variant_give_tgc_50_and_sgc_0(coder, server):
    done = cli("eval", *coder, "env.options.servers=2", "seeds=0", "out=no_memory")
    assert done.exit_code == 0, done.output
    assert not servers(os.getpid()), done.output
    for line in (r"TGC +50\.0", r"SGC +0\.0", r"TGC, difficulty 1 +50\.0", "not the official test_normal"):
        assert re.search(line, done.output)
    rows = jitmem.compare("no_memory").episodes
    assert sorted((row["task_id"], row["success"]) for row in rows) == [("sum_1", True), ("sum_2", False)]
    assert not re.search("invented|hidden-marker|answer is right", json.dumps(server.requests))


def test_tgc_and_sgc_are_the_official_evaluators(root, tmp_path):
    rng = random.Random(0)
    results = [
        (Task("", "", f"s{scenario}_{variant}", kind=f"difficulty {scenario % 3 + 1}"), rng.random() < 0.7)
        for scenario in range(20)
        for variant in (1, 2, 3)
    ]
    given = {
        task.id: {"success": won, "difficulty": int(task.kind[-1]), "passes": [], "failures": []}
        for task, won in results
    }
    code = f"""import json; from appworld.evaluator import Metric
print(json.dumps(Metric.build_report(Metric._compute_metrics({given!r}))))"""
    official = json.loads(subprocess.check_output([python_of(root), "-c", code], env=environment(tmp_path)))
    sizes = Counter(task.id.split("_")[0] for task, _ in results)
    ours = [round(100 * share, 1) for share in measures(sizes, results).values()]
    assert (ours[::2], ours[1::2]) == (official["task_goal_completion"], official["scenario_goal_completion"])
    assert "SGC" not in measures(sizes, results[:2])


def test_the_agents_code_harms_no_later_episode_and_a_dead_server_is_an_error(root):
    benchmark = jitmem.envs.load("appworld", data=root, servers=1, max_output=300)
    task = benchmark.tasks("train")[0]

    async def play():
        async with benchmark.open(task) as env:
            assert "Ada Byron" in (await env.reset()).text
            with pytest.raises(urllib.error.HTTPError, match="403"):
                await asyncio.to_thread(urllib.request.urlopen, env.server.url)
            for code in ("kept = 1\nraise BaseException", "def (", "1 / 0", "\0"):
                assert "failed" in (await env.step(code)).text
            assert len((await env.step("print('x' * 999)")).memory_text) < 350
            for call in re.findall(r"print\(apis.*", (ROOT / "jitmem/prompts/appworld/chat.j2").read_text()):
                # The prompt's APIs exist. These tasks' database just has no documentation for them to find.
                assert re.search(r"^\[\]|No (app|APIs)", (await env.step(call)).text)
            assert (await env.step("apis.supervisor.complete_task(answer=13)")).done
            assert (await env.result()).success
        with pytest.raises(jitmem.errors.Outage):
            async with benchmark.open(task) as env:
                await env.reset()
                assert "NameError" in (await env.step("kept")).text
                assert not (await env.result()).success
                [process] = servers(os.getpid())
                assert not any("KEY" in name or "TEST" in name for name in process.environ())
                process.kill()
                await env.step("print(1)")

    asyncio.run(play())
    assert not servers(os.getpid())


# AppWorld's guard lets this much through: it reads the names in the code, and patches few functions.
REACHING_OUT = """
private = __import__("pathlib").Path({path!r})
print(private.read_text() if private.exists() else "no file")
print("no listener" if __import__("socket").socket().connect_ex(("127.0.0.1", {port})) else "connected")
"""


@needs_bubblewrap
@pytest.mark.parametrize(
    ("sandbox", "expected"), [("none", "private words\nconnected"), ("bubblewrap", "no file\nno listener")]
)
def test_the_sandbox_hides_our_files_and_ports_and_a_task_still_passes(root, sandbox, expected):
    benchmark = jitmem.envs.load("appworld", data=root, sandbox=sandbox)
    private = root / "private.txt"
    private.write_text("private words")

    async def play(port):
        async with benchmark.open(benchmark.tasks("train")[0]) as env:
            await env.reset()
            seen = await env.step(REACHING_OUT.format(path=str(private), port=port))
            await env.step("apis.supervisor.complete_task(answer=13)")
            return seen.text.strip(), await env.result()

    with socket.create_server(("127.0.0.1", 0)) as listener, closing(benchmark):
        seen, outcome = asyncio.run(play(listener.getsockname()[1]))
    assert seen == expected
    assert outcome.success
    assert not servers(os.getpid())


def test_a_missing_sandbox_is_refused_before_any_call(coder, server, monkeypatch):
    monkeypatch.setenv("PATH", "")
    done = cli("eval", *coder, "env.options.sandbox=bubblewrap")
    assert "`bwrap` is not on PATH" in done.output
    assert not server.requests


@pytest.mark.parametrize(
    ("ending", "sandbox"),
    [
        (signal.SIGINT, "none"),
        (signal.SIGKILL, "none"),
        pytest.param(signal.SIGKILL, "bubblewrap", marks=needs_bubblewrap),
    ],
)
def test_no_server_outlives_the_run(coder, server, ending, sandbox):
    server.script = lambda body: completion("```python\nwhile True: pass\n```")
    process = start("eval", *coder, "memory.method=none", "seeds=0", f"env.options.sandbox={sandbox}")
    wait_for(lambda: len(server.requests) > 1, process)
    child = servers(process.pid)[-1]
    time.sleep(0.3)
    process.send_signal(ending)
    assert "Traceback" not in process.communicate(timeout=30)[0]
    for _ in range(200):
        if not child.is_running() or child.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.05)
    child.kill()
    pytest.fail("the server was still running")


def test_every_method_and_a_training_step_run(coder, curator):
    every_method_runs([*coder, "env.split=train"])
    assert a_step_is_trained(coder, curator)["success_rate"] == 1
