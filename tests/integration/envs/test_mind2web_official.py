"""Against what the official code printed and scored, on real pages."""

import json
import lzma
import os
import re
from collections import defaultdict
from pathlib import Path

import pytest

from jitmem.envs.mind2web import multiple_choice
from jitmem.envs.mind2web.pages import Page
from jitmem.types import Reply
from tests.support import mind2web
from tests.support.helpers import evaluate, script

FOLDER = os.environ.get("JITMEM_TEST_MIND2WEB")
pytestmark = pytest.mark.skipif(not FOLDER, reason="set JITMEM_TEST_MIND2WEB to the recorded outputs")
OUR_NAMES = {"element_acc": "element accuracy", "action_f1": "operation F1", "step_acc": "step success"}


def read(name):
    with lzma.open(Path(FOLDER) / f"{name}.jsonl.xz") as file:
        return list(map(json.loads, file))


@pytest.fixture(scope="module")
def steps():
    return {step["action_uid"]: step for step in read("steps")}


@pytest.mark.parametrize("is_reduced", [False, True])
def test_all_560_renderings_match(steps, is_reduced):
    renderings, candidates = read("renderings"), defaultdict(set)
    for rendering in renderings:
        candidates[rendering["action_uid"]].update(rendering["candidates"])
    assert len(renderings) == 560
    for rendering in renderings:
        page = Page(steps[rendering["action_uid"]]["cleaned_html"])
        if is_reduced:
            page = Page(page.reduced(candidates[rendering["action_uid"]]))
        pruned = page.prune(rendering["candidates"])
        assert pruned.text == rendering["page"]
        assert [[choice.node, choice.text] for choice in pruned.choices] == rendering["choices"]


class Replay:
    """Gives each task's recorded replies in order, if it is shown the page of the recorded round."""

    def __init__(self, played_steps, steps):
        self.rounds = defaultdict(list)
        for played in played_steps:
            step = steps[played["action_uid"]]
            page = Page(step["cleaned_html"])
            for round_ in played["rounds"]:
                recorded = page.prune(round_["candidates"]).text, round_["reply"]
                self.rounds[step["confirmed_task"]].append(recorded)

    async def complete(self, request):
        shown = re.match(r"Page: (.*)\nTask: (.*)\nDone so far", request.messages[-1].content, re.DOTALL)
        if shown is None:
            return Reply("OK")
        page, reply = self.rounds[shown[2]].pop(0)
        assert shown[1] == page
        return Reply(reply)


@pytest.mark.parametrize("number", range(10))
def test_a_run_gets_the_official_evaluators_metrics(number, steps, tmp_path, monkeypatch):
    run, by_task, first_seen = read("scored-runs")[number], defaultdict(list), {}
    for played in run["steps"]:
        step = steps[played["action_uid"]]
        by_task[step["annotation_id"]].append(step | {"description": "unknown"})
        shown = [node for round_ in played["rounds"] for node in round_["candidates"]]
        first_seen[step["action_uid"]] = shown.index
    tasks = [mind2web.task(id_, actions[0]["confirmed_task"], actions) for id_, actions in by_task.items()]
    data = mind2web.write(tmp_path / "data", test_task=tasks)
    # The official shuffles are the one thing that a seed of ours cannot give.
    monkeypatch.setattr(multiple_choice, "shuffled", lambda nodes, _, uid: sorted(nodes, key=first_seen[uid]))

    def measure(played, out):
        model = Replay(played, steps)
        ids = {steps[step["action_uid"]]["annotation_id"] for step in played}
        env = {"name": "mind2web", "data": data, "ids": sorted(ids), "options": {"top_k": run["top_k"]}}
        result = evaluate(
            {"env": env}, "memory.method=none", "seeds=0", f"out={out}", models={"executor": model}
        )
        assert result.summary["errors"] == []
        assert not any(model.rounds.values())
        return {name: figures["mean"] for name, figures in result.summary["measures"].items()}

    # The official loop skips its macro averages at a step with no target among the candidates. So it leaves
    # out any such steps that end the file, though it counts them in its micro averages.
    averaged = list(run["steps"])
    while not any(
        target["rank"] < run["top_k"] for target in steps[averaged[-1]["action_uid"]]["pos_candidates"]
    ):
        averaged.pop()
    micro, macro, official = measure(run["steps"], "all"), measure(averaged, "averaged"), run["result"]
    for theirs, ours in OUR_NAMES.items():
        assert micro[f"micro {ours}"] == pytest.approx(official[theirs], rel=0, abs=1e-15)
        assert macro[f"macro {ours}"] == pytest.approx(official[f"marco_{theirs}"], rel=0, abs=1e-15)
    assert macro["task success"] == official["error_ratio"].get("0", 0)


def test_the_sample_has_separate_splits_and_says_that_it_is_not_official():
    script("mind2web_sample.py", Path(FOLDER) / "steps.jsonl.xz", "sample")
    settings = [
        "env.name=mind2web",
        "env.data=sample",
        "executor.model=scripted:expert",
        "memory.method=none",
    ]
    test, train = (
        evaluate(*settings, "seeds=0", f"env.split={split}", f"out={split}")
        for split in ("test_task", "train")
    )
    assert len({row["task_id"] for row in (*test.episodes, *train.episodes)}) == 17
    assert len(test.episodes) + len(train.episodes) == 17
    assert "not Mind2Web's official data" in test.summary["notes"][0]
