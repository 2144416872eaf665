import asyncio
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import bm25s
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitmem
from jitmem.config import MemorySettings
from jitmem.errors import ContextOverflow, InputError
from jitmem.memory.bank import Bank, Record
from jitmem.memory.fitting import fit
from jitmem.memory.judge import read_verdict
from jitmem.memory.retrievers import BM25, terms
from jitmem.memory.retrieving import JitMem, Rag
from jitmem.prompts import Prompts, Recollection
from jitmem.types import Profile, Reply, Step, Task
from tests.helpers import experience
from tests.server import completion, prompt_of

LEARNT = [
    experience("egg", "heat some egg and put it in fridge"),
    experience("pen", "put a pen in drawer"),
    experience("mug", "clean some mug and put it in shelf"),
    experience("lost", "heat some egg", success=False),
]


class Curator:
    """Counts words as tokens, and refuses prompts longer than `context`."""

    def __init__(self, context=10**9):
        self.context, self.prompts = context, []

    def count_tokens(self, messages):
        return sum(len(message.content.split()) for message in messages)

    async def complete(self, request):
        self.prompts.append(request.messages)
        if self.count_tokens(request.messages) > self.context:
            raise ContextOverflow("too long")
        return Reply("briefing")


def method(folder, kind=Rag, learnt=LEARNT, curator=None, seed=0, **settings):
    context = jitmem.MethodContext(
        folder=folder,
        models={"curator": curator},
        prompts=Prompts(Profile()),
        seed=seed,
        settings=MemorySettings(**settings),
    )
    built = kind(context)
    asyncio.run(built.learn("first", learnt))
    return built


def recall(memory, description, id_="new"):
    return asyncio.run(memory.recall(Task("test", "", id_, description)))


def test_bm25_matches_bm25s_and_grows_without_a_rebuild():
    rng = random.Random(0)
    texts = [" ".join(rng.choices("abcdefghij", k=rng.randint(1, 9))) for _ in range(200)]
    ours, theirs = BM25(), bm25s.BM25(k1=1.5, b=0.75, method="lucene")
    for text in texts:
        ours.add([text])
    theirs.index([terms(it) for it in texts], show_progress=False)
    for query in texts[:20]:
        assert ours.scores(query) == pytest.approx(theirs.get_scores(terms(query)), rel=1e-5)


def test_bm25_scores_stay_positive_in_a_bank_of_two():
    index = BM25()
    index.add(["Put a pen away", "put a mug away"])
    pen, mug = index.scores("put the PEN")
    assert pen > mug > 0


def test_retrieval_ranks_successes_and_never_returns_the_tasks_own(tmp_path):
    memory = method(tmp_path, k=2)
    assert recall(memory, "heat some egg").source_tasks == ("egg", "mug")
    assert recall(memory, "heat some egg", "egg").source_tasks == ("mug", "pen")
    assert recall(method(tmp_path, k=1, store="all"), "heat some egg").source_tasks == ("lost",)


@pytest.mark.parametrize("retriever", ["bm25", "random"])
def test_ties_follow_the_seed(tmp_path, retriever):
    learnt = [experience(str(index), "the same task") for index in range(30)]
    drawn = [
        recall(method(tmp_path, learnt=learnt, seed=it, retriever=retriever), "task").sources
        for it in (0, 0, 1)
    ]
    assert drawn[0] == drawn[1] != drawn[2]


def test_dense_retrieval_matches_by_meaning(tmp_path):
    try:
        memory = method(tmp_path, retriever="dense", k=1, learnt=LEARNT + LEARNT[:1])
    except InputError as error:
        pytest.skip(f"the embedding model cannot be fetched: {error}")
    queries = {"wash a cup": "mug", "stow the pencil": "pen", "cook eggs": "egg"}
    assert {query: recall(memory, query).source_tasks[0] for query in queries} == queries


def test_learning_is_idempotent_and_atomic(tmp_path):
    memory = method(tmp_path)
    asyncio.run(memory.learn("first", LEARNT))
    good = Record(LEARNT[0].trajectory, LEARNT[0].verdict)
    with pytest.raises(TypeError):
        memory.library.bank.add(
            "second", [good, Record(good.trajectory, good.verdict, {"unstorable": object()})]
        )
    assert [it.trajectory for it in memory.library.bank] == [it.trajectory for it in LEARNT]
    assert not memory.library.bank.has_batch("second")


def test_an_empty_bank_calls_no_curator_but_k_zero_does(tmp_path):
    curator = Curator()
    assert recall(method(tmp_path, JitMem, [], curator), "task").text == "" and not curator.prompts
    payload = recall(method(tmp_path / "b", JitMem, LEARNT, curator, k=0), "task")
    assert (payload.text, payload.sources) == ("briefing", ()) and "Memory 1" not in curator.prompts[0][
        1
    ].content


@pytest.mark.parametrize(("budget", "context"), [(150, 10**9), (400, 10**9), (1500, 10**9), (32768, 500)])
def test_curator_input_fits_keeps_the_task_and_records_the_cut(tmp_path, budget, context):
    steps = [Step(f"action {index}", "word " * 30) for index in range(30)]
    learnt = [experience(str(index), "long task", steps=steps) for index in range(50)]
    curator = Curator(context)
    payload = recall(
        method(tmp_path, JitMem, learnt, curator, budget=budget), "a long task, to be kept whole"
    )
    assert curator.count_tokens(curator.prompts[-1]) <= min(budget, context)
    assert "a long task, to be kept whole" in curator.prompts[-1][1].content
    assert payload.cuts and len(payload.sources) == curator.prompts[-1][1].content.count("## Memory") > 0


