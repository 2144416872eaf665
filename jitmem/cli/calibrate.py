"""`jitmem calibrate`."""

from typing import TYPE_CHECKING, Any

import jitmem
from jitmem.cli.estimates import show_calibration_cost
from jitmem.cli.reporting import Planning, Settings, reported
from jitmem.support.aio import run_sync

if TYPE_CHECKING:
    from jitmem.experiments.calibration.running import Calibration


def calibrate(settings: Settings = None, dry_run: Planning = False) -> None:
    """Find the cheapest amount of memory that loses almost nothing, and write it as settings for eval."""
    with reported():
        run_sync(_calibrate(jitmem.load_config(*settings or ()), dry_run))


async def _calibrate(config: "jitmem.Config", dry_run: bool) -> None:
    from jitmem.cli.tables import say
    from jitmem.experiments.calibration.findings import SETTINGS_FILE, write_findings
    from jitmem.experiments.calibration.running import Calibration
    from jitmem.experiments.scheduler import open_scheduler

    async with open_scheduler(config) as scheduler:
        calibration = Calibration(config, scheduler)
        _show_plan(calibration, config)
        if dry_run:
            await show_calibration_cost(calibration, config)
        else:
            _show_findings(write_findings(calibration, await calibration.run(), config))
            say(f"Next: jitmem eval {calibration.out / SETTINGS_FILE} out=FOLDER")


def _show_plan(calibration: "Calibration", config: "jitmem.Config") -> None:
    from jitmem.cli.tables import say

    sizes = calibration.sizes()
    has_agent = config.agent.function or config.agent.command
    playing = "one call to your agent" if has_agent else f"up to {config.env.max_steps} executor steps"
    say(f"Settings to try: {', '.join(calibration.candidates)}.")
    say(
        f"Tasks: {sizes['pool']} for the bank, up to {sizes['selection']} for the race, and up to "
        f"{sizes['fresh']} fresh ones. That is at most {sizes['most_episodes']:,} episodes, each of "
        f"{playing} and a curator call."
    )


def _show_findings(findings: dict[str, Any]) -> None:
    from jitmem.analysis.compare.tables import amount, figure, money
    from jitmem.cli.tables import say, show_table

    unit, metric, rows = findings["cost_unit"], findings["metric"], []
    for name, stages in findings["settings"].items():
        race, fresh = stages["selection"], stages["fresh"] or {"tasks": "-", "result": None}
        cost = money(race["cost"]) if unit == "dollars" else amount(race["cost"])
        results = [race["tasks"], figure(race["result"]), fresh["tasks"], figure(fresh["result"])]
        rows.append([name, amount(race["payload_words"]), cost, *results])
    show_table(
        ["setting", "briefing words", f"{unit} a task", "race tasks", metric, "fresh tasks", metric], rows
    )
    for line in [*findings["conclusion"], *(f"Note: {note}" for note in findings["notes"])]:
        say(line)
