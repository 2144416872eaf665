"""train.lag: later steps are in play during this one, and nothing depends on timing."""

import json
import random
import threading
import time
from pathlib import Path

import pytest
import torch
import transformers

import jitmem
from jitmem.errors import InputError
from jitmem.train.sampler import sample
from jitmem.types import AgentResult, Usage
from tests.support.own_agents import sums
from tests.support.training import same_weights, steps, train, weights

pytestmark = pytest.mark.slow


class Agent:
    """It wins if the briefing names the fridge. `pause` may hold an episode up, or fail it."""

    fingerprint = "whatever its pause"

    def __init__(self, pause=lambda calls: None):
        self.pause, self.calls, self.answered = pause, [], []

    def __call__(self, task, briefing):
        self.calls.append(task.id)
        self.pause(self.calls)
        self.answered.append(task.id)
        return AgentResult([("add", "done")], "fridge" in briefing, usage=Usage(1, 10, 1))


@pytest.fixture
def lagging(curator):
    tasks = sums(64)
    jitmem.collect(jitmem.load_config(*tasks, "out=pool"), agent=lambda *_: AgentResult([("a", "b")], 1))
    return [
        *tasks,
        f"curator={{model: 'hf:{curator}', max_tokens: 6, device: cpu}}",
        "train={bank: pool, steps: 6, tasks_per_step: 2, group_size: 8, lag: 2, warmup_steps: 0}",
        "train={learning_rate: 1e-2, validation_tasks: 0}",
        "agent.concurrency=64",
    ]


def test_three_steps_play_at_once_and_their_timing_changes_nothing(lagging):
    together = threading.Barrier(3 * 16, timeout=60)

    def wait_for_three_steps(calls):
        if not together.broken and not released.is_set():
            together.wait()
            released.set()

    released = threading.Event()
    assert train(*lagging, "out=together", agent=Agent(wait_for_three_steps)).complete
    assert [row["lag"] for row in steps("together")] == [0, 1, 2, 2, 2, 2]
    assert [row["errored"] for row in steps("together")] == [0] * 6
    assert any(row["clipped"] for row in steps("together"))

    train(*lagging, "out=jittery", agent=Agent(lambda _: time.sleep(random.random() / 10)))
    assert same_weights("together/model", "jittery/model")


def test_a_resume_after_an_outage_reaches_the_weights_of_an_unbroken_run_and_counts_every_call(lagging):
    settings = [*lagging, "train.candidates=3", "train.validation_tasks=4", "train.validate_every=2"]
    train(*settings, "out=unbroken", agent=Agent())
    [fourth, *_] = [
        row.task_id for row in jitmem.read_rollouts("unbroken") if (row.phase, row.step) == ("step", 4)
    ]

    class Failing(Agent):
        def __call__(self, task, briefing):
            if self.pause is None and task.id == fourth:
                raise ConnectionError
            self.answered.append(task.id)
            return Agent()(task, briefing)

    failing, mended = Failing(None), Failing()
    stopped = train(*settings, "out=out", agent=failing)
    assert (stopped.summary["stopped"], stopped.summary["step"]) == ("errors", 3)
    done = train(*settings, "out=out", agent=mended)
    assert same_weights("unbroken/model", "out/model")
    assert list(jitmem.read_rollouts("out")) == list(jitmem.read_rollouts("unbroken"))
    overhead = json.loads(Path("out/overhead.json").read_text())["executor"]["calls"]
    assert overhead + done.summary["usage"]["executor"]["calls"] == len(failing.answered + mended.answered)


def logprobs(model, prompt, tokens):
    logits = model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(-1)[range(len(tokens)), tokens]


def test_the_update_is_that_of_the_clipped_ratio_to_the_curator_that_wrote_the_briefings(lagging, curator):
    rate, sgd = 0.5, "train.trl={optim: sgd, max_grad_norm: 0, save_total_limit: 0}"
    settings = ["train={steps: 2, lag: 1, kl: 0, save_every: 1}", f"train.learning_rate={rate}", sgd]
    train(*lagging, *settings, "train.clip=0.1", "out=out", agent=Agent())

    first = transformers.AutoModelForCausalLM.from_pretrained(curator)
    second = transformers.AutoModelForCausalLM.from_pretrained("out/checkpoints/checkpoint-1")
    groups = json.loads(Path("out/checkpoints/checkpoint-1/ahead.json").read_text())["groups"]
    briefings = [(group["prompt"], tokens) for group in groups for tokens in group["tokens"]]
    advantages = [row.advantage for row in jitmem.read_rollouts("out") if row.step == 2]
    gains, clipped = [], []
    for briefing, advantage in zip(briefings, advantages, strict=True):
        ratio = (logprobs(second, *briefing) - logprobs(first, *briefing).detach()).exp()
        gains.append(torch.min(ratio * advantage, ratio.clamp(0.9, 1.1) * advantage))
        clipped.append(gains[-1] != ratio * advantage)
    torch.cat(gains).mean().backward()

    share = torch.cat(clipped).float().mean().item()
    assert 0 < share < 1
    assert steps("out")[1]["clipped"] == pytest.approx(share)
    trained = weights("out/model")
    for name, weight in second.named_parameters():
        torch.testing.assert_close(trained[name] - weight, rate * weight.grad, atol=1e-6, rtol=1e-3)


def test_a_token_that_the_sampler_could_not_score_is_trained_on_saved_and_resumed(lagging, monkeypatch):
    """TRL passes on vLLM's NaN as None."""

    def with_gaps(*arguments):
        replies, reported = sample(*arguments)
        return replies, [[None, *of_reply[1:]] for of_reply in reported]

    monkeypatch.setattr("jitmem.train.sampler.sample", with_gaps)
    settings = [*lagging, "train.steps=2", "out=out"]
    assert not train(*settings, "train.max_hours=1e-9", agent=Agent()).complete
    assert train(*settings, agent=Agent()).complete
    assert [row["grad_norm"] > 0 for row in steps("out")] == [True, True]


def test_a_checkpoint_that_lost_its_briefings_is_refused(lagging):
    train(*lagging, "train.steps=2", "out=out", agent=Agent())
    Path("out/checkpoints/checkpoint-2/ahead.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="Upgrade jitmem"):
        train(*lagging, "train.steps=3", "out=out", agent=Agent())
