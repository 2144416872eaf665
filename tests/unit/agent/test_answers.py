"""Reading the answer to a one-turn task."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitmem.agent.answers import read_answer
from jitmem.types import Reply

TOPICS = ("card", "card_arrival", "top up", "1", "10")
LETTERS = ("A", "B", "I")


def answer(text, labels=(), *, lenient=True, finish="stop"):
    action = read_answer(Reply(text, finish_reason=finish), labels, lenient=lenient).action
    return action and action.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Paris", "Paris"),
        ("It is in France.\nAnswer: Paris", "Paris"),
        ("It is in France. Answer: Paris", "Paris"),
        ("Answer: Lyon\nNo, wait.\n**Final answer:** Paris", "Paris"),
        ("ANSWER:\ndef f():\n    return 1", "def f():\n    return 1"),
        ("Answer:\ndef f():\n    answer: int = 1", "def f():\n    answer: int = 1"),
        ("Answer:", None),
        ("", None),
    ],
)
def test_free_text(text, expected):
    assert answer(text) == expected


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("card", TOPICS, "card"),
        ("**Top Up**.", TOPICS, "top up"),
        ("Card arrival", TOPICS, "card_arrival"),
        ("Topic: card arrival", TOPICS, "card_arrival"),
        ("Not about a card.\nAnswer: top up", TOPICS, "top up"),
        ("I would give it 10.", TOPICS, "10"),
        ("B) Paris", LETTERS, "B"),
        ("The answer is B.", LETTERS, "B"),
        ("I think it is (B), a city.", LETTERS, "B"),
    ],
)
def test_a_reply_that_names_one_label_chooses_it(text, labels, expected):
    assert answer(text, labels) == expected


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("Either card or top up", TOPICS),
        ("It is not a card", TOPICS),
        ("It isn't top up.", TOPICS),
        ("Discard it", TOPICS),
        ("About 1.5", TOPICS),
        ("About 0.1", TOPICS),
        ("I need a hint", LETTERS),
        ("A or B.", LETTERS),
    ],
)
def test_a_reply_that_chooses_no_label_stays_as_it_is(text, labels):
    assert answer(text, labels) == text


def test_strict_reading_looks_for_no_label_in_a_sentence():
    assert answer("It is top up", TOPICS, lenient=False) == "It is top up"


def test_a_reply_that_was_cut_off_is_no_answer():
    assert answer("Answer: 12", finish="length") is None


def test_the_working_is_kept_as_reasoning():
    assert read_answer(Reply("3 x 4\nAnswer: 12", "hm"), (), lenient=True).reasoning == "hm\n3 x 4"


def test_a_refusal_is_told_apart():
    assert read_answer(Reply("No.", finish_reason="content_filter"), (), lenient=True).refused


@given(st.text(max_size=30), st.lists(st.text(min_size=1, max_size=5), max_size=4))
def test_an_answer_is_a_label_or_a_part_of_the_reply(text, labels):
    found = answer(text, labels) or ""
    assert found in labels or found in text
