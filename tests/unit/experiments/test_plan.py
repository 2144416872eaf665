"""From the shipped grids and overrides to cells."""

import re

import pytest

from jitmem.config import flatten
from jitmem.errors import InputError
from jitmem.experiments.grid.cells import pools_of, trainings_of
from jitmem.experiments.grid.plan import plan
from jitmem.experiments.grid.spec import Grid
from tests.support.helpers import ROOT

SHIPPED = [path for path in sorted(ROOT.glob("eval/*.yaml")) if "\ngrid:" in path.read_text()]


MAIN = ROOT / "eval/main.yaml"


def cells(*sources, only=()):
    return {cell.job.name: cell for cell in plan(Grid(sources), only)}


@pytest.mark.slow
@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_grids_plan_and_agree_on_the_cells_that_they_share(path):
    ours = cells(path)
    for other in SHIPPED:
        for name, cell in cells(other).items():
            if name in ours and cell.job.config.out == ours[name].job.config.out:
                assert cell.job.config == ours[name].job.config


def test_banking77_gives_the_larger_executors_fewer_requests():
    planned = cells(ROOT / "eval/banking77.yaml", only=["none"]).values()
    limits = {cell.executor: cell.job.config.env.limit for cell in planned}
    assert limits == {"135m": 1000, "360m": 300, "1.7b": 300}


def test_every_published_figure_has_a_cell():
    shown = {
        (cell.variant, cell.executor, cell.benchmark)
        for path in SHIPPED
        for cell in cells(path, only=list(Grid([path]).executors)).values()
        if cell.label["published"] or cell.not_comparable
    }
    tables = [Grid([ROOT / "eval" / name]).published for name in ("main.yaml", "tau2.yaml")]
    assert shown == {
        (variant, executor, benchmark)
        for table in tables
        for variant, executors in table.items()
        for executor, benchmarks in executors.items()
        for benchmark in benchmarks
    }


def test_the_main_grid_holds_the_papers_settings():
    configs = {name: cell.job.config for name, cell in cells(MAIN, only=["none"]).items()}
    assert configs["alfworld/qwen3-8b/none"].executor.thinking is True
    assert configs["webshop/qwen3-8b/none"].executor.thinking is False
    assert [name for name, config in configs.items() if config.env.options] == ["webshop/qwen3-8b/none"]


def test_plain_settings_pick_the_entries_that_have_them():
    [picked] = cells(MAIN, "executor.model=openai:gpt-5.4", "env.name=webshop", only=["none"]).values()
    assert picked.job.name == "webshop/gpt-5.4/none"
    assert picked.label["published"]["score"] == 40.9


def test_an_executor_that_the_grid_lacks_replaces_them_all():
    own = cells(MAIN, "executor.model=vllm:Org/Other", only=["none,alfworld"])
    assert list(own) == ["alfworld/org-other/none"]
    assert not own["alfworld/org-other/none"].label["published"]


def test_an_override_reaches_into_an_entry_whose_name_has_a_dot():
    changed = cells(
        MAIN, "grid.executors.gpt-5.4.executor.rpm=9", "grid.variants.trained.curator.model=hf:x/y"
    )
    config = changed["webshop/gpt-5.4/trained"].job.config
    assert (config.executor.rpm, config.curator.model) == (9, "hf:x/y")


def test_a_variant_with_another_provider_inherits_no_address():
    served = ["curator.model=vllm:small", "curator.base_url=http://127.0.0.1:1/v1"]
    planned = cells(ROOT / "eval/transfer.yaml", *served, only=["alfworld", "gpt-5.4"])
    curators = {cell.variant: cell.job.config.curator for cell in planned.values()}
    assert curators["untrained"].base_url
    assert curators["trained"].base_url is None
    assert curators["executor-as-curator"].model == "openai:gpt-5.4"
    assert curators["executor-as-curator"].base_url is None


TRAINING = {
    "env.limit": 5,
    "grid": {
        "executors": {"a": {"executor.model": "vllm:a"}, "b": {"executor.model": "vllm:b"}},
        "pools": {"p": {}},
        "curators": {
            "grpo": {"pool": "p", "seeds": [3, 4]},
            "short": {"like": "grpo", "against": "a", "train.reward.payload_tokens": -0.01},
        },
        "variants": {"plain": {"curator.model": "trained:grpo"}, "short": {"curator.model": "Trained:Short"}},
    },
}


