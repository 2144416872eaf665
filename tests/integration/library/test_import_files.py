"""Importing files in each layout, whole, cut off or with bad entries."""

import csv
import gzip
import io
import json
import re
from pathlib import Path

import pytest

from jitmem.library.importing.files.choosing import read_file
from jitmem.library.importing.hints import Hints
from tests.support.logs import episodes, gist, load, stored, table

LAYOUTS = {
    "array.json": json.dumps(episodes(3), indent=2),
    "lines.json": "\n".join(map(json.dumps, episodes(3))),
    "pretty.jsonl": "\n".join(json.dumps(episode, indent=1) for episode in episodes(3)),
    "wrapped.json": json.dumps({"version": 1, "data": episodes(3), "after": 2}),
    "odd-wrapper.json": json.dumps({"batch": {"mine": episodes(3)}}),
    "by-id.json": json.dumps({f"e{index}": episode for index, episode in enumerate(episodes(3))}),
    "table.csv": table(),
    "TABLE.CSV": "\ufeffsep=;\n" + table(";"),
    "titled.csv": "Exported chats\n\n" + table().replace("\r\n", ",\r\n"),
    "pasted.json": f"```json\n{json.dumps(episodes(3), indent=2)}\n```\n",
    "table.txt": table("\t"),
    "rows.jsonl": "\n".join(map(json.dumps, csv.DictReader(io.StringIO(table())))),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_same_episodes(name):
    assert load(LAYOUTS[name], name=name).exit_code == 0
    assert sorted(map(gist, stored())) == [
        (f"refund order {number}", [("refund()", "done")], number != 1) for number in range(3)
    ]


@pytest.mark.parametrize("layout", ["lines", "indented", "compact"])
def test_a_bad_record_is_reported_with_its_line_and_the_rest_go_in(layout):
    good = [json.dumps(episode).encode() for episode in episodes(6)]
    bad = {
        b'{"messages": [oops]}': "not valid JSON",
        b'{"a": ' + b"[" * 50_000 + b"]" * 50_000 + b"}": "nested deeper",
        b'{"a": "' + b"x" * 9_000_000 + b'"}': "over the limit",
        good[0].replace(b"done", b"d\xe9j\xe0"): "not UTF-8",
        b'{"nothing": 1}': "No messages",
    }
    parts = [part for pair in zip(good, bad, strict=False) for part in pair] + good[5:]
    content = {"lines": b"\n".join(parts), "indented": b"[\n  " + b",\n  ".join(parts) + b"\n]"}
    done = load(content.get(layout, b"[" + b",".join(parts) + b"]"), name="log.json")
    assert done.exit_code == 3
    assert len(stored()) == 6
    for index, problem in enumerate(bad.values()):
        line = {"lines": 2 * index + 2, "indented": 2 * index + 3, "compact": 1}[layout]
        assert re.search(f"line {line}: .*{problem}", done.output)


@pytest.mark.parametrize("name", ["array.json", "wrapped.json", "lines.json", "table.csv"])
def test_a_file_cut_anywhere_gives_no_traceback_and_no_invented_record(name):
    text = LAYOUTS[name]
    Path(name).write_text(text)
    whole = [entry.value for entry in read_file(Path(name), Hints(), print)]
    for end in range(len(text) // 2, len(text) - 2):
        Path(name).write_text(text[:end])
        items = list(read_file(Path(name), Hints(), print))
        values = [entry.value for entry in items if not entry.problem]
        assert values
        assert name == "table.csv" or values == whole[: len(values)]
        assert name in ("lines.json", "table.csv") or items[-1].problem


def test_a_cut_off_gzip_file_keeps_what_it_holds():
    done = load(gzip.compress("\n".join(map(json.dumps, episodes(900))).encode())[:-100], name="log.jsonl.gz")
    assert done.exit_code == 3
    assert "gzip file is cut off" in done.output
    assert 800 < len(stored()) < 900


def test_one_damaged_record_in_a_one_line_array_costs_no_other_and_mending_it_adds_only_it():
    text = json.dumps(episodes(200))
    done = load(text.replace('order 4"', "order 4"), name="log.json")
    assert done.exit_code == 3
    assert "Added 199." in done.output
    assert "was not read" in done.output
    mended = load(text, name="log.json")
    assert mended.exit_code == 0
    assert "199 were there already. Added 1." in mended.output


def test_a_table_with_units_and_totals_gives_the_ids_of_the_clean_one():
    load(table(), name="clean.csv")
    done = load(table().replace("\r\n", "\r\n,#,,,0/1\r\n", 1) + "Total,9,,,2\r\n", name="sheet.csv")
    assert done.exit_code == 0
    assert done.stdout.endswith("\n3 were there already.\n")
    assert "Check: A row of units was left out (sheet.csv, line 2)." in done.output
    assert "Check: A row of totals was left out (sheet.csv, line 12)." in done.output


def test_repeated_warnings_are_summed_up_and_hide_no_other():
    lines = [json.dumps(episodes(1)[0]), *['{"nothing": 1}'] * 200, '{"cut": ']
    done = load("\n".join(lines))
    assert done.exit_code == 3
    assert done.output.count("Name their field") == 3
    assert re.search(r'197 more like "No messages.*": log.jsonl, lines 5, 6, .*14; and later', done.output)
    assert "line 202: It is not valid JSON" in done.output
    assert "201 unreadable" in done.output


def test_many_bad_records_on_one_line_do_not_hide_the_next_file():
    Path("late.json").write_text('{"nothing": 1}')
    done = load(json.dumps([*episodes(1), *[{"nothing": 1}] * 30]), "late.json", name="log.json")
    assert re.search(r"28 more like .*: log.json, line 1; late.json, line 1\.", done.output)


def test_remarks_about_many_files_are_summed_up():
    Path("logs").mkdir()
    for number in range(20):
        Path(f"logs/{number}.json").touch()
    done = load(episodes(1), "logs")
    assert done.output.count("A file holds no records (") == 3
    assert 'Check: 17 more like "A file holds no records".' in done.output
