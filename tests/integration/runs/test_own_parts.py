"""FILE.py:NAME for each part, retrievers that see whole records, and picking tasks."""

import asyncio
import json
import pickle
import re
from pathlib import Path

import pytest

import jitmem
from jitmem.errors import InputError, Outage
from jitmem.models.card import Card
from jitmem.types import MemoryRecord
from tests.support.helpers import ROOT, cli, evaluate
from tests.support.own_agents import ADDER, episodes_by_id, sums

PARTS = """
import asyncio
from dataclasses import replace
from jitmem.types import Payload

def Longest(task, stored):
    return [len(text) + int(text.split()[1]) for text in stored]

class ByResult:
    async def search(self, task, records, k):
        await asyncio.to_thread(int)
        return sorted(records, key=lambda record: int(record.steps[0].observation))

def shout(task, memories):
    return [replace(memory, task=memory.task.upper()) for memory in memories]

class Cheer:
    learns = False
    def __init__(self, context): pass
    async def recall(self, task): return Payload("go on")
"""


@pytest.fixture
def tasks():
    Path("Parts.py").write_text(ADDER + PARTS)
    return [*sums(40), "agent.function=Parts.py:Run"]


@pytest.fixture
def rag(tasks):
    jitmem.collect(jitmem.load_config(*tasks, "out=pool"))
    return [*tasks, "memory.method=rag", "memory.init=pool", "memory.frozen=true", "memory.k=2", "out=out"]


def recalled(text):
    return re.findall(r"(?i)add \d+ and", text)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["memory.retriever=Parts.py:Longest"], ["Add 39 and", "Add 35 and"]),
        (["memory.retriever=Parts.py:ByResult"], ["Add 3 and", "Add 7 and"]),
        (["memory.retriever=Parts.py:ByResult", "memory.rewrite=Parts.py:shout"], ["ADD 3 AND", "ADD 7 AND"]),
    ],
)
def test_named_retrieval_decides_what_a_run_and_a_memory_recall(rag, settings, expected):
    assert cli("eval", *rag, *settings).exit_code == 0
    assert recalled(episodes_by_id("out")["t1"]["payload"]) == expected
    with jitmem.Memory("pool/bank.db", k=2, config=jitmem.load_config(*settings)) as memory:
        assert recalled(memory.recall("Add 1 and 2").text) == expected
        assert recalled(pickle.loads(pickle.dumps(memory)).recall("Add 1 and 2").text) == expected


def test_a_method_is_named_by_its_file(tasks):
    evaluate(*tasks, "memory.method=Parts.py:Cheer", "out=out")
    assert episodes_by_id("out")["t1"]["payload"] == "go on"


def test_a_benchmark_is_named_by_its_file_and_an_edit_stops_a_resume(tasks):
    source = "from jitmem.envs.dataset.benchmark import Dataset\nclass Mine(Dataset):\n    size = {}\n"
    Path("mine.py").write_text(source.format(1))
    assert cli("collect", *tasks, "env.name=mine.py:Mine").exit_code == 0
    Path("mine.py").write_text(source.format(2))
    assert "file of env.name" in " ".join(cli("collect", *tasks, "env.name=mine.py:Mine").output.split())


def test_a_benchmark_need_not_take_the_settings_that_are_unset():
    helpdesk = f"env.name={ROOT}/scripts/own_benchmark.py:Helpdesk"
    assert evaluate(helpdesk, "executor.model=scripted:clerk", "memory.method=none", "seeds=0").complete


def test_many_async_searches_share_the_callers_loop_and_its_threads(rag):
    class Waiting:
        async def search(self, task, records, k):
            await together.wait()
            return await asyncio.to_thread(list, records)

    together = asyncio.Barrier(10)
    result = asyncio.run(
        asyncio.wait_for(jitmem.aevaluate(jitmem.load_config(*rag), retriever=Waiting()), 60)
    )
    assert result.complete


def test_a_task_is_never_offered_its_own_record(rag):
    class Checking:
        def search(self, task, records, k):
            offered[task] = {record.task for record in records}
            return records

    offered = {}
    evaluate(*rag, "env.split=train", "env.ids=t3", retriever=Checking())
    assert offered == {"Add 3 and 2": {f"Add {n} and 2" for n in range(7, 40, 4)}}


class OfAda:
    def __init__(self):
        self.seen = []

    def search(self, task, records, k):
        self.seen = [record.task for record in records]
        return (record for record in records if record.metadata["user"] == "ada")


