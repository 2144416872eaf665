"""The paper's table, read as text and compiled by pdflatex."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import jitmem
from jitmem.analysis.compare.latex import escape
from tests.support.helpers import cli
from tests.support.stored import HOSTILE, curator_from_seed, store

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext"
)
ODD = "[a]_&%#$~^{b}--é記"


def compiled(body):
    """The text of the PDF."""
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    Path("paper.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}\n", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0, done.stdout
    assert "Missing character" not in Path("paper.log").read_text(errors="replace")
    return " ".join(subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], text=True).split())


def cells(table, label):
    (line,) = (line for line in table.splitlines() if re.match(rf"{re.escape(label)}(\$\^|\s&)", line))
    return [
        re.sub(r"\{\\scriptsize\\,.*|\$\^.*", "", cell) for cell in line.removesuffix(r" \\").split(" & ")[1:]
    ]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """Two executors on two benchmarks, laid out as a grid's cells are."""
    root = tmp_path_factory.mktemp("grid")

    def cell(benchmark, executor, variant, wins, *settings, published=None):
        out = root / benchmark / executor / variant
        text = HOSTILE if benchmark == "shop" else "task"
        store(out, wins, f"executor.model=openai:{executor}", *settings, name=benchmark, text=text)
        order = ["none", "rag", ODD].index(variant)
        label = {
            "group": f"{benchmark}, {executor}",
            "baseline": "none",
            "order": order,
            "published": published,
        }
        (out / "cell.json").write_text(json.dumps({"format": 1, **label}))

    none, rag = "memory.method=none", "memory.method=rag"
    cell("house", "large", "none", [{0}, {0, 1}], none, published={"success": 99.9, "source": "Zhou & Li"})
    cell("house", "large", ODD, [{0, 1, 2}, {0, 1}])
    cell("house", "small", "none", [{0}, {1}], none)
    cell("house", "small", "rag", [{2}, {3}], rag)
    cell("house", "small", ODD, [{0, 1, 2, 3}] * 2, "budget_tokens=3000")
    cell("shop", "large", "none", [{0}, {0}], none)
    return root


def test_a_grid_becomes_one_table_with_the_best_of_each_column_in_bold(grid):
    done = cli("compare", str(grid), "--format", "paper")
    table = done.stdout
    assert done.exit_code == 3
    assert table.count(r"\begin{tabular}") == 1
    assert r" & \multicolumn{2}{c}{large} & \multicolumn{1}{c}{small} \\" in table
    # A published figure, an incomplete run and a run with no rival are never the best. Ties all are.
    assert cells(table, "none") == ["37.5", "25.0", r"\textbf{25.0}"]
    assert cells(table, "rag") == ["--", "--", r"\textbf{25.0}"]
    assert cells(table, escape(ODD)) == [
        r"\textbf{62.5}",
        "--",
        r"\multicolumn{1}{c}{\scriptsize INCOMPLETE}",
    ]
    assert cells(table, r"\emph{none}") == [r"\emph{99.9}", "--", "--"]


def test_a_caveat_of_one_benchmark_is_marked_on_its_header(grid):
    table = jitmem.compare(grid).render("paper")
    assert r"{shop$^{\mathrm{a}}$}" in table
    assert rf"$^{{\mathrm{{a}}}}$~{escape(HOSTILE)}" in table


@needs_latex
def test_it_compiles_and_odd_names_stay_text(grid):
    text = compiled(jitmem.compare(grid).render("paper"))
    for expected in ("37.5 ± 17.7", "Published, not measured here", "Zhou & Li", "&%#$", "{b}--", "[U+8A18]"):
        assert expected in text
    assert r"\input{x}" in text
    assert "Overfull" not in Path("paper.log").read_text(errors="replace")


@needs_latex
@pytest.mark.slow
def test_the_other_latex_tables_compile(grid):
    assert "[U+8A18]" in compiled(jitmem.compare(grid).render("latex"))


@needs_latex
@pytest.mark.slow
def test_any_character_compiles():
    points = [*range(0x500), *range(0x1E00, 0x2300), 0xD800, 0xFEFF, 0x1F600]
    lines = [escape("".join(map(chr, points[start : start + 8]))) for start in range(0, len(points), 8)]
    assert "[U+1F600]" in compiled("\n\n".join(lines))


@pytest.mark.slow
def test_loose_folders_find_their_lines_and_columns_by_their_settings():
    store("h0", [{0}], "memory.method=none", name="house")
    store("h1", [{0, 1}], "memory.k=1", name="house")
    store("h3", [{0, 1, 2}], name="house")
    store("s0", [{0, 1}], "memory.method=none", name="shop")
    store("s3", [{0}], name="shop")
    assert (
        cli("compare", "h0", "h1", "h3", "s0", "s3", "--format", "paper", "--output", "t.tex").exit_code == 0
    )
    table = Path("t.tex").read_text()
    assert cells(table, "none") == ["25.0", r"\textbf{50.0}"]
    assert cells(table, "jitmem, k=1") == ["50.0", "--"]
    assert cells(table, "jitmem, k=3") == [r"\textbf{75.0}", "25.0"]


def test_folders_of_one_name_share_a_line_which_says_if_they_differ():
    store("house/ours", [{0}], "memory.k=1", name="house")
    store("shop/ours", [{0, 1}], name="shop")
    table = jitmem.compare("house/ours", "shop/ours", regroup=True).render("paper")
    assert cells(table, "ours") == ["25.0", "50.0"]
    assert "They differ in: memory.k." in table


def test_training_seeds_are_one_line():
    for seed, wins in enumerate([{0}, {0, 1, 2}]):
        store(f"ours-{seed}", [wins], curator_from_seed(seed))
    table = cli("compare", "ours-0", "ours-1", "--format", "paper", "--pool-seeds").stdout
    assert r"ours & 50.0{\scriptsize\,$\pm$\,35.4}" in table
    assert "It pools 2 training seeds" in table


def test_each_task_file_has_a_column_of_its_name():
    Path("orders").mkdir()
    for data, name in {"tickets.csv": "tickets", "orders/test.csv": "orders"}.items():
        Path(data).write_text(f"task,answer,split\n{name} 1,yes,test\n{name} 2,no,test\n")
        common = ["env.name=dataset", f"env.data={data}", "executor.model=scripted:expert", "seeds=0"]
        assert cli("eval", *common, "memory.method=none", f"out=runs/{name}/none").exit_code == 0
    table = cli("compare", "runs", "--format", "paper").stdout
    assert r"{orders test} & \multicolumn{1}{c}{tickets test}" in table
    assert cells(table, "none") == ["100.0", "100.0"]


def test_a_run_with_no_episode_is_in_the_column_of_its_tasks():
    store("none", [{0}], "memory.method=none", name="house")
    store("stopped", [{0}], "budget_tokens=0", name="house")
    table = cli("compare", "none", "stopped", "--format", "paper").stdout
    assert cells(table, "stopped") == [r"\multicolumn{1}{c}{\scriptsize INCOMPLETE}"]
