"""One row for the curators of several training seeds."""

import io
import json
import shutil
from pathlib import Path
from statistics import stdev

import pandas
import pytest

import jitmem
from jitmem.errors import InputError
from tests.support.helpers import cli, evaluate
from tests.support.stored import curator_from_seed, store

WINS = [[{0, 1}, {0, 1}], [{0, 1, 2}, {0, 2}], [{0, 1, 2, 3}, {0, 1, 2, 3}]]
RATES = [0.5, 0.625, 1]
NAMES = ["none", "trained-seed0", "trained-seed1", "trained-seed2"]


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        store("none", [{0}, {0, 1}], "memory.method=none")
        for seed, wins in enumerate(WINS):
            store(f"trained-seed{seed}", wins, curator_from_seed(seed), metrics={0: {"clicks": 10.0 * seed}})
    return folder


@pytest.fixture(autouse=True)
def runs(played, tmp_path):
    shutil.copytree(played, tmp_path, dirs_exist_ok=True)


def edit(path, **changes):
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {"format": 1}) | changes))


def test_the_pooled_figures_match_a_hand_computation():
    _, row = jitmem.compare(NAMES, pool_seeds=True).rows
    assert (row["run"], row["seeds"], row["tasks"], row["scored"]) == ("trained", 2, 4, 24)
    assert [(run["training_seed"], run["success_rate"]) for run in row["pooled"]] == list(enumerate(RATES))
    assert row["success_rate"] == pytest.approx(17 / 24)
    assert row["success_rate_std"] == pytest.approx(stdev(RATES))
    assert row["success_difference"] == pytest.approx(17 / 24 - 3 / 8)
    assert (row["won"], row["lost"]) == pytest.approx((1.5, 1 / 6))
    assert row["every_seed"] == pytest.approx(8 / 12)
    assert row["metrics"] == {"clicks": {"mean": 10, "std": 10, "episodes": 6}}
    assert row["per_task"]["executor"]["input_tokens"] == 1000


def test_nothing_is_pooled_unless_that_is_asked_for():
    assert [row["run"] for row in jitmem.compare(NAMES).rows] == NAMES


@pytest.mark.slow
def test_training_seeds_that_disagree_widen_the_interval():
    def pooled(name, wins):
        for seed, won in enumerate(wins):
            store(f"{name}/run{seed}", [won], curator_from_seed(seed), "batch_size=15", count=30)
        store(f"{name}/none", [set()], "memory.method=none", "batch_size=15", count=30)
        return jitmem.compare(name, pool_seeds=True).rows[1]

    # In both, each task is solved by two of the three curators.
    agreeing = pooled("agreeing", [{task for task in range(30) if task % 3 != seed} for seed in range(3)])
    disagreeing = pooled("disagreeing", [set(range(30)), set(range(30)), set()])
    assert agreeing["success_difference"] == pytest.approx(disagreeing["success_difference"])
    assert agreeing["success_difference_low"] > 0.5
    assert disagreeing["success_difference_low"] < 0
    assert disagreeing["success_rate_low"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("curator", "settings", "reason"),
    [
        ({}, ["memory.k=1"], "also differs in: memory.k"),
        ({"recipe": "another"}, [], "also differs in: the training recipe"),
        ({"step": 50}, [], "also differs in: the training checkpoint"),
        ({"recipe": None}, [], "training seed is unknown"),
    ],
)
def test_a_run_that_differs_in_more_keeps_its_own_row_and_says_why(curator, settings, reason):
    store("odd", WINS[0], curator_from_seed(3, **curator), *settings)
    rows = jitmem.compare(*NAMES, "odd", pool_seeds=True).rows
    assert [(row["run"], len(row["pooled"])) for row in rows] == [("none", 0), ("trained", 3), ("odd", 0)]
    assert reason in " ".join(rows[2]["flags"])


def test_runs_from_before_seeds_were_recorded_are_pooled_by_hand():
    for name in NAMES:
        edit(f"{name}/summary.json", curator_training=None)
    done = cli("compare", *NAMES, "--pool-runs", "ours=trained-seed0, ./trained-seed2", "--format", "csv")
    table = pandas.read_csv(io.StringIO(done.stdout)).set_index("run")
    assert table.success_rate.to_dict() == {"none": 0.375, "ours": 0.75, "trained-seed1": 0.625}
    assert table.pooled["ours"] == "trained-seed0; trained-seed2"
    assert "was not checked" in table["flags"]["ours"]


def test_pooling_by_hand_refuses_other_settings_and_flags_other_recipes():
    store("fewer", WINS[0], curator_from_seed(3), "memory.k=1")
    with pytest.raises(InputError, match=r"more than their curator differs \(memory.k\)"):
        jitmem.compare("trained-seed0", "fewer", pool_runs={"ours": ["trained-seed0", "fewer"]})
    store("faster", WINS[0], curator_from_seed(3, recipe="another"))
    (row,) = jitmem.compare("trained-seed0", "faster", pool_runs={"ours": ["trained-seed0", "faster"]}).rows
    assert "differ in their recipe" in " ".join(row["flags"])


