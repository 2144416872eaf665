"""The briefing leaves an agent's messages, and its real steps stay."""

import json
import textwrap

from hypothesis import given, settings
from hypothesis import strategies as st

from jitmem.agent.own.results import read_work
from jitmem.types import Task

TASK = "Refund order 1042, paid by card"
NOTES = (
    '## Notes\n1. Call find_order(1042) first.\n2. If it says "paid", the café\'s refund tool will take it.'
)
DISGUISES = [
    str,
    repr,
    json.dumps,
    str.upper,
    lambda text: json.dumps(text, ensure_ascii=False),
    lambda text: textwrap.indent(text, "> "),
    lambda text: textwrap.fill(text, 20, break_long_words=False),
    lambda text: text.replace("\n", "\r\n"),
]


def work(steps, briefing):
    return read_work(Task("b", "", "1", TASK), steps, briefing)


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


words = st.text("abcé漢", min_size=1, max_size=6).map("w{}".format)
briefings = st.lists(
    st.tuples(words, st.sampled_from([" ", "\n", '" ', ".\n\t", " - "])), min_size=4, max_size=60
)


@settings(max_examples=40)
@given(briefings.map(lambda pairs: "".join(map("".join, pairs))), st.sampled_from(DISGUISES))
def test_no_word_of_a_copy_is_left_however_it_is_written(briefing, disguise):
    copy = disguise(briefing)
    played = work(chat(f"{copy}\n{TASK}", f"So {copy} go", f"Got {copy} !", "stop"), briefing)
    texts = [played.opening, *(step.action + step.observation for step in played.steps)]
    assert "w" not in "".join(texts).lower()
    assert played.steps[0].action.endswith(" go")
    assert played.steps[1].action == "stop"


def test_an_action_that_the_briefing_suggested_stays():
    played = work([("find_order(1042)", 'it says "paid"')], NOTES)
    assert (played.steps[0].action, played.steps[0].observation) == ("find_order(1042)", 'it says "paid"')


def test_an_observation_that_a_raw_memory_foretold_stays():
    room = "You are in the middle of a room. Looking quickly around you, you see a bed 1 and a desk 1."
    briefing = f"Past tasks follow.\nTask: tidy up\n{room}\n> go to bed 1"
    played = work(chat(f"{briefing}\n{room}", "look", room), briefing)
    assert played.opening == room
    assert played.steps[0].observation == room


def test_a_short_briefing_leaves_the_opening_and_stays_as_the_answer():
    played = work(chat(f"Hint: card\n{TASK}", "card"), "card")
    assert played.opening == f"Hint: \n{TASK}"
    assert played.steps[0].action == "card"


def test_a_briefing_that_repeats_the_task_changes_nothing():
    assert work([(f"search({TASK})", "found")], TASK).steps[0].action == f"search({TASK})"


def test_a_copy_that_was_cut_short_is_taken_out():
    briefing = " ".join(f"word{n}" for n in range(100))
    played = work([("read_notes()", briefing[: briefing.index(" word50")] + " ...")], briefing)
    assert played.steps[0].observation == "[briefing] ..."


def test_a_passage_that_the_agent_quotes_while_thinking_is_taken_out():
    thought = "My notes: if it says paid, the café's refund tool will take it. Good."
    played = work([{"thought": thought, "action": "refund(1042)"}], NOTES)
    assert played.steps[0].reasoning == "My notes: [briefing] Good."


def test_a_briefing_that_holds_an_action_of_its_own_adds_no_step():
    briefing = "Thought: check the order first.\nAction: find_order(7)"
    played = work(chat(TASK, f"{briefing}\n<action>refund(1042)</action>"), briefing)
    assert [(step.action, step.reasoning) for step in played.steps] == [("refund(1042)", "[briefing]")]
