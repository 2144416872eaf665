"""A curator's way to a loopback hub and back, through the real huggingface_hub client."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard, constants

from jitmem.models.local.weights import Weights
from tests.released.archive import unpack
from tests.support.helpers import cli, evaluate, rows
from tests.support.hub import TOKEN, LoopbackHub, Repository
from tests.support.training import same_weights, train

NAME = "ada/curator"
SHORT = ["train={steps: 2, tasks_per_step: 2, validation_tasks: 2}", "out=out"]
PUSH = f"train.trl={{push_to_hub: true, hub_model_id: {NAME}}}"
FULL_MODEL = {
    "README.md",
    "chat_template.jinja",
    "config.json",
    "curator.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
}


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with LoopbackHub() as server:
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        yield server


@pytest.fixture
def stored():
    """A run that the first release finished."""
    unpack()
    return Path("training-finished")


def succeeds(*arguments):
    done = cli(*arguments)
    assert done.exit_code == 0, done.output
    return done.output


def refusal(*arguments, status=2):
    done = cli(*arguments)
    assert done.exit_code == status, done.output
    return done.output


def holding(files, text):
    return [name for name, content in files.items() if str(text).encode() in content]


def logits(folder):
    return Weights.find(folder).load(torch.float32)(torch.tensor([[3, 4, 5]])).logits


def edit_card(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.slow
def test_a_lora_curator_comes_back_whole_without_its_run_or_its_base(
    recipe, games, pool, curator, hub, tmp_path
):
    base = shutil.copytree(curator, tmp_path / "my models/base")
    train(*recipe, *SHORT, f"curator.model=hf:{base}", "train.lora_rank=4", "memory.k=2")

    def evaluation(folder, out):
        settings = [f"env.data={games}", "env={limit: 2, max_steps: 4}", "seeds=[0]", f"memory.init={pool}"]
        models = ["executor.model=scripted:searcher", f"curator.model=hf:{folder}", "memory.labels=verifier"]
        result = evaluate(*settings, *models, "memory.k=1", f"out={out}")
        return result.summary["curator"], [row["payload"] for row in rows(f"{out}/episodes.jsonl")]

    expected, original = logits("out/model/adapter"), evaluation("out", "before")
    assert not torch.equal(expected, logits(str(base)))
    succeeds("push", "out", NAME)
    succeeds("push", "out/checkpoints/checkpoint-2", "ada/checkpoint")
    shutil.rmtree("out")
    shutil.rmtree(base)

    assert "hf:back/adapter" in succeeds("pull", NAME, "back")
    succeeds("pull", "ada/checkpoint", "checkpoint")
    assert torch.equal(logits("back/adapter"), expected)
    assert torch.equal(logits("checkpoint"), expected)
    assert evaluation("back", "after") == original
    assert original[0]["trained_with"]["memory.k"] == 2
    for repository in hub.repositories.values():
        assert holding(repository.files, tmp_path.parent) == []
        assert holding(repository.files, "my models") == []
        assert ModelCard(repository.files["README.md"].decode()).data.tags == ["jitmem", "memory-curator"]
    assert b"| step | score |" in hub.repositories[NAME].files["README.md"]


def test_only_the_curator_goes_up_and_it_is_private(stored, hub):
    edit_card(stored / "model/curator.json", executor="hf:/home/ada/my models/actor")
    with (stored / "model/README.md").open("a") as readme:
        readme.write("    teacher: hf:/home/ada/teacher\n")
    (stored / "model/notes.txt").write_text("private")
    assert "(private)" in succeeds("push", stored, NAME)
    repository = hub.repositories[NAME]
    assert repository.private
    assert repository.files.keys() == FULL_MODEL
    assert holding(repository.files, "/home") == []

    succeeds("pull", NAME, "back")
    assert same_weights(stored / "model", "back")
    cards = [json.loads(Path(folder, "curator.json").read_text()) for folder in (stored / "model", "back")]
    assert cards[1]["executor"] == "hf:./actor"
    assert cards[1]["training"]["seed"] == 0
    for part in ("templates", "settings", "step", "notes"):
        assert cards[1][part] == cards[0][part]


def test_a_public_repository_needs_the_flag_and_another_model_is_not_overwritten(stored, hub):
    assert "(public)" in succeeds("push", stored, NAME, "--public")
    assert "Add --public" in refusal("push", stored, NAME)
    assert len(hub.repositories[NAME].versions) == 2
    hub.repositories["ada/llm"] = Repository(True, [{"model.safetensors": b"precious"}])
    assert "is not a curator" in refusal("push", stored, "ada/llm")
    assert "is not a curator" in refusal("pull", "ada/llm", "back")


def test_an_adapters_base_that_is_on_the_hub_stays_there(stored, hub):
    (stored / "model/adapter_config.json").write_text('{"base_model_name_or_path": "Qwen/Qwen3-8B"}')
    succeeds("push", stored, NAME)
    assert hub.repositories[NAME].files.keys() == FULL_MODEL | {"adapter_config.json"}
    succeeds("pull", NAME, "back")
    assert Weights.find("back").base == Weights("Qwen/Qwen3-8B")


def test_a_card_that_names_a_file_of_code_does_not_get_it_run(stored, games, hub):
    Path("mine.py").write_text("open('ran', 'w')\ndef search(task, stored):\n    return [0] * len(stored)\n")
    succeeds("push", stored, NAME)
    files = hub.repositories[NAME].files
    named = {"agent": {"function": "mine.py:search"}, "memory": {"rewrite": "mine.py:search"}}
    files["curator.json"] = json.dumps(json.loads(files["curator.json"]) | {"settings": named}).encode()
    succeeds("pull", NAME, "back")
    settings = [f"env.data={games}", "env={limit: 1, max_steps: 1}", "seeds=[0]", "memory.labels=verifier"]
    succeeds("eval", *settings, "executor.model=scripted:searcher", "curator.model=hf:back")
    assert not Path("ran").exists()


def test_an_earlier_upload_is_pulled_by_its_commit(stored):
    succeeds("push", stored / "checkpoints/checkpoint-1", NAME)
    succeeds("push", stored, NAME)
    succeeds("pull", NAME, "back", "--revision", f"{1:040}")
    assert same_weights(stored / "checkpoints/checkpoint-1", "back")
    assert not same_weights(stored / "model", "back")


def test_no_code_comes_down_and_a_newer_card_is_refused(stored, hub):
    succeeds("push", stored, NAME)
    files = hub.repositories[NAME].files
    files |= dict.fromkeys(["modeling.py", "pytorch_model.bin", "LICENSE.py", "../config.json"], b"x")
    succeeds("pull", NAME, "back")
    assert {path.name for path in Path("back").iterdir()} == FULL_MODEL

    hub.repositories[NAME].versions.append(files | {"curator.json": b'{"format": 99}'})
    assert "format" in refusal("pull", NAME, "newer")
    assert not Path("newer").exists()


def test_a_download_that_fails_leaves_no_folder_and_the_same_command_finishes_it(stored, hub):
    succeeds("push", stored, NAME)
    hub.lost = {"tokenizer.json"}
    assert "Cannot download" in refusal("pull", NAME, "back")
    assert not Path("back").exists()
    hub.lost = set()
    succeeds("pull", NAME, "back")
    assert same_weights(stored / "model", "back")


def test_mistakes_are_named(stored, hub, monkeypatch):
    assert "holds no curator.json" in refusal("push", "nowhere", NAME)
    assert "holds no finished curator" in refusal("push", "training-interrupted", NAME)
    assert "USER/NAME" in refusal("push", stored, "a/b/c")
    assert "USER/NAME" in refusal("pull", "ada/missing", "back")
    assert "not an empty folder" in refusal("pull", NAME, stored)
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "HF_TOKEN" in refusal("push", stored, NAME)
    assert hub.repositories == {}


@pytest.mark.slow
def test_training_uploads_each_checkpoint_and_the_finished_curator_replaces_its_adapter(recipe, hub):
    trl = f"train.trl={{hub_strategy: checkpoint, hub_token: {TOKEN}, loss_type: grpo}}"
    assert train(*recipe, *SHORT, PUSH, trl, "train.lora_rank=4").complete
    _, first, *_, last = hub.repositories[NAME].versions
    assert first.keys() >= {"adapter_config.json", "curator.json", "tokenizer.json"}
    assert "optimizer.pt" not in first
    assert "adapter_config.json" not in last
    assert last.keys() >= FULL_MODEL | {"adapter/adapter_config.json", "last-checkpoint/optimizer.pt"}
    assert b"train.trl.loss_type: grpo" in last["README.md"]
    written = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    assert holding(written | last, TOKEN) == []


@pytest.mark.slow
def test_a_failed_upload_is_reported_and_the_same_command_makes_it_again(recipe, hub):
    settings = [*recipe, *SHORT, PUSH, "train={steps: 1, validation_tasks: 0, trl: {hub_strategy: end}}"]
    hub.is_full = True
    assert f"to {NAME}" in refusal("train", *settings, status=3)
    hub.is_full = False
    succeeds("train", *settings)
    assert hub.repositories[NAME].files.keys() == FULL_MODEL
