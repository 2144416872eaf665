"""`jitmem report`: one HTML file that needs nothing else."""

import base64
import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from jitmem.analysis.compare.comparison import Comparison
from jitmem.analysis.compare.tables import TableSection, sections
from jitmem.analysis.report import drawing
from jitmem.analysis.report.charts import ShownRun, comparison_charts, confusion
from jitmem.analysis.report.curves import COLOURS, TrainingLog, training_charts
from jitmem.analysis.report.episodes import Episodes
from jitmem.analysis.report.findings import best_runs, comparison_findings, training_findings
from jitmem.analysis.report.memories import Memories
from jitmem.analysis.report.packing import CHUNK, finite
from jitmem.analysis.report.rollouts import TrainingRollouts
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

    def __init__(self, section: TableSection, runs: Sequence[ShownRun]) -> None:
        self.section, self.runs = section, runs
        self.by_folder: Mapping[str, ShownRun] = {shown.row["folder"]: shown for shown in runs}
        self.best = [shown.number for shown in best_runs(runs)]
        self.findings = comparison_findings(runs)
        self.charts = comparison_charts(runs)
        self.judges = [(shown, counts) for shown in runs if (counts := confusion(shown.run))]


@dataclass(frozen=True)
class ShownTraining:
    """A training run, and all that its section shows."""

    run: StoredRun
    findings: Sequence[str]
    charts: Sequence[drawing.Chart]
    rollouts: TrainingRollouts


def _shown_groups(groups: Sequence[Group], comparison: Comparison) -> Iterator[ShownGroup]:
    """A section that averages several groups has no runs of its own."""
    rows = {(row["group"], row["folder"]): row for row in comparison.rows}
    waiting, numbers = {group.name: group.runs for group in groups}, itertools.count()
    for section in sections(comparison.rows):
        runs = [
            ShownRun(run, rows[section.name, str(run.folder)], next(numbers), place % COLOURS)
            for place, run in enumerate(waiting.pop(section.name, ()))
        ]
        yield ShownGroup(section, runs)


def _shown_training(run: StoredRun, memories: Memories) -> ShownTraining:
    log = TrainingLog(run)
    return ShownTraining(run, training_findings(log), training_charts(log), TrainingRollouts(run, memories))


def _allowed(code: str) -> str:
    """For the content security policy, under which only our own script and style can act."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


def _render(groups: Sequence[ShownGroup], trainings: Sequence[ShownTraining], memories: Memories) -> str:
    episodes = Episodes(memories)
    for group in groups:
        for shown in group.runs:
            episodes.add(shown, baseline=group.runs[0].number)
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


def build_page(paths: Sequence[Path], baseline: str | None = None) -> tuple[str, bool]:
    """The page, and whether all its runs are complete."""
    found = find_runs(paths, baseline)
    runs = [run for group in found.groups for run in group.runs]
    if (count := sum(run.summary.get("scored", 0) for run in runs)) > MAX_EPISODES:
        raise InputError(
            f"These runs hold {count:,} episodes, and a report takes {MAX_EPISODES:,}. Name fewer."
        )
    comparison, memories = Comparison(found.groups), Memories()
    groups = list(_shown_groups(found.groups, comparison))
    trainings = [_shown_training(run, memories) for run in found.trainings]
    complete = comparison.complete and all(run.complete for run in found.trainings)
    return storable(_render(groups, trainings, memories)), complete
