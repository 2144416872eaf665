"""How long a report takes to write, to open and to answer, in headless Chromium.

python scripts/bench_report.py RUN...
python scripts/bench_report.py --training-from BANK     # A made-up training run of the paper's size.
"""

import argparse
import json
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean

from playwright.sync_api import Browser, Page, sync_playwright

from jitmem.analysis.report.page import build_page
from jitmem.memory.bank import DEFAULT_NAMESPACE, Bank, Record
from jitmem.runs.manifest import MANIFEST, RUN_FORMAT
from jitmem.runs.results import SUMMARY
from jitmem.runs.rollouts import ROLLOUTS, KeptEpisode, KeptRollout, Phase, RolloutFile
from jitmem.types import Outcome, StopReason

STEPS, GROUPS, GROUP_SIZE, VALIDATION_TASKS, VALIDATE_EVERY = 100, 32, 8, 128, 10
BRIEFING_WORDS = 250


class MadeUpTraining:
    """Each episode is drawn from a bank, and each briefing is random words, which compress badly."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records, self._random = records, random.Random(0)
        steps = [step for record in records for step in record.trajectory.steps]
        self._words = " ".join(f"{step.reasoning} {step.observation}" for step in steps).split()

    def _group(self, phase: Phase, step: int, group: int, size: int) -> Iterator[KeptRollout]:
        task = self._records[group % len(self._records)].trajectory.task
        sources = self._random.choices(self._records, k=3)
        scores = [float(self._random.random() < 0.5 + 0.3 * step / STEPS) for _ in range(size)]
        for score in scores:
            trajectory = self._random.choice(self._records).trajectory
            outcome = Outcome(score, bool(score))
            yield KeptRollout(
                phase=phase,
                step=step,
                group=group,
                benchmark="made-up",
                task_id=str(group),
                task=task.description or "",
                sources=tuple(source.id for source in sources),
                retrieved=tuple(source.trajectory.task.id for source in sources),
                briefing=" ".join(self._random.choices(self._words, k=BRIEFING_WORDS)),
                payload_tokens=BRIEFING_WORDS,
                score=score,
                reward=score,
                advantage=score - fmean(scores) if phase == "step" else None,
                episodes=(KeptEpisode(trajectory=trajectory, outcome=outcome, stop_reason=StopReason.DONE),),
            )

    def _write_phase(self, run: Path, phase: Phase, step: int, groups: int, size: int) -> None:
        rollouts = [rollout for group in range(groups) for rollout in self._group(phase, step, group, size)]
        RolloutFile.of(run, phase, step).write(rollouts)
        row = {"kind": phase, "step": step, "score": fmean(rollout.score or 0 for rollout in rollouts)}
        with (run / "metrics.jsonl").open("a") as metrics:
            print(json.dumps(row), file=metrics)

    def write(self, run: Path) -> None:
        for name in (MANIFEST, SUMMARY):
            (run / name).write_text(json.dumps({"format": RUN_FORMAT, "command": "train", "complete": True}))
        for step in range(STEPS + 1):
            if step:
                self._write_phase(run, "step", step, GROUPS, GROUP_SIZE)
            if step % VALIDATE_EVERY == 0:
                self._write_phase(run, "validation", step, VALIDATION_TASKS, 1)


def make_up_training(bank: Path, run: Path) -> None:
    pool = run / "memory" / "pool-made-up"
    pool.mkdir(parents=True)
    shutil.copy(bank, pool / "bank.db")
    with closing(Bank(bank, writable=False)) as opened:
        MadeUpTraining(list(opened.records(DEFAULT_NAMESPACE))).write(run)


@contextmanager
def timed(figures: dict[str, float], name: str, cpu_seconds: Callable[[], float]) -> Iterator[None]:
    """CPU time is given too, since it changes little with what else the machine is doing."""
    start, cpu_start = time.perf_counter(), cpu_seconds()
    yield
    figures[f"{name}_s"] = round(time.perf_counter() - start, 2)
    figures[f"{name}_cpu_s"] = round(cpu_seconds() - cpu_start, 2)


def chromium_cpu_seconds(browser: Browser) -> float:
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    return float(sum(process["cpuTime"] for process in processes))


def wait_until_drawn(page: Page) -> None:
    page.locator("main[aria-busy=false]").wait_for()


def measure(runs: list[Path], report: Path) -> dict[str, float]:
    figures: dict[str, float] = {}
    with timed(figures, "write", time.process_time):
        report.write_text(build_page(runs)[0], encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, cpu_seconds = browser.new_page(), partial(chromium_cpu_seconds, browser)
        page.wait_for_timeout(3000)  # Chromium is still starting.
        with timed(figures, "open", cpu_seconds):
            page.goto(report.as_uri())
            wait_until_drawn(page)
        for section in page.locator("section:has(input[type=search])").all():
            with timed(figures, f"first_search_of_{section.get_attribute('id')}", cpu_seconds):
                section.locator("input[type=search]").fill("no such words")
                wait_until_drawn(page)
        figures["steps_kept"] = page.locator("select[name=step] option").count()
    rollouts = [path for run in runs for path in (run / ROLLOUTS).glob("*")]
    figures["rollouts_megabytes"] = round(sum(path.stat().st_size for path in rollouts) / 1e6, 1)
    return figures | {"megabytes": round(report.stat().st_size / 1e6, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("runs", type=Path, nargs="*", default=[])
    source.add_argument("--training-from", type=Path, metavar="BANK")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        runs = arguments.runs or [Path(folder, "curator")]
        if arguments.training_from:
            make_up_training(arguments.training_from, runs[0])
        print(json.dumps(measure(runs, Path(folder, "report.html"))))


if __name__ == "__main__":
    main()
