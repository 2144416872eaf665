"""A rival's files hold exactly the batches that it finished, whenever it is stopped."""

import asyncio
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from jitmem.errors import InputError, Outage
from tests.support.scripted_rivals import RIVALS, worker

SETTINGS = {
    "gmemory": ["memory.options={merge_every: 8, insight_rounds: 1, link_similarity: 0.3}"],
    "ace": ["memory.budget=1500", "memory.options={dedup: true, dedup_similarity: 0.4}"],
    "altk": ["memory.options={consolidate_every: 6, cluster_similarity: 0.4}"],
}


def build(name="reasoningbank", folder="state"):
    return worker.build(name, Path(folder), worker.ScriptedWriter(), SETTINGS.get(name, []))


def learn(method, *batches):
    for batch in batches:
        episodes = [worker.episode(2 * batch), worker.episode(2 * batch + 1)]
        asyncio.run(worker.brief_and_learn(method, str(batch), episodes))


def files(folder):
    paths = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != "bank.db"]
    return {path.relative_to(folder): path.read_text() for path in paths}


@pytest.fixture
def changes():
    """The patches of a method that was stopped with several of them unfolded."""
    method = build()
    for batch in range(30):
        learn(method, batch)
        if len(paths := sorted(Path("state/changes").glob("*"))) == 3:
            return paths
    pytest.fail("It keeps no patches.")


@pytest.mark.parametrize("name", RIVALS)
def test_the_files_hold_the_state_after_every_batch(name):
    method, reader, patched = build(name), build(name), 0
    for batch in range(16):
        learn(method, batch)
        assert repr(reader.state) == repr(method.state)
        reader.close()
        patched += Path("state/changes").exists()
    assert patched > 5


@pytest.mark.parametrize("name", RIVALS)
def test_a_batch_that_fails_at_its_end_leaves_no_trace_in_the_method(name, monkeypatch):
    async def update_and_fail(*arguments, **named):
        await update(*arguments, **named)
        raise Outage("down")

    method, unbroken = build(name), build(name, "unbroken")
    update = method.update
    for batch in range(8):
        before = repr(method.state)
        with monkeypatch.context() as patch, pytest.raises(Outage):
            patch.setattr(method, "update", update_and_fail)
            learn(method, batch)
        assert repr(method.state) == before
        learn(method, batch), learn(unbroken, batch)
    assert repr(method.state) == repr(unbroken.state)


def learn_all(folder):
    method = build("skillos", folder)
    learn(method, *range(5))
    asyncio.run(method.finish_stream())
    method.close()


def killed_before(step, folder):
    """Whether a process that learns was killed with SIGKILL, just before so many changes to its files."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    steps = iter(range(1000))

    def deadly(function):
        def call(*arguments, **named):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **named)

        return call

    try:
        os.replace, os.unlink, os.rmdir = map(deadly, (os.replace, os.unlink, os.rmdir))
        learn_all(folder)
    finally:
        os._exit(0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_kill_9_at_any_change_to_its_files_it_ends_as_an_unbroken_run_does():
    learn_all("unbroken")
    step = 0
    while killed_before(step, f"killed-{step}"):
        learn_all(f"killed-{step}")
        assert files(f"killed-{step}") == files("unbroken")
        step += 1
    assert step > 12


def test_closing_brings_the_page_up_to_date():
    method = build()
    learn(method, *range(7))
    last = method.state.entries[-1].items[0].content
    assert last not in Path("state/memory.md").read_text()
    method.close()
    assert last in Path("state/memory.md").read_text()


def test_no_patch_is_put_beside_a_state_that_an_earlier_jitmem_would_open(changes):
    asyncio.run(build().finish_stream())
    path = Path("state/state.json")
    old = json.loads(path.read_text()) | {"format": 1}
    path.write_text(json.dumps(old))
    learn(build(), 99)
    new = json.loads(path.read_text())
    assert new["format"] == 2
    assert new["state"]["entries"][:-2] == old["state"]["entries"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 3}', "Upgrade jitmem"),
        ('{"format": 2, "patch": {"fields": {"state": {"it', "is damaged"),
        ('{"format": 2, "patch": {"items": 7}}', "is damaged"),
        (None, "is missing"),
    ],
)
def test_a_patch_that_cannot_be_used_is_named(changes, text, message):
    changes[1].unlink()
    if text:
        changes[1].write_text(text)
    with pytest.raises(InputError, match=f"{changes[1].name}.*{message}"):
        learn(build(), 99)


def test_the_patches_of_a_lost_state_are_not_applied_to_the_next(changes):
    shutil.copytree("state", "other", ignore=shutil.ignore_patterns("state.json"))
    learn(build(folder="other"), 99)
    assert len(build(folder="other").state.entries) == 2
