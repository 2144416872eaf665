"""Servers to test, and clients to call them with."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from jitmem.serve.http import build_app
from jitmem.serve.listening import listen, url_of, web_server
from tests.support.helpers import ROOT

MCP_1 = Path(os.environ.get("JITMEM_TEST_MCP_1", Path(sys.prefix) / "mcp1"))
ACME, GLOBEX, BOTH, ADMIN = (f"{name}-0123456789abcdef" for name in ("one", "two", "both", "admin"))
TOKENS = f"{ACME} acme\n{GLOBEX} globex\n{BOTH} acme globex\n{ADMIN} *\n"
REFUND = {"task": "refund the order", "steps": [["refund()", "refunded"]], "success": True}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def http_client(url):
    return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)


@contextmanager
def serving(memory, tokens=None):
    """The real server on a thread, and a client of it."""
    with listen("127.0.0.1", 0, has_tokens=False) as listener:
        server, url = web_server(build_app(memory, tokens, "default")), url_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with http_client(url) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def start_server(*flags, env=None):
    """`jitmem serve` on a free port, and its URL. The caller ends the process."""
    command = [sys.executable, "-m", "jitmem", "serve", "--port", "0", *map(str, flags)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=env)
    announcement = process.stdout.readline()
    assert announcement, process.stderr.read()
    return process, announcement.split()[-1]


def with_mcp_1():
    """An environment in which `import mcp` gives version 1."""
    if not (MCP_1 / "mcp/server/fastmcp").is_dir():
        pytest.skip("`make test` installs mcp 1 into .venv/mcp1")
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(MCP_1), str(ROOT)])}


def mcp_1_calls(calls, **server):
    command = [sys.executable, "-m", "tests.support.mcp_1_client", json.dumps({"calls": calls, **server})]
    done = subprocess.run(command, env=with_mcp_1(), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
