"""Training with several executors or benchmarks."""

from collections import Counter

import pytest

import jitmem
from jitmem.errors import InputError
from tests.support.helpers import evaluate
from tests.support.server import Server
from tests.support.training import steps, train

pytestmark = pytest.mark.slow


def test_each_group_has_one_executor_of_the_mix_and_each_has_its_own_price(recipe, server, played):
    with Server() as other:
        own = ["executor.model=vllm:own", f"executor.base_url={server.url}", "env.max_steps=2"]
        mixed = {"model": "openai:other", "base_url": other.url, "prices": {"input": 1e6, "output": 0}}
        settings = [*recipe, *own, {"train.mix.api": {"weight": 3, "executor": mixed}}, "train.steps=2"]
        settings.append("train.reward.executor_tokens=-1e-5")
        result = train(*settings, "out=out")
        assert {body["model"] for body in other.requests} == {"other"}
        assert "top_k" not in other.requests[-1]
        assert train("out/config.yaml", "train.mix.api.executor.concurrency=2").complete
    groups = [played[1][1][start : start + 4] for start in range(0, 16, 4)]
    assert Counter(tuple({rival.set_name for rival in group}) for group in groups) == {("api",): 3, ("",): 1}
    usage = result.summary["usage"]
    assert usage["executor"]["dollars"] is None
    assert usage["executor.api"]["dollars"] == usage["executor.api"]["input_tokens"] > 0
    assert [part["scored"] for part in steps("out", "validation")[0]["mix"].values()] == [5, 5]
    assert all(part["reward"] < part["score"] for part in steps("out")[0]["mix"].values())
    kept = [row for row in jitmem.read_rollouts("out") if (row.phase, row.step) == ("step", 1)]
    assert Counter(row.mix for row in kept) == {"api": 12, "": 4}
    with pytest.raises(InputError, match=r"train\.mix\.api\.weight: 3\.0 then"):
        train(*settings, "out=out", "train.mix.api.weight=1")


def test_one_curator_trains_on_both_benchmarks_each_with_its_bank_and_prompt(recipe, shop, played):
    there = {
        "env": {"name": "webshop", "data": str(shop), "split": "all"},
        "executor": {"model": "scripted:shopper"},
    }
    mix = [*recipe, "prompts=null", {"train.mix.shop": there}, "train.steps=2"]
    with pytest.raises(InputError, match=r"Set train\.mix\.shop\.bank"):
        train(*mix)
    jitmem.collect(jitmem.load_config(there, "env.limit=40", "out=bank"))
    train(*mix, "train.mix.shop.bank=bank", "out=out")
    examples = [sample.example for sample in played[1][0]]
    assert Counter(example.task.benchmark for example in examples) == {"alfworld": 8, "webshop": 8}
    for example in examples:
        assert {task.isdecimal() for task in example.retrieved.source_tasks} == {
            example.task.benchmark == "webshop"
        }
    tested = evaluate(there, "curator.model=hf:out", "memory.init=bank", "env.limit=1", "seeds=0")
    use = tested.summary["curator"]
    assert all(use["trained_with"][key] == use["tested_with"][key] for key in ("benchmark", "prompt"))
