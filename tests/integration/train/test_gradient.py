"""The gradient, against the paper's formula, TRL's other loss types, and stock GRPOTrainer."""

import json
import subprocess
import sys
from statistics import fmean

import pytest
import torch
import transformers

from jitmem.envs.alfworld.searcher import Searcher
from jitmem.errors import Outage
from tests.support.helpers import ROOT, rows
from tests.support.training import (
    FORKED_FSDP,
    TWO_RANKS,
    FoundOnTheCounter,
    steps,
    train,
    train_apart,
    weights,
)

pytestmark = pytest.mark.slow

GROUP, LONGEST = 4, 3
ONE_STEP = ["train={steps: 1, validation_tasks: 0}", "out=out"]


class DownForToasters(Searcher):
    async def complete(self, request):
        if "toaster" in request.messages[-1].content.partition("Task:")[0]:
            raise Outage("down")
        return await super().complete(request)


def over_tokens(terms):
    return torch.cat(terms).mean()


def over_rows(terms):
    return torch.stack([row.mean() for row in terms]).mean()


def over_rows_unscaled(terms):
    return torch.stack([row.sum() for row in terms]).mean()


def over_longest_rows(terms):
    return over_rows_unscaled(terms) / LONGEST


@pytest.mark.parametrize(
    ("loss_type", "mean"),
    [
        ("cispo", over_tokens),
        ("vespo", over_tokens),
        ("grpo", over_rows),
        ("sapo", over_rows),
        ("dr_grpo", over_longest_rows),
        ("luspo", over_rows_unscaled),
    ],
)
def test_each_loss_type_gives_the_policy_gradient_of_the_scored_briefings(
    recipe, games, curator, played, loss_type, mean
):
    """With one update for each batch the ratio is 1, so they differ only in how they take the mean."""
    plain = f"train.trl={{optim: sgd, max_grad_norm: 0, loss_type: {loss_type}}}"
    changes = "train={learning_rate: 1, kl: 0, max_errors: 0.9, tasks_per_step: 6}"
    models = {"executor": DownForToasters()}
    train(*recipe, *ONE_STEP, plain, changes, benchmark=FoundOnTheCounter(games), models=models)

    policy = transformers.AutoModelForCausalLM.from_pretrained(curator)
    [(samples, rollouts)] = played
    terms = []
    for row, (sample, rollout) in enumerate(zip(samples, rollouts, strict=True)):
        if rollout.score is not None:
            group = [other.score for other in rollouts[row - row % GROUP :][:GROUP]]
            advantage = rollout.score - fmean(score for score in group if score is not None)
            prompt, briefing = sample.example.prompt, sample.tokens
            logits = policy(torch.tensor([prompt + briefing])).logits[0, len(prompt) - 1 : -1]
            terms.append(-advantage * logits.log_softmax(-1)[range(len(briefing)), briefing])
    mean(terms).backward()

    assert len(terms) < len(samples)
    assert policy.lm_head.weight.grad.norm() > 1e-2
    after = weights("out/model")
    for name, parameter in policy.named_parameters():
        torch.testing.assert_close(parameter.detach() - after[name], parameter.grad, atol=1e-5, rtol=1e-4)


def test_a_sharded_reference_is_bfloat16_and_gathers_one_layer_at_a_time(recipe):
    train_apart(FORKED_FSDP, *recipe, *ONE_STEP, "train.trl.fsdp=true", probes=["reference"])
    seen = rows("probe.jsonl")
    assert {row["gathered"] for row in seen} == {1}
    assert seen[0]["stored"] == ["torch.bfloat16"]
    assert steps("out")[0]["kl"] == 0


@pytest.mark.parametrize(
    ("errors", "micro_batch", "recompute"),
    [(False, 1, False), (True, 3, False), (False, 4, True), (True, 4, False)],
)
def test_loss_and_gradient_are_the_papers_and_errored_episodes_are_left_out(
    recipe, games, curator, played, errors, micro_batch, recompute
):
    """With plain SGD, the second step's change in the weights is its gradient. By then the KL is not zero."""
    rate, beta, size = 0.5, 0.3, 4
    plain = [
        "train.steps=2",
        "train.validation_tasks=0",
        f"train.trl={{optim: sgd, max_grad_norm: 0, activation_checkpointing: {recompute}}}",
        f"train.micro_batch={micro_batch}",
    ]
    models = {"executor": DownForToasters() if errors else Searcher()}
    changes = [
        f"train.learning_rate={rate}",
        f"train.kl={beta}",
        "train.max_errors=0.9",
        "train.tasks_per_step=6",
    ]
    train(*recipe, *plain, *changes, "out=out", benchmark=FoundOnTheCounter(games), models=models)

    policy, reference = map(
        transformers.AutoModelForCausalLM.from_pretrained, ("out/checkpoints/checkpoint-1", curator)
    )
    samples, rollouts = played[1]
    terms, advantages, kls = [], [], []
    for row, (sample, rollout) in enumerate(zip(samples, rollouts, strict=True)):
        if rollout.score is None:
            continue
        group = rollouts[row - row % size :][:size]
        advantage = rollout.score - fmean(rival.score for rival in group if rival.score is not None)
        prompt = sample.example.prompt
        ids = torch.tensor([prompt + sample.tokens])
        logp, logq = (
            model(ids)
            .logits[0, len(prompt) - 1 : -1]
            .log_softmax(-1)[range(len(sample.tokens)), sample.tokens]
            for model in (policy, reference)
        )
        ratio, gap = (logp - logp.detach()).exp(), logq.detach() - logp
        kls.append(gap.exp() - gap - 1)
        terms.append(-torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage) + beta * kls[-1])
        advantages.append((advantage, any(rival.score is None for rival in group)))
    loss = torch.cat(terms).mean()
    loss.backward()

    assert any(advantage and beside_an_error == errors for advantage, beside_an_error in advantages)
    assert torch.cat(kls).mean() > 0.0001
    assert len({len(term) for term in terms}) > 1
    assert steps("out")[1]["loss"] == pytest.approx(loss.item(), abs=1e-5)
    assert steps("out")[1]["errored"] == len(samples) - len(terms)
    after = weights("out/model")
    for name, parameter in policy.named_parameters():
        torch.testing.assert_close(
            (parameter.detach() - after[name]) / rate, parameter.grad, atol=2e-6, rtol=1e-4
        )


@pytest.mark.parametrize(
    ("ranks", "launcher", "ours"),
    [
        (1, [sys.executable], []),
        (2, TWO_RANKS, []),
        (2, FORKED_FSDP, ["--ours=train.trl.fsdp=true"]),
    ],
    ids=["one rank", "two ranks", "sharded"],
)
def test_log_probabilities_and_gradients_match_stock_grpo(ranks, launcher, ours):
    done = subprocess.run([*launcher, ROOT / "scripts/check_grpo.py", *ours], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    cases = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    assert len(cases) == 5 * ranks
    assert {case["architecture"] for case in cases} >= {"Qwen3", "Llama"}
    for case in cases:
        assert 0 < case["gradient_error"] < 1e-5
        assert case["logprob_error"] < 1e-5
