"""`jitmem grid`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated

import typer

from jitmem.cli.estimates import show_grid_estimate
from jitmem.cli.reporting import INCOMPLETE, Planning, Settings, reported
from jitmem.support.aio import run_sync
from jitmem.support.terminal import log


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """So that a training saves a checkpoint when its job is ended. Its own thread cannot take signals."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def grid(
    settings: Settings = None,
    only: Annotated[
        list[str] | None,
        typer.Option(help="Names of benchmarks, executors or variants, separated by commas."),
    ] = None,
    dry_run: Planning = False,
) -> None:
    """Run named variants across executors, benchmarks and seeds, and compare them."""
    with reported():
        from jitmem.cli.tables import say
        from jitmem.experiments.grid.cells import trainings_of
        from jitmem.experiments.grid.plan import plan, retirement_notices
        from jitmem.experiments.grid.running import TABLE, run_grid
        from jitmem.experiments.grid.spec import Grid

        spec = Grid(settings or ())
        cells = plan(spec, only or ())
        if dry_run:
            for notice in retirement_notices(cells):  # A real run gives them as it builds its models.
                log.warning("%s", notice)
            return show_grid_estimate(spec, cells)
        with _sigterm_as_ctrl_c() if trainings_of(cells) else nullcontext():
            outcome = run_sync(run_grid(spec, cells))
        print(outcome.comparison.render())
        for problem in outcome.errors:
            say(f"Error: {problem}")
        say(f"Results are in {spec.out}, with the LaTeX in {TABLE}. See also: jitmem report {spec.out}")
        if not outcome.complete:
            say("INCOMPLETE: run the same command again to resume.")
            raise typer.Exit(INCOMPLETE)
