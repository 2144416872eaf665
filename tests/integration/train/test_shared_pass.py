"""When training computes a group's prompt only once."""

import pytest
import torch

from jitmem.train import shared_prompt
from tests.support import tiny
from tests.support.helpers import cli
from tests.support.training import FoundOnTheCounter, steps, train, weights

pytestmark = pytest.mark.slow


@pytest.fixture
def widths(monkeypatch):
    """The tokens in a row, for each shared pass."""
    seen, score = [], shared_prompt.score

    def watched(model, ids, *rest):
        seen.append(ids.shape[1])
        return score(model, ids, *rest)

    monkeypatch.setattr(shared_prompt, "score", watched)
    return seen


@pytest.mark.parametrize(
    ("architecture", "changes", "reason"),
    [
        ("Qwen3", {}, None),
        ("Qwen3Moe", {"num_experts": 4, "num_experts_per_tok": 2}, None),
        ("Gemma2", {}, "this is gemma2"),
        (
            "Qwen3",
            {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1},
            "sliding-window",
        ),
    ],
)
def test_sharing_is_the_default_and_other_models_fall_back_and_say_so(
    recipe, tmp_path, widths, architecture, changes, reason
):
    model = tiny.make_model(tmp_path / "model", tiny.PLACES, architecture, **changes)
    done = cli("train", *recipe, f"curator.model=hf:{model}", "train.steps=1", "train.validation_tasks=0")
    assert done.exit_code == 0
    assert steps("runs/train")[0]["sampler_gap"] < 1e-05
    if reason:
        assert reason in done.output
        assert not widths
    else:
        assert "anew" not in done.output
        assert widths


def test_with_no_kl_tied_groups_cost_next_to_nothing_and_change_nothing(recipe, games, widths):
    plain = ["train.steps=3", "train.trl.optim=sgd", "train.learning_rate=0.5", "train.validation_tasks=0"]
    for name, weight in (("tiny", 1e-30), ("none", 0)):
        widths.clear()
        train(*recipe, *plain, f"train.kl={weight}", f"out={name}", benchmark=FoundOnTheCounter(games))
    tied = sum(4 * row["tied_groups"] for row in steps("none"))
    assert 0 < tied < 12
    assert sum(width > 3 for width in widths) == 12 - tied
    assert widths.count(3) <= 3  # Only a step's first pass runs when its group is tied.
    torch.testing.assert_close(weights("none/model"), weights("tiny/model"), atol=1e-6, rtol=1e-5)


def test_cudnn_attention_is_off_for_as_long_as_training_lasts(recipe, monkeypatch):
    enabled, score = set(), shared_prompt.score

    def watched(*arguments):
        enabled.add(torch.backends.cuda.cudnn_sdp_enabled())
        return score(*arguments)

    monkeypatch.setattr(shared_prompt, "score", watched)
    train(*recipe, "train={steps: 1, validation_tasks: 0}")
    assert enabled == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()
