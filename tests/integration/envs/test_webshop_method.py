"""Collecting, training and evaluating on WebShop."""

import json
import re
from pathlib import Path
from statistics import fmean

import pytest

import jitmem
from jitmem.envs.webshop.benchmark import RUBRIC
from jitmem.envs.webshop.wording import Wish
from jitmem.types import Payload
from tests.support import tiny
from tests.support.helpers import ROOT, cli, evaluate, rows
from tests.support.server import completion, prompt_of, role_of


@pytest.fixture
def webshop(shop):
    return [
        "env.name=webshop",
        f"env.data={shop}",
        "executor.model=scripted:shopper",
        "env.limit=30",
        "seeds=0",
    ]


@pytest.mark.parametrize("guidance", [False, True])
def test_a_served_model_shops_and_no_prompt_or_bank_holds_the_score(webshop, server, guidance):
    def script(body):
        prompt = prompt_of(body)
        if role_of(body) == "judge":
            assert body["response_format"]["json_schema"]["schema"]["required"][1:] == list(RUBRIC.marks)
            return completion('{"product_type": true, "attributes": 0.5, "price": false, "purchase": true}')
        if role_of(body) == "executor":
            actions = prompt.partition("Admissible actions:\n")[2].splitlines()
            if actions == ["search[<your query>]"]:
                action = f"search[{re.search('Your task: (.*)', prompt)[1]}]"
            else:
                action = actions[5 if "click[buy now]" in actions else 2]
            return completion(f"<action>{action}</action>")

    server.script = script
    served = [
        f"{role}.{setting}"
        for role in ("executor", "curator")
        for setting in ("model=vllm:m", f"base_url={server.url}")
    ]
    done = cli("eval", *webshop, *served, f"env.options.search_guidance={guidance}")
    episodes, summary = (
        rows("runs/eval/episodes.jsonl"),
        json.loads(Path("runs/eval/summary.json").read_text()),
    )
    assert done.exit_code == 0
    assert "on reaching a score of 0.5" in done.stdout
    assert summary["success_rate"] == 0
    assert summary["score"] > 0
    assert summary["score"] == pytest.approx(fmean(row["score"] for row in episodes))
    assert summary["judge"]["agreement"] == fmean(row["score"] >= 0.5 for row in episodes)
    assert len(server.of("curator")) == 20
    assert all("Purchased" in prompt for prompt in server.prompts("curator"))
    assert not any("Your score" in prompt_of(body) for body in server.requests)
    assert b"Your score" not in Path("runs/eval/memory/seed-0/bank.db").read_bytes()
    assert {"make it broader" in prompt for prompt in server.prompts("executor")} == {guidance}
    assert not server.of("executor")[0]["chat_template_kwargs"]["enable_thinking"]
    details = json.loads(Path("runs/eval/manifest.json").read_text())["benchmark"]
    assert (details["products"], details["split"]) == (120, "test: 500 goals, with ids from 0 to 499")
    assert details["nouns"].startswith("title_nouns.json")


def test_the_shopper_buys_judges_and_takes_the_briefings_advice(webshop, shop):
    alone = evaluate(*webshop, "memory.method=rag", "out=alone")
    assert 0 < alone.success_rate < alone.score < 1
    assert alone.summary["judge"]["agreement"] > 0.7
    loaded = jitmem.envs.load("webshop", data=shop).shop

    class Tip:
        learns = False

        async def recall(self, task):
            return Payload(f"Buy {loaded.catalogue.asins[loaded.goals[int(task.id)].row]}.")

    assert evaluate(*webshop, "out=tipped", method=lambda context: Tip()).score > alone.score + 0.05


@pytest.mark.slow
def test_collect_train_and_eval_with_a_continuous_reward(webshop, shop, tmp_path):
    pool = jitmem.collect(jitmem.load_config(*webshop, "executor.model=scripted:expert", "env.limit=100"))
    assert pool.success_rate > 0.7
    assert {row["stop_reason"] for row in pool.episodes} == {"done"}
    # The shopper buys a product that its briefing names, so random briefings earn different rewards.
    products = jitmem.envs.load("webshop", data=shop).shop.catalogue.asins
    curator = tiny.make_model(tmp_path / "tiny", products)
    settings = [
        *webshop,
        f"curator.model=hf:{curator}",
        "curator.max_tokens=8",
        "curator.device=cpu",
        "memory.k=1",
    ]
    small = ["train.steps=2", "train.tasks_per_step=4", "train.micro_batch=8", "train.warmup_steps=0"]
    assert jitmem.train_curator(jitmem.load_config(*settings, *small, "train.bank=runs/collect")).complete
    steps = [row for row in rows("runs/train/metrics.jsonl") if row["kind"] == "step"]
    assert all(step["success_rate"] < step["score"] for step in steps)
    assert [step["grad_norm"] > 0 for step in steps] == [True, True]
    result = evaluate(*webshop, "curator.model=hf:runs/train")
    assert result.complete
    assert result.summary["curator"]["trained_with"]["benchmark"] == "webshop"


def test_a_tiny_model_can_search_in_the_transcript_style(webshop, tiny_model):
    tiny_executor = [f"executor.model=hf:{tiny_model}", "executor.style=transcript", "memory.method=none"]
    row = evaluate(*webshop, *tiny_executor, "env.limit=1", "env.max_steps=2").episodes[0]
    assert row["steps"][0]["action"] in Wish.read(row["task"]).searches()


def test_the_clicks_prompts_show_a_plan_as_one_worked_example_and_no_page(webshop, server):
    pool = jitmem.collect(jitmem.load_config(*webshop, "executor.model=scripted:expert"))
    server.script = lambda body: completion(body["structured_outputs"]["choice"][0])
    served = ["executor.model=vllm:m", f"executor.base_url={server.url}", "executor.style=transcript"]
    closest = [f"prompts={ROOT}/jitmem/prompts/clicks", "memory.method=rag", "memory.init=runs/collect"]
    small = ["memory.frozen=true", "env.limit=1", "env.max_steps=2"]
    [row] = evaluate(*webshop, *served, *closest, *small).episodes
    [visit] = [visit for visit in pool.episodes if visit["task_id"] == row["retrieved"][0]]
    plan = "".join(f"> {step['action']}\n" for step in visit["steps"][1:])
    searched = f"Task: {row['task']}\n> {row['steps'][0]['action']}\n"
    assert server.requests[-1]["messages"][-1]["content"] == f"{searched}{plan}\n{searched}>"
