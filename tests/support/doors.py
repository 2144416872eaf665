"""A toy benchmark where each part beyond the paper must help, or cannot. A door has a red or a blue key."""

import random
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from jitmem.memory.bank import Bank, Record
from jitmem.types import Observation, Outcome, Profile, Reply, Step, Task, Trajectory, Usage, Verdict
from tests.support.tiny import make_model

KEYS = ("red", "blue")
WORDS = [
    *KEYS,
    "No",
    "briefing",
    "user",
    "assistant",
    "locked",
    "ajar",
    "door",
    "use",
    "try",
    "sign",
    ":",
    "?",
]


def key_of(*names):
    return random.Random(str(names)).choice(KEYS)


@dataclass
class Doors:
    """`sign_at` is the step whose observation names a key, and `truthful` whether that is the right one.

    With a sign, each world has its own key. Without one, a door's key follows from its name. A door that is
    ajar opens by itself, and jams if a key is put in.
    """

    ajar: bool = False
    sign_at: int | None = None
    truthful: bool = True

    def defaults(self, command):
        split = "test" if command == "eval" else "train"
        return {
            "env": {"split": split, "max_steps": 6},
            "memory": {"labels": "verifier", "k": 1},
            "seeds": [0],
        }

    def profile(self, split):
        return Profile(prompts=Path(__file__).with_name("doors_prompts"))

    def tasks(self, split):
        kinds = ["ajar" if self.ajar and number % 2 else "locked" for number in range(100)]
        return [
            Task("doors", "", f"{split}{number}", f"{kind} door {split}{number}", kind)
            for number, kind in enumerate(kinds)
        ]

    @asynccontextmanager
    async def open(self, task, *, seed=0, models=None, opening=None):
        key = key_of(task.id) if self.sign_at is None else key_of(task.id, seed)
        sign = key if self.truthful else key_of("sign", task.id, seed)
        yield _Door(None if task.kind == "ajar" else key, sign, self.sign_at)


class _Door:
    def __init__(self, key, sign, sign_at):
        self.key, self.sign, self.sign_at, self.steps, self.won = key, sign, sign_at, 0, False

    def seen(self):
        return Observation(f"sign {self.sign}" if self.steps == self.sign_at else "door")

    async def reset(self):
        return self.seen()

    async def step(self, action):
        self.steps += 1
        if action == "knock":
            return self.seen()
        self.won = action == (f"use {self.key}" if self.key else "push")
        return Observation("clunk", done=True)

    async def result(self):
        return Outcome(float(self.won), self.won)


@dataclass
class Porter:
    """A scripted executor. It knocks so many times, and then tries its notes' last key, or pushes."""

    knocks: int = 0

    async def complete(self, request):
        notes, _, rest = request.messages[-1].content.partition("This is step ")
        named = re.findall("red|blue", notes)
        action = f"use {named[-1] if named else 'a pin'}" if "Notes" in notes else "push"
        if int(rest.split()[0]) <= self.knocks:
            action = "knock"
        return Reply(f"<action>{action}</action>", usage=Usage(1, 10, 1, 0))


def make_pool(path, split, decoys=None):
    """A record of each door's key. A decoy has the closer wording, and says `try` in place of `use`."""
    records = []
    for task in Doors().tasks(split):
        found = [(f"an old door {task.id} once", f"use {key_of(task.id)}")]
        if decoys:
            key = key_of(task.id) if decoys == "right" else key_of("decoy", task.id)
            found.append((f"door {task.id}", f"try {key}"))
        for description, action in found:
            past = Task("doors", "", description, description)
            records.append(
                Record(Trajectory(past, "door", (Step(action, "clunk"),)), Verdict(True, "verifier"))
            )
    bank = Bank(Path(path))
    bank.add("pool", records)
    bank.close()
    return path


def make_curator(folder):
    """A tiny model that, like a real one, has read all of its prompt, and has habits that GRPO must change.

    It mostly names its memory's key, and less often a sign's. It can finish silence, but never begins it.
    """
    import torch
    import transformers

    make_model(folder, WORDS)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer, draws = transformers.AutoTokenizer.from_pretrained(folder), random.Random(0)
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for step in range(180):
        texts = []
        for _ in range(32):
            key, other, sign = draws.choices(KEYS, k=3)
            kind, verb = draws.choice(["locked", "ajar"]), draws.choice(["use", "try"])
            added = ["", "No briefing ?", f"sign {sign}"][step % 3]
            said = draws.choices([key, sign if "sign" in added else key, other], [6, 3, 1])[0]
            said = "ajar" if kind == "ajar" and draws.random() < 0.5 else said
            said = "No briefing" if step % 4 == 0 else said
            texts.append(f"user {kind} door x : {verb} {key} {added} <end> assistant {said} <end>")
        ids = tokenizer(texts, return_tensors="pt")["input_ids"]
        logits = model(ids).logits[:, -3:-1]
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, -2:].flatten()).backward()
        optimiser.step()
        optimiser.zero_grad()
    model.save_pretrained(folder)
    return folder
