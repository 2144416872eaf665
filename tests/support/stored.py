"""Run folders with known contents, played through the real loop on a one-step benchmark."""

from contextlib import asynccontextmanager
from pathlib import Path

from jitmem.models.card import Card, TrainingOrigin
from jitmem.support.hashing import derive_seed
from jitmem.types import Observation, Outcome, Profile, Reply, Task, Usage
from tests.support.helpers import evaluate

HOSTILE = "=SUM(1,2) <img src=x onerror=window.hit=1></script><script>window.hit=1</script>"
HOSTILE += " {{ 7*7 }} |\x1b[2J\\input{x}"


class Quiz:
    """`wins[seed]` lists the tasks that succeed under that seed. `metrics` are by the task's number."""

    def __init__(self, wins, count=4, text="task", kinds=("even", "odd"), name="quiz", metrics=None):
        self.wins, self.count, self.text, self.kinds = wins, count, text, kinds
        self.name, self.metrics = name, metrics or {}

    def defaults(self, command):
        return {"env": {"split": "test"}}

    def profile(self, split):
        return Profile(notes=(self.text,) if self.text == HOSTILE else ())

    def tasks(self, split):
        return [
            Task(self.name, "", str(number), f"{self.text} {number}", self.kinds[number % 2])
            for number in range(self.count)
        ]

    @asynccontextmanager
    async def open(self, task, *, seed=0, **_):
        won = any(
            derive_seed(run, task.key, 0) == seed and int(task.id) in wins
            for run, wins in enumerate(self.wins)
        )
        yield Question(self.text, won, self.metrics.get(int(task.id), {}))


class Question:
    def __init__(self, text, won, metrics):
        self.text, self.won, self.metrics = text, won, metrics

    async def reset(self):
        return Observation(self.text)

    async def step(self, action):
        return Observation(f"{self.text} answered", done=True)

    async def result(self):
        if isinstance(self.metrics, Exception):
            raise self.metrics
        return Outcome(float(self.won), self.won, self.metrics)


class Says:
    def __init__(self, text, read, written, cached=0):
        self.reply = Reply(text, usage=Usage(1, read, written, cached))

    async def complete(self, request):
        return self.reply


def curator_from_seed(seed, recipe="one recipe", step=100):
    """The setting for a curator whose card says how it was trained. With no recipe, the card does not say."""
    folder = Path(f"curators/{recipe}-{seed}-{step}".replace(" ", "-"))
    folder.mkdir(parents=True, exist_ok=True)
    origin = TrainingOrigin(seed, recipe) if recipe else None
    Card("openai:small", step, {}, {"quiz": {}}, [], training=origin).write(folder)
    return f"curator.model=vllm:{folder}"


def store(out, wins, *settings, **quiz):
    text = quiz.get("text", "advice")
    models = {
        "executor": Says(f"<action>{text}</action>", 1000, 100, 400),
        "curator": Says(text, 2000, 50),
        "judge": Says('{"success": true, "reason": "fine"}', 500, 10),
        "writer": Says("- lesson", 300, 20),
    }
    seeds = f"seeds={list(range(len(wins)))}"
    return evaluate(
        {"out": out}, seeds, "batch_size=2", *settings, benchmark=Quiz(wins, **quiz), models=models
    )
