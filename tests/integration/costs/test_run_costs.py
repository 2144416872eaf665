"""--dry-run's estimate for `eval` and `collect`, against what a loopback server then bills."""

import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.bills import bill, calls_of, dollars_in, dry_run, episodes_in, priced, row_of
from tests.support.helpers import cli, evaluate

HOSTED = ["executor.model=openai:big", "executor.base_url=http://127.0.0.1:9/v1", "memory.method=none"]
AGENT = """
from pathlib import Path
from jitmem.types import AgentResult, Usage

def run(task, briefing):
    Path("called").touch()
    return AgentResult([("look", "nothing")], 1, usage=USAGE)
"""


@pytest.fixture
def paid(settings):
    return [*settings, *priced("executor", "curator"), "env.max_steps=6", "out=runs/a"]


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
def test_the_bill_falls_in_the_range_and_finished_episodes_narrow_it(paid, server):
    first = ["seeds=[0]", "env.split=train", "env.limit=30"]
    cold = dry_run("eval", *paid, *first)
    assert not server.requests
    assert not Path("runs").exists()
    evaluate(*paid, *first)
    low, high = dollars_in(cold)
    assert low < bill(server) < high

    before, both = files("runs"), [*first, "seeds=[0,1]"]
    server.requests.clear()
    warm = dry_run("eval", *paid, *both)
    assert files("runs") == before
    assert episodes_in(warm) == (30, 30)
    assert "finished episodes of the run itself" in warm
    evaluate(*paid, *both)
    near_low, near_high = dollars_in(warm)
    assert near_low < bill(server) < near_high
    assert near_high / near_low < high / low / 3
    assert "what is left: $0." in dry_run("eval", *paid, *both)


def test_only_a_run_of_the_same_executor_is_evidence(paid):
    evaluate(*paid, "memory.method=none", "seeds=[0]")
    assert "rests on 12 episodes in runs/a" in dry_run("eval", *paid, "out=runs/b")
    assert "With no finished episodes" in dry_run("eval", *paid, "out=runs/b", "executor.model=vllm:other")
    in_its_place = dry_run("eval", *paid, "seeds=[0]")
    assert "holds a run with another memory.method" in in_its_place
    assert episodes_in(in_its_place) == (12, 12)


def test_the_budget_counts_what_was_spent(paid, server):
    run = [*paid, "memory.method=none"]
    evaluate(*run, "seeds=[0]")
    spent, (low, high) = bill(server), dollars_in(dry_run("eval", *run))
    assert low < high
    assert "is too small" in dry_run("eval", *run, f"budget_usd={spent + low * 0.9}")
    assert "lies within the range" in dry_run("eval", *run, f"budget_usd={spent + (low + high) / 2}")
    assert "covers the high end" in dry_run("eval", *run, f"budget_usd={spent + high * 1.1}")
    assert "budget_tokens=10 is too small" in dry_run("eval", *run, "budget_tokens=10")


def test_a_hosted_model_with_no_price_is_unknown_and_needs_no_key(games):
    done = cli("collect", f"env.data={games}", "env.max_steps=2", *HOSTED, "--dry-run")
    assert "episodes): unknown." in done.stderr
    assert "Set executor.prices.input and executor.prices.output" in done.stderr
    assert yaml.safe_load(done.stdout)["executor"]["model"] == "openai:big"


def test_local_models_are_free(settings):
    assert "what is left: $0." in dry_run("eval", *settings)
    mixed = dry_run("eval", *settings, *priced("executor"), "env.max_steps=2")
    assert row_of("curator", mixed)[-1] == "free"


def test_settings_that_cannot_run_yet_are_still_printed():
    done = cli("eval", *HOSTED, "--dry-run")
    assert done.exit_code == 0
    assert "The cost cannot be estimated." in done.stderr


