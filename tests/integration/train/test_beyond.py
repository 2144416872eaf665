"""Each part beyond the paper is learnt where it must help, and not where it cannot."""

import json
import shutil
from itertools import count
from pathlib import Path
from statistics import fmean

import pytest
import torch
import transformers

import jitmem
from jitmem.errors import InputError
from jitmem.types import AgentResult
from tests.support import tiny
from tests.support.doors import Doors, Porter, make_curator, make_pool
from tests.support.helpers import evaluate
from tests.support.training import FORKED_FSDP, same_weights, steps, train, train_apart, weights

pytestmark = pytest.mark.slow

ABSTAIN = ["memory.abstain=true", "train.reward.payload_tokens=-0.1"]
NO_BETTER_THAN_CHANCE = 0.65


@pytest.fixture(scope="module")
def talker(tmp_path_factory):
    return make_curator(tmp_path_factory.mktemp("talker"))


@pytest.fixture
def doors(talker):
    """Trains on some doors. The test has other doors, and a bank of records that training never saw."""

    class Trial:
        def train(self, benchmark, *settings, knocks=0, decoys=None, out="out"):
            self.passed = {"benchmark": benchmark, "models": {"executor": Porter(knocks)}}
            for split in ("train", "test"):
                make_pool(f"{split}.db", split, decoys)
            recipe = [
                f"curator={{model: 'hf:{talker}', max_tokens: 4, device: cpu}}",
                "train={bank: train.db, steps: 24, tasks_per_step: 8, group_size: 4, validation_tasks: 0}",
                "train={learning_rate: 1e-3, kl: 0, warmup_steps: 0}",
            ]
            return train(*recipe, *settings, f"out={out}", **self.passed)

        def test(self, *settings, out="tested"):
            frozen = "memory={init: test.db, frozen: true}"
            curator = "curator={model: 'hf:out', temperature: 0}"
            return evaluate(curator, frozen, *settings, f"out={out}", **self.passed)

        def test_untrained(self, *settings):
            return self.test(f"curator={{model: 'hf:{talker}', temperature: 1}}", *settings, out="untrained")

    return Trial()


def test_a_curator_learns_to_abstain_on_just_the_tasks_that_its_memories_mislead(doors):
    doors.train(Doors(ajar=True), *ABSTAIN, "train={group_size: 6, steps: 36}")
    assert steps("out")[0]["replies"]["abstained"]["count"] == 0
    result = doors.test()
    silent = {kind: [] for kind in ("ajar", "locked")}
    for row in result.episodes:
        silent[row["kind"]].append(row["replies"]["briefing"] == "abstained")
    assert fmean(silent["ajar"]) > 0.9
    assert fmean(silent["locked"]) < 0.1
    assert result.success_rate > 0.9


def test_a_curator_does_not_abstain_where_every_briefing_is_needed(doors):
    doors.train(Doors(), *ABSTAIN, "train={group_size: 6, steps: 12}")
    result = doors.test()
    assert result.summary["replies"]["abstained"]["count"] == 0
    assert result.success_rate > 0.9


@pytest.mark.parametrize("truthful", [True, False])
def test_the_opening_helps_only_if_it_names_the_key(doors, truthful):
    doors.train(Doors(sign_at=0, truthful=truthful), "memory.show_opening=true")
    assert doors.test().success_rate == pytest.approx(1 if truthful else 0.5, abs=0.15)
    assert doors.test("memory.show_opening=false", out="blind").success_rate < NO_BETTER_THAN_CHANCE
    assert doors.test_untrained("memory.show_opening=true").success_rate < 0.85


@pytest.mark.parametrize("truthful", [True, False])
def test_a_later_briefing_helps_only_if_step_3_names_the_key(doors, truthful):
    doors.train(Doors(sign_at=3, truthful=truthful), "memory.rebriefs=1", knocks=4)
    assert doors.test().success_rate == pytest.approx(1 if truthful else 0.5, abs=0.15)
    assert doors.test("memory.rebriefs=0", out="once").success_rate < NO_BETTER_THAN_CHANCE
    assert doors.test_untrained("memory.rebriefs=1").success_rate < 0.85


