"""Comparing run folders whose contents are known."""

import csv
import io
import json
import shutil
from pathlib import Path

import pandas
import pytest
from markdown_it import MarkdownIt

import jitmem
from jitmem.errors import InputError
from tests.support.helpers import cli
from tests.support.stored import HOSTILE, store

PRICES = [
    "executor.prices={input: 2, output: 10, cached: 0.5}",
    "judge.prices={input: 1, output: 1}",
    "curator.prices={input: 3, output: 4}",
]


@pytest.fixture
def pair():
    none = store("none", [{0}, {0, 1}], "memory.method=none", *PRICES)
    ours = store("ours", [{0, 2, 3}, {0, 2}], "memory.form=distilled", *PRICES)
    return none, ours


def test_every_figure_matches_a_hand_computation(pair):
    none, ours = jitmem.compare(*pair).rows
    assert (none["success_rate"], ours["success_rate"], ours["success_difference"]) == (0.375, 0.625, 0.25)
    assert ours["success_rate_std"] == pytest.approx(0.25 / 2**0.5)
    assert (ours["won"], ours["lost"], ours["net"]) == (1.5, 0.5, 1)
    assert (none["every_seed"], ours["every_seed"], ours["by_kind"]) == (0.25, 0.5, {"even": 1, "odd": 0.25})
    executor, judge, writer = 600 * 2 + 400 * 0.5 + 100 * 10, 510, 300 * 3 + 20 * 4
    curator = (2000 * 3 + 50 * 4) / 2  # The first batch has an empty bank.
    assert none["dollars_per_task"] == pytest.approx(executor / 1e6)
    assert ours["dollars_per_task"] == pytest.approx((executor + judge + writer + curator) / 1e6)
    assert ours["dollars_per_success"] == pytest.approx(ours["dollars_per_task"] / 0.625)
    assert ours["per_task"]["executor"]["cached_tokens"] == 400
    assert ours["flags"] == []
    assert ours["differs"]["memory.method"] == "jitmem (baseline: none)"


def test_the_baseline_can_be_named(pair):
    assert jitmem.compare(pair, baseline="ours").rows[1]["success_difference"] == -0.25


@pytest.mark.slow
def test_an_unknown_cost_is_never_shown_as_a_smaller_one(pair, pool):
    unpriced = store("unpriced", [{0}, {0}], PRICES[0], "judge.prices={input: 0, output: 0}")
    shutil.copy(pool, "loose.db")
    loose = store("loose", [{0}, {0}], "memory.init=loose.db", "memory.frozen=true", "batch_size=99", *PRICES)
    _, *compared = jitmem.compare(pair[0], unpriced, loose).rows
    assert [row["dollars_per_task"] for row in compared] == [None, None]
    assert "unknown for: curator" in compared[0]["flags"][0]
    assert "starting bank cost" in compared[1]["flags"][0]


@pytest.mark.slow
def test_different_tasks_are_refused(pair):
    with pytest.raises(InputError, match="4 and 3, with 3 in common"):
        jitmem.compare(pair[0], store("fewer", [{0}, {0}], count=3))
    with pytest.raises(InputError, match="different tasks"):
        jitmem.compare(pair[0], store("reworded", [{0}, {0}], text="other"))


@pytest.mark.slow
def test_other_differences_are_flagged(pair):
    flags = " ".join(jitmem.compare(pair[0], store("longer", [{0}], "env.max_steps=50")).rows[1]["flags"])
    for expected in ("Not like for like", "env.max_steps", "seeds differ", "With one seed"):
        assert expected in flags


@pytest.mark.slow
def test_an_incomplete_run_is_flagged_in_every_format_and_never_paired(pair):
    stopped = store("stopped", [{0, 1, 2, 3}] * 2, "budget_tokens=3000")
    assert jitmem.compare(pair[0], stopped).rows[1]["success_difference"] is None
    for name in ("table", "markdown", "csv", "latex", "json"):
        done = cli("compare", "none", "stopped", "--format", name)
        assert done.exit_code == 3
        assert "INCOMPLETE" in done.stdout


def test_episodes_with_a_byte_order_mark_and_blank_lines_are_read(pair):
    path = Path("ours/episodes.jsonl")
    path.write_text("\ufeff" + "\r\n".join(path.read_text().splitlines(keepends=True)))
    assert cli("compare", "none", "ours").exit_code == 0


def test_damaged_episodes_are_refused(pair):
    path = Path("ours/episodes.jsonl")
    lines = path.read_text().splitlines(keepends=True)
    for text, message in (("".join(lines[1:]), "summary counts"), ("[]\n", "line 1")):
        path.write_text(text)
        done = cli("compare", "none", "ours")
        assert done.exit_code == 2
        assert message in done.output


def test_a_run_of_a_newer_format_is_refused(pair):
    Path("ours/manifest.json").write_text('{"format": 99}')
    assert "Upgrade jitmem" in cli("compare", "ours").output


def test_a_folder_with_no_run_is_refused():
    assert "holds no run" in cli("compare", "missing").output


def test_the_output_may_not_replace_a_runs_own_file(pair):
    assert "a run's own file" in cli("compare", "none", "--output", "none/summary.json").output


def test_runs_load_into_pandas(pair):
    frame = pandas.DataFrame(jitmem.compare(".").episodes)
    assert frame.groupby("run").success.mean().to_dict() == {"none": 0.375, "ours": 0.625}
    assert frame["usage.executor.input_tokens"].sum() == 16_000


def test_the_output_files_suffix_chooses_its_format(pair):
    assert cli("compare", "none", "ours", "--output", "new/table.CSV").exit_code == 0
    assert pandas.read_csv("new/table.CSV").success_rate.tolist() == [0.375, 0.625]


def test_hostile_text_stays_text_in_every_format():
    hostile = {"text": HOSTILE, "kinds": (HOSTILE, "[link](x) *b* _i_")}
    comparison = jitmem.compare(store("=cmd", [{0}], **hostile), store("a_&%b", [{1}], **hostile))
    outputs = {name: comparison.render(name) for name in ("table", "markdown", "csv", "latex", "json")}
    assert not any("\x1b" in text for text in outputs.values())
    assert all("7*7" in text.replace("\\*", "*").replace("{*}", "*") for text in outputs.values())
    cells = [cell for row in csv.reader(io.StringIO(outputs["csv"])) for cell in row]
    assert "'=cmd" in cells
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)
    html = MarkdownIt("commonmark").enable("table").render(outputs["markdown"])
    assert not any(tag in html for tag in ("<script", "<img", "<a ", "<em>"))
    assert "a_&amp;%b" in html
    assert "{{" not in outputs["markdown"]
    assert "\\input" not in outputs["latex"]
    assert r"a\_\&\%b" in outputs["latex"]
    assert HOSTILE in json.loads(outputs["json"])["runs"][0]["by_kind"]


def test_a_damaged_byte_in_a_row_is_an_error_and_not_another_character():
    path = store("run", [[0]]).out / "episodes.jsonl"
    path.write_bytes(path.read_bytes().replace(b"advice", b"adv\xffce", 1))
    with pytest.raises(InputError, match="is not an episode"):
        jitmem.compare("run")


def test_a_setting_that_is_newer_than_a_run_is_no_difference(pair):
    path = Path("none/manifest.json")
    manifest = json.loads(path.read_text())
    del manifest["settings"]["executor.patience"]
    path.write_text(json.dumps(manifest))
    assert jitmem.compare(pair).rows[1]["flags"] == []
