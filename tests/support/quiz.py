"""A user's file: a benchmark of one-step tasks, and parts of their own to name as FILE.py:NAME."""

import asyncio
from contextlib import asynccontextmanager

from jitmem.types import AgentResult, Observation, Outcome, Payload, Profile, Step, Task, Usage

HERE = __file__
TOKENS_AN_EPISODE = 100


class Quiz:
    """A task is won by the action `yes`. The action `spoil` stands for a simulated user who was refused."""

    def __init__(self, **_):
        pass

    def defaults(self, command):
        split = "test" if command == "eval" else "train"
        return {"env": {"split": split, "max_steps": 1}, "memory": {"labels": "verifier"}, "seeds": [0]}

    def profile(self, split):
        return Profile()

    def tasks(self, split):
        return [Task("quiz", "", f"{split}-{number}", f"question {number}") for number in range(200)]

    @asynccontextmanager
    async def open(self, task, *, seed=0, models=None, opening=None):
        yield _Question()


class _Question:
    said = None

    async def reset(self):
        return Observation("ready")

    async def step(self, action):
        self.said = action
        return Observation("heard", done=True)

    async def result(self):
        return Outcome(float(self.said == "yes"), self.said == "yes", refused=self.said == "spoil")


class Hint:
    """A memory method with no `doses`. Its briefing says what k is."""

    def __init__(self, context):
        self._k = context.settings.k

    async def recall(self, task):
        return Payload(f"hint for k={self._k}")

    async def learn(self, batch_id, experiences):
        pass


def lastFirst(task, stored):
    return range(len(stored))


def onlyOne(task, memories):
    return memories[:1]


async def needsBriefing(task, briefing):
    """An agent that wins with any briefing, and otherwise on every other task."""
    await asyncio.sleep(0)
    won = bool(briefing) or int(task.id.partition("-")[2]) % 2 == 0
    return AgentResult([Step("answer", "heard")], float(won), usage=Usage(1, TOKENS_AN_EPISODE, 0))
