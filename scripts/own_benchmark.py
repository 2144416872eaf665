"""Collect, train and evaluate on tasks of your own: here, routing tickets to teams.

python scripts/own_benchmark.py [settings, such as executor.model=openai:gpt-5.4]
"""

import random
import sys
from contextlib import asynccontextmanager

import jitmem
from jitmem.types import Observation, Outcome, Profile, Reply, Task

# Only experience can tell an agent who handles what.
OWNERS = {"invoice": "otter", "password": "heron", "parcel": "lynx", "printer": "bison"}
TEAMS = tuple(sorted(OWNERS.values()))


class Ticket:
    """One episode. Anything that can be reset, stepped and scored will do."""

    def __init__(self, task):
        self.owner, self.solved = OWNERS[task.kind], False

    async def reset(self):
        return Observation("Choose a team for the ticket.", actions=TEAMS)

    async def step(self, action):
        self.solved = action == self.owner
        return Observation("They fixed it." if self.solved else "They sent it back.", done=True)

    async def result(self):
        return Outcome(score=float(self.solved), success=self.solved)


class Clerk:
    """A script in a model's place. It picks the first team that its notes name, and otherwise guesses."""

    async def complete(self, request):
        notes = request.messages[-1].content.rpartition("Task:")[0].lower()
        named = sorted((team for team in TEAMS if team in notes), key=notes.index)
        return Reply(named[0] if named else random.Random(request.seed).choice(TEAMS))


class Helpdesk:  # The benchmark: its tasks, and a way to open an episode of one.
    def defaults(self, command):
        return {"env": {"split": "test" if command == "eval" else "train", "max_steps": 1}}

    def profile(self, split):
        return Profile(scripted={"clerk": Clerk()})

    def tasks(self, split):
        tasks = []
        for number in range(100) if split == "train" else range(100, 140):
            topic = list(OWNERS)[number % 4]
            tasks.append(Task("helpdesk", "", str(number), f"Ticket {number} is about a {topic}.", topic))
        return tasks

    @asynccontextmanager
    async def open(self, task, **_):
        yield Ticket(task)


def run(function, *settings):
    small = ["executor.model=scripted:clerk", "curator.max_tokens=24", "train.validation_tasks=8"]
    small += ["train={steps: 5, tasks_per_step: 4, learning_rate: 1e-5, warmup_steps: 0}"]
    small += ["curator.model=hf:HuggingFaceTB/SmolLM2-135M-Instruct"]
    result = function(jitmem.load_config(*small, *sys.argv[1:], *settings), benchmark=Helpdesk())
    if not result.complete:
        sys.exit(f"{result.out} is incomplete. Run this again to resume.")
    return result


if __name__ == "__main__":
    run(jitmem.collect, "out=runs/helpdesk/bank")
    run(jitmem.train_curator, "train.bank=runs/helpdesk/bank", "out=runs/helpdesk/curator")
    trained = ["memory={init: runs/helpdesk/bank, frozen: true}", "curator.model=hf:runs/helpdesk/curator"]
    none = run(jitmem.evaluate, "memory.method=none", "seeds=0", "out=runs/helpdesk/none")
    ours = run(jitmem.evaluate, *trained, "out=runs/helpdesk/trained", "seeds=0")
    print(jitmem.compare(none, ours).render())
