from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitmem.agent.stuck import RebriefRule, fruitless_in_a_row
from jitmem.types import NO_ACTION, LaterBriefing, Payload, Step, Task, ToolCall, Trajectory


def played(*steps):
    return Trajectory(Task("b", "", "1", "wash apple"), "a room", tuple(Step(*step) for step in steps))


def calling(name, result):
    return f"{name}()", result, "", (ToolCall("1", name, "{}"),)


@pytest.mark.parametrize(
    ("steps", "fruitless"),
    [
        ([("go a", "a pen"), ("go b", "a cup"), ("go c", "a key")], 2),
        ([("go a", "a pen"), ("go b", "a cup"), ("go c", "an Apple")], 0),
        ([("go a", "an apple"), ("go b", "another apple")], 1),
        ([("go a", "a pen"), ("go b", "a box"), ("open b", "a key")], 0),
        ([("go a", "Nothing."), ("open a", "Nothing."), ("kick a", "Nothing.")], 2),
        ([(NO_ACTION, "No action.")], 1),
        ([calling("get-user", "1"), calling("get-order", "2"), calling("get-order", "3")], 1),
    ],
)
def test_a_step_is_fruitless_unless_it_brings_a_new_verb_or_a_word_of_the_task(steps, fruitless):
    assert fruitless_in_a_row(played(*steps)) == fruitless


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["x", "y", "apple"])), max_size=30))
def test_later_briefings_keep_to_their_limit_and_their_distance(steps):
    rule, later = RebriefRule(most=3, stuck_after=2), []
    for count in range(len(steps) + 1):
        if rule.is_due(played(*steps[:count]), later):
            later.append(LaterBriefing(count, Payload()))
    given_at = [0, *(briefing.step for briefing in later)]
    assert len(later) <= 3
    assert all(after - before >= 2 for before, after in pairwise(given_at))
    assert later or len(steps) < 8  # Three observations cannot stay new for so long.
