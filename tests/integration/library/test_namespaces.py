"""Namespaces, metadata and deletion, across several Memory objects on one bank."""

from pathlib import Path

import pytest

import jitmem
from jitmem.errors import InputError
from jitmem.runs.pool import Pool

STEPS = [("act", "seen")]


@pytest.fixture
def ada(place):
    return jitmem.Memory(place, namespace="ada", k=2)


@pytest.fixture
def refunds(ada):
    """Two successes and a failure."""
    won = [
        ada.record(f"refund {word}", [("act", word)], True, metadata={"n": word}) for word in ("one", "zq9")
    ]
    return [*won, ada.record("refund none", STEPS, False)]


@pytest.fixture
def other(place):
    """A second object on ada's namespace."""
    return jitmem.Memory(place, namespace="ada", k=2)


def test_another_object_sees_the_same_records(other, refunds):
    first, second, _ = refunds
    assert other.recall("refund zq9").sources == (second.id, first.id)
    assert other.get(second.id) == second
    assert list(other.records()) == refunds


def test_records_are_picked_by_metadata(other, refunds):
    assert list(other.records({"n": "one"})) == refunds[:1]


def test_another_namespace_can_neither_see_nor_delete_records(place, refunds):
    bob = jitmem.Memory(place, namespace="bob", k=2)
    assert len(bob) == 0
    assert bob.recall("refund one").text == ""
    assert bob.get(refunds[0].id) is None
    assert bob.delete(refunds[0].id) == 0


def test_a_deleted_record_leaves_other_objects(ada, other, refunds):
    kept, gone, _ = refunds
    assert gone.id in other.recall("refund zq9").sources
    assert ada.delete(gone.id, "unknown") == 1
    later = ada.record("refund something else than that", STEPS, True)
    assert other.recall("refund zq9").sources == (kept.id, later.id)


@pytest.mark.parametrize("place", ["bank.db"])
def test_a_deleted_record_leaves_the_file(ada, refunds):
    assert b"zq9" in Path("bank.db").read_bytes()
    ada.delete(refunds[1].id)
    assert b"zq9" not in Path("bank.db").read_bytes()


@pytest.mark.parametrize("place", ["bank.db"])
def test_a_bank_of_two_namespaces_is_no_pool(refunds):
    jitmem.Memory("bank.db", namespace="bob").record("task", STEPS, True)
    with pytest.raises(InputError, match="2 namespaces"):
        Pool.read(Path("bank.db"), "user", jitmem.types.Profile())
