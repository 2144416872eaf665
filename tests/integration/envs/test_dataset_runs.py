"""A file of tasks through collect, train and eval."""

import csv
import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

import jitmem
from jitmem.errors import InputError
from jitmem.types import AgentResult
from tests.support import tiny
from tests.support.helpers import ROOT, cli, evaluate, rows, script
from tests.support.server import completion, prompt_of

COLOURS = {"grass": "green", "sky": "blue", "blood": "red"}
DATA = ["env.name=dataset", "env.data=tasks.csv"]
SUGGEST = f"prompts={ROOT}/jitmem/prompts/suggest"


@pytest.fixture(autouse=True)
def tasks(isolated):
    things = (list(COLOURS) * 7)[:20]
    lines = [f"Colour of {thing} {n}?,{COLOURS[thing]},SECRET" for n, thing in enumerate(things)]
    Path("tasks.csv").write_text("\n".join(["task,answer,private", *lines]))


@pytest.fixture
def demonstrations():
    return jitmem.collect(jitmem.load_config(*DATA, "executor.model=scripted:expert", "out=pool"))


@pytest.fixture
def served(server):
    """An executor that repeats the last answer in its notes, and says green if it has none."""

    def reply(body):
        prompt = prompt_of(body)
        if "Decide whether" in prompt:
            return completion('{"reason": "", "step": null, "success": true}')
        return completion("Answer: " + ["green", *re.findall(r"Answer: (\w+)", prompt)][-1])

    server.script = reply
    return [*DATA, "executor.model=vllm:executor", f"executor.base_url={server.url}", "seeds=0", "out=run"]


def test_demonstrations_help_and_are_labelled_wherever_they_are_used(demonstrations, served):
    done = cli("eval", *served, "memory.method=rag", "memory.init=pool", "memory.frozen=true")
    played = rows("run/episodes.jsonl")
    assert {row["success"] for row in played} == {True}
    assert {row["steps"][0]["action"] for row in played} != {"green"}
    assert not {row["task_id"] for row in played} & {row["task_id"] for row in rows("pool/episodes.jsonl")}
    assert "About the starting bank: These are demonstrations" in done.output
    assert "were drawn for one" in done.output


def test_neither_the_answer_nor_another_field_reaches_a_prompt_or_the_bank(served, server):
    Path("tasks.csv").write_text(Path("tasks.csv").read_text().replace("blue", "SECRET"))
    curator = ["curator.model=vllm:curator", f"curator.base_url={server.url}"]
    evaluate(*served, *curator, "env.split=all", "batch_size=5")
    played = rows("run/episodes.jsonl")
    assert {row["success"] for row in played} == {True, False}
    assert {row["steps"][0]["observation"] for row in played} == {""}
    assert "SECRET" not in json.dumps(server.requests)
    stored = b"".join(path.read_bytes() for path in Path("run").rglob("*") if path.is_file())
    assert b"SECRET" not in stored


def test_a_choice_is_held_to_the_labels(served, server):
    evaluate(*served, "memory.method=none", "env.options.score=choice")
    assert server.requests[-1]["structured_outputs"] == {"choice": ["blue", "green", "red"]}


def test_a_missing_answer_is_named_before_any_call(served, server):
    Path("tasks.csv").write_text("task,answer\na,1\nb,\n")
    with pytest.raises(InputError, match=r"tasks.csv, line 3, has no answer"):
        evaluate(*served, "memory.method=none", "env.split=all")
    assert server.requests == []


def test_a_crash_of_the_scoring_function_is_an_error_and_no_loss(served):
    Path("own.py").write_text(
        "def score(task, answer):\n    return {'green': 1, 'red': 0}[task.data['answer']]"
    )
    cli("eval", *served, "memory.method=none", "env.split=all", "env.options.score=own.py:score")
    scores = Counter(row["score"] for row in rows("run/episodes.jsonl"))
    assert scores == {1: 7, 0: 6, None: 7}


def test_a_changed_answer_stops_a_resume(served):
    evaluate(*served, "memory.method=none", "env.split=all")
    Path("tasks.csv").write_text(Path("tasks.csv").read_text().replace("blue", "grey"))
    with pytest.raises(InputError, match="data"):
        evaluate(*served, "memory.method=none", "env.split=all")


def test_the_majority_is_suggested_as_one_worked_example(served, server):
    Path("tasks.csv").write_text(
        "split,task,answer\ntrain,a b c,near\ntrain,a b,common\ntrain,a,common\ntest,a b c d,common\n"
    )
    cli("collect", *DATA, "executor.model=scripted:expert", "out=pool")
    majority = [*served, SUGGEST, "executor.style=transcript", "memory.method=rag", "memory.init=pool"]
    for k, suggested in [(2, "near"), (3, "common")]:
        evaluate(*majority, "memory.frozen=true", f"memory.k={k}", f"out=k{k}")
        last = server.requests[-1]["messages"][-1]["content"]
        assert last == f"Task: a b c d\nAnswer: {suggested}\n\nTask: a b c d\nAnswer:"


@pytest.mark.slow
def test_twenty_rows_train_a_curator_that_keeps_its_wording(demonstrations, served, server, tmp_path):
    curator = tiny.make_model(tmp_path / "tiny", list(COLOURS.values()))
    wording = ["env.options.task_name=Riddle", "curator.device=cpu"]
    training = [f"curator.model=hf:{curator}", "curator.max_tokens=3", "train.bank=pool", "train.steps=1"]
    jitmem.train_curator(
        jitmem.load_config(
            *served, *wording, *training, "train.group_size=2", "train.warmup_steps=0", "out=trained"
        )
    )
    in_training = json.dumps(server.requests)

    evaluate(*served, *wording, "curator.model=hf:trained", "memory.init=pool", "memory.frozen=true")
    tested = [row["task"] for row in rows("run/episodes.jsonl")]
    assert tested
    assert [task for task in tested if task in in_training] == []

    server.requests.clear()
    config = jitmem.load_config("curator.model=vllm:trained", f"curator.base_url={server.url}")
    with jitmem.Memory("pool/bank.db", config=config) as memory:
        memory.recall("Colour of sky?")
    assert "Riddle: Colour of sky" in prompt_of(server.requests[-1])


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("JITMEM_TEST_BANKING77"), reason="set JITMEM_TEST_BANKING77")
def test_the_banking77_recipes_splits_share_no_request():
    script("banking77.py", "--source", os.environ["JITMEM_TEST_BANKING77"])
    with Path("runs/banking77/tasks.csv").open(encoding="utf-8") as file:
        written = list(csv.DictReader(file))
    assert Counter(row["split"] for row in written) == {
        "pool": 2000,
        "dev": 1000,
        "train": 6992,
        "test": 3080,
    }
    requests = {(row["task"].lower(), row["split"]) for row in written}
    assert len(dict(requests)) == len(requests)
    assert len({row["answer"] for row in written if row["split"] == "pool"}) == 77


def test_an_own_agent_needs_no_answers_and_gets_the_general_prompts(server):
    Path("tasks.csv").write_text("task,url\n" + "".join(f"Visit {n},page-{n}\n" for n in range(4)))

    def agent(task, briefing):
        return AgentResult([("open", f"opened {task.data['url']}")], 1)

    curator = ["curator.model=vllm:curator", f"curator.base_url={server.url}", "memory.labels=verifier"]
    evaluate(*DATA, *curator, "env.split=all", "seeds=0", "batch_size=2", agent=agent)
    assert "> open\nopened page-" in prompt_of(server.requests[-1])
