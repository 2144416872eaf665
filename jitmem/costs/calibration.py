"""The cost of the rest of a calibration, which may stop after its first rounds or play them all."""

from collections.abc import Sequence
from dataclasses import dataclass

from jitmem.config import Config
from jitmem.costs.amounts import Charge, Range, RunCost, known_dollars, known_tokens
from jitmem.costs.evidence import FinishedEpisode
from jitmem.costs.rates import Estimator, Progress, Rates, costs_nothing, times
from jitmem.costs.streams import (
    FREE,
    Ledger,
    estimate_stream,
    learning_work,
    read_ledger,
    resumed,
    size_if_unfinished,
    subject_of,
)
from jitmem.experiments.calibration.deciding import MOST_ON_FRESH_TASKS, Stage
from jitmem.experiments.calibration.findings import SETTINGS_FILE
from jitmem.experiments.calibration.running import Calibration
from jitmem.experiments.scheduler import Job


@dataclass(eq=False)
class _Candidate:
    """One setting that the calibration tries, with the episodes that it may still play in each stage."""

    cost: RunCost
    config: Config
    rates: Rates
    left: dict[Stage, Range]

    def episode_size(self) -> tuple[float, float]:
        charges = [Charge.of(role, self.config, tokens) for role, tokens in self.rates.episode.items()]
        return known_dollars(charges).high, known_tokens(charges).high.total


def _left(estimator: Estimator, rounds: Sequence[Job], cost: RunCost, seen: list[FinishedEpisode]) -> Range:
    """At the least, the first round and any that has begun. Adds what they spent and showed."""
    left = Range()
    for job in rounds:
        subject = subject_of(estimator, job)
        run = resumed(estimator, subject.config, cost)
        finished = run.episodes if run else []
        if run:
            seen += run.fair_sample
            cost.spent += read_ledger(run.folder, subject.config, 0, 0).spent
        count = len(subject.tasks) - len(finished)
        left += Range(count if finished or job is rounds[0] else 0, count)
    return left


async def _candidate(
    estimator: Estimator, calibration: Calibration, name: str, pool: int | None
) -> _Candidate:
    cost, seen = RunCost(name), list[FinishedEpisode]()
    stages = calibration.round_jobs(name)
    left = {stage: _left(estimator, rounds, cost, seen) for stage, rounds in stages.items()}
    subject = subject_of(estimator, stages["selection"][0])
    if costs_nothing(subject.config):
        return _Candidate(cost, subject.config, Rates(basis=[FREE]), left)
    coming = sum(left.values(), Range())
    progress = Progress(seen, coming.low or coming.high, calibration.pool, pool)
    rates = await estimator.rates(subject, progress)
    rates.episode.pop("judge", None)  # Memory is frozen.
    if seen:
        rates.learning = {}
    return _Candidate(cost, subject.config, rates, left)


async def estimate_calibration(estimator: Estimator, calibration: Calibration) -> list[RunCost]:
    """The pool, and then each candidate. The high end has the dearest go on to the fresh tasks."""
    costs, pool_size = [], None
    if calibration.sizes()["pool"]:
        costs.append(await estimate_stream(estimator, calibration.pool_job()))
        pool_size = size_if_unfinished(estimator, calibration.pool_job(), costs[0])
    candidates = [
        await _candidate(estimator, calibration, name, pool_size) for name in calibration.candidates
    ]
    by_size = sorted(candidates, key=_Candidate.episode_size)
    is_finished = (calibration.out / SETTINGS_FILE).exists()
    learners = [
        candidate for candidate in candidates if candidate.rates.pool_size and candidate.rates.learning
    ]
    for candidate in candidates:
        cost = candidate.cost
        costs.append(cost)
        if is_finished:
            cost.basis.append("The calibration is finished. What larger sizes would add is not counted.")
            continue
        may_go_on = candidate in by_size[-MOST_ON_FRESH_TASKS:]
        cost.episodes = candidate.left["selection"] + Range(
            0, candidate.left["fresh"].high if may_go_on else 0
        )
        cost.add(candidate.config, times(candidate.rates.episode, cost.episodes))
        if not calibration.shares_memory or learners[:1] == [candidate]:
            cost.add(candidate.config, learning_work(candidate.rates, Ledger(), candidate.rates.pool_size))
        cost.basis += candidate.rates.basis
        cost.is_measured = candidate.rates.is_measured
    return costs
