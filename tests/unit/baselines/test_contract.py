"""What every method does when it is called directly: its limits, and what it refuses."""

import asyncio
import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from jitmem.errors import InputError, Outage
from jitmem.memory.methods import _METHODS
from jitmem.models.tokens import estimate_tokens
from jitmem.types import Message, Reply, Step, Task
from tests.support.helpers import experience
from tests.support.methods import build
from tests.support.server import write

RIVALS = [name for name, target in _METHODS.items() if ".baselines." in target]


class Drawing:
    """Any model role. It notes the longest prompt that it was sent."""

    longest = 0

    async def complete(self, request):
        prompt = "\n".join(message.content for message in request.messages)
        self.longest = max(self.longest, len(prompt))
        rng = random.Random(request.seed)
        return Reply(json.dumps(write(request.schema, prompt, rng)) if request.schema else "a briefing")


def episodes(count, first=0):
    rng = random.Random(first)
    words = [f"w{letter * 3}" for letter in "abcdefghijkl"]
    steps = [Step(f"act {number}", f"a thing happened, number {number}", "a thought") for number in range(4)]
    return [
        experience(str(first + number), " ".join(rng.sample(words, 2)), number % 3 > 0, steps)
        for number in range(count)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", _METHODS)
def test_after_a_thousand_episodes_a_briefing_is_within_the_executors_context(name):
    async def learn_and_recall():
        for batch in range(10):
            await method.learn(f"batch-{batch}", episodes(100, 100 * batch))
        return await method.recall(Task("test", "", "new", "waaa wbbb"))

    model = Drawing()
    slower = ["memory.options={insights_every: 50, merge_every: 500}"] if name == "gmemory" else []
    method = build(name, model, "memory.budget=1500", *slower, executor_room=600)
    briefing = asyncio.run(learn_and_recall())
    assert bool(briefing.text) == (name != "none")
    assert estimate_tokens([Message("user", briefing.text)]) <= 600
    assert model.longest < 1500 * 5


@pytest.mark.slow
@pytest.mark.parametrize("name", RIVALS)
@pytest.mark.parametrize(
    "garbage",
    ["", "{" * 5000, '{"items": 1, "calls": [7], "script": " ", "rules": []}', Outage("down")],
    ids=["empty", "unclosed", "misshapen", "outage"],
)
def test_a_bad_reply_or_an_outage_leaves_the_memory_as_it_was(name, garbage):
    class Broken:
        async def complete(self, request):
            if isinstance(garbage, Exception):
                raise garbage
            return Reply(garbage)

    def recall():
        model = Broken() if garbage == "" else Drawing()
        return asyncio.run(build(name, model).recall(Task("test", "", "new", "waaa wbbb")))

    def state_files():
        return {path: path.read_text() for path in Path("state").rglob("*.json")}

    asyncio.run(build(name, Drawing()).learn("first", episodes(6)))
    before, stored = recall(), state_files()
    # MemP asks its writer about a new task only after a success.
    batch = [
        replace(played, verdict=replace(played.verdict, success=name == "memp")) for played in episodes(2, 50)
    ]
    try:
        asyncio.run(build(name, Broken()).learn("second", batch))
    except Outage:
        assert state_files() == stored
    assert before.text
    assert recall().text == before.text


@pytest.mark.parametrize("name", RIVALS)
def test_a_task_gets_nothing_that_came_from_itself_alone(name):
    [own] = episodes(2)[1:]
    asyncio.run(build(name, Drawing()).learn("only", [own]))
    assert asyncio.run(build(name, Drawing()).recall(own.trajectory.task)).text == ""


@pytest.mark.parametrize("name", RIVALS)
def test_a_state_of_a_newer_format_is_refused(name):
    Path("state").mkdir()
    Path("state/state.json").write_text('{"format": 3}')
    with pytest.raises(InputError, match="Upgrade jitmem"):
        asyncio.run(build(name, Drawing()).recall(Task("test", "", "new", "waaa wbbb")))


@pytest.mark.parametrize("name", RIVALS)
def test_a_setting_that_only_jitmem_reads_is_refused(name):
    with pytest.raises(InputError, match="no meaning"):
        build(name, Drawing(), "memory.form=distilled")
