"""One measurement for bench_rivals.py, in a process of its own, on whichever jitmem is on the path.

The episodes are generated. The writer is a script, whose replies vary, so each memory keeps growing.
"""

import asyncio
import hashlib
import itertools
import json
import random
import re
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jitmem
from jitmem.errors import InputError
from jitmem.memory.methods import MethodContext, find_method
from jitmem.prompts import Prompts
from jitmem.runs.pool import learn_pool
from jitmem.types import Experience, Payload, Profile, Reply, Request, Step, Task, Trajectory, Verdict

BATCH, RECALLS = 10, 20
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprst" for vowel in "aeiou"]
_WORDS = [first + second for first in _SYLLABLES for second in _SYLLABLES]
_FREQUENCIES = list(itertools.accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
_NAMED_IN_PROMPT = {"id": re.compile(r"\[(\w+-\d{5})\]"), "name": re.compile(r"\nname: (.*)")}
_CHOICES: dict[str, Sequence[object]] = {
    "type": ["add"],
    "section": ["strategies", "mistakes", "heuristics"],
    "tool": ["insert"] * 5 + ["update"] * 4 + ["delete"],
    "new_name": [""] * 9 + [None],
    "start_step": [1, 2],
    "end_step": [3, 4],
    "number": [1, 2, 3],
    "rating": range(1, 11),
    "source_indices": range(6),
}
"""By a reply's field. None stands for new words."""


def words(rng: random.Random, count: int) -> str:
    """A few words are common and most are rare, as in real text."""
    return " ".join(rng.choices(_WORDS, cum_weights=_FREQUENCIES, k=count))


def sentence(rng: random.Random) -> str:
    """Most are a variation on one of 200 themes, so that some are near enough to be linked or merged."""
    if rng.random() < 0.3:
        return words(rng, 10)
    theme = random.Random(rng.randrange(200))
    return f"{words(theme, 8)} {words(rng, rng.randint(0, 3))}".strip()


def episode(number: int) -> Experience:
    rng = random.Random(number)
    steps = tuple(Step(words(rng, 3), words(rng, 10), words(rng, 6)) for _ in range(4))
    trajectory = Trajectory(Task("generated", "", str(number), sentence(rng)), words(rng, 10), steps)
    return Experience(trajectory, Payload(), Verdict(rng.random() < 0.7, "judge"))


def drawn(schema: Mapping[str, Any], field: str, prompt: str, rng: random.Random) -> object:
    """A value of the schema. It often names a bullet or a skill of the prompt."""
    if schema["type"] == "object":
        return {name: drawn(part, name, prompt, rng) for name, part in schema["properties"].items()}
    if schema["type"] == "array":
        return [drawn(schema["items"], field, prompt, rng) for _ in range(2)]
    if choices := _CHOICES.get(field) or schema.get("enum"):
        choice = rng.choice(choices)
        return words(rng, 4) if choice is None else choice
    if field in _NAMED_IN_PROMPT:
        named = _NAMED_IN_PROMPT[field].findall(prompt)
        return rng.choice(named) if named and rng.random() < 0.5 else words(rng, 4)
    return sentence(rng)


def sha(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8])


@dataclass
class ScriptedWriter:
    """Replies by lot, from the request's seed. `asked` is a digest of all the requests, in any order."""

    calls: int = 0
    asked: int = 0

    async def complete(self, request: Request) -> Reply:
        self.calls += 1
        self.asked += sha(request.messages, request.schema, request.seed)
        prompt, rng = request.messages[-1].content, random.Random(request.seed)
        return Reply(json.dumps(drawn(request.schema or {}, "", prompt, rng)))


def build(name: str, folder: Path, writer: ScriptedWriter, settings: Sequence[str]) -> Any:
    factory: Any = find_method(name)
    config = jitmem.load_config(factory.defaults("eval"), f"memory.method={name}", *settings)
    prompts = Prompts(Profile())
    return factory(
        MethodContext(
            folder=folder, models={"writer": writer}, prompts=prompts, seed=0, settings=config.memory
        )
    )


async def brief_and_learn(method: Any, batch_id: str, episodes: Sequence[Experience]) -> list[Payload]:
    """As in an evaluation: the tasks of a batch are briefed, and then the batch is learnt."""
    batch = [replace(played, payload=await method.recall(played.trajectory.task)) for played in episodes]
    await method.learn(batch_id, batch)
    return [played.payload for played in batch]


async def learn_stream(method: Any, episodes: Sequence[Experience]) -> list[Payload]:
    briefings = []
    for start in range(0, len(episodes), BATCH):
        briefings += await brief_and_learn(method, f"batch-{start}", episodes[start : start + BATCH])
    if hasattr(method, "finish_stream"):  # An earlier checkout has none.
        await method.finish_stream()
    return briefings


def bytes_written() -> int:
    """All that this process has handed to the system to write. Only Linux says."""
    counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counters["wchar"])


def stored(folder: Path) -> int:
    """A digest of the state, and of the pages that show it."""
    state = json.loads((folder / "state.json").read_text())["state"]
    return sha(
        state, sorted((str(page.relative_to(folder)), page.read_text()) for page in folder.rglob("*.md"))
    )


async def measure(name: str, size: int, source: str, settings: Sequence[str], folder: Path) -> dict[str, Any]:
    """The work of learning so many episodes, and digests of what was asked, stored and delivered."""
    writer, episodes = ScriptedWriter(), [episode(number) for number in range(size)]
    method = build(name, folder, writer, settings)
    briefings, began, written = [], time.process_time(), bytes_written()
    if source == "pool":
        await learn_pool(method, episodes, BATCH)
    else:
        briefings = await learn_stream(method, episodes)
    work = {"seconds": time.process_time() - began, "bytes": bytes_written() - written, "calls": writer.calls}
    # Half of these tasks were learnt from, and half are new.
    for number in range(size - RECALLS // 2, size + RECALLS // 2):
        briefings.append(await method.recall(episode(number).trajectory.task))
    method.close()
    digests = {"requests": writer.asked, "state": stored(folder), "briefings": sha(briefings)}
    return work | {"digests": digests}


if __name__ == "__main__":
    method_name, episode_count, learnt_from, *other_settings = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        measuring = measure(method_name, int(episode_count), learnt_from, other_settings, Path(scratch))
        try:
            print(json.dumps(asyncio.run(measuring)))
        except InputError as error:
            sys.exit(str(error))
