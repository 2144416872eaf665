"""The commands that read runs: compare and report."""

from pathlib import Path
from typing import Annotated

import typer

import jitmem
from jitmem.cli.reporting import INCOMPLETE, reported
from jitmem.errors import InputError
from jitmem.support.files import write_text

Runs = Annotated[list[Path], typer.Argument(help="Run folders, or folders of runs such as a grid's.")]
Baseline = Annotated[
    str | None, typer.Option(help="A run's name. Unset, it is the grid's, or the first run.")
]
PoolSeeds = Annotated[
    bool, typer.Option("--pool-seeds", help="One row for runs that differ only in their training seed.")
]
PoolRuns = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=RUN,RUN", help="Pool these runs as training seeds. It may be repeated."),
]
Regroup = Annotated[
    bool, typer.Option("--regroup", help="Group runs by benchmark and executor, as --format paper does.")
]


def compare(
    runs: Runs,
    baseline: Baseline = None,
    format: Annotated[
        str | None,
        typer.Option(
            help="table, markdown, csv, latex, json, or paper (one LaTeX table). Unset, it follows --output."
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Write to this file, and not to the terminal.")] = None,
    pool_seeds: PoolSeeds = False,
    pool_runs: PoolRuns = None,
    regroup: Regroup = False,
) -> None:
    """Compare runs: means, paired differences with 95% intervals, tokens and dollars."""
    with reported():
        from jitmem.analysis.compare.formats import SUFFIXES, format_named

        suffix = output.suffix.lower() if output else ""
        name = format_named(format or SUFFIXES.get(suffix, "table"))
        comparison = jitmem.compare(
            runs,
            baseline=baseline,
            pool_seeds=pool_seeds,
            pool_runs=_named_runs(pool_runs or []),
            regroup=regroup or name == "paper",
        )
        if output is None:
            print(comparison.render(name), end="")
        else:
            _save(output, comparison.render(name))
        if not comparison.complete:
            raise typer.Exit(INCOMPLETE)


def _named_runs(options: list[str]) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for option in options:
        name, _, runs = (part.strip() for part in option.partition("="))
        if not (name and runs):
            raise InputError(f"--pool-runs {option} needs a name and runs, as in trained=seed0,seed1,seed2.")
        named.setdefault(name, []).extend(run.strip() for run in runs.split(",") if run.strip())
    return named


def report(
    runs: Runs,
    output: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    baseline: Baseline = None,
    pool_seeds: PoolSeeds = False,
    pool_runs: PoolRuns = None,
    regroup: Regroup = False,
) -> None:
    """Write one HTML file with the comparison, every episode, and what a training run taught its curator."""
    with reported():
        from jitmem.analysis.report.page import build_page
        from jitmem.cli.tables import say

        page, complete = build_page(
            [run.expanduser() for run in runs],
            baseline,
            pool_seeds=pool_seeds,
            pool_runs=_named_runs(pool_runs or []),
            regroup=regroup,
        )
        _save(output, page)
        say(f"The report is {output}" + ("" if complete else ". It holds INCOMPLETE runs."))
        if not complete:
            raise typer.Exit(INCOMPLETE)


def _save(path: Path, text: str) -> None:
    from jitmem.runs.folder import is_part_of_a_run

    path = path.expanduser()
    if path.is_dir() or is_part_of_a_run(path):
        raise InputError(f"{path} is a folder, or a run's own file. Give --output another file name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, text)
