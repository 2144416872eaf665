"""Extending a finished run, and stopping and resuming one that makes several updates in a step."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

from jitmem.errors import InputError
from jitmem.support.terminal import log
from jitmem.train.run import Training
from jitmem.train.stopping import Stop
from jitmem.train.trl.repeating import RepeatingTrainer
from tests.released import commands
from tests.released.archive import unpack
from tests.support.helpers import cli
from tests.support.training import same_weights, steps, summary, train

pytestmark = pytest.mark.slow

SMALL = ["train={tasks_per_step: 2, validation_tasks: 2, save_every: null}", "env.max_steps=6"]
TWICE = "train.trl.num_iterations=2"


def figures(out):
    return [(row["step"], row["score"], row["loss"], row["usage"].keys()) for row in steps(out)]


def origins(out):
    """`compare` pools the curators of several seeds only if their cards name one recipe."""
    cards = Path(out).glob("best/**/curator.json")
    return {card.relative_to(out): json.loads(card.read_text())["training"] for card in cards}


@pytest.mark.parametrize("kind", [[TWICE], ["train={lora_rank: 4, warmup_steps: 3}"]], ids=str)
def test_an_extended_run_ends_as_an_unbroken_one(recipe, kind):
    settings = [*recipe, *SMALL, *kind]
    train(*settings, "out=unbroken")
    train(*settings, "train.steps=2", "out=out")
    earlier = Path("out/metrics.jsonl").read_text()
    assert not same_weights("unbroken/model", "out/model")

    assert train(*settings, "out=out").complete
    assert same_weights("unbroken/model", "out/model")
    assert same_weights("unbroken/best", "out/best")
    assert origins("out") == origins("unbroken")
    assert Path("out/metrics.jsonl").read_text().startswith(earlier)
    assert figures("out") == figures("unbroken")
    for name in ("step", "steps", "planned", "scored", "validations", "best"):
        assert summary("out")[name] == summary("unbroken")[name]


def test_a_stop_between_two_updates_waits_for_the_step_and_no_episode_is_played_twice(
    recipe, played, monkeypatch
):
    settings = [*recipe, *SMALL, TWICE, "train={steps: 2, validation_tasks: 0}", "env.max_steps=12"]
    train(*settings, "out=unbroken")
    assert [len(samples) for samples, _ in played] == [8, 8]
    assert max(row["sampler_gap"] for row in steps("unbroken")) < 1e-4

    stop, apply_gradient = Stop(None), RepeatingTrainer._apply_gradient

    def apply_and_stop(trainer, model):
        apply_gradient(trainer, model)
        stop.request()

    with monkeypatch.context() as patches:
        patches.setattr("jitmem.train.api.Stop", lambda _: stop)
        patches.setattr(RepeatingTrainer, "_apply_gradient", apply_and_stop)
        assert not train(*settings, "out=out").complete
    assert [path.name for path in Path("out/checkpoints").glob("checkpoint-*")] == ["checkpoint-1"]
    train(*settings, "out=out")
    shutil.rmtree("out/model")  # As if it was killed between its last checkpoint and the export.
    train(*settings, "out=out")
    assert len(played) == 4
    assert same_weights("unbroken/model", "out/model")


def test_a_decayed_rate_joins_the_longer_schedule_and_an_extension_can_be_shortened(recipe, monkeypatch):
    settings = [*recipe, *SMALL, "train.validation_tasks=0", "train.trl.lr_scheduler_type=linear", "out=out"]
    warn = Mock()
    monkeypatch.setattr(log, "warning", warn)
    train(*settings, "train.steps=1")
    shutil.copytree("out/model", "first")
    assert not train(*settings, "train.steps=4", "train.max_hours=1e-9").complete
    assert [row["learning_rate"] for row in steps("out")] == pytest.approx([0.01, 0.0075])
    assert ("linear", 4, 1) in [call.args[1:] for call in warn.call_args_list]
    assert same_weights("first", "out/model")

    assert train(*settings, "train.steps=2").complete
    assert same_weights("out/checkpoints/checkpoint-2", "out/model")
    assert summary("out")["step"] == 2


def test_a_warm_start_alone_can_go_on_to_grpo(recipe, monkeypatch):
    settings = [*recipe, *SMALL, "train={warm_start_examples: 4, validation_tasks: 0}", "out=out"]
    train(*settings, "train.steps=0")
    monkeypatch.delattr(Training, "_warm_start")
    assert train(*settings, "train.steps=1").complete
    assert same_weights("out/checkpoints/checkpoint-1", "out/model")


def test_a_run_that_the_first_release_finished_can_be_extended_but_not_shortened():
    unpack()
    settings = [*commands.TRAINING, "out=training-finished"]
    manifest = Path("training-finished/manifest.json").read_text()
    refused = cli("train", *settings, "train.steps=1")
    assert refused.exit_code == 2
    assert "has already trained for 2 steps" in refused.output

    Path("training-finished/checkpoints/checkpoint-2").rename("away")
    with pytest.raises(InputError, match=r"checkpoint-2.* is missing.*curator.model=hf:training-finished"):
        train(*settings, "train.steps=3")
    assert Path("training-finished/manifest.json").read_text() == manifest

    Path("away").rename("training-finished/checkpoints/checkpoint-2")
    assert train(*settings, "train.steps=3").complete
    assert [row["step"] for row in steps("training-finished")] == [1, 2, 3]
    assert same_weights("training-finished/checkpoints/checkpoint-3", "training-finished/model")


def test_launch_refuses_fewer_steps_before_it_starts_a_server():
    unpack()
    refused = cli("launch", *commands.TRAINING, "out=training-finished", "train.steps=1")
    assert "has already trained for 2 steps" in refused.output
    assert not Path("training-finished/logs").exists()


def test_a_run_with_an_option_that_is_now_refused_resumes_without_it():
    unpack()
    path, settings = Path("training-finished/manifest.json"), [*commands.TRAINING, "out=training-finished"]
    manifest = json.loads(path.read_text())
    manifest["settings"] |= {"train.trl.eval_steps": 5, "train.trl.weight_decay": 0.1}
    path.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="eval_steps cannot be set"):
        train(*settings, "train.trl={eval_steps: 5, weight_decay: 0.1}")
    with pytest.raises(InputError, match=r"weight_decay: 0\.1 then"):
        train(*settings)
    assert train(*settings, "train.trl.weight_decay=0.1").complete
