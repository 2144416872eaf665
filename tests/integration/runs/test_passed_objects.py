"""A resume recognises passed functions by what they hold, and a passed method runs as itself."""

import json
from collections import deque
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from jitmem.baselines.reasoningbank import ReasoningBank
from jitmem.errors import InputError
from jitmem.runs.fingerprints import HeldValues
from jitmem.types import Payload
from tests.support.echo import Echo, Parrot
from tests.support.helpers import evaluate, results

GLOBAL_WEIGHTS = [1.0]


def run(**passed):
    return evaluate("memory.method=rag", benchmark=Echo(), models={"executor": Parrot()}, **passed)


def closing_over(weights):
    return lambda task, stored: [len(str(weights))] * len(stored)


def with_default(weight):
    return lambda task, stored, weight=weight: [weight] * len(stored)


def with_keyword_default(weight):
    return lambda task, stored, *, weight=weight: [weight] * len(stored)


def through_a_global(weight):
    GLOBAL_WEIGHTS[0] = weight
    return lambda task, stored: [GLOBAL_WEIGHTS[0] for _ in stored]


def weighted(weights, task, stored):
    return weights * len(stored)


@dataclass(frozen=True, slots=True)
class Weights:
    overlap: float


class Scorer:
    def __init__(self, weight):
        self.weight, self.calls, self.log, self.itself = weight, 0, [], self

    def __call__(self, task, stored):
        self.calls += 1
        self.log.append(task)
        return [self.weight] * len(stored)

    def score(self, task, stored):
        return self(task, stored)


RETRIEVERS = {
    "list": lambda weight: closing_over([weight]),
    "set": lambda weight: closing_over({weight, "a", "b"}),
    "nested": lambda weight: closing_over({"fields": [(Weights(weight),)]}),
    "array": lambda weight: closing_over(np.r_[np.zeros(2000), weight, np.zeros(2000)]),
    "tensor": lambda weight: closing_over(torch.tensor([weight])),
    "dataclass": lambda weight: closing_over(Weights(weight)),
    "function": lambda weight: closing_over(with_default(weight)),
    "library function": lambda weight: closing_over(max if weight > 0 else min),
    "default": with_default,
    "keyword default": with_keyword_default,
    "global": through_a_global,
    "partial": lambda weight: partial(weighted, [weight]),
    "callable object": Scorer,
    "bound method": lambda weight: Scorer(weight).score,
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", RETRIEVERS)
def test_a_retriever_resumes_only_with_the_values_that_it_held(kind):
    run(retriever=RETRIEVERS[kind](1.0))
    assert run(retriever=RETRIEVERS[kind](1.0)).complete
    with pytest.raises(InputError, match=r"held_values\.retriever"):
        run(retriever=RETRIEVERS[kind](-1.0))


def test_a_log_or_a_counter_does_not_stop_a_resume_or_hide_a_change():
    scorer = Scorer(1.0)
    run(retriever=scorer)
    assert scorer.calls == len(scorer.log) == 2
    for again in (scorer, Scorer(1.0), scorer):
        assert run(retriever=again).complete
    scorer.weight = -1.0
    with pytest.raises(InputError, match=r"retriever\.weight"):
        run(retriever=scorer)


def test_a_closures_counter_does_not_stop_a_resume():
    calls = 0

    def retriever(task, stored):
        nonlocal calls
        calls += 1
        return [1] * len(stored)

    run(retriever=retriever)
    assert calls == 2
    assert run(retriever=retriever).complete


def test_a_value_can_be_exempted_as_the_refusal_says():
    run(retriever=closing_over(["a cache"]))
    with pytest.raises(InputError, match="set its hash to null"):
        run(retriever=closing_over([]))
    manifest = json.loads(Path("runs/eval/manifest.json").read_text())
    manifest["hashes"]["held_values"]["retriever.weights"] = None
    Path("runs/eval/manifest.json").write_text(json.dumps(manifest))
    assert run(retriever=closing_over([])).complete
    assert run(retriever=closing_over(["another"])).complete


def test_a_rival_passed_as_a_class_runs_as_it_does_by_name(settings):
    def recorded(out):
        return json.loads(Path(f"{out}/manifest.json").read_text())["settings"]

    small = [*settings, "env.limit=6", "seeds=0"]
    evaluate(*small, "memory.method=reasoningbank", "out=named")
    evaluate(*small, "out=passed", method=ReasoningBank)
    assert recorded("passed") == recorded("named")
    assert results("passed") == results("named")


def test_ones_own_method_has_its_own_name_and_defaults():
    class Tip:
        learns = False

        def __init__(self, context):
            self.k = context.settings.k

        @classmethod
        def defaults(cls, command):
            return {"memory": {"k": 7}}

        async def recall(self, task):
            return Payload(f"k is {self.k}")

    result = evaluate(benchmark=Echo(), models={"executor": Parrot()}, method=Tip)
    name = json.loads(Path("runs/eval/manifest.json").read_text())["settings"]["memory.method"]
    assert result.episodes[0]["payload"] == "k is 7"
    assert name.startswith("passed:")
    assert name.endswith("tip")


def test_a_changed_object_is_refused_on_resume():
    def saying(text):
        class Fixed:
            learns = False

            async def recall(self, task):
                return Payload(text)

        return lambda context: Fixed()

    def factory(text):
        return lambda context: saying(text)(context)

    passed = {"benchmark": Echo(), "models": {"executor": Parrot()}}
    assert [evaluate(method=factory("tip"), **passed).episodes[0]["payload"] for _ in range(2)] == [
        "tip",
        "tip",
    ]
    with pytest.raises(InputError, match=r"held_values\.method\.text"):
        evaluate(method=factory("another tip"), **passed)


@pytest.mark.parametrize(
    ("kind", "add"),
    [(dict, dict.setdefault), (set, set.add), (deque, deque.append)],
    ids=["dict", "set", "deque"],
)
def test_a_log_may_grow_while_it_is_read(kind, add):
    """With train.lag, an agent's threads play on while a checkpoint's card is written."""
    log = kind()

    class Entry:
        @property
        def fingerprint(self):
            add(log, len(log))

    held = HeldValues({"agent": lambda task, briefing: log})
    add(log, Entry())
    assert held.hashes()["agent.log"] is None
