"""What the library's tests share."""

import pytest


@pytest.fixture
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr(
        "jitmem.support.terminal.log.warning", lambda form, *values: said.append(form % values)
    )
    return said


@pytest.fixture
def place():
    """Where a test's bank is."""
    return "bank.db"
