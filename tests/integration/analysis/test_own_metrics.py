"""A benchmark's own metrics, from its episodes to the summary and the comparison."""

import io
import json
import math
from pathlib import Path

import pandas
import pytest

import jitmem
from jitmem.cli.tables import show_result
from jitmem.errors import Outage
from tests.support.stored import HOSTILE, store

METRICS = {0: {"clicks": 2, "success_rate": 1234.0}, 1: {"clicks": 5}, 2: {"clicks": math.nan, HOSTILE: 0.5}}
CLICKS = {"mean": 3.5, "std": 0, "episodes": 4}


@pytest.fixture
def run():
    return store("run", [{0}, {0}], "memory.method=none", metrics=METRICS)


def test_the_summary_averages_only_the_episodes_that_have_a_metric(run, capsys):
    assert run.summary["metrics"]["clicks"] == CLICKS
    assert run.success_rate == 0.25
    assert "NaN" not in Path("run/episodes.jsonl").read_text()
    assert store("run", [{0}, {0}], "memory.method=none", metrics=METRICS).summary == run.summary
    show_result(run)
    assert "clicks 3.5 ± 0 4 of 8" in " ".join(capsys.readouterr().out.split())


def test_an_error_is_not_a_zero():
    broken = store("broken", [{0}], "memory.method=none", metrics={0: {"clicks": 2}, 1: Outage("down")})
    assert broken.summary["errored"] == 1
    assert broken.summary["metrics"] == {"clicks": {"mean": 2, "std": None, "episodes": 1}}
    assert jitmem.compare(broken).rows[0]["metrics"] == broken.summary["metrics"]


def test_every_format_has_them_apart_from_our_figures(run):
    comparison = jitmem.compare(store("plain", [{0}, {0}], "memory.method=none"), run)
    assert json.loads(comparison.render("json"))["runs"][1]["metrics"]["clicks"] == CLICKS
    table = pandas.read_csv(io.StringIO(comparison.render("csv")))
    assert table.success_rate.tolist() == [0.25, 0.25]
    assert table["metrics.success_rate.mean"].dropna().to_dict() == {1: 1234}
    assert "| plain | clicks | - | 0 of 8 |\n| run | clicks | 3.5 ± 0 | 4 of 8 |" in comparison.render(
        "markdown"
    )
    assert r"run & clicks & 3.5 $\pm$ 0 & 4 of 8" in comparison.render("latex")
    assert "run success_rate 1,234 ± 0 2 of 8" in " ".join(comparison.render().split())
    assert "\x1b" not in comparison.render()
    assert pandas.DataFrame(comparison.episodes)["metrics.clicks"].mean() == 3.5


def test_a_run_from_before_summaries_had_them_shows_those_of_its_rows(run):
    older = {key: value for key, value in run.summary.items() if key != "metrics"}
    Path("run/summary.json").write_text(json.dumps(older))
    assert jitmem.compare("run").rows[0]["metrics"]["clicks"] == CLICKS
