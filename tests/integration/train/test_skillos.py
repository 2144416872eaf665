"""Training SkillOS's curator."""

import json
import subprocess
from statistics import fmean

import pytest
import torch
import transformers

import jitmem
from jitmem.envs.alfworld.searcher import Searcher
from jitmem.errors import InputError, Outage
from jitmem.train.skillos import training as skills
from jitmem.train.validation import VALIDATION_EPISODE
from jitmem.types import Reply
from tests.support import tiny
from tests.support.helpers import evaluate
from tests.support.training import (
    TWO_RANKS,
    assert_advantages_are_centred_rewards,
    steps,
    summary,
    train,
    weights,
)


def insert(place):
    return json.dumps(
        {"calls": [{"tool": "insert", "name": place, "description": "d", "body": f"Try the {place}."}]}
    )


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    """Each of its words is a whole reply."""
    words = [*map(insert, tiny.PLACES[:3]), json.dumps({"calls": [{"tool": "delete", "name": "fridge"}]})]
    return tiny.make_model(tmp_path_factory.mktemp("editor"), words)


@pytest.fixture
def skillos(games, editor):
    return [
        *(f"env.data={games}", "env.max_steps=8", "executor.model=scripted:searcher", "curator.device=cpu"),
        *(
            f"curator.model=hf:{editor}",
            "curator.max_tokens=2",
            "memory={method: skillos, options: {chain: 3}}",
        ),
        "train={steps: 2, tasks_per_step: 2, group_size: 4, warmup_steps: 0, validation_tasks: 3}",
        "out=out",
    ]


class Assessor:
    async def complete(self, request):
        return Reply(json.dumps({"valid": "Try the fridge" in request.messages[-1].content}))


class Flaky(Searcher):
    async def complete(self, request):
        if "name: cabinet" in request.messages[-1].content and "name: fridge" in request.messages[-1].content:
            raise Outage("down")
        return await super().complete(request)


@pytest.mark.slow
def test_all_edits_of_a_chain_share_one_centred_advantage_and_the_result_is_a_writer(
    skillos, editor, games, monkeypatch
):
    """With plain SGD, the change in the weights is the gradient."""
    chains, make_chain = [], skills.Chain.__init__

    def recording(chain, *arguments):
        make_chain(chain, *arguments)
        if chain.number != VALIDATION_EPISODE:
            chains.append(chain)

    monkeypatch.setattr(skills.Chain, "__init__", recording)
    plain = [
        "train={steps: 1, tasks_per_step: 4, learning_rate: 0.5, max_errors: 0.9}",
        "train.trl={optim: sgd, max_grad_norm: 0}",
    ]
    assert train(*skillos, *plain, models={"executor": Flaky(), "teacher": Assessor()}).complete
    policy, losses = transformers.AutoModelForCausalLM.from_pretrained(editor), []
    rewards = [chain.rollout().reward for chain in chains]
    assert None in rewards
    assert len(set(rewards)) > 4
    for row, chain in enumerate(chains):
        assert len({task.kind for task in chain.tasks}) == 1
        assert chain.tasks == chains[row - row % 4].tasks
        assert chain.episodes[0].payload.text == ""
        if rewards[row] is None:
            continue
        group = rewards[row - row % 4 :][:4]
        advantage = rewards[row] - fmean(reward for reward in group if reward is not None)
        assert len(chain.replies) == 3
        for prompt, reply, _ in chain.replies:
            logits = policy(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1]
            losses.append(-advantage * logits.log_softmax(-1)[range(len(reply)), reply])
    torch.cat(losses).mean().backward()
    after = weights("out/model")
    for name, parameter in policy.named_parameters():
        torch.testing.assert_close(
            (parameter.detach() - after[name]) / 0.5, parameter.grad, atol=2e-6, rtol=1e-4
        )
    terms = steps("out")[0]["terms"]
    assert terms["reward"] == pytest.approx(fmean(reward for reward in rewards if reward is not None))
    assert 0 < terms["content"] < terms["calls"] < 1
    assert any(episode.payload.text for chain in chains for episode in chain.episodes)
    kept = [row for row in jitmem.read_rollouts("out") if row.phase == "step"]
    assert [row.reward for row in kept] == rewards
    assert [[episode.briefing for episode in row.episodes] for row in kept] == [
        [episode.payload.text for episode in chain.episodes] for chain in chains
    ]
    assert_advantages_are_centred_rewards("out")
    assert summary("out")["best"].keys() == {"step", "score"}

    used = evaluate(
        f"env.data={games}",
        "executor.model=scripted:searcher",
        "curator.model=hf:out",
        "env.limit=3",
        "seeds=0",
    )
    assert used.summary["usage"]["writer"]["calls"] == 3
    assert used.summary["curator"]["trained_with"]["memory.method"] == "skillos"


@pytest.mark.slow
def test_skillos_trains_on_two_ranks(skillos):
    done = subprocess.run([*TWO_RANKS, "-m", "jitmem", "train", *skillos], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert summary("out")["scored"] == summary("out")["planned"] == 2 * 2 * 4 * 3
    assert [row["scored"] for row in steps("out", "validation")] == [3, 3]
    assert_advantages_are_centred_rewards("out")


def test_settings_that_skillos_would_ignore_are_refused(skillos, pool):
    with pytest.raises(InputError, match=r"Remove train\.bank"):
        train(*skillos, f"train.bank={pool}")
    with pytest.raises(InputError, match=r"terms of its own.*Remove train\.reward"):
        train(*skillos, "train.reward.steps=-0.1")
    with pytest.raises(InputError, match="Remove reward="):
        train(*skillos, reward=lambda briefing, episodes: 0)
