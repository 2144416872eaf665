"""The terms that train.reward adds to a score."""

import asyncio
import threading
import time

import numpy as np
import pytest
import torch

from jitmem.config.training import RewardSettings
from jitmem.errors import InputError, Outage
from jitmem.train.reward_terms import RewardRule, UnknownTokens
from jitmem.types import Episode, Outcome, Payload, Step, StopReason, Task, Trajectory, Usage

TASK = Task("test", "", "7", "Sort it.")
WITH_DATA = Task("test", "", "7", data={"answer": "billing"})


def episode(score, steps, used):
    trajectory = Trajectory(TASK, "", (Step("look", "nothing"),) * steps)
    usage = {"executor": used, "user": Usage(1, 5000, 5000)}
    return Episode(trajectory, Payload("Look."), StopReason.DONE, Outcome(score, score == 1), usage)


EPISODES = [episode(1, 2, Usage(2, 100, 20, None)), episode(0.5, 5, Usage(5, 250, 30))]


def terms(function=None, episodes=EPISODES, **settings):
    return asyncio.run(
        RewardRule(RewardSettings(**settings), function).terms("Look.", 40, WITH_DATA, episodes)
    )


def test_by_default_there_are_no_terms():
    assert terms() == {}


def test_a_score_that_would_overflow_the_update_is_an_error():
    with pytest.raises(Outage, match=r"term score is -1e\+99"):
        terms(episodes=[episode(-1e99, 1, Usage())])


def test_the_weights_match_a_hand_computed_example():
    found = terms(payload_tokens=-0.001, executor_tokens=-0.0001, steps=0.1)
    assert found == pytest.approx(
        {"score": 0.75, "payload_tokens": -0.04, "executor_tokens": -0.02, "steps": 0.35}
    )


@pytest.mark.parametrize("used", [Usage(1, None, 3), Usage(1, 3, None)])
def test_unknown_tokens_are_not_free(used):
    episodes = [*EPISODES, episode(1, 1, used)]
    with pytest.raises(UnknownTokens, match="task 7 has no count"):
        terms(episodes=episodes, executor_tokens=-0.001)
    assert "steps" in terms(episodes=episodes, steps=-0.1)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (2, {"function": 2.0}),
        (np.float32(0.5), {"function": 0.5}),
        (torch.tensor(0.5), {"function": 0.5}),
        (
            {"polite": True, "steps": -1, "found": np.bool_(False)},
            {"polite": 1.0, "steps": -1.0, "found": 0.0},
        ),
        ({}, {}),
    ],
)
def test_a_function_gives_a_number_or_named_terms(result, expected):
    async def later(briefing, episodes):
        return result

    found = terms(lambda briefing, episodes: result)
    assert found == terms(later) == {"score": 0.75, **expected}
    assert {type(value) for value in found.values()} == {float}


def test_a_function_sees_the_briefing_and_the_tasks_data():
    seen = []
    terms(lambda briefing, episodes: seen.append((briefing, episodes)) or 0)
    [(briefing, episodes)] = seen
    assert (briefing, episodes) == ("Look.", EPISODES)
    assert [shown.trajectory.task.data for shown in episodes] == [{"answer": "billing"}] * 2
    assert EPISODES[0].trajectory.task.data == {}


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "of type NoneType for the term function"),
        ("0.5", "of type str"),
        ([1.0], "of type list"),
        (np.ones(2), "of type ndarray"),
        (10**400, "of type int"),
        ({"a": {"b": 1}}, "of type dict for the term a"),
        (float("nan"), "term function is nan"),
        ({"a": -float("inf")}, "term a is -inf"),
        (1e30, r"is 1e\+30"),
        ({3: 1}, "named 3"),
        ({"a\nb": 1}, "plain text"),
        ({"score": 1}, "named score"),
        ({"reward": 1}, "named reward"),
        ({"steps": 1}, "named steps"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_result_is_an_error_and_not_a_zero(result, message):
    with pytest.raises(Outage, match=message):
        terms(lambda briefing, episodes: result, steps=-0.1)


@pytest.mark.parametrize("error", [KeyError, SystemExit, StopIteration, TimeoutError, asyncio.CancelledError])
def test_whatever_a_function_raises_is_an_error(error):
    def plain(briefing, episodes):
        raise error

    async def later(briefing, episodes):
        raise error

    for function in (plain, later):
        with pytest.raises(Outage, match=f"raised .*{error.__name__}"):
            terms(function)


def test_a_function_that_hangs_is_an_error():
    released = threading.Event()

    async def later(briefing, episodes):
        await asyncio.Event().wait()

    for function in (lambda briefing, episodes: released.wait(), later):
        with pytest.raises(Outage, match=r"no result in 0.05 seconds.*train.reward.timeout"):
            terms(function, timeout=0.05)
    released.set()


def test_plain_functions_run_beside_the_event_loop_up_to_the_concurrency():
    together, running, most = threading.Barrier(3, timeout=30), [], []

    def function(briefing, episodes):
        running.append(briefing)
        together.wait()
        time.sleep(0.01)
        most.append(len(running))
        running.pop()
        return 1

    async def nine():
        rule = RewardRule(RewardSettings(concurrency=3), function)
        return await asyncio.gather(*(rule.terms("", 0, TASK, EPISODES) for _ in range(9)))

    assert asyncio.run(nine()) == [{"score": 0.75, "function": 1}] * 9
    assert max(most) == 3


@pytest.mark.parametrize(
    ("function", "message"),
    [(0.5, "is a float"), (lambda briefing: 0, r"takes \(briefing\)"), (lambda a, b, task: 0, "a, b, task")],
)
def test_what_cannot_be_called_with_a_briefing_and_episodes_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        RewardRule(RewardSettings(), function)
