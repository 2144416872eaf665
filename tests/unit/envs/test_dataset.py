"""Reading a data set, splitting it, and scoring answers."""

import asyncio
import csv
import io
import json
import os
import unicodedata
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jitmem.envs import load
from jitmem.envs.dataset.options import Options
from jitmem.envs.dataset.scoring import read_number
from jitmem.errors import InputError, JitmemError
from tests.support.encodings import ENCODINGS, saved
from tests.support.helpers import ROOT

CLEAN = 'id,task,answer,city\n1,"Où, là?",3,Paris\n2,"Two\nlines",no,Rome\n'
EXPECTED = [
    ("1", "Où, là?", {"answer": "3", "city": "Paris"}),
    ("2", "Two\nlines", {"answer": "no", "city": "Rome"}),
]


def dataset(content, name="tasks.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load("dataset", data=name, **options)


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def contents(benchmark, split="all"):
    return [(task.id, task.description, task.data) for task in benchmark.tasks(split)]


def ids(benchmark, split):
    return {task.id for task in benchmark.tasks(split)}


def questions(numbers):
    return "task,answer\n" + "".join(f"question {number},{number}\n" for number in numbers)


def outcome(answer, given, **options):
    benchmark = dataset(jsonl({"task": "Say it", "answer": answer}), "tasks.jsonl", **options)

    async def play():
        async with benchmark.open(benchmark.tasks("all")[0]) as env:
            await env.reset()
            await env.step(given)
            return await env.result()

    return asyncio.run(play())


@pytest.mark.parametrize(("encoding", "mark"), ENCODINGS)
def test_every_encoding_reads_alike(encoding, mark):
    assert contents(dataset(saved(CLEAN.replace("\n", "\r\n"), encoding, mark))) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        'ID; Task ;ANSWER;city\n1.0;Où, là?;3;Paris\n\n;;;\n2.0;"Two\nlines";no;Rome',
        'id\ttask\tanswer\tcity\t\n1\tOù, là?\t3\tParis\t\n2\t"Two\nlines"\tno\tRome\t\n',
        "My tasks,,,\n\n" + CLEAN,
        "Task\n\n" + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN.replace("\n2,", "\nid,task,answer,city\n2,"),
    ],
)
def test_tables_as_spreadsheets_save_them(text):
    assert contents(dataset(text)) == EXPECTED


