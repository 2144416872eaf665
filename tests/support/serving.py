"""Servers to test, and clients to call them with."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.helpers import ROOT

MCP_1 = Path(os.environ.get("JITMEM_TEST_MCP_1", Path(sys.prefix) / "mcp1"))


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
