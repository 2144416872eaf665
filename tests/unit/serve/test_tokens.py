from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitmem.errors import InputError
from jitmem.serve.failures import Failure
from jitmem.serve.tokens import Access, Tokens, load_tokens

TOKEN = "0123456789abcdef"


@pytest.fixture(autouse=True)
def no_tokens(monkeypatch):
    monkeypatch.delenv("JITMEM_TOKENS", raising=False)


def access(text):
    return Tokens(text, "tokens", "usual").access(f"bearer {TOKEN}")


@pytest.mark.parametrize(
    ("rest", "namespaces", "usual"),
    [
        ("", {"usual"}, "usual"),
        (" acme", {"acme"}, "acme"),
        ("\tacme, globex\r", {"acme", "globex"}, None),
        (' "Acme, Inc."', {"Acme, Inc."}, "Acme, Inc."),
        (" o'neil#2\\a", {"o'neil#2\\a"}, "o'neil#2\\a"),
        (" *", None, "usual"),
    ],
)
def test_a_line_names_its_tokens_namespaces(rest, namespaces, usual):
    assert access(f"# Who may call\n\n{TOKEN}{rest}\n") == Access(namespaces, usual)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "holds no token"),
        (f"# {TOKEN} acme", "holds no token"),
        (f"acme {TOKEN}", "line 1: A line starts with a token"),
        (f"{TOKEN}:acme", "line 1: A line starts with a token"),
        (f'{TOKEN} "acme', "not closed"),
        (f"{TOKEN} acme # not globex", "A comment needs a line of its own"),
        (f"{TOKEN} acme\n{TOKEN} globex", "line 2: An earlier line"),
        (f'{TOKEN} ""', "A namespace is"),
    ],
)
def test_a_bad_line_is_named_and_never_quoted(text, named):
    with pytest.raises(InputError, match=named) as caught:
        access(text)
    assert TOKEN not in str(caught.value)


@given(st.text(st.characters(codec="latin-1")))
def test_no_other_text_passes_for_the_token(more):
    with pytest.raises(Failure, match="valid token"):
        Tokens(TOKEN, "tokens", "usual").access(f"Bearer {TOKEN[:8]}{more}{TOKEN[9:]}!")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_like_any_other(encoding):
    Path("tokens.txt").write_text(f"{TOKEN} acme\r\n", encoding)
    assert load_tokens(Path("tokens.txt"), "usual").access(f"Bearer {TOKEN}").usual == "acme"


def test_an_empty_variable_does_not_leave_the_server_open(monkeypatch):
    monkeypatch.setenv("JITMEM_TOKENS", "")
    with pytest.raises(InputError, match="JITMEM_TOKENS holds no token"):
        load_tokens(None, "usual")


def test_a_token_typed_in_place_of_the_file_is_not_shown():
    with pytest.raises(InputError, match="names no file") as caught:
        load_tokens(Path(TOKEN), "usual")
    assert TOKEN not in str(caught.value)
