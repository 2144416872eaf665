"""`jitmem serve` as a command and as a process."""

import os
import re
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import jitmem
from jitmem.memory.bank import Bank
from jitmem.support import extras
from tests.support.helpers import ROOT, cli, script
from tests.support.server import completion
from tests.support.serving import ACME, REFUND, TOKENS, bearer, http_client, start_server


@pytest.fixture(autouse=True)
def no_tokens(monkeypatch):
    monkeypatch.delenv("JITMEM_TOKENS", raising=False)


@pytest.fixture
def started():
    processes = []

    def start(*flags, env=None):
        process, url = start_server("--bank", "bank.db", *flags, env=env)
        processes.append(process)
        return process, url

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def refusal(*flags):
    done = cli("serve", "--bank", "bank.db", "--port", "0", *flags)
    assert done.exit_code == 2
    assert not Path("bank.db").exists()
    return done.stderr


def test_an_address_that_others_can_reach_needs_tokens(monkeypatch):
    monkeypatch.delattr(socket, "create_server")  # So that a fault here opens no port.
    assert "needs --token-file or JITMEM_TOKENS" in refusal("--host", "0.0.0.0")


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in refusal("--port", port)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    assert "pip install '.[serve]'" in refusal()


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--holdout", "2"], "holdout"),
        (["--expire-after", "soon"], "90d"),
        (["--deadline", "0"], "above 0"),
        (["--on-outage", "wait"], "empty"),
        (["--namespace", ""], "namespace"),
        (["env.name=alfworld"], "has no meaning here"),
    ],
)
def test_a_bad_option_is_named(flags, named):
    assert named in refusal(*flags)


@pytest.mark.parametrize("command", ["serve --port 0", "mcp"])
def test_each_flag_reaches_the_memory(command, monkeypatch):
    given = {}

    def note(bank, **options):
        given.update(options, bank=bank)
        raise KeyboardInterrupt

    monkeypatch.setattr(jitmem, "Memory", note)
    flags = "--namespace acme --holdout 0.1 --seed 7 --deadline 1.5 --on-outage empty --expire-after 90d"
    more = "--no-judge --prefer-recent 12h --redact-pattern a+ memory.k=5"
    cli(*f"{command} --bank postgresql://127.0.0.1/bank {flags} {more}".split())
    assert given.pop("redact")("aab") == "[redacted]b"
    assert given.pop("config").memory.k == 5
    assert given == {
        "bank": "postgresql://127.0.0.1/bank",
        "namespace": "acme",
        "judge": False,
        "holdout": 0.1,
        "seed": 7,
        "deadline": 1.5,
        "on_outage": "empty",
        "expire_after": 90 * 86_400,
        "prefer_recent": 12 * 3600,
    }


def wait_until_closed(client):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((client.base_url.host, client.base_url.port)):
                return
        time.sleep(0.02)
    pytest.fail("The server still takes connections.")


@pytest.mark.slow
def test_sigterm_lets_a_request_finish_and_no_token_is_printed(started, server):
    judging, release = threading.Event(), threading.Event()

    def slow_judge(body):
        judging.set()
        release.wait(60)
        return completion('{"success": true}')

    server.script = slow_judge
    judge = ["judge.model=vllm:judge", f"judge.base_url={server.url}"]
    process, url = started(*judge, env=os.environ | {"JITMEM_TOKENS": TOKENS})
    with http_client(url) as client, ThreadPoolExecutor(1) as thread:
        client.post(f"/recall?token={ACME}", json={}, headers=bearer(f"{ACME}x"))
        answer = thread.submit(client.post, "/record", json=REFUND | {"success": None}, headers=bearer(ACME))
        assert judging.wait(60)
        process.send_signal(signal.SIGTERM)
        wait_until_closed(client)
        release.set()
        stored = answer.result().json()
    printed = "".join(process.communicate(timeout=60))
    assert (process.returncode, printed) == (0, "")
    with jitmem.Memory("bank.db", namespace="acme") as memory:
        assert memory.get(stored["id"]).success is True


@pytest.mark.slow
def test_what_was_acknowledged_outlives_a_kill_and_is_tied_to_its_recall(started):
    process, url = started("--holdout", "0.5")
    with http_client(url) as client:
        briefings = [client.post("/recall", json={"task": "refund"}).json() for _ in range(12)]
        for briefing in briefings:
            client.post("/record", json=REFUND | {"recall": briefing["id"]}).raise_for_status()
        process.kill()
    with closing(Bank(Path("bank.db"))) as bank:
        logged = [(row.id, row.status, row.success) for row in bank.recalls.rows(None)]
    assert logged == [(briefing["id"], briefing["status"], True) for briefing in briefings]
    assert {briefing["status"] for briefing in briefings} == {"held_out", "empty"}


@pytest.mark.slow
def test_the_pages_requests_work(started, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    _, url = started()
    page = (ROOT / "docs/serve.md").read_text().replace("http://127.0.0.1:8765", url)
    requests = re.search("```bash\n(curl .*?)```", page, re.DOTALL)[1]
    done = subprocess.run(["bash", "-ec", requests], capture_output=True, text=True)
    assert '"sources":["ticket-7"]' in done.stdout
    assert '"error"' not in done.stdout


@pytest.mark.slow
def test_the_benchmark_runs():
    with jitmem.Memory("bank.db") as memory:
        memory.record(**REFUND)
    assert re.fullmatch(r"[\d,]+ recalls a second, with 8 clients\n", script("bench_serve.py", "bank.db"))
