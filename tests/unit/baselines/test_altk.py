"""ALTK-Evolve's own mechanisms, with a scripted writer."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitmem.baselines.altk import Advice, Claim, Guideline, merge_claims
from jitmem.baselines.base import SourceEpisode
from jitmem.types import Step
from tests.support.rivals import Agent, task_in


def advice(content, category="strategy"):
    return {"content": content, "category": category}


SUBTASKS = [
    {"description": "find it", "start_step": 1, "end_step": 2},
    {"description": "use it", "start_step": 3, "end_step": 3},
]


STEPS = [Step(action, "ok") for action in "abc"]


def advise_the_actions(prompt):
    return [advice(" ".join(re.findall("> (.*)", prompt)), "Recovery")]


def test_altk_extracts_from_each_segment_with_no_label():
    agent = Agent("altk", subtasks=SUBTASKS, guidelines=advise_the_actions)
    found = [
        (guideline.task_description, guideline.advice.content, guideline.advice.category, guideline.evidence)
        for guideline in agent.play("a mug", success=False, steps=STEPS).all
    ]
    assert found == [("find it", "a b", "recovery", "failure"), ("use it", "c", "recovery", "failure")]
    assert not any("Outcome" in prompt for _, prompt in agent.prompts)


def test_altk_takes_an_episode_with_one_segment_whole():
    agent = Agent("altk", subtasks=SUBTASKS[:1], guidelines=advise_the_actions)
    assert agent.play("a pan", steps=STEPS).all[-1].task_description == "a pan"


@pytest.fixture
def consolidated():
    """Six episodes, of which the first three have the same task."""

    def guidelines(prompt):
        if "source_indices" in prompt:
            return [advice("open it before looking") | {"source_indices": [0, 1, 2]}]
        task = task_in(prompt)
        return [advice("open it before looking again" if task == "near" else f"advice on {task}")]

    agent = Agent("altk", "memory.options.consolidate_every=6", guidelines=guidelines)
    for number, task in enumerate(["cool a mug"] * 3 + ["buy boots", "heat eggs", "near"]):
        agent.play(task, success=number != 1)
    return agent


def test_altk_consolidates_the_guidelines_of_similar_tasks(consolidated):
    guidelines = consolidated.method.state.all
    core = guidelines[0]
    assert (core.support, core.evidence) == (3, "both")
    assert [source.task[2] for source in core.sources] == ["0", "1", "2"]
    assert sum(guideline.support for guideline in guidelines) == 6
    consolidated.method.close()
    assert "From: 0, 1, 2" in Path("state/memory.md").read_text()


def test_altks_full_delivery_gives_every_guideline(consolidated):
    assert len(consolidated.recall("anything").sources) == 4


def test_altks_curated_delivery_gives_the_core_and_the_nearest_that_does_not_repeat_it(consolidated):
    curated = Agent("altk", "memory.options.delivery=curated", "memory.k=1")
    assert re.findall("- (.*)", curated.recall("heat eggs").text) == [
        "open it before looking",
        "advice on heat eggs",
    ]
    assert "again" not in curated.recall("near").text


@given(
    st.lists(st.integers(1, 9), max_size=8), st.lists(st.lists(st.integers(-2, 10), max_size=5), max_size=5)
)
def test_altks_consolidation_conserves_support_and_provenance_whatever_is_claimed(supports, claims):
    ids = [str(number) for number in range(len(supports))]
    inputs = [
        Guideline(
            id_, Advice(**advice("a")), "t", "success", [SourceEpisode(id_, ("", "", id_), "")], support
        )
        for id_, support in zip(ids, supports, strict=True)
    ]
    merged = merge_claims(inputs, [Claim(**advice("b"), source_indices=indices) for indices in claims], "t")
    assert sum(guideline.support for guideline in merged) == sum(supports)
    assert len({guideline.id for guideline in merged}) == len(merged)
    assert sorted(source.record for guideline in merged for source in guideline.sources) == ids
