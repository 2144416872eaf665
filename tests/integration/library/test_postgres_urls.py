"""A PostgreSQL URL that is miswritten, or is given where a file is wanted. Nothing here connects."""

import traceback
from pathlib import Path

import psycopg
import pytest

import jitmem
from jitmem.errors import InputError
from tests.support.helpers import cli

URL = "postgresql://ada:sesame@127.0.0.1:1/bank?sslmode=disable"


@pytest.fixture(autouse=True)
def no_connection(monkeypatch):
    monkeypatch.setattr(psycopg.Connection, "connect", lambda *_, **__: pytest.fail("It tried to connect."))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ada:open@sesame@127.0.0.1:1/bank",
        "postgresql://ada:12/sesame@127.0.0.1:1/bank",
        "postgresql://ada:100%sesame@127.0.0.1:1/bank",
        "postgresql://ada:%FFsesame@127.0.0.1:1/bank",
        "postgresql://127.0.0.1:sesame",
        "postgresql://127.0.0.1:1?password=open@sesame",
        "postgresql://127.0.0.1:1/bank?password=open&sesame",
        "postgresql+psycopg://ada:sesame@127.0.0.1:1/bank",
        "jdbc:postgresql://127.0.0.1:1/bank?password=sesame",
        "host=127.0.0.1 port=1 password=sesame",
    ],
)
def test_a_miswritten_url_is_refused_and_not_quoted(url):
    with pytest.raises(InputError, match="postgresql://") as error:
        jitmem.Memory(url)
    assert "sesame" not in "".join(traceback.format_exception(error.value))
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    "command",
    [
        ["bank", "import", URL, "--bank", "bank.db"],
        ["eval", f"memory.init={URL}"],
        ["train", f"train.bank={URL}", "--dry-run"],
        ["collect", f"out={URL}"],
    ],
)
def test_what_needs_a_file_says_to_export_first(command):
    said = cli(*command).output
    assert "export it first" in said
    assert "sesame" not in said
    assert list(Path().iterdir()) == []


def test_without_psycopg_the_extra_is_named(monkeypatch):
    monkeypatch.setattr("jitmem.support.extras.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\[postgres\]"):
        jitmem.Memory(URL)