def test_a_curator_is_trained_for_each_seed_and_executor_unless_it_names_one():
    planned = list(cells(TRAINING).values())
    trainings = {training.job.name: training.job.config for training in trainings_of(planned)}
    groups = ["a/curators/grpo", "a/curators/short", "b/curators/grpo"]
    assert list(trainings) == [f"alfworld/{group}@seed{seed}" for group in groups for seed in (3, 4)]
    assert [pool.name for pool in pools_of(planned)] == ["alfworld/a/pools/p", "alfworld/b/pools/p"]
    short = trainings["alfworld/a/curators/short@seed4"]
    assert (short.train.seed, short.train.reward.payload_tokens, short.env.limit) == (4, -0.01, None)
    assert planned[-1].job.name == "alfworld/b/short@seed4"
    assert planned[-1].job.config.curator.model == f"hf:{short.out}"
    assert planned[-1].job.config.seeds == [0, 1, 2]


def test_a_variant_with_no_curator_trains_none_even_if_the_top_level_names_one():
    planned = cells(TRAINING, "curator.model=trained:grpo", "grid.variants.none.memory.method=none")
    assert planned["alfworld/a/none"].training is None


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("grid.variants.plain.curator.model=trained:other", "There is no curator other"),
        ("grid.curators.grpo.against=c", "not among this grid's"),
        ("grid.curators.grpo.against=[a, b]", "one executor at most"),
        ("grid.curators.grpo.like=short", "leads back"),
        ("grid.curators.grpo.executor.model=vllm:c", "name that under `against`"),
        ("grid.curators.grpo.curator.model=trained:short", "cannot start from another curator"),
        ("grid.curators.grpo.seeds=[1, 1]", "each seed once"),
        ("grid.variants.curators={}", "Rename that variant"),
        ("executor.model=vllm:b", "Choose the cells with --only"),
    ],
)
def test_a_mistake_about_a_curator_is_named(mistake, message):
    with pytest.raises(InputError, match=message):
        cells(TRAINING, mistake)


@pytest.mark.parametrize("key", ["env.name", "agent.function"])
def test_code_that_differs_in_its_file_or_its_letter_case_gets_a_folder_of_its_own(key):
    references = ["a/My.py:Run", "../b/My.py:Run", "a/my.py:Run", "a/My.py:run", "my.module:Run"]
    planned = [cells(MAIN, "executor.model=vllm:m", f"{key}={code}", only=["none"]) for code in references]
    names = [name for each in planned for name in each]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[a-z0-9-]+/[a-z0-9-]+/none", name) for name in names)
    for code, each in zip(references, planned, strict=True):
        assert {flatten(cell.job.config.model_dump())[key] for cell in each.values()} == {code}


def test_an_agent_replaces_the_executors_and_shows_none_of_their_published_figures():
    planned = cells(MAIN, "agent.command=./run --fast", only=["none", "alfworld"])
    assert [cell.label["published"] for cell in planned.values()] == [None]


def test_memory_taxs_study_tests_six_benchmarks_on_pools_of_other_tasks_that_are_collected_once():
    planned = plan(Grid([ROOT / "eval/frozen.yaml"]), ["gpt-5.4,jitmem"])
    names = {cell.job.config.env.name for cell in planned}
    assert names == {"alfworld", "webshop", "bigcodebench", "mind2web", "appworld", "tau2"}
    assert (len(planned), len({cell.pool.name for cell in planned})) == (11, 8)
    for cell in planned:
        test, pool = cell.job.config, cell.pool.config
        assert test.memory.frozen
        assert test.memory.init == pool.out
        assert (pool.env.name, pool.env.options, pool.user) == (test.env.name, test.env.options, test.user)
        assert pool.env.split in ("train", "dev")
        assert test.env.split not in ("train", "dev")


def test_a_benchmark_that_is_played_alone_still_has_the_pool_that_it_shares():
    [cell] = plan(Grid([ROOT / "eval/frozen.yaml"]), ["mind2web-domain,gpt-5.4,rag"])
    assert cell.pool.name == "mind2web-task/gpt-5.4/pools/shared"


@pytest.mark.parametrize("other", ["missing", "webshop", "mind2web-domain"])
def test_pools_are_taken_only_from_a_benchmark_that_collects_them(other):
    with pytest.raises(InputError, match=f"cannot take the pools of {other}"):
        Grid([ROOT / "eval/frozen.yaml", f"grid.benchmarks.webshop.pools_of={other}"])
