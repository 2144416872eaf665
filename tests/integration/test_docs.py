"""The examples in the docs, run as they are written."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Protocol

import pytest

import jitmem
from jitmem import hooks
from tests.support import tiny
from tests.support.helpers import ROOT, cli, script
from tests.support.server import completion

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    found = re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return found


def run_commands(page, *settings, containing=""):
    """Returns what the last one printed."""
    lines = [line for line in "".join(blocks(page, "bash")).splitlines() if containing in line]
    assert lines
    for line in lines:
        done = cli(*shlex.split(line)[1:], *settings)
        assert done.exit_code == 0, done.output
    return done.output


def anchors(page):
    titles = re.findall("^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.fixture
def openai(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)


@pytest.fixture
def imported_logs(openai, server):
    """Four logged episodes with no outcome, after the commands of docs/importing.md."""
    verdict = completion('{"success": true}', usage={"prompt_tokens": 90, "completion_tokens": 5})
    server.script = lambda body: verdict if "response_format" in body else None
    Path("logs").mkdir()
    logs = [{"task": f"refund order {order}", "steps": [[f"refund({order})", "done"]]} for order in range(4)]
    Path("logs/agent.jsonl").write_text("\n".join(map(json.dumps, logs)))
    run_commands("docs/importing.md")


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_the_librarys_examples_need_nothing_but_the_core(page, openai, server):
    heavy = "assert not {'torch', 'transformers', 'openai', 'faiss', 'pandas'} & set(sys.modules)"
    examples = [block for block in blocks(page, "python") if "jitmem.Memory" in block]
    subprocess.run([sys.executable, "-c", "\n".join([*examples, "import sys", heavy])], check=True)
    assert "refund(1042)" in server.prompts("curator")[0]


def test_logs_become_a_bank(imported_logs, server):
    assert len(jitmem.Memory("bank.db")) == 4
    assert len(server.of("judge")) == 4


def test_a_bank_of_logs_teaches_a_curator(imported_logs, server, tiny_model):
    run_commands("docs/own-benchmark.md", f"curator.model=hf:{tiny_model}", "curator.max_tokens=4")
    assert len(server.of("curator")) == 4
    assert len(jitmem.Memory("bank.db", curator="hf:runs/mine").recall("refund order 9").sources) == 3


@pytest.mark.slow
@pytest.mark.parametrize("data", ["games", "official_games"])
def test_the_preview_example_shows_trajectories_from_the_collect_examples_pool(data, request, monkeypatch):
    monkeypatch.setenv("ALFWORLD_DATA", str(request.getfixturevalue(data)))
    run_commands("docs/evaluation.md", containing="jitmem collect")
    assert "## Memory 3" in run_commands("docs/memory.md")


def test_the_evaluation_example_that_needs_no_key_completes(games):
    run_commands("docs/evaluation.md", f"env.data={games}", containing="scripted:searcher")
    assert json.loads(Path("runs/scripted/summary.json").read_text())["complete"]


def test_the_python_pages_examples_run(openai, games, monkeypatch):
    monkeypatch.setenv("ALFWORLD_DATA", str(games))
    Path("eval").mkdir()
    Path("eval/alfworld.yaml").write_text("{seeds: [0], batch_size: 2, env: {limit: 4}}")
    code = "\n".join(blocks("docs/python.md", "python"))
    Path("example.py").write_text(code.replace("hf:runs/curator", "openai:gpt-5.4"))
    assert runpy.run_path("example.py")["result"].complete


@pytest.mark.slow
def test_the_own_benchmark_example_collects_trains_and_evaluates(tmp_path):
    curator = tiny.make_model(tmp_path / "curator", ["otter", "heron", "lynx", "bison"])
    assert "trained" in script("own_benchmark.py", f"curator.model=hf:{curator}", "curator.max_tokens=2")
    comparison = jitmem.compare("runs/helpdesk/none", "runs/helpdesk/trained")
    assert [row["complete"] for row in comparison.rows] == [True, True]


def test_the_own_benchmark_example_is_short():
    assert len((ROOT / "scripts/own_benchmark.py").read_text().splitlines()) < 80


def test_the_python_page_lists_each_hook_with_its_member():
    table = (ROOT / "docs/python.md").read_text().partition("## Optional hooks")[2]
    documented = re.findall(r"^\| `(\w+)` \|[^|]*\| `(?:async )?(\w+)", table, re.MULTILINE)
    protocols = [hook for hook in vars(hooks).values() if Protocol in getattr(hook, "__bases__", ())]
    defined = [
        (hook.__name__, member)
        for hook in protocols
        if hook.__module__ == hooks.__name__
        for member in (*vars(hook), *hook.__annotations__)
        if not member.startswith("_")
    ]
    assert sorted(documented) == sorted(defined)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                assert anchor in anchors(target), (page.name, path, anchor)


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in readme] == []
