"""The cost of the rest of an evaluation or a collection."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from jitmem.config import Config
from jitmem.costs.amounts import RunCost, TokenRange, Tokens, exactly
from jitmem.costs.assumptions import DRIFT
from jitmem.costs.evidence import FEWEST, PastRun, forecast_from_mean
from jitmem.costs.rates import Estimator, Progress, Rates, Work, costs_nothing, times
from jitmem.costs.rehearsal import Subject
from jitmem.experiments.scheduler import Job
from jitmem.memory.methods import find_method, learns
from jitmem.models.roles import MissingModel
from jitmem.models.spending import Cost
from jitmem.runs.journal import JOURNAL, Journal
from jitmem.runs.resolve import resolve
from jitmem.runs.setup import ROLES
from jitmem.runs.tasks import chosen_tasks
from jitmem.types import Role, Task, Usage

FREE = "Every model is local or scripted, and has no price."


@dataclass(frozen=True)
class Ledger:
    """What a run's journal holds beyond its episodes."""

    spent: Cost = field(default_factory=Cost)
    learnt: int = 0
    """Experiences, over all the seeds."""
    learning: dict[Role, Usage] = field(default_factory=dict)


def read_ledger(folder: Path, config: Config, tasks: int, pool_size: int) -> Ledger:
    if not (folder / JOURNAL).is_file():
        return Ledger()
    size = config.batch_size
    # The sizes of the batches, by their items in the journal.
    batches = {number: min(size, tasks - start) for number, start in enumerate(range(0, tasks, size))}
    for number, start in enumerate(range(0, pool_size, size)):
        batches[-2 - number] = min(size, pool_size - start)
    with closing(Journal(folder / JOURNAL)) as journal:
        learnt = sum(
            count
            for seed in config.seeds
            for item, count in batches.items()
            if journal.get("learning", seed, item)
        )
        spent = Cost.of(journal.spent, {role: getattr(config, role) for role in ROLES})
        return Ledger(spent, learnt, journal.usage("learning"))


def subject_of(estimator: Estimator, job: Job) -> Subject:
    benchmark = estimator.resources.benchmark(job.config)
    config = resolve(job.config, job.command, benchmark)
    if config.executor.model is None and not config.agent.is_set:
        raise MissingModel("executor")
    tasks = job.passed.tasks or chosen_tasks(benchmark.tasks(config.env.split or ""), config.env)
    return Subject(config, benchmark, tasks, config.env.name)


def resumed(
    estimator: Estimator, config: Config, cost: RunCost, tasks: Sequence[Task] = ()
) -> PastRun | None:
    """The run in `out`, unless it is another that this command would refuse to go on with."""
    assert config.out
    run = estimator.past.at(config.out)
    if changed := run.differences(config):
        cost.basis.append(f"{config.out} holds a run with another {changed[0]}, so this is for a new folder.")
        return None
    if tasks and not run.has_only(tasks):
        cost.basis.append(f"{config.out} holds a run of other tasks, so this is for a new folder.")
        return None
    return run


def learning_work(rates: Rates, ledger: Ledger, left: int) -> Work:
    """What memory's learning of so many more experiences takes."""
    work = dict(rates.learning)
    if ledger.learnt >= FEWEST:
        # A role that was unknown, and has made no call by now, is taken to make none.
        work = {role: tokens for role, tokens in work.items() if tokens or role in ledger.learning}
        for role, usage in ledger.learning.items():
            if used := Tokens.of(usage):
                work[role] = forecast_from_mean(used * (1 / ledger.learnt), ledger.learnt, left).times(DRIFT)
    if writer := work.get("writer"):
        work["writer"] = writer + TokenRange(high=Tokens(input=writer.high.calls * rates.growth))
    return times(work, exactly(left))


def drop_unused_judge(rates: Rates, config: Config, *, needs_verdicts: bool) -> None:
    if not needs_verdicts or config.memory.labels != "judge":
        rates.episode.pop("judge", None)
    elif config.judge.model is None:
        raise MissingModel("judge")


async def estimate_stream(estimator: Estimator, job: Job, pool_size: int | None = None) -> RunCost:
    """Give `pool_size` for a pool that is still to be collected."""
    subject, cost = subject_of(estimator, job), RunCost(job.name)
    config, seeds = subject.config, subject.config.seeds
    run = resumed(estimator, config, cost, subject.tasks)
    done = sum(episode.seed in seeds for episode in run.episodes) if run else 0
    left = max(len(subject.tasks) * len(seeds) - done, 0)
    cost.episodes = exactly(left)
    if costs_nothing(config):
        cost.basis.append(FREE)
        return cost
    if run and run.stored.complete and not left:
        cost.spent = read_ledger(run.folder, config, 0, 0).spent
        return cost

    progress = Progress(run.fair_sample if run else (), left, config.memory.init, pool_size)
    rates = await estimator.rates(subject, progress)
    streams = learns(find_method(config.memory.method)) and not config.memory.frozen
    drop_unused_judge(rates, config, needs_verdicts=streams or job.command == "collect")
    ledger = read_ledger(run.folder, config, len(subject.tasks), rates.pool_size) if run else Ledger()
    to_learn = (rates.pool_size + (len(subject.tasks) if streams else 0)) * len(seeds) - ledger.learnt

    cost.add(config, times(rates.episode, cost.episodes))
    cost.add(config, learning_work(rates, ledger, max(to_learn, 0)))
    cost.spent, cost.is_measured = ledger.spent, rates.is_measured
    cost.basis += rates.basis
    return cost


def size_if_unfinished(estimator: Estimator, pool: Job, cost: RunCost) -> int | None:
    """How many episodes a pool will hold, or None if it holds them all."""
    if not cost.episodes.high:
        return None
    subject = subject_of(estimator, pool)
    return len(subject.tasks) * len(subject.config.seeds)
