"""What --dry-run prints of the work ahead."""

import sys
from collections import Counter
from collections.abc import Coroutine, Sequence
from typing import TYPE_CHECKING, Any

from jitmem.errors import JitmemError
from jitmem.support.aio import run_sync
from jitmem.support.terminal import printable
from jitmem.types import Command

if TYPE_CHECKING:
    from jitmem.config import Config
    from jitmem.costs.amounts import RunCost
    from jitmem.experiments.calibration.running import Calibration
    from jitmem.experiments.grid.cells import Cell
    from jitmem.experiments.grid.spec import Grid


async def _described(
    estimating: Coroutine[Any, Any, list["RunCost"]], config: "Config", *, shares_budget: bool = True
) -> str:
    """A dry run also serves to read settings that cannot run yet, so a missing estimate is no error."""
    from jitmem.costs.describing import describe
    from jitmem.models.spending import Allowance

    try:
        text = describe(await estimating, Allowance.of(config), shares_budget=shares_budget)
    except (JitmemError, OSError) as error:
        text = f"The cost cannot be estimated. {error}"
    return printable(f"\n{text}")


def show_run_cost(config: "Config", command: Command) -> None:
    """On standard error, since standard output is a settings file."""
    from jitmem.costs.commands import estimate_run

    sys.stdout.flush()
    print(run_sync(_described(estimate_run(config, command), config)), file=sys.stderr)


def show_launch_cost(config: "Config") -> None:
    from jitmem.costs.commands import estimate_launch

    sys.stdout.flush()
    print(run_sync(_described(estimate_launch(config), config, shares_budget=False)), file=sys.stderr)


async def show_calibration_cost(calibration: "Calibration", config: "Config") -> None:
    from jitmem.costs.calibration import estimate_calibration
    from jitmem.costs.commands import open_estimator

    with open_estimator() as estimator:
        print(await _described(estimate_calibration(estimator, calibration), config))


def show_grid_estimate(spec: "Grid", planned: Sequence["Cell"]) -> None:
    from jitmem.cli.tables import say, show_table
    from jitmem.costs.commands import estimate_grid_cost
    from jitmem.experiments.estimates import estimate_grid
    from jitmem.experiments.grid.cells import trainings_of

    cells = run_sync(estimate_grid(spec, planned))
    calls: Counter[Any] = sum((cell.calls for cell in cells), Counter())
    rows = [[cell.name, cell.episodes, cell.left, *(cell.calls[role] for role in calls)] for cell in cells]
    episodes, left = sum(cell.episodes for cell in cells), sum(cell.left for cell in cells)
    rows.append(["total", episodes, left, *calls.values()])
    show_table(["cell", "episodes", "left", *(f"{role} calls" for role in calls)], rows)
    if unbounded := dict.fromkeys(cell.name.rpartition("/")[2] for cell in cells if not cell.is_whole):
        say(f"The memory's own calls have no bound, and come on top, in: {', '.join(unbounded)}.")
    if any(cell.has_own_agent for cell in cells):
        say("Your agent's calls have no bound, and come on top.")
    if trainings := trainings_of(planned):
        say(f"The calls of these trainings come on top: {', '.join(one.job.name for one in trainings)}.")
    say(
        f"At most {calls.total():,} calls and {sum(cell.output_tokens for cell in cells):,} output tokens, "
        "besides retries and one check of each model."
    )
    print(run_sync(_described(estimate_grid_cost(planned), spec.config)))