@pytest.mark.parametrize("indent", [None, 2])
def test_json_reads_as_lines_or_as_a_list(indent):
    rows = [{"ID": float(id_), "Task": task, **data} for id_, task, data in EXPECTED]
    assert contents(dataset(json.dumps(rows, indent=indent), "tasks.json")) == EXPECTED
    assert contents(dataset("\n" + jsonl(*rows) + "\n", "tasks.jsonl")) == EXPECTED


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text('ab,;\t|"\n é', max_size=8).map("x{}x".format), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
)
def test_whatever_a_csv_writer_wrote_is_read_back(texts, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("task", "answer"), *zip(texts, texts, strict=True)])
    read = [(task.description, task.data["answer"]) for task in dataset(file.getvalue()).tasks("all")]
    assert read == list(zip(texts, texts, strict=True))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'task,answer\n"a\nb",1\n,2\n', "a.csv, line 4, has no task"),
        ("a.csv", "task,answer\na,1\nb, or c,2\n", "a.csv, line 3, has more cells"),
        ("a.csv", 'task,answer\na,1\n"b,2\nc,3\n', "a.csv, line 3, is not valid CSV"),
        ("a.csv", "id,task\n1,a\n1.0,b\n", "a.csv, line 3, has the id 1, as a.csv, line 2, does"),
        ("a.csv", "id,task\n1,a\n,b\n", "a.csv, line 3, has no id"),
        ("a.csv", "split,task\ntest,a\n,b\n", "a.csv, line 3, has no split"),
        (
            "a.csv",
            "text;label\na;b\n",
            "It has: text, label. Name the right one with env.options.columns.task",
        ),
        ("a.csv", "task,answer,Answer\na,b,c\n", "names the column answer twice"),
        ("a.csv", "task\n", "holds no tasks"),
        ("a.csv", b"task\na\ncaf\xe9\n", "a.csv, line 3, is not UTF-8"),
        ("a.jsonl", '{"task": "a"}\n\n{"task": "b"\n', "a.jsonl, line 3, is not valid JSON"),
        ("a.jsonl", '{"task": "a"}\n"b"\n', "a.jsonl, line 2, is not a JSON object"),
        ("a.jsonl", '{"task": ["a"]}', "a.jsonl, line 1, has a list"),
        ("a.jsonl", '{"task": ' + "[" * 100_000, "a.jsonl, line 1, is not valid JSON"),
        ("a.xlsx", "PK", "Save it as one"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_named_with_its_line(name, content, message):
    with pytest.raises(InputError, match=message):
        dataset(content, name).tasks("all")


def test_columns_can_be_renamed():
    columns = {"task": "Question", "answer": "gold label", "kind": "topic"}
    (task,) = dataset("question,Gold_Label,topic,url\nWhy?,So,why,x\n", columns=columns).tasks("all")
    assert (task.description, task.kind, task.data) == ("Why?", "why", {"answer": "So", "url": "x"})


def test_a_column_that_was_named_must_exist():
    with pytest.raises(InputError, match="no column label"):
        dataset(CLEAN, columns={"answer": "label"}).tasks("all")


def test_a_drawn_split_survives_new_rows_and_another_order():
    before = dataset(questions(range(100)), "before.csv")
    after = dataset(questions(reversed(range(200))), "after.csv")
    assert len(ids(before, "test")) == pytest.approx(20, abs=8)
    assert ids(before, "train") == ids(before, "all") - ids(before, "test")
    assert ids(before, "test") < ids(after, "test")
    assert ids(before, "train") < ids(after, "train")


def test_ids_and_drawn_splits_never_change():
    """Users' banks hold these ids, and their curators were trained on this side of the split."""
    benchmark = dataset(questions(range(10)))
    assert [(task.id, task.description) for task in benchmark.tasks("test")] == [
        ("0652d6f18d18", "question 1"),
        ("0583d2b2778b", "question 2"),
        ("e46c5b5e312f", "question 4"),
        ("578f0ea4bc81", "question 5"),
    ]


def test_copies_of_a_task_fall_on_one_side_and_are_reported():
    benchmark = dataset(questions(range(50)) + questions(range(50)).upper().partition("\n")[2])
    train, test = ({task.description.lower() for task in benchmark.tasks(name)} for name in ("train", "test"))
    assert not train & test
    assert benchmark.profile("all").notes == ("50 of the 100 tasks in all repeat the text of another.",)


def test_a_split_column_is_followed():
    benchmark = dataset("task,split\na,Train.\nb,train\nB,TEST\nc,dev\n")
    assert [len(benchmark.tasks(split)) for split in ("train", "test", "dev")] == [2, 1, 1]
    assert benchmark.profile("test").notes == ("1 of the 1 tasks in test are in the train split too.",)


def test_a_misspelt_split_is_reported():
    notes = dataset("task,split\na,test\nb,tets\nc,train\n").profile("test").notes
    assert notes == ("Rows whose split is spelt tets (1) are not in test.",)


def test_a_missing_split_lists_the_others():
    with pytest.raises(InputError, match=r"no tasks in the split test. It has: train \(1\)"):
        dataset("task,split\na,train\n").tasks("test")


def test_files_that_each_count_from_one_hold_different_tasks():
    Path("data").mkdir()
    Path("data/categories.json").write_text('["ignored"]')
    Path("data/Train.csv").write_text("id,task\n1,a\n")
    Path("data/bank_test.jsonl").write_text(jsonl({"id": 1, "task": "b"}))
    benchmark = load("dataset", data="data")
    assert benchmark.tasks("train")[0].key != benchmark.tasks("test")[0].key


def test_a_file_named_test_is_all_test():
    assert len(dataset(questions(range(10)), "test.csv").tasks("test")) == 10


def test_accents_as_macos_stores_them_read_like_any_others():
    assert contents(dataset(unicodedata.normalize("NFD", CLEAN))) == EXPECTED


def test_test_data_names_a_second_file():
    Path("later.csv").write_text(questions(range(10, 13)))
    benchmark = dataset(questions(range(10)), test_data="later.csv")
    assert [len(benchmark.tasks(split)) for split in ("train", "test")] == [10, 3]


def test_test_data_replaces_a_folders_test_split_and_moves_nothing_into_training():
    Path("data").mkdir()
    for name, numbers in {"train": range(10), "dev": range(10, 13), "test": range(13, 20)}.items():
        Path(f"data/{name}.csv").write_text(questions(numbers))
    benchmark = load("dataset", data="data", test_data="data/dev.csv")
    assert [len(benchmark.tasks(split)) for split in ("train", "test")] == [10, 3]


def test_the_hash_follows_the_data_and_the_scoring_but_not_the_files_form():
    def data_hash(text="task,answer,url\na,1,x\nb,2,y\n", **options):
        return dataset(text, **options).profile("all").data_hash

    hashes = [
        data_hash(),
        data_hash("task,answer,url\na,1,x\nb,3,y\n"),
        data_hash("task,answer,url\na,1,x\nb,2,z\n"),
        data_hash(score="choice"),
        data_hash(score="choice", labels=["1", "2", "3"]),
        data_hash(score="number"),
        data_hash(score="number", tolerance=1),
    ]
    for limit in (1, 2):
        Path("own.py").write_text(f"LIMIT = {limit}\ndef score(task, answer): return len(answer) < LIMIT")
        hashes.append(data_hash(score="own.py:score"))
    assert len(set(hashes)) == len(hashes)
    assert data_hash("Task;Answer;url\r\nb;2;y\r\na;1;x\r\n") == hashes[0]


@pytest.mark.parametrize(
    ("answer", "given", "score", "right"),
    [
        ("New York", ' "new  york". ', "exact", True),
        ("New York", "New York City", "exact", False),
        ("\uff2e\uff39 \uff11", "ny 1", "exact", True),
        ("x\N{SUPERSCRIPT TWO}", "x2", "exact", False),
        (3.0, "3", "exact", True),
        ("3.10", "3.1", "exact", False),
        (0, "0", "exact", True),
        (False, "false", "exact", True),
        ("*", "'", "exact", False),
        ("é", "e\N{COMBINING ACUTE ACCENT}", "exact", True),
        (["NYC", "New York"], "nyc", "exact", True),
        ("3.0", "3", "choice", True),
        (1234.5, "It costs $1,234.50.", "number", True),
        (0.1 + 0.2, "3/10", "number", True),
        (1e-12, "0", "number", False),
        (10**20, str(10**20 + 1), "number", False),
        (-3, "3", "number", False),
        (0, "none", "number", False),
    ],
)
def test_scores(answer, given, score, right):
    assert outcome(answer, given, score=score).success is right


def test_a_tolerance_is_a_distance():
    assert outcome(3.14159, "3.14", score="number", tolerance=0.01).success
    assert not outcome(3.14159, "3.1", score="number", tolerance=0.01).success


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("12 apples (3 x 4)", 12),
        ("3 x 4 = 12", 12),
        ("3 rows of 4\nmake 12.", 12),
        ("**-$5**", -5),
        ("\N{MINUS SIGN}.5", -0.5),
        ("\\boxed{1e3}", 1000),
        ("from 2-3", 3),
        ("B12", None),
        ("9" * 5000, None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_number_in_an_answer(text, number):
    assert read_number(text) == number


@given(st.decimals(-(10**9), 10**9, places=3))
def test_a_written_number_is_read_back(number):
    assert read_number(f"So it is {number:,}.") == Fraction(number)


@given(st.text("019.,/-e$ ", max_size=12))
def test_any_text_holds_a_number_or_none(text):
    assert isinstance(read_number(text), Fraction | None)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("task,answer\na,1\nb,\nc,\n", {}, "tasks.csv, line 3, has no answer.* 1 more"),
        ("task;answer\na;1,234\n", {"score": "number"}, "line 2, has the answer '1,234'"),
        ("task,answer\na,maybe\n", {"score": "choice", "labels": "yes,no"}, "not in env.options.labels"),
        (questions(range(1001)), {"score": "choice"}, "1,001 different answers"),
        (CLEAN, {"score": "fuzzy"}, "Choose from: exact, choice, number"),
        (CLEAN, {"score": "os:getcwd"}, r"function of \(task, answer\)"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_scored_is_named(text, options, message):
    benchmark = dataset(text, **options)
    with pytest.raises(InputError, match=message):
        benchmark.check_tasks("all", benchmark.tasks("all"))


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_the_users_function_scores(kind):
    Path("own.py").write_text(f"{kind} score(task, answer): return len(answer) / task.data['answer']")
    result = outcome(4, "abc", score="own.py:score")
    assert (result.score, result.success) == (0.75, False)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", r"ZeroDivisionError.*own.py, line 2"),
        ("raise SystemExit(1)", "SystemExit"),
        ("raise TimeoutError('mine')", "TimeoutError: mine"),
        ("return None", "returned None"),
        ("return '1'", "returned '1'"),
        ("return float('nan')", "returned nan"),
    ],
)
def test_a_failure_of_the_users_function_is_no_score(body, message):
    Path("own.py").write_text(f"def score(task, answer):\n    {body}")
    with pytest.raises(JitmemError, match=message):
        outcome("a", "a", score="own.py:score")


def test_a_function_that_hangs_is_given_up_on():
    Path("own.py").write_text("import time\ndef score(task, answer): time.sleep(600)")
    with pytest.raises(JitmemError, match="timeout"):
        outcome("a", "a", score="own.py:score", timeout=0.05)


@pytest.mark.slow
def test_parquet_and_hub_data_sets_give_classes_their_names(monkeypatch, tmp_path):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    features = datasets.Features(
        task=datasets.Value("string"), answer=datasets.ClassLabel(names=["no", "yes"])
    )
    for split, rows in {
        "train": {"task": ["a"], "answer": [1]},
        "test": {"task": ["b"], "answer": [-1]},
    }.items():
        datasets.Dataset.from_dict(rows, features).to_parquet(f"repo/{split}-00000-of-00001.parquet")
    for data in ("repo", "hf:repo"):
        benchmark = load("dataset", data=data)
        assert [benchmark.tasks(split)[0].data for split in ("train", "test")] == [{"answer": "yes"}, {}]
    Path("bad.parquet").write_text("task\n")
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        load("dataset", data="bad.parquet").tasks("all")


@pytest.mark.skipif(not os.environ.get("JITMEM_TEST_BANKING77"), reason="set JITMEM_TEST_BANKING77")
def test_banking77_has_its_published_sizes():
    columns = {"task": "text", "answer": "category"}
    benchmark = load("dataset", data=os.environ["JITMEM_TEST_BANKING77"], columns=columns, score="choice")
    assert benchmark.profile("train").details.items() >= {"rows": 10_003, "labels": 77}.items()
    assert len(ids(benchmark, "test")) == 3080


def test_the_docs_list_every_option():
    table = (ROOT / "docs/dataset.md").read_text().partition("## Options")[2]
    assert [name for name in Options.model_fields if f"`{name}" not in table] == []