def test_curators_that_were_served_under_one_name_are_pooled_only_with_a_warning():
    for name, wins in zip("ab", WINS, strict=False):
        store(name, wins, "curator.model=vllm:curator")
    (row,) = jitmem.compare("a", "b", pool_runs={"ours": ["a", "b"]}).rows
    assert "Nothing tells some of its curators apart" in " ".join(row["flags"])


@pytest.mark.slow
def test_really_trained_curators_are_pooled_by_their_cards_or_their_runs(recipe, games, pool):
    short = ["train.steps=1", "train.tasks_per_step=2", "train.validation_tasks=0", "env.max_steps=12"]
    testing = [f"env.data={games}", "executor.model=scripted:searcher", f"memory.init={pool}", "env.limit=2"]
    for name, change in (("a0", "train.seed=0"), ("a1", "train.seed=1"), ("b", "train.learning_rate=0.1")):
        config = jitmem.load_config(*recipe, *short, "train.seed=2", change, f"out=training/{name}")
        jitmem.train_curator(config)
    # One card has left its run, and the other is as the first release wrote them.
    Path("training/a0/model").rename("moved")
    edit("training/a1/model/curator.json", training=None)
    for name, curator in (("a0", "moved"), ("a1", "training/a1"), ("b", "training/b")):
        evaluate(*testing, "seeds=0", "env.max_steps=2", f"curator.model=hf:{curator}", f"out=tests/{name}")
    together, apart = jitmem.compare("tests", pool_seeds=True).rows
    assert [run["training_seed"] for run in together["pooled"]] == [0, 1]
    assert "Not pooled with a0, from which it also differs in: the training recipe." in apart["flags"]


def test_the_best_curators_of_two_seeds_are_pooled_though_their_steps_differ():
    for seed, step in enumerate((20, 60)):
        curator = curator_from_seed(seed, step=step)
        Path(curator.partition(":")[2], "validation.json").write_text(json.dumps({"step": step, "score": 1}))
        store(f"best{seed}", [{seed}], curator)
    assert [row["run"] for row in jitmem.compare("best0", "best1", pool_seeds=True).rows] == ["best"]


def test_one_curator_never_counts_as_two_seeds():
    shutil.copytree("trained-seed0", "copy")
    with pytest.raises(InputError, match="would count twice"):
        jitmem.compare(*NAMES, "copy", pool_seeds=True)


def test_seeds_that_learnt_nothing_have_the_same_weights_and_are_still_pooled():
    for name in NAMES[1:]:
        hashes = json.loads(Path(name, "manifest.json").read_text())["hashes"]
        edit(f"{name}/manifest.json", hashes=hashes | {"weights": {"curator": "unchanged"}})
    assert len(jitmem.compare(NAMES, pool_seeds=True).rows[1]["pooled"]) == 3
    for name in NAMES:
        edit(f"{name}/summary.json", curator_training=None)
    with pytest.raises(InputError, match="would count twice"):
        jitmem.compare(NAMES, pool_runs={"ours": NAMES[1:]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["trained-seed0,trained-seed1"], "needs a name and runs"),
        (["ours=trained-seed0"], "two runs or more"),
        (["ours=trained-seed0,trained-seed9"], "trained-seed9 is not among these runs"),
        (["ours=none,trained-seed0"], "more than their curator differs"),
        (["none=trained-seed0,trained-seed1"], "Two rows would be called none"),
        (["a=trained-seed0,trained-seed1", "b=trained-seed1,trained-seed2"], "in two pooled rows"),
    ],
)
def test_a_mistake_in_pooling_by_hand_is_named(options, message):
    done = cli("compare", *NAMES, *(f"--pool-runs={option}" for option in options))
    assert done.exit_code == 2
    assert message in " ".join(done.output.split())


@pytest.mark.parametrize("baseline", ["trained", "trained-seed1"])
def test_a_pooled_row_can_be_the_baseline(baseline):
    ours, theirs = (
        jitmem.compare(NAMES, pool_seeds=True, baseline=name).rows[1] for name in ("none", baseline)
    )
    assert theirs["baseline"] == "trained"
    assert theirs["success_difference"] == pytest.approx(-ours["success_difference"])
    assert theirs["success_difference_low"] == pytest.approx(-ours["success_difference_high"])


@pytest.mark.parametrize("name", ["table", "markdown", "csv", "latex", "json", "paper"])
def test_a_grids_seed_that_has_not_started_leaves_its_row_with_no_figure(name):
    for seed in range(4):
        edit(f"trained-seed{seed}/cell.json", group="quiz, small", training={"variant": "ours", "seed": seed})
    comparison = jitmem.compare(".", pool_seeds=True)
    (row,) = (row for row in comparison.rows if row["pooled"])
    assert (row["run"], row["success_rate"], row["success_difference"]) == ("ours", None, None)
    assert "INCOMPLETE" in comparison.render(name)


def test_the_terminal_shows_each_seed_and_their_spread():
    lines = [line.split() for line in cli("compare", *NAMES, "--pool-seeds").stdout.splitlines()]
    assert ["trained", "trained-seed1", "1", "62.5"] in lines
    assert ["trained", "2", "×", "4", "70.8", "±", "26.0"] in [line[:7] for line in lines]
