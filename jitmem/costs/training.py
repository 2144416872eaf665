"""The cost of the rest of a training run. The curator is local, so the executor's episodes are most of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jitmem.analysis.stored import StoredRun
from jitmem.baselines.skillos import SkillOS
from jitmem.config import Config, TrainSettings
from jitmem.costs.amounts import Range, RunCost, TokenRange, Tokens, exactly
from jitmem.costs.assumptions import DRIFT, HIGH, LOW
from jitmem.costs.evidence import FEWEST, forecast_from_mean, tokens_of
from jitmem.costs.rates import Estimator, Progress, Rates, Work, costs_nothing, times
from jitmem.costs.rehearsal import Subject
from jitmem.costs.streams import FREE, drop_unused_judge, resumed, subject_of
from jitmem.experiments.scheduler import Job
from jitmem.models.card import CARD_FILE, CARD_FORMAT, MOST_CARD_BYTES, TRAINED_MODEL
from jitmem.models.counting import add_usage
from jitmem.models.spending import Cost
from jitmem.runs.resolve import resolve
from jitmem.runs.setup import ROLES
from jitmem.support.files import read_versioned
from jitmem.train.mix import all_configs
from jitmem.train.warm_start.teacher import BankAlone, teacher_usage
from jitmem.types import Role, Usage

_RECENT_ROWS = 10
_ASSESSMENTS = Range(0, 3)
"""The skills that SkillOS's curator writes after an episode, each of which a model assesses."""
_SPARING = (
    "At the low end, train.share_episodes and train.stop_if_tied spare all the episodes that they can. "
    "At the high end they spare none."
)

Row = Mapping[str, Any]


@dataclass(frozen=True)
class _Done:
    """What a training run's folder shows to be done."""

    rows: Sequence[Row] = ()
    """Of metrics.jsonl."""
    step: int = 0
    """That of the last whole checkpoint. Later steps are repeated."""
    is_finished: bool = False
    is_warm: bool = False
    teacher: Usage = field(default_factory=Usage)

    @classmethod
    def read(cls, run: StoredRun, settings: TrainSettings) -> "_Done":
        out = run.folder
        cards = out.glob(f"checkpoints/checkpoint-[0-9]*/{CARD_FILE}")
        # While a run is being extended, its export is still that of the shorter run.
        export = out / TRAINED_MODEL / CARD_FILE
        return cls(
            rows=run.training_rows(),
            step=max((int(card.parent.name.rpartition("-")[2]) for card in cards), default=0),
            is_finished=export.exists()
            and read_versioned(export, CARD_FORMAT, MOST_CARD_BYTES)["step"] >= settings.steps,
            is_warm=(out / "start").exists(),
            teacher=teacher_usage(out).get("teacher", Usage()),
        )

    def kept(self, kind: str) -> list[Row]:
        return [row for row in self.rows if row["kind"] == kind and row["step"] <= self.step]

    def spent(self, configs: Mapping[str, Config]) -> Cost:
        prices = {str(role): getattr(configs[""], role) for role in ROLES}
        prices |= {f"executor.{name}": config.executor for name, config in configs.items()}
        rows = (
            {key: Usage(**used) for key, used in row["usage"].items() if key in prices} for row in self.rows
        )
        return Cost.of(add_usage({"teacher": self.teacher}, *rows), prices)


@dataclass(frozen=True)
class _Left:
    """What one part of a mix has still to do."""

    episodes: Range
    curator_calls: float

    def work(self, rates: Rates) -> Work:
        """The curator writes every briefing once, however often it is played."""
        work: Work = {}
        for role, tokens in rates.episode.items():
            work |= times({role: tokens}, exactly(self.curator_calls) if role == "curator" else self.episodes)
        return work


