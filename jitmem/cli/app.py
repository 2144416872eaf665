"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

import jitmem
from jitmem.cli import bank, calibrate, estimates, grid, hub, recipes, results, serve
from jitmem.cli.reporting import INCOMPLETE, DryRun, Estimating, Settings, reported
from jitmem.errors import InputError
from jitmem.hooks import Downloads, Generates, offers
from jitmem.support.extras import require
from jitmem.support.terminal import printable
from jitmem.types import Command

app = typer.Typer(
    help="Just-in-Time Memory for LLM agents. Exit status: 0 complete, 2 bad input, 3 incomplete.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
data = typer.Typer(help="Fetch or generate a benchmark's data.", no_args_is_help=True)
app.add_typer(data, name="data")
app.add_typer(bank.app, name="bank")

BenchmarkName = Annotated[str, typer.Argument(help="The benchmark, such as alfworld.")]


def _show_settings(config: "jitmem.Config", command: Command) -> None:
    from jitmem.runs.folder import as_yaml
    from jitmem.runs.resolve import load_benchmark, resolve
    from jitmem.train.mix import all_configs

    if command == "train":
        resolved = all_configs(config)[""]
    else:
        resolved = resolve(config, command, load_benchmark(config))
    print(as_yaml(resolved), end="")


def _run(command: Command, settings: list[str] | None, dry_run: bool) -> None:
    with reported():
        from jitmem.cli.tables import show_result

        config = jitmem.load_config(*settings or ())
        if dry_run:
            _show_settings(config, command)
            return estimates.show_run_cost(config, command)
        if command == "train":
            result = jitmem.train_curator(config)
        else:
            result = jitmem.collect(config) if command == "collect" else jitmem.evaluate(config)
        show_result(result)
        if not result.complete:
            raise typer.Exit(INCOMPLETE)


@app.command()
def demo(settings: Settings = None, dry_run: DryRun = False) -> None:
    """Run the whole pipeline on a CPU, with no key and no benchmark download."""
    with reported():
        from jitmem.cli.demo import run_demo

        run_demo(jitmem.load_config(*settings or ()), dry_run=dry_run)


@app.command()
def collect(settings: Settings = None, dry_run: Estimating = False) -> None:
    """Play the training tasks, and keep the labelled episodes in OUT/bank.db."""
    _run("collect", settings, dry_run)


@app.command()
def train(settings: Settings = None, dry_run: Estimating = False) -> None:
    """Train a curator with GRPO. Afterwards, use it as curator.model=hf:OUT."""
    _run("train", settings, dry_run)


@app.command()
def launch(settings: Settings = None, dry_run: Estimating = False) -> None:
    """Start the executor's servers, collect the bank if there is none, train, and stop the servers."""
    with reported():
        from jitmem.train.api import require_training

        config = jitmem.load_config(*settings or ())
        if dry_run:
            _show_settings(config, "train")
            return estimates.show_launch_cost(config)
        require_training()
        from jitmem.launch.node import launch
        from jitmem.models.card import read_card

        read_card(config.curator)  # Downloaded now, since the settings are resolved before training starts.
        launch(config)


@app.command()
def fetch(settings: Settings = None, dry_run: DryRun = False) -> None:
    """Download a training recipe's models and data, for nodes with no internet."""
    with reported():
        config = jitmem.load_config(*settings or ())
        if dry_run:
            return _show_settings(config, "train")
        require("local", "torch", "transformers", purpose="Fetching models")
        from jitmem.launch.fetch import fetch

        for line in fetch(config):
            print(printable(line))


@app.command("eval")
def evaluate(settings: Settings = None, dry_run: Estimating = False) -> None:
    """Stream the test tasks through a memory method, and report how it did."""
    _run("eval", settings, dry_run)


for _command in (
    grid.grid,
    calibrate.calibrate,
    results.compare,
    results.report,
    hub.push,
    hub.pull,
    recipes.recipes,
    serve.serve,
    serve.mcp,
):
    app.command()(_command)


@app.command()
def preview(
    settings: Settings = None,
    task: Annotated[
        str | None, typer.Option(help="A task's id, or part of its id or text. Unset, it is the run's first.")
    ] = None,
) -> None:
    """Print the exact prompts that `eval` would send for a task's first step. No model is called."""
    with reported():
        from jitmem.cli.tables import show_preview
        from jitmem.eval.preview import preview
        from jitmem.support.aio import run_sync

        show_preview(run_sync(preview(jitmem.load_config(*settings or ()), task)))


@app.command()
def doctor(settings: Settings = None) -> None:
    """Check the extras, the data and each configured model, and say how to fix what is wrong."""
    with reported():
        from jitmem.cli.doctor import run_doctor

        run_doctor(jitmem.load_config(*settings or ()))


@data.command()
def get(
    name: BenchmarkName,
    folder: Annotated[Path | None, typer.Argument(help="Unset, it is the benchmark's usual folder.")] = None,
    url: Annotated[
        str | None, typer.Option(help="A mirror: of the archive, or of the files' folder.")
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Also fetch the large variant, if there is one.")
    ] = False,
) -> None:
    """Download a benchmark's official data."""
    with reported():
        benchmark = jitmem.envs._factory(name)
        if not offers(benchmark, Downloads):
            raise InputError(f"{name} cannot download its data. See its own documentation.")
        print(printable(benchmark.download(folder, url, full=full)))


@data.command()
def generate(
    name: BenchmarkName,
    folder: Annotated[Path, typer.Argument(help="Where to write the games.")],
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same games.")] = 0,
    train: Annotated[int, typer.Option(min=0, max=99_999, help="Training games.")] = 600,
    valid: Annotated[int, typer.Option(min=0, max=99_999, help="Games in each validation split.")] = 120,
) -> None:
    """Make solvable games in the official format, with no download."""
    with reported():
        benchmark = jitmem.envs._factory(name)
        if not offers(benchmark, Generates):
            raise InputError(f"{name} cannot generate its data. See its own documentation.")
        print(printable(benchmark.generate(folder.expanduser(), seed=seed, train=train, valid=valid)))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"jitmem {jitmem.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a task's characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="jitmem")
