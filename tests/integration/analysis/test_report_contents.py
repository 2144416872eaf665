"""What the report says and keeps, as far as that can be read without a browser."""

import base64
import gzip
import html
import itertools
import json
import math
import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitmem.analysis.report import drawing, rollouts
from jitmem.analysis.report.drawing import Point, Series
from jitmem.analysis.report.page import build_page
from jitmem.memory.bank import Bank, Record
from tests.support.helpers import cli, experience
from tests.support.rollouts import rollout, store_training
from tests.support.stored import curator_from_seed, store


def page_of(*runs):
    return build_page([Path(run) for run in runs])[0]


def findings(page):
    listed = re.search('<ul class="findings">(.*?)</ul>', page)
    return [html.unescape(sentence) for sentence in re.findall("<li>(.*?)</li>", listed[1])] if listed else []


def unpacked(page, name):
    return json.loads(gzip.decompress(base64.b64decode(re.search(f'id="{name}">(.*?)<', page)[1])))


def test_it_says_which_run_is_best_and_what_may_be_noise():
    for name, wins in {"none": 10, "worse": 0, "close": 11, "good": 19, "best": 20}.items():
        store(name, [set(range(wins))], "memory.method=none", count=20)
    lead, *rest = findings(page_of("none", "worse", "close", "good", "best"))
    assert lead.startswith("best has the highest success, 100.0%. It leads good by +5.0 [-")
    assert lead.endswith("That lead may be noise.")
    assert rest[0] == "Better than none, with a 95% interval above zero: good and best."
    assert rest[1] == "Worse than none, with a 95% interval below zero: worse."
    assert rest[2].startswith("No clear difference from none: close.")
    assert findings(page_of("none", "best"))[0].endswith("The 95% interval is above zero.")
    assert findings(page_of("best")) == []


def test_a_tie_has_no_winner():
    store("one", [{0}], "memory.method=none"), store("other", [{1}], "memory.method=none")
    assert findings(page_of("one", "other"))[0] == "one and other tie for the highest success, 25.0%."


def test_pooled_training_seeds_are_one_row_that_leads_to_each_run():
    store("none", [set()], "memory.method=none")
    for seed, wins in enumerate([{0}, {0, 1, 2}]):
        store(f"ours-seed{seed}", [wins], curator_from_seed(seed), metrics={0: {"clicks": 10.0 * seed}})
    assert cli("report", "none", "ours-seed0", "ours-seed1", "--pool-seeds").exit_code == 0
    page = Path("report.html").read_text()
    assert findings(page)[0].startswith("ours has the highest success, 50.0%.")
    assert '<a href="#run=2">ours-seed1</a>' in page
    assert ">clicks</td>" in page


def test_a_long_training_keeps_evenly_spaced_steps_and_says_so(monkeypatch):
    store_training("curator", [rollout("step", step, 0, 1, "hint") for step in range(1, 21)])
    whole = page_of("curator")
    assert "To stay small" not in whole
    one_step = len(re.search('id="training-1-step-1">(.*?)<', whole)[1])
    monkeypatch.setattr(rollouts, "STEP_BYTES", 7 * one_step)
    page = page_of("curator")
    assert re.findall(r'id="training-1-step-(\d+)"', page) == ["1", "5", "9", "13", "17", "20"]
    assert "holds 6 of the 20 steps" in page
    shutil.copytree("curator", "again/curator")
    shared = page_of("curator", "again")
    assert shared.count("holds 3 of the 20 steps") == 2
    assert "<h2>Training: again/curator</h2>" in shared


def test_a_source_comes_from_the_bank_that_its_step_used():
    """Every bank gives its first record the same id."""
    for folder in ("pool-a", "bank-step-1", "pool-b"):
        Path("curator/memory", folder).mkdir(parents=True)

    def fill(folder):
        played = experience("7", f"from {folder}")
        with closing(Bank(Path("curator/memory", folder, "bank.db"))) as bank:
            return bank.add("init-0", [Record(played.trajectory, played.verdict)])[0]

    def source_of(step):
        page = page_of("curator")
        [[_, number]] = unpacked(page, f"training-1-step-{step}")[0]["ends"][0]["retrieved"]
        return None if number is None else unpacked(page, "memories-0")[number]["task"]

    source, _ = fill("pool-a"), fill("bank-step-1")
    steps = [rollout("step", step, 0, 1, "hint", sources=(source,), retrieved=("7",)) for step in (1, 2)]
    store_training("curator", steps, **{"train.refresh_bank_at": [1]})
    assert source_of(1) == "from pool-a"
    assert source_of(2) == "from bank-step-1"
    fill("pool-b")
    assert source_of(1) is None


def test_figures_that_are_not_numbers_break_no_chart_and_no_json():
    metrics = [
        {"kind": "step", "step": step, "score": score} for step, score in enumerate([math.nan, 1, None])
    ]
    page = page_of(store_training("curator", [rollout("step", 1, 0, 1, "hint", advantage=math.nan)], metrics))
    assert unpacked(page, "training-1-step-1")[0]["briefings"][0]["advantage"] is None
    assert len(re.search('<polyline points="(.*?)"', page)[1].split()) == 1


def test_the_reward_of_a_released_skillos_run_is_not_its_score():
    metrics = [
        {"kind": "validation", "step": step, "score": 0.5, "terms": {"reward": reward}}
        for step, reward in ((0, 1.25), (2, 1.5))
    ]
    assert "from 1.250 at step 0 to 1.500" in findings(page_of(store_training("curator", [], metrics)))[0]


def test_a_training_run_is_no_baseline():
    done = cli("report", store_training("curator", []), "--baseline", "curator")
    assert done.exit_code == 2
    assert "name evaluations" in done.output


def test_damaged_rollouts_are_named():
    store_training("curator", [rollout("step", 1, 0, 1, "hint")])
    Path("curator/rollouts/step-00001.jsonl.gz").write_text("torn")
    done = cli("report", "curator")
    assert done.exit_code == 2
    assert "step-00001.jsonl.gz" in done.output


@settings(max_examples=40)
@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=12), st.integers(0, 5000))
def test_a_curve_fits_its_frame_and_its_steps_are_whole(values, first):
    points = [Point(step, value) for step, value in enumerate(values, first)]
    chart = drawing.curves("", [Series("", 0, points)], "")
    assert all(tick == int(tick) for tick in chart.x.ticks)
    assert len(set(map(chart.y.label, chart.y.ticks))) == len(chart.y.ticks)
    for point in points:
        assert chart.x.start <= chart.x.at(point.x) <= chart.x.end
        assert chart.y.end <= chart.y.at(point.y) <= chart.y.start


@pytest.mark.parametrize("place", [(0, 0), (10, 100), (4, 50)])
def test_points_in_one_place_stand_apart(place):
    chart = drawing.plot("", [Series("", colour, [Point(*place)]) for colour in range(12)], "", "", "")
    shifts = [line.points[0].shift for line in chart.series]
    assert shifts[0] == (0, 0)
    assert min(itertools.starmap(math.dist, itertools.combinations(shifts, 2))) >= drawing.APART