def test_a_memory_offers_what_was_recorded_since_and_nothing_deleted():
    retriever = OfAda()
    memory = jitmem.Memory("bank.db", retriever=retriever)
    first = memory.record("first", [("a", "b")], True, metadata={"user": "ada"})
    memory.record("failed", [("a", "b")], False, metadata={"user": "ada"})
    assert memory.recall("next").sources == (first.id,)
    memory.record("second", [("a", "b")], True, metadata={"user": "bob"})
    jitmem.Memory("bank.db").delete(first.id)
    assert memory.recall("next").sources == ()
    assert retriever.seen == ["second"]


def test_a_retriever_that_raises_is_an_outage():
    jitmem.Memory("bank.db").record("no user", [("a", "b")], True)

    class Failing:
        def search(self, task, records, k):
            return [record for record in records if record.metadata["user"]]

    with pytest.raises(Outage, match="The retriever raised KeyError"):
        jitmem.Memory("bank.db", retriever=Failing()).recall("next")
    assert jitmem.Memory("bank.db", retriever=OfAda(), on_outage="empty").recall("next").text == ""


MADE_UP = MemoryRecord(id="x", task="", opening="", steps=(), success=True, reason="", metadata={})


@pytest.mark.parametrize("found", [None, ["an id"], [MADE_UP]])
def test_a_retriever_must_return_records_that_it_was_given(found):
    class Inventing:
        def search(self, task, records, k):
            return found

    memory = jitmem.Memory("bank.db", retriever=Inventing())
    memory.record("first", [("a", "b")], True)
    with pytest.raises(InputError, match="records that it was given"):
        memory.recall("next")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["memory.retriever=bm52"], "choose from bm25, dense, random"),
        (["memory.retriever=Parts.py:Cheer"], "could not be made"),
        (["memory.retriever=Parts.py:asyncio"], "is a module"),
        (["memory.rewrite=Parts.py:ByResult"], "is a class"),
        (["memory.rewrite=shout"], "Write FILE.py:NAME"),
        (
            ["memory.retriever=Parts.py:ByResult", "memory.method=memp", "writer.model=vllm:w"],
            "be a function",
        ),
        (["memory.method=Parts.py:shout"], "takes a MethodContext"),
        (["env.name=Parts.py:Cheer"], "could not be made. TypeError"),
        (["env.name=Parts.py:ByResult", "env.data=null"], "has no method defaults"),
        (["env.name=Parts.py:asyncio"], "Name the class of a benchmark"),
        (["env.ids=t1,t55"], "has 't55'. Did you mean t5?"),
        (["env.ids=t2"], "the split test has 't2'"),
        (["env.kinds=kind7"], "Did you mean kind"),
    ],
)
def test_a_bad_part_is_refused_before_anything_is_made(tasks, server, settings, message):
    refused = cli("eval", *tasks, "memory.method=rag", f"writer.base_url={server.url}", *settings, "out=out")
    assert refused.exit_code == 2
    assert message in " ".join(refused.output.split())
    assert not Path("out").exists()


@pytest.mark.parametrize("setting", ["retriever", "rewrite", "method"])
def test_a_curators_card_never_loads_code(setting, server):
    Path("trap.py").write_text("open('loaded', 'w')")
    Path("curator").mkdir()
    Card("x", 1, {"memory": {setting: "trap.py:name"}}, {}, []).write(Path("curator"))
    try:
        jitmem.Memory("bank.db", curator="vllm:curator", base_url=server.url)
    except InputError as error:
        assert "curator.json names a" in str(error)
    assert not Path("loaded").exists()


@pytest.mark.parametrize(
    ("settings", "ids"),
    [
        (["env.ids=t5, T1"], {"t1", "t5"}),
        (["env.ids=[t9]"], {"t9"}),
        (["env.kinds=KIND0"], {"t9", "t21", "t33"}),
        (["env.kinds=kind0,kind1", "env.ids=t1,t5,t9"], {"t1", "t9"}),
    ],
)
def test_tasks_are_picked_by_id_and_kind(tasks, settings, ids):
    evaluate(*tasks, "memory.method=none", *settings, "out=out")
    assert set(episodes_by_id("out")) == ids


@pytest.mark.parametrize("text", ["007", "[007]", "1e3,1.50", "[1e3, 1.50]", "no", "[no]"])
def test_an_id_stays_the_text_that_was_typed(text):
    assert jitmem.load_config(f"env.ids={text}").env.ids == re.findall(r"[\w.]+", text)


def test_the_examples_of_the_page_work(rag):
    page = (ROOT / "docs/own-parts.md").read_text()
    Path("page.py").write_text("\n".join(re.findall("```python\n(.*?)```", page, re.DOTALL)))
    evaluate(*rag, "memory.retriever=page.py:Shortest", "memory.rewrite=page.py:last_steps")
    assert len(episodes_by_id("out")["t1"]["sources"]) == 2
    assert json.loads(Path("out/summary.json").read_text())["complete"]
