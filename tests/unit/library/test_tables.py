"""Tables as spreadsheets save them, and tables with a damaged row."""

import gzip
from pathlib import Path

import pytest

from jitmem.library.importing.files.choosing import read_file
from jitmem.library.importing.hints import Hints

MESSAGES = "chat_id,role,content,cost,reward\na,user,hello,0.5,\na,assistant,go(),1.5,1\n"
EPISODES = "task,trajectory,seconds,reward\nfind it,Action: look,3,1\nlose it,Action: drop,4,0\n"


def read(content, name="log.csv"):
    """The values, the problems with their lines, and the guesses."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    guesses = []
    entries = list(read_file(Path(name), Hints(), guesses.append))
    values = [entry.value for entry in entries if not entry.problem]
    return values, [(entry.line, entry.problem) for entry in entries if entry.problem], guesses


@pytest.mark.parametrize(
    ("table", "row"),
    [
        (MESSAGES, "Total,,,2.0,1"),
        (MESSAGES, ",,Total,2.0,0"),
        (MESSAGES, ",TOTAL:,,$2.00,0"),
        (MESSAGES, 'a Total,-,-,"1,200.5",50%'),
        (MESSAGES, "Grand total,,,2"),
        (EPISODES, "Average,,3.5 s,0.5"),
        (EPISODES, "合計,,7,1"),
    ],
)
def test_a_row_of_totals_is_left_out_with_a_remark(table, row):
    values, problems, guesses = read(f"{table}{row}\n")
    assert (values, problems) == (read(table)[0], [])
    assert "A row of totals was left out (log.csv, line 4)." in guesses


@pytest.mark.parametrize(
    ("table", "row"), [(MESSAGES, ",,,$,-"), (MESSAGES, "id,text,(text),USD,0/1"), (EPISODES, "-,-,s,0 to 1")]
)
def test_a_row_of_units_is_left_out_with_a_remark(table, row):
    values, problems, guesses = read(table.replace("\n", f"\n{row}\n", 1))
    assert (values, problems) == (read(table)[0], [])
    assert "A row of units was left out (log.csv, line 2)." in guesses


@pytest.mark.parametrize(
    "table",
    [
        "role,content\nuser,Total\nassistant,12\n",
        "task,action,observation\n,sum,\n,total,12\n,count,3\n",
        "chat_id,role,content,success\na,,,true\na,user,hi,\n",
        "task,action,reward\ncount the apples,,1\ncount the apples,look,\n",
    ],
)
def test_a_row_that_only_looks_like_totals_or_units_is_kept(table):
    [episode], _, _ = read(table)
    assert len(episode.get("messages") or episode["steps"]) == table.count("\n") - 1


def test_a_code_fence_and_a_rule_change_nothing():
    ruled = MESSAGES.replace("\n", "\n---,---,---,---,---\n", 1)
    assert read(f"```csv\n{ruled}```\n") == read(MESSAGES)


@pytest.mark.parametrize("victim", range(5))
@pytest.mark.parametrize("steps", ["Action: look", '"Action: look, then go"', '"Action: look\nAction: go"'])
def test_a_quote_that_is_never_closed_costs_only_its_own_row(victim, steps):
    rows = [f"task {number},{steps},1\n" for number in range(5)]
    rows[victim] = f'"{rows[victim]}'
    values, problems, _ = read("task,trajectory,reward\n" + "".join(rows))
    assert [value["task"] for value in values] == [
        f"task {number}" for number in range(5) if number != victim
    ]
    assert problems[0][0] == 2 + victim * rows[0].count("\n")


def test_lines_that_stray_quotes_took_in_twice_are_named():
    _, problems, _ = read("task,trajectory\n" + 'a","\n' * 5)
    assert problems[-1][1].endswith("Lines 3 to 6 were not read.")


def test_an_episode_that_may_lack_a_row_gets_a_remark():
    _, problems, guesses = read(MESSAGES.replace("hello", "hello, you, there"))
    assert problems == [(2, "This row has 7 cells, and the header 5.")]
    assert any("may lack a step" in guess for guess in guesses)


def test_a_turn_that_is_no_number_leaves_the_rows_in_the_order_of_the_file():
    [episode], _, _ = read("turn,role,content\ninf,user,first\n2,assistant,second\n")
    assert [message["content"] for message in episode["messages"]] == ["first", "second"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.csv.gz", "task,trajectory\nfind it,Action: look\nlose it,Action: drop the mug\n"),
        (
            "log.txt.gz",
            "Your task is to: find it\nAction: look\n\nYour task is to: lose it\nAction: drop the mug\n",
        ),
    ],
)
def test_the_episode_that_a_cut_off_gzip_file_ends_in_is_not_kept(name, text):
    values, problems, _ = read(gzip.compress(text.encode(), compresslevel=0)[:-14], name)
    assert len(values) == 1
    assert "find it" in str(values)
    assert "gzip file is cut off" in problems[-1][1]


def test_a_gzip_file_with_a_wrong_checksum_says_that_its_records_may_be_wrong():
    content = gzip.compress(EPISODES.encode(), compresslevel=0).replace(b"drop", b"prod")
    assert "may be wrong" in read(content, "log.csv.gz")[1][-1][1]