def _played(row: Row, name: str | None = None) -> int:
    """The episodes that a row paid for: all of them, or those of one part of a mix."""
    figures = row if name is None or "mix" not in row else row["mix"].get(name or "main", {})
    return int(figures.get("played", figures.get("scored", 0) + figures.get("errored", 0)))


def _tasks(row: Row, name: str, settings: TrainSettings) -> float:
    """The episodes of a group share a task, so together they say little more than one does."""
    if row["kind"] == "step":
        return settings.tasks_per_step * _played(row, name) / max(_played(row), 1)
    return _played(row, name)


def _briefings_played(settings: TrainSettings) -> Range:
    """In one group. At the low end all its briefings are identical, or its first ones tie."""
    fewest = 1 if settings.share_episodes else settings.stop_if_tied or settings.group_size
    return Range(min(fewest, settings.group_size), settings.group_size)


def _held_out(subject: Subject) -> int:
    return min(subject.config.train.validation_tasks, len(subject.tasks) // 5)


def _left(subject: Subject, share: float, done: _Done, subjects: int) -> _Left:
    """Of the steps, the validations and the bank's refreshes, for one of so many parts of a mix."""
    config, settings, held_out = subject.config, subject.config.train, _held_out(subject)
    if not settings.steps:
        return _Left(Range(), 0)
    episodes_each, calls_each = settings.episodes_per_payload, 1
    if config.memory.method == "skillos":
        episodes_each = calls_each = SkillOS.read_options(config.memory).chain
        held_out -= held_out % max(min(episodes_each, held_out), 2)  # Only whole chains are played.
    groups = max(settings.steps - done.step, 0) * settings.tasks_per_step * share
    played = _briefings_played(settings)
    in_steps = Range(groups * played.low * episodes_each, groups * played.high * episodes_each)

    due = {*range(0, settings.steps, settings.validate_every), settings.steps}
    validations = {step for step in due if step >= done.step} - {
        row["step"] for row in done.kept("validation")
    }

    refreshes = [step for step in settings.refresh_bank_at if done.step <= step < settings.steps]
    refreshed = sum(_played(row) for row in done.kept("bank") if row["step"] in refreshes) / subjects
    in_refreshes = max(len(refreshes) * (len(subject.tasks) - held_out) - refreshed, 0)
    played_once = len(validations) * held_out + in_refreshes
    return _Left(in_steps + exactly(played_once), groups * settings.group_size * calls_each + played_once)


def _measure(rates: Rates, settings: TrainSettings, name: str, done: _Done, left: _Left) -> None:
    """Take each role's figure from the latest rows of metrics.jsonl, if they hold enough tasks."""
    rows = [row for row in done.rows if row["kind"] in ("step", "validation")][-_RECENT_ROWS:]
    tasks = round(sum(_tasks(row, name, settings) for row in rows))
    if tasks < FEWEST:
        return
    coming = left.episodes.high / (settings.group_size * settings.episodes_per_payload)
    for role in rates.episode:
        key = f"executor.{name}" if name and role == "executor" else role
        used = [tokens_of(row["usage"][key]) for row in rows if key in row["usage"]]
        if not used or None in used:
            continue
        total = sum(filter(None, used), Tokens())
        episodes = sum(_played(row, name if role == "executor" else None) for row in rows)
        mean = total * (1 / max(total.calls if role == "curator" else episodes, 1))
        rates.episode[role] = forecast_from_mean(mean, tasks, coming).times(DRIFT)
        if role == "executor":
            rates.is_measured = True
            rates.basis = [f"The range rests on the last {episodes:,} episodes in the run's metrics.jsonl."]


def _teaching(config: Config, rates: Rates, examples: float, done: _Done) -> Work:
    """The teacher is sent the curator's prompt."""
    prompts = rates.episode.get("curator")
    if prompts is None:
        return {}
    if done.teacher.calls >= FEWEST and (used := Tokens.of(done.teacher)):
        each = forecast_from_mean(used * (1 / done.teacher.calls), done.teacher.calls, examples)
    else:
        low = Tokens(1, prompts.low.input, LOW.output_tokens("teacher", config.teacher))
        high = Tokens(1, prompts.high.input, HIGH.output_tokens("teacher", config.teacher))
        each = TokenRange(low, high + Tokens(written=prompts.high.written))
    return times({"teacher": each}, exactly(examples))


async def _add_skillos(estimator: Estimator, subject: Subject, rates: Rates) -> None:
    """Its curator edits the skills after each episode, and the teacher or else the judge assesses them."""
    config = subject.config
    rates.episode["curator"], rates.learning = rates.learning.get("writer", TokenRange()), {}
    if SkillOS.read_options(config.memory).content_weight:
        role: Role = "teacher" if config.teacher.model else "judge"
        assessing = (await estimator.judging(subject)).times(_ASSESSMENTS)
        rates.episode[role] = (rates.episode.get(role) or TokenRange()) + assessing


def bank_of(config: Config) -> Path | None:
    return config.train.bank or config.memory.init


def _subject(estimator: Estimator, job: Job, config: Config) -> Subject:
    settings, bank = config.train, bank_of(config)
    if bank and bank.exists() and config.teacher.model and not (settings.steps or settings.mix):
        alone = BankAlone(bank)
        return Subject(resolve(job.config, "train", alone), alone, alone.tasks(""), world="")
    return subject_of(estimator, Job(job.name, config, "train"))


async def estimate_training(estimator: Estimator, job: Job, pool_sizes: Mapping[Path, int]) -> RunCost:
    """`pool_sizes` has the banks that the same command is still to collect."""
    configs, cost = all_configs(job.config), RunCost(job.name)
    main, settings = configs[""], configs[""].train
    if all(map(costs_nothing, configs.values())):
        cost.basis.append(FREE)
        return cost
    run = resumed(estimator, main, cost)
    done = _Done.read(run.stored, settings) if run else _Done()
    cost.spent, cost.is_measured = done.spent(configs), True
    if done.is_finished:
        return cost

    weights = {"": 1.0} | {name: part.weight for name, part in settings.mix.items()}
    banks_learnt: set[Path | None] = set()
    for name, config in configs.items():
        subject, bank = _subject(estimator, job, config), bank_of(config)
        share = weights[name] / sum(weights.values())
        left = _left(subject, share, done, len(configs))
        pool_size = pool_sizes.get(bank) if bank else None
        if pool_size is None and not (bank and bank.exists()):
            pool_size = len(subject.tasks) if config.memory.method == "jitmem" else 0
        rates = await estimator.rates(subject, Progress((), left.episodes.high, bank, pool_size))
        drop_unused_judge(rates, config, needs_verdicts=config.memory.method == "skillos")

        if config.teacher.model and not done.is_warm:
            # Only the pool's episodes outside the held-out tasks can be examples.
            usable = rates.pool_size * (1 - _held_out(subject) / len(subject.tasks))
            examples = min(settings.warm_start_examples * share, usable) - done.teacher.calls * share
            cost.add(config, _teaching(config, rates, max(examples, 0), done))
        if config.memory.method == "skillos":
            await _add_skillos(estimator, subject, rates)
        _measure(rates, settings, name, done, left)
        cost.add(config, left.work(rates), f"train.mix.{name}." if name else "")

        refreshes = sum(done.step <= step < settings.steps for step in settings.refresh_bank_at)
        is_learnt = bank in banks_learnt or done.kept("bank")
        to_learn = (0 if is_learnt else rates.pool_size) + refreshes * len(subject.tasks)
        cost.add(config, times(rates.learning, exactly(to_learn)))
        banks_learnt.add(bank)

        cost.episodes += left.episodes
        cost.is_measured &= rates.is_measured
        cost.basis += rates.basis
    if cost.episodes.low < cost.episodes.high:
        cost.basis.append(_SPARING)
    return cost
