import os
from pathlib import Path

import hypothesis
import pytest

import jitmem
from jitmem.envs.alfworld.generate import generate
from jitmem.models.providers import PROVIDERS
from tests.support import store, tiny
from tests.support.helpers import ROOT, script
from tests.support.server import Server

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # The models are tiny, and pytest's workers share the cores.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
collect_ignore = ["vllm"]  # It needs an environment of its own, and runs only when it is named.


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the developer's keys or data."""
    for provider in PROVIDERS.values():
        for name in filter(None, (provider.key_variable, provider.url_variable)):
            monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ALFWORLD_DATA", str(tmp_path / "no-games"))
    monkeypatch.setenv("WEBSHOP_DATA", str(tmp_path / "no-shop"))
    monkeypatch.setenv("BIGCODEBENCH_DATA", str(tmp_path / "no-problems"))
    monkeypatch.setenv("MIND2WEB_DATA", str(tmp_path / "no-recordings"))
    monkeypatch.setenv("JITMEM_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def games(tmp_path_factory):
    folder = tmp_path_factory.mktemp("games")
    generate(folder, train=120, valid=12)
    return folder


@pytest.fixture
def few_games(tmp_path):
    """A handful of generated games that a test may change."""
    generate(tmp_path / "few", train=6, valid=2)
    return tmp_path / "few"


@pytest.fixture(scope="session")
def official_games():
    if not os.environ.get("JITMEM_TEST_ALFWORLD"):
        pytest.skip("set JITMEM_TEST_ALFWORLD to a folder of the official games")
    return Path(os.environ["JITMEM_TEST_ALFWORLD"])


@pytest.fixture(scope="session")
def pool(games, tmp_path_factory):
    """Expert demonstrations of the generated training games."""
    out = tmp_path_factory.mktemp("pool")
    jitmem.collect(jitmem.load_config(f"env.data={games}", "executor.model=scripted:expert", f"out={out}"))
    return out / "bank.db"


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return tiny.make_model(tmp_path_factory.mktemp("tiny"), tiny.PLACES + tiny.GAME_WORDS)


@pytest.fixture(scope="session")
def gguf(tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "smol.gguf"
    script("make_gguf.py", path)
    return path


@pytest.fixture
def shop(tmp_path):
    return store.write(tmp_path / "shop")


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def settings(games, server):
    """A small streaming run against the loopback server."""
    return [
        f"env.data={games}",
        "env.max_steps=14",
        "batch_size=4",
        "seeds=[0,1]",
        *(f"{role}.model=vllm:{role}" for role in ("executor", "curator")),
        *(f"{role}.base_url={server.url}" for role in ("executor", "curator")),
    ]


@pytest.fixture(scope="session")
def curator(tmp_path_factory):
    """All that it can say is where to look."""
    return tiny.make_model(tmp_path_factory.mktemp("curator"), tiny.PLACES)


@pytest.fixture
def recipe(games, pool, curator):
    return [
        f"env.data={games}",
        "env.max_steps=12",
        "executor.model=scripted:searcher",
        f"train.bank={pool}",
        f"curator.model=hf:{curator}",
        "curator.max_tokens=3",
        "curator.device=cpu",
        f"prompts={ROOT}/jitmem/prompts/tiny",
        "train.steps=4",
        "train.tasks_per_step=4",
        "train.group_size=4",
        "train.warmup_steps=0",
        "train.learning_rate=1e-2",
        "train.validation_tasks=5",
        "train.validate_every=2",
        "train.save_every=1",
    ]


@pytest.fixture
def played(monkeypatch):
    """The samples and rollouts of each step and validation."""
    from jitmem.train import reward

    seen, play = [], reward.play

    async def recording(samples):
        rollouts = await play(samples)
        seen.append((samples, rollouts))
        return rollouts

    monkeypatch.setattr(reward, "play", recording)
    return seen
