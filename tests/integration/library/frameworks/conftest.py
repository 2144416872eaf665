"""The frameworks are imported inside the tests, since that takes seconds and most runs leave them out."""

from pathlib import Path

import pytest

import jitmem
from tests.support.tool_model import KEY


@pytest.fixture(autouse=True)
def on_loopback(isolated, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def stored():
    """Records a value, and gives the opening and the steps that the bank then holds. No key may be there."""
    with jitmem.Memory("bank.db") as memory:

        def record(task, value):
            kept = memory.get(memory.record(task, value, True).id)
            for path in Path().glob("bank.db*"):
                assert KEY.encode() not in path.read_bytes()
            steps = [(step.action, step.observation, step.reasoning) for step in kept.steps]
            return [kept.opening, *steps] if kept.opening else steps

        yield record
