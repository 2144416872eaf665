"""What the library's tests share."""

import pytest

from tests.support.postgres import Postgres, is_installed


@pytest.fixture
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr(
        "jitmem.support.terminal.log.warning", lambda form, *values: said.append(form % values)
    )
    return said


@pytest.fixture(scope="session")
def postgres():
    """One server for each test process. It does not wait for the disk, so no test may crash it."""
    if not is_installed():
        pytest.skip("needs PostgreSQL's initdb on PATH")
    with Postgres("fsync=off", "autovacuum=off", "shared_buffers=32MB") as running:
        yield running


@pytest.fixture
def url(postgres):
    """Of an empty database."""
    made = postgres.new_database()
    yield made
    postgres.drop_database(made)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def place(request):
    """Where a test's bank is."""
    return "bank.db" if request.param == "sqlite" else request.getfixturevalue("url")
