"""Fewer wasted episodes: train.candidates, train.share_episodes and train.stop_if_tied."""

from itertools import groupby

import pytest

import jitmem
from jitmem.types import AgentResult, Usage
from tests.support.own_agents import sums
from tests.support.training import same_weights, steps, train

pytestmark = pytest.mark.slow


class Agent:
    """Only on one kind of task in three does the briefing matter."""

    fingerprint = "whatever it has played"

    def __init__(self):
        self.played = []

    def __call__(self, task, briefing):
        self.played.append((task.id, briefing))
        return AgentResult([("add", "done")], task.kind != "kind0" or briefing < "d", usage=Usage(1, 10, 1))


@pytest.fixture
def settings(curator):
    tasks = sums(400)
    jitmem.collect(jitmem.load_config(*tasks, "env.limit=9", "out=pool"), agent=Agent())
    return [
        *tasks,
        f"curator={{model: 'hf:{curator}', max_tokens: 1, device: cpu}}",
        "train={bank: pool, steps: 3, tasks_per_step: 6, warmup_steps: 0, kl: 0, validation_tasks: 0}",
    ]


def groups(out):
    rollouts = jitmem.read_rollouts(out)
    return [list(rows) for _, rows in groupby(rollouts, key=lambda row: (row.step, row.group))]


def test_candidates_turn_to_the_kind_of_task_that_teaches(settings):
    train(*settings, "train.candidates=6", "train.steps=7", "out=out", agent=Agent())
    kinds = [group[0].kind for group in groups("out")]
    assert len(set(kinds[:6])) > 1
    assert kinds[-24:].count("kind0") >= 18  # By lot, it would be 8.


def test_identical_briefings_are_played_once_and_the_weights_are_the_same(settings):
    settings += ["train.learning_rate=1e-2", "train.reward.executor_tokens=-0.01"]
    each, once = Agent(), Agent()
    train(*settings, "out=each", agent=each)
    summary = train(*settings, "train.share_episodes=true", "out=once", agent=once).summary
    assert same_weights("each/model", "once/model")
    assert [row["reward"] for row in steps("once")] == [row["reward"] for row in steps("each")]
    assert sorted(once.played) == sorted(set(each.played))
    assert len(once.played) < len(each.played)
    assert summary["played"] == summary["usage"]["executor"]["calls"] == len(once.played)
    assert sum(not row.shared for row in jitmem.read_rollouts("once")) == len(once.played)


def test_a_group_whose_first_rewards_tie_is_stopped_and_that_is_no_error(settings):
    agent = Agent()
    summary = train(*settings, "train.stop_if_tied=3", "out=out", agent=agent).summary
    has_tied = [len({row.reward for row in group[:3]}) == 1 for group in groups("out")]
    assert set(has_tied) == {True, False}
    for group, tied in zip(groups("out"), has_tied, strict=True):
        assert [len(row.episodes) for row in group] == [1] * 3 + [0 if tied else 1] * 5
        assert [row.advantage is None for row in group] == [False] * 3 + [tied] * 5
    assert summary["played"] == len(agent.played)
    assert (summary["errored"], sum(row["unscored_briefings"] for row in steps("out"))) == (0, 0)
