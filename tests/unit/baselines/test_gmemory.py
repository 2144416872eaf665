"""G-Memory's own mechanisms, with a scripted writer."""

import pytest

from jitmem.baselines.gmemory_insights import Insights, Operation
from jitmem.types import Step
from tests.support.rivals import Agent


def gmemory(*settings, **replies):
    usual = {
        "key_steps": ["a key step"],
        "cause": "a cause",
        "operations": [],
        "rules": ["merged"],
        "rating": 5,
    }
    return Agent("gmemory", *settings, **usual | replies)


def test_gmemory_stores_key_steps_and_causes_from_a_condensed_trajectory():
    agent = gmemory()
    steps = [Step("take mug 1", "Nothing happens."), Step("go to desk 2", "You see mug 1.")]
    agent.play("cool a mug", success=False, steps=steps)
    cases = agent.play("cool a mug", steps=steps).cases
    assert [(case.key_steps, case.cause) for case in cases] == [
        (["a key step"], "a cause"),
        (["a key step"], ""),
    ]
    assert "> go to desk\nYou see mug." in agent.asked("key_steps")[0]
    assert "take mug" not in agent.asked("key_steps")[0]
    briefing = agent.recall("mug")
    assert briefing.source_tasks == ("1",)
    assert "- a key step" in briefing.text
    assert "go to desk 2" in briefing.text


@pytest.mark.parametrize(("hops", "expected"), [(1, "1"), (0, "2")])
def test_gmemory_reaches_a_neighbours_success_through_the_task_graph(hops, expected):
    agent = gmemory(f"memory.options.hops={hops}", rating=lambda prompt: 9 if "Task: x" in prompt else 1)
    agent.play("x a b c d e f g h", success=False), agent.play("a b c d e f g h")
    assert agent.play("x y").graph == {
        "x a b c d e f g h": ["a b c d e f g h"],
        "a b c d e f g h": ["x a b c d e f g h"],
        "x y": [],
    }
    assert agent.recall("x a b").source_tasks == (expected,)


def test_gmemory_lets_the_writer_rate_the_candidates():
    agent = gmemory(rating=lambda prompt: 9 if "do" in prompt and "Task: cool a mug now" in prompt else 2)
    agent.play("cool a mug"), agent.play("cool a mug now")
    assert agent.recall("cool a mug").source_tasks == ("1",)


def test_gmemory_draws_insights_every_fifth_episode_scores_them_by_use_and_merges_every_twentieth():
    agent = gmemory(
        operations=[{"action": "ADD", "rule": "look first"}, {"action": "add", "rule": "then act"}]
    )
    for number in range(4):
        assert not agent.play("cool a mug", success=number > 0).insights.all
    assert [insight.score for insight in agent.play("cool a mug").insights.all] == [2, 2]
    assert {"Why it failed: a cause" in prompt for prompt in agent.asked("operations")} == {True, False}
    assert "1. look first\n2. then act" in agent.recall("cool a mug").text
    assert [insight.score for insight in agent.play("cool a mug").insights.all] == [3, 3]
    assert [insight.score for insight in agent.play("cool a mug", success=False).insights.all] == [1, 1]
    assert not agent.play("cool a mug", success=False).insights.all
    for _ in range(11):
        agent.play("cool a mug")
    assert not agent.asked("rules")
    [merged] = agent.play("cool a mug").insights.all
    assert (merged.rule, merged.score, merged.positive_tasks) == ("merged", 2, ["cool a mug"])


def test_gmemory_clusters_tasks_by_their_nearest_neighbour():
    tasks = ["cool a mug", "buy red boots", "cool the mug", "buy blue boots"]
    assert gmemory().method._task_clusters.of(tasks) == [tasks[::2], tasks[1::2]]


def insights_of(rules):
    insights = Insights()
    insights.all = [insights.new(f"rule {number}", ["old"]) for number in range(rules)]
    return insights


@pytest.mark.parametrize(("rules", "after_removal"), [(3, [1]), (10, [])])
def test_gmemory_applies_four_operations_with_removals_first(rules, after_removal):
    insights = insights_of(rules)
    operations = [
        Operation(action="agree", number=1),
        Operation(action="edit", number=2, rule="better"),
        Operation(action="agree", number=3),
        Operation(action="remove", number=3),
        Operation(action="add", rule="a fifth"),
    ]
    assert insights.apply(operations, list(insights.all), ["new"])
    assert [(insight.rule, insight.score, insight.positive_tasks) for insight in insights.all[:2]] == [
        ("rule 0", 3, ["old", "new"]),
        ("better", 3, ["old", "new"]),
    ]
    assert [
        insight.score for insight in insights.all if insight.rule in ("rule 2", "a fifth")
    ] == after_removal


@pytest.mark.parametrize(
    "operation",
    [Operation(action="agree", number=99), Operation(action="edit", number=1), Operation(action="add")],
)
def test_gmemory_reports_an_operation_that_makes_no_sense_and_changes_nothing(operation):
    insights = insights_of(3)
    assert not insights.apply([operation], list(insights.all), ["new"])
    assert insights == insights_of(3)
