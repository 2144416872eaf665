"""What --dry-run prints of the work ahead."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jitmem.support.aio import run_sync

if TYPE_CHECKING:
    from jitmem.experiments.grid.cells import Cell
    from jitmem.experiments.grid.spec import Grid


def show_grid_estimate(spec: "Grid", planned: Sequence["Cell"]) -> None:
    from jitmem.cli.tables import say, show_table
    from jitmem.experiments.grid.running import estimate_grid

    cells = run_sync(estimate_grid(spec, planned))
    calls: Counter[Any] = sum((cell.calls for cell in cells), Counter())
    rows = [[cell.name, cell.episodes, cell.left, *(cell.calls[role] for role in calls)] for cell in cells]
    episodes, left = sum(cell.episodes for cell in cells), sum(cell.left for cell in cells)
    rows.append(["total", episodes, left, *calls.values()])
    show_table(["cell", "episodes", "left", *(f"{role} calls" for role in calls)], rows)
    if unbounded := dict.fromkeys(cell.name.rpartition("/")[2] for cell in cells if not cell.is_whole):
        say(f"The memory's own calls have no bound, and come on top, in: {', '.join(unbounded)}.")
    say(
        f"At most {calls.total():,} calls and {sum(cell.output_tokens for cell in cells):,} output tokens, "
        "besides retries and one check of each model. budget_usd and budget_tokens set a cap."
    )
