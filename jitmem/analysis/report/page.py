"""`jitmem report`: one HTML file that needs nothing else."""

import base64
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from jitmem.analysis.compare.comparison import Comparison, arranged
from jitmem.analysis.compare.pooling import NamedRuns, pooled, runs_of
from jitmem.analysis.compare.tables import TableSection, sections
from jitmem.analysis.report import drawing
from jitmem.analysis.report.charts import comparison_charts, confusion
from jitmem.analysis.report.curves import COLOURS, TrainingLog, training_charts
from jitmem.analysis.report.episodes import Episodes
from jitmem.analysis.report.findings import best_rows, comparison_findings, training_findings
from jitmem.analysis.report.memories import Memories
from jitmem.analysis.report.packing import CHUNK, finite
from jitmem.analysis.report.rollouts import TrainingRollouts
from jitmem.analysis.report.shown import ShownRow, ShownRun
from jitmem.analysis.stored import Group, StoredRun, find_runs
from jitmem.errors import InputError
from jitmem.support.files import storable

MAX_EPISODES = 200_000
_HERE = Path(__file__).parent
_SCRIPTS = (
    "common",
    "address",
    "lists",
    "texts",
    "charts",
    "episodes",
    "episode",
    "groups",
    "validation",
    "main",
)
"""The files of browser/, each of which may use those before it."""


class ShownGroup:
    """A section of the comparison, and what the report adds to its tables."""

    def __init__(self, section: TableSection, rows: Sequence[ShownRow]) -> None:
        self.section = section
        self.by_name = {shown.name: shown for shown in rows}
        self.runs = [member for shown in rows for member in shown.runs]
        self.best = [shown.name for shown in best_rows(rows)]
        self.findings = comparison_findings(rows)
        self.charts = comparison_charts(rows)
        self.judges = [(shown, counts) for shown in self.runs if (counts := confusion(shown.run))]


@dataclass(frozen=True)
class ShownTraining:
    """A training run, and all that its section shows."""

    run: StoredRun
    findings: Sequence[str]
    charts: Sequence[drawing.Chart]
    rollouts: TrainingRollouts


def _shown_groups(groups: Sequence[Group], pool_seeds: bool, pool_runs: NamedRuns) -> Iterator[ShownGroup]:
    rows = Comparison(groups, pool_seeds=pool_seeds, pool_runs=pool_runs).rows
    tables, numbers = sections(rows), itertools.count()
    for group in groups:
        section, shown = next(tables), []
        members = pooled(group, pool_runs, automatic=pool_seeds)
        for place, (compared, row) in enumerate(zip(members, section.rows, strict=True)):
            runs = [ShownRun(run, next(numbers), place % COLOURS) for run in runs_of(compared)]
            shown.append(ShownRow(compared, row, runs))
        yield ShownGroup(section, shown)
    # The sections that are left average several groups, and have no runs of their own.
    for section in tables:
        yield ShownGroup(section, [])


def _shown_trainings(runs: Sequence[StoredRun], memories: Memories) -> Iterator[ShownTraining]:
    for run in runs:
        log, rollouts = TrainingLog(run), TrainingRollouts(run, memories, runs=len(runs))
        yield ShownTraining(run, training_findings(log), training_charts(log), rollouts)


def _allowed(code: str) -> str:
    """For the content security policy, under which only our own script and style can act."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


def _render(groups: Sequence[ShownGroup], trainings: Sequence[ShownTraining], memories: Memories) -> str:
    episodes = Episodes(memories)
    for group in groups:
        for shown in group.runs:
            episodes.add(shown, group.section.name, baseline=group.runs[0].number)
    data = episodes.data() | {"chunk": CHUNK, "trainings": [shown.rollouts.data() for shown in trainings]}
    chunks = episodes.chunks() | memories.chunks()
    for number, training in enumerate(trainings, 1):
        chunks |= training.rollouts.chunks(f"training-{number}")
    style = (_HERE / "browser/page.css").read_text(encoding="utf-8")
    script = "\n".join((_HERE / f"browser/{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.globals["drawing"] = drawing
    return jinja.get_template("page.html").render(
        groups=groups,
        trainings=trainings,
        data=finite(data),
        chunks=chunks,
        style=style,
        script=script,
        policy=f"default-src 'none'; script-src {_allowed(script)}; style-src {_allowed(style)}",
    )


def build_page(
    paths: Sequence[Path],
    baseline: str | None = None,
    *,
    pool_seeds: bool = False,
    pool_runs: NamedRuns | None = None,
    regroup: bool = False,
) -> tuple[str, bool]:
    """The page, and whether all its runs are complete."""
    found = find_runs(paths, None)
    runs = [run for group in found.groups for run in group.runs]
    if (count := sum(run.summary.get("scored", 0) for run in runs)) > MAX_EPISODES:
        raise InputError(
            f"These runs hold {count:,} episodes, and a report takes {MAX_EPISODES:,}. Name fewer."
        )
    if not runs and (baseline or pool_runs):
        raise InputError(
            "--baseline and --pool-runs name evaluations, and there is none here. Leave them out."
        )
    compared = arranged(found.groups, baseline, pool_seeds=pool_seeds, pool_runs=pool_runs, regroup=regroup)
    groups, memories = list(_shown_groups(compared, pool_seeds, pool_runs or {})), Memories()
    trainings = list(_shown_trainings(found.trainings, memories))
    complete = all(run.complete for run in [*runs, *found.trainings])
    return storable(_render(groups, trainings, memories)), complete