def test_thinking_raises_the_high_end_and_a_cached_price_lowers_the_low(games, pool):
    run = ["eval", f"env.data={games}", "env.max_steps=4", *HOSTED, *priced("executor")]
    plain = dollars_in(dry_run(*run, "executor.reasoning_effort=none"))
    hard = dollars_in(dry_run(*run, "executor.reasoning_effort=high"))
    assert hard[0] == plain[0]
    assert hard[1] > 3 * plain[1]
    pasting = [*run, "memory.method=rag", f"memory.init={pool}", "memory.frozen=true"]
    fresh, cached = dry_run(*pasting), dry_run(*pasting, "executor.prices.cached=0.2")
    assert "from the real pool" in fresh
    assert dollars_in(fresh)[0] > 1.5 * plain[0]
    assert dollars_in(cached)[0] < 0.8 * dollars_in(fresh)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "memory",
    [f"memory.method={name}" for name in ("memp", "gmemory", "ace", "altk", "skillos")],
)
def test_a_writer_is_counted_for_the_pool_and_the_stream(paid, pool, server, memory):
    run = [*paid, memory, "seeds=[0]", f"memory.init={pool}", "memory.init_successes=12"]
    estimate = dry_run("eval", *run)
    evaluate(*run)
    low, high = dollars_in(estimate)
    assert low < bill(server) < high
    fewest, most = calls_of("writer", estimate)
    assert 24 <= fewest <= most


@pytest.mark.parametrize(
    ("usage", "afterwards"), [("Usage(1, 1000, 100)", "finished episodes of the run"), ("None", "unknown.")]
)
def test_an_own_agent_is_never_called_and_is_unknown_until_it_reports_usage(usage, afterwards):
    Path("agent.py").write_text(AGENT.replace("USAGE", usage))
    Path("tasks.csv").write_text("task,split\n" + "".join(f"Job {number},test\n" for number in range(8)))
    run = ["env.name=dataset", "env.data=tasks.csv", "agent.function=agent.py:run", "memory.method=none"]
    run += priced("executor")
    assert "episodes): unknown." in dry_run("eval", *run)
    assert not Path("called").exists()
    evaluate(*run, "seeds=[0]")
    Path("called").unlink()
    assert afterwards in dry_run("eval", *run)
    assert not Path("called").exists()


def test_an_own_scorer_retriever_and_rewrite_are_never_called():
    Path("own.py").write_text("def paid(*arguments):\n    open('called', 'w')\n")
    Path("tasks.csv").write_text("task,answer,split\n" + "".join(f"Say {n},{n},test\n" for n in range(8)))
    own = [
        f"{setting}=own.py:paid" for setting in ("env.options.score", "memory.retriever", "memory.rewrite")
    ]
    data = ["env.name=dataset", "env.data=tasks.csv", "curator.model=vllm:small"]
    estimate = dry_run("eval", *data, *HOSTED, "memory.method=jitmem", *own)
    assert calls_of("executor", estimate) == (24, 24)
    assert not Path("called").exists()


def test_a_damaged_neighbour_is_passed_over(paid):
    evaluate(*paid, "memory.method=none", "seeds=[0]", "env.limit=6")
    shutil.copytree("runs/a", "runs/torn")
    Path("runs/torn/manifest.json").write_text("{")
    assert "6 episodes in runs/a" in dry_run("eval", *paid, "memory.method=none", "out=runs/b")


def test_another_data_file_is_neither_finished_nor_evidence():
    Path("agent.py").write_text(AGENT.replace("USAGE", "Usage(1, 1000, 100)"))
    for name in ("a", "b"):
        Path(f"{name}.csv").write_text(
            "id,task,split\n" + "".join(f"{n},{name} {n},test\n" for n in range(8))
        )
    run = ["env.name=dataset", "agent.function=agent.py:run", "memory.method=none", *priced("executor")]
    evaluate(*run, "env.data=a.csv")
    assert "(24 episodes): unknown." in dry_run("eval", *run, "env.data=b.csv")
    assert "rests on 24 episodes" in dry_run("eval", *run, "env.data=a.csv", "out=runs/again")


def test_an_own_method_is_never_built_and_its_models_are_unknown(paid):
    Path("own.py").write_text("def Method(context):\n    open('built', 'w')\n")
    estimate = dry_run("eval", *paid, "memory.method=own.py:Method")
    assert row_of("writer", estimate)[-1] == "unknown"
    assert "plus an unknown amount" in estimate
    assert not Path("built").exists()