def test_the_learned_retriever_passes_over_a_useless_closest_text_among_records_that_it_never_saw(doors):
    doors.train(Doors(), "memory.retriever=learned", "train={steps: 40, learning_rate: 1e-5}", decoys="wrong")
    assert doors.test().success_rate > 0.9
    assert doors.test("memory.retriever=bm25", out="plain").success_rate < NO_BETTER_THAN_CHANCE
    pasted = doors.test("memory={method: rag, retriever: learned, k: 1}", out="raw")
    assert pasted.success_rate > 0.9
    assert json.loads(Path("out/model/curator.json").read_text())["ranking"]


def test_the_learned_retriever_keeps_the_closest_text_where_that_is_right(doors):
    doors.train(Doors(), "memory.retriever=learned", "train.learning_rate=1e-5", decoys="right")
    rows = doors.test().episodes
    assert all(row["task_id"] in row["retrieved"][0].split() for row in rows)


def test_running_values_cannot_help_with_records_that_they_never_saw(doors):
    doors.train(Doors(), "memory.retriever=valued", "train.steps=10", decoys="wrong")
    assert len(json.loads(Path("out/model/curator.json").read_text())["ranking"]) > 50
    plain = doors.test("memory.retriever=bm25", out="plain")
    assert [row["retrieved"] for row in doors.test().episodes] == [row["retrieved"] for row in plain.episodes]


def test_the_update_weighs_the_forced_silence_by_its_probability_and_gives_it_no_kl(doors, talker, played):
    sgd = "train={steps: 2, learning_rate: 0.1, kl: 0.5, silence_floor: 0, save_every: 1}"
    doors.train(Doors(ajar=True), *ABSTAIN, sgd, "train.trl={optim: sgd, max_grad_norm: 0}")
    policy = transformers.AutoModelForCausalLM.from_pretrained("out/checkpoints/checkpoint-1")
    reference = transformers.AutoModelForCausalLM.from_pretrained(talker)

    def logprobs(model, sample):
        prompt, tokens = sample.example.prompt, sample.tokens
        logits = model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
        return logits.log_softmax(-1)[range(len(tokens)), tokens]

    (samples, rollouts), terms = played[1], []
    for row, (sample, rollout) in enumerate(zip(samples, rollouts, strict=True)):
        advantage = rollout.reward - fmean(other.reward for other in rollouts[row - row % 4 :][1:4])
        own = logprobs(policy, sample)
        if sample.is_forced:
            terms.append(-2 * own.sum().exp().detach() * advantage * own)
        else:
            gap = logprobs(reference, sample).detach() - own
            terms.append(-advantage * own * (not rollout.abstained) + 0.5 * (gap.exp() - gap - 1))
    torch.cat(terms).mean().backward()
    after = weights("out/model")
    for name, parameter in policy.named_parameters():
        torch.testing.assert_close(
            parameter.detach() - after[name], 0.1 * parameter.grad, atol=1e-6, rtol=1e-3
        )


def test_a_later_group_shares_its_start_and_pays_only_for_what_follows(doors):
    settings = ["memory={rebriefs: 2, stuck_after: 1}", "train={steps: 4, validation_tasks: 10}"]
    doors.train(Doors(sign_at=3), *settings, knocks=4)
    rollouts = list(jitmem.read_rollouts("out"))
    later = [row for row in rollouts if row.given_at]
    assert {row.given_at for row in later} == {2, 3}
    starts = {}
    for row in later:
        [episode] = row.episodes
        assert episode.usage["executor"].calls == 5 - row.given_at
        assert (episode.briefings[-1].step, episode.briefings[-1].text) == (row.given_at, row.briefing)
        start = (episode.trajectory.steps[:4], episode.briefings[:-1])
        assert starts.setdefault((row.step, row.group), start) == start

    last = steps("out")[-1]
    assert (last["scored"], last["later"]["briefings"]) == (32, 16)
    assert last["score"] == fmean(
        row.score for row in rollouts if row.step == 4 and row.phase == "step" and not row.given_at
    )
    validation = steps("out", "validation")[-1]
    assert validation["replies"]["briefed_again"]["count"] == 10
    assert [validation["usage"][role]["calls"] for role in ("executor", "curator")] == [50, 30]