def test_a_task_that_cannot_fit_is_refused_not_cut(tmp_path):
    with pytest.raises(InputError, match=r"Raise memory\.budget"):
        recall(method(tmp_path, JitMem, curator=Curator(), budget=200), "word " * 300)


@given(st.lists(st.lists(st.integers(0, 300), max_size=12), max_size=5), st.integers(0, 4000))
def test_fitting_keeps_rank_order_and_notes_every_change(lengths, budget):
    memories = [
        Recollection(str(rank), "", tuple(Step("a", "o" * n) for n in it)) for rank, it in enumerate(lengths)
    ]

    def fits(some):
        return sum(10 + sum(len(step.observation) + 5 for step in it.steps) for it in some) <= budget

    kept, cuts = fit(memories, fits)
    assert fits(kept) and [it.task for it in kept] == [it.task for it in memories[: len(kept)]]
    assert len(cuts) == sum(it not in kept for it in memories)


@pytest.mark.parametrize(
    ("text", "success", "parsed"),
    [
        ('{"reason": "a {b}", "step": 3, "success": true}', True, True),
        ('Sure:\n```json\n{"Success": "True"}\n```', True, True),
        ('{"success": "false"}', False, True),
        ('{"success": true} or {"success": false}', False, False),
        ('{"success": "probably"}', False, False),
        ('{"success": 0.7}', False, False),
        ('{"reason": "cut off", "success": tr', False, False),
        ("The agent succeeded.", False, False),
    ],
)
def test_the_judge_rejects_what_it_cannot_parse(text, success, parsed):
    verdict = read_verdict(text)
    assert (verdict.success, verdict.parsed) == (success, parsed)


@given(st.text('{}[]":, succetrfal1\\'))
def test_no_text_crashes_the_verdict_parser_or_passes_without_a_yes(text):
    assert not read_verdict(text).success or "true" in text or "1" in text


def test_files_that_are_not_banks_or_are_newer_are_refused_unharmed(tmp_path):
    (tmp_path / "text.db").write_text("not a database, but someone's notes")
    Bank(tmp_path / "newer.db").close()
    for name, statement in (("other.db", "CREATE TABLE theirs (x)"), ("newer.db", "PRAGMA user_version = 2")):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.execute(statement)
    for name, message in (
        ("text.db", "not a database"),
        ("other.db", "not a jitmem bank"),
        ("newer.db", "Upgrade"),
    ):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=message):
            jitmem.Memory(name)
        assert (tmp_path / name).read_bytes() == before


def test_six_killed_writers_lose_no_acknowledged_record(tmp_path):
    code = """
import sys, jitmem
memory = jitmem.Memory("bank.db")
for number in range(10**5):
    memory.record(f"{sys.argv[1]} {number}", [("act", "seen")], success=True)
    print(sys.argv[1], number, flush=True)
"""
    writers = [
        subprocess.Popen([sys.executable, "-c", code, str(it)], stdout=subprocess.PIPE, text=True)
        for it in range(6)
    ]
    acknowledged = set()
    for writer in writers:
        lines = [writer.stdout.readline() for _ in range(5)]
        writer.kill()
        acknowledged |= {it.strip() for it in [*lines, *writer.stdout] if it.endswith("\n")}
        writer.wait()
    assert len(acknowledged) >= 30
    assert acknowledged <= {
        it.trajectory.task.description for it in Bank(tmp_path / "bank.db", writable=False)
    }


def test_memory_records_judges_and_recalls_over_http(server):
    verdicts = ['{"success": true}', '{"success": false}']
    server.script = lambda body: completion(verdicts.pop(0)) if "response_format" in body else None
    with jitmem.Memory("bank.db", curator="openai:m", base_url=server.url) as memory:
        assert memory.recall("refund order 7").text == "" and not server.requests
        assert memory.record(
            "refund order 1'); DROP TABLE records; {{ 7*7 }}", [("look up", "found")]
        ).success
        assert not memory.record("refund order 2", [("give up", "")]).success
        payload = memory.recall("refund order 7")
        assert len(memory) == len(payload.sources) == 1 and payload.text.startswith("briefing")
    assert "DROP TABLE records; {{ 7*7 }}" in prompt_of(server.requests[-1])
    assert "give up" not in prompt_of(server.requests[-1])


def test_memory_reads_chat_messages_and_works_inside_a_running_loop():
    messages = [
        {"role": "system", "content": "Be good."},
        {"role": "user", "content": "find x"},
        {
            "role": "assistant",
            "content": "<think>hm</think>",
            "tool_calls": [{"function": {"name": "ls", "arguments": "{}"}}],
        },
        {"role": "tool", "content": [{"type": "text", "text": "x.txt"}]},
        {"role": "assistant", "content": "It is x.txt."},
    ]

    async def use():
        writer, reader = jitmem.Memory("bank.db"), jitmem.Memory("bank.db")
        assert (await reader.arecall("find y")).text == ""
        await writer.arecord("find x", messages, success=True)
        return reader.recall("find y").text

    assert asyncio.run(use()) == "Task: find x\n> ls({})\nx.txt\n> It is x.txt."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("t", [("a", "b")]), "no judge"),
        (("t", "text", True), "not a list"),
        (("t", [], True), "no action"),
        (("t", [1], True), "Step 1"),
        ((" ", [("a", "b")], True), "must be text"),
        (("t", [("a", "b")], "false"), "True"),
    ],
)
def test_memory_explains_bad_records_and_stores_none(arguments, message):
    memory = jitmem.Memory("bank.db")
    with pytest.raises(InputError, match=message):
        memory.record(*arguments)
    assert len(memory) == 0