def test_a_world_that_does_not_repeat_is_an_error_and_no_reward(doors):
    ticks = count()

    class Drifting(Doors):
        fingerprint = "drifting"

        def open(self, task, **_):
            return super().open(task, seed=next(ticks))

    result = doors.train(Drifting(sign_at=3), "memory.rebriefs=1", knocks=4)
    assert result.summary["stopped"] == "errors"
    assert "cannot be replayed" in result.summary["errors"][0]


@pytest.mark.parametrize("retriever", ["learned", "valued"])
def test_with_everything_on_a_resume_reaches_the_weights_and_the_reranker_of_an_unbroken_run(
    doors, retriever
):
    settings = [
        f"memory={{abstain: true, show_opening: true, rebriefs: 1, retriever: {retriever}}}",
        "train={steps: 6, lag: 1, candidates: 2, share_episodes: true, kl: 0.01, warm_start_examples: 4}",
        "train={validation_tasks: 4, validate_every: 2, save_every: 3}",
    ]
    doors.train(Doors(sign_at=3), *settings, knocks=4, decoys="wrong")
    shutil.copytree("out", "unbroken")
    for folder in ("out/model", "out/checkpoints/checkpoint-6"):
        shutil.rmtree(folder)
    doors.train(Doors(sign_at=3), *settings, knocks=4, decoys="wrong")
    assert same_weights("unbroken/model", "out/model")
    assert list(jitmem.read_rollouts("out")) == list(jitmem.read_rollouts("unbroken"))
    card = json.loads(Path("out/model/curator.json").read_text())
    assert card == json.loads(Path("unbroken/model/curator.json").read_text())
    assert card["ranking"]
    assert card["format"] == 2

    use = doors.test("memory.abstain=false").summary["curator"]
    changed = {key for key, value in use["tested_with"].items() if use["trained_with"][key] != value}
    assert changed == {"memory.abstain"}
    with jitmem.Memory("test.db", curator="hf:out") as memory:
        assert len(memory.recall("locked door test1", [("knock", "sign red")]).sources) == 1


def test_two_sharded_ranks_train_with_everything_on(recipe):
    curator = tiny.make_model("curator", [*tiny.PLACES, "No", "briefing"])
    everything = "memory={abstain: true, show_opening: true, rebriefs: 2, retriever: learned}"
    settings = [f"curator.model=hf:{curator}", everything, "train={steps: 3, trl: {fsdp: true}}", "out=out"]
    train_apart(FORKED_FSDP, *recipe, *settings)
    assert [row["errored"] for row in steps("out")] == [0, 0, 0]
    assert steps("out")[-1]["later"]["briefings"] > 0
    assert steps("out", "validation")[-1]["replies"]["briefed_again"]["count"] > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["memory.abstain=true", "train.group_size=2"], "Raise train.group_size to 3"),
        (["memory.abstain=true", "train.trl.scale_rewards=group"], "Remove train.trl.scale_rewards"),
        (["memory.abstain=true", "curator.max_tokens=2"], "Abstaining takes 3 tokens"),
        (["memory={rebriefs: 1, retriever: learned}", "train.tasks_per_step=3"], "tasks_per_step to 4"),
    ],
)
def test_settings_that_would_leave_a_part_untrained_are_refused_before_a_run_begins(doors, settings, message):
    with pytest.raises(InputError, match=message):
        doors.train(Doors(), *settings)
    assert not Path("out/manifest.json").exists()


def test_later_briefings_cannot_be_trained_with_an_own_agent(talker):
    settings = [
        f"curator.model=hf:{talker}",
        f"train.bank={make_pool('pool.db', 'train')}",
        "memory.rebriefs=1",
    ]
    with pytest.raises(InputError, match="cannot do for your agent"):
        train(*settings, benchmark=Doors(), agent=lambda task, briefing, ask_again: AgentResult([], 0))
