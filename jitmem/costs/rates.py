"""What a mean episode of a run takes. Each role's figure comes from the best source that there is for it.

Best is the run's own finished episodes. Next is another run of the same executor, and last the rehearsal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from jitmem.baselines.base import Baseline
from jitmem.config import Config
from jitmem.costs.amounts import Range, TokenRange, Tokens, is_free
from jitmem.costs.assumptions import GROWTH, OTHER_MEMORY
from jitmem.costs.evidence import FinishedEpisode, PastRuns, forecast
from jitmem.costs.rehearsal import Rehearsals, Subject, has_own_method
from jitmem.costs.stand_ins import OPENED, PLAYED
from jitmem.memory.methods import find_method, learns
from jitmem.runs.pool import POOL_FILE
from jitmem.runs.resources import Resources
from jitmem.runs.setup import ROLES
from jitmem.types import Experience, Role

Work = dict[Role, TokenRange | None]
"""By role. None is unknown."""


@dataclass(frozen=True)
class Progress:
    """How far a run has got."""

    finished: Sequence[FinishedEpisode] = ()
    """A fair sample of its episodes."""
    left: float = 0
    pool: Path | None = None
    pool_size: int | None = None
    """Set where the same command first collects the pool, or finishes it."""


@dataclass
class Rates:
    """What a run takes for each episode that it plays, and for each that its memory learns from."""

    episode: Work = field(default_factory=dict)
    learning: Work = field(default_factory=dict)
    pool_size: int = 0
    growth: float = 0
    """The most tokens that a memory which is shown whole may hold, in a mean episode."""
    basis: list[str] = field(default_factory=list)
    is_measured: bool = False


def times(work: Work, count: Range) -> Work:
    if not count.high:
        return {}
    return {role: tokens.times(count) if tokens else None for role, tokens in work.items()}


def costs_nothing(config: Config) -> bool:
    """Whether there is nothing to estimate: no model has a bill, and tokens have no budget."""
    all_free = all(is_free(getattr(config, role)) for role in ROLES)
    return all_free and not config.agent.is_set and config.budget_tokens is None


class Estimator:
    """Finds the rates of a command's runs, which share their benchmarks, rehearsals and evidence."""

    def __init__(self, resources: Resources) -> None:
        self.resources, self.past, self._rehearsals = resources, PastRuns(), Rehearsals(resources)

    async def rates(self, subject: Subject, progress: Progress) -> Rates:
        config, rates = subject.config, Rates()
        pool = self._pool(subject, progress)
        rates.pool_size = progress.pool_size or len(pool)
        play = await self._rehearsals.play(subject)
        rates.episode = dict(play.tokens)
        if config.agent.is_set:
            rates.episode["executor"] = None
        if config.user.model and subject.world not in PLAYED:
            rates.episode["user"] = None

        # Episodes from before the bank had anything to retrieve are no guide to a briefing's cost.
        has_memory = learns(find_method(config.memory.method)) or has_own_method(config)
        own = [episode for episode in progress.finished if episode.briefing or not has_memory]
        source, others = self._other_episodes(subject, progress)
        played = [episode.experience for episode in (*progress.finished, *others)]
        briefing = await self._add_memory(rates, subject, pool, played) if has_memory else Range()

        if _measure(rates, config, own, progress.left):
            rates.basis = [f"The range rests on {len(own):,} finished episodes of the run itself."]
            briefing = Range()
        elif _borrow(rates, config, others, progress.left):
            rates.basis.insert(0, f"The executor's part rests on {len(others):,} episodes in {source}.")
        elif not config.agent.is_set:
            rates.basis[:0] = _assumed(subject, play.steps)
        rates.growth = _growth(subject, rates.pool_size)
        _add_briefing(rates, briefing + Range(0, rates.growth))
        return rates

    async def judging(self, subject: Subject) -> TokenRange:
        """One call that is shown a whole trajectory."""
        return (await self._rehearsals.play(subject)).tokens["judge"]

    def _pool(self, subject: Subject, progress: Progress) -> Sequence[Experience]:
        if progress.pool is None or progress.pool_size is not None:
            return ()
        config = subject.config
        profile = subject.benchmark.profile(config.env.split or "")
        name, successes = subject.tasks[0].benchmark, config.memory.init_successes
        return self.resources.pool(progress.pool, name, profile, successes).experiences

    def _other_episodes(self, subject: Subject, progress: Progress) -> tuple[str, Sequence[FinishedEpisode]]:
        """From the run's pool, a run beside it, a grid's pools, or its own start, and where that is."""
        out = subject.config.out
        assert out
        folders = [*sorted(out.parent.glob("*/")), *sorted(out.parent.glob("pools/*/"))]
        if pool := progress.pool:
            folders.append(pool.parent if pool.name == POOL_FILE else pool)
        run = self.past.most_alike(subject.config, subject.tasks, folders)
        if run and len(run.fair_sample) > len(progress.finished):
            return str(run.folder), run.fair_sample
        return str(out), progress.finished

    async def _add_memory(
        self, rates: Rates, subject: Subject, pool: Sequence[Experience], played: Sequence[Experience]
    ) -> Range:
        """Add what recalling and learning take. Returns the briefing's length."""
        config = subject.config
        if has_own_method(config):
            if config.curator.model:
                rates.episode["curator"] = None
            if config.writer.model:
                rates.learning["writer"] = None
            rates.basis.append("Your own method is not run, so its briefings may fill memory.budget.")
            return Range(0, config.memory.budget)
        real, shown = [], "stand-ins, from the rehearsed episodes"
        for experiences, words in ((played, "from finished episodes"), (pool, "from the real pool")):
            if any(experience.verdict.success for experience in experiences):
                real, shown = list(experiences), words
        memory = await self._rehearsals.memory(subject, real)
        # Until a stream's first batch is learnt, there is nothing to recall.
        is_filled = rates.pool_size or played or config.memory.frozen or not config.memory.k
        share = Range(1 if is_filled else max(1 - config.batch_size / len(subject.tasks), 0), 1)
        rates.episode |= times(dict(memory.recall), share)
        rates.learning = dict(memory.learning)
        rates.basis.append(f"The memories in the prompts are {shown}. The briefing's length is assumed.")
        return Range(memory.briefing.low * share.low, memory.briefing.high)


def _assumed(subject: Subject, steps: Range) -> list[str]:
    length = f"{steps.low:.0f}" if steps.low == steps.high else f"{steps.low:.0f} to {steps.high:.0f}"
    basis = [f"With no finished episodes, the range rests on rendered prompts, at {length} steps an episode."]
    if subject.world not in OPENED:
        basis.append(
            "The benchmark is not opened: filler stands in for what it shows, and no tools are counted."
        )
    elif subject.world not in PLAYED and steps.high > 1:
        basis.append("Filler stands in for the observations after the first.")
    return basis


def _measure(rates: Rates, config: Config, own: Sequence[FinishedEpisode], left: float) -> bool:
    """Take every role's figure from the run's own episodes, if they give the executor's."""
    measured = {}
    for role in ROLES:
        missing = None if role == "executor" and config.agent.is_set else Tokens()
        samples = [episode.usage.get(role, missing) for episode in own]
        if tokens := forecast(samples, getattr(config, role), left):
            measured[role] = tokens
    rates.is_measured = "executor" in measured
    if rates.is_measured:
        rates.episode |= measured
    return rates.is_measured


def _without_briefing(episode: FinishedEpisode) -> Tokens | None:
    used = episode.usage.get("executor")
    if used is None or not used.input:
        return used
    kept = max(1 - max(used.calls, 1) * episode.briefing / used.input, 0.1)
    return replace(used * kept, calls=used.calls, output=used.output)


def _borrow(rates: Rates, config: Config, others: Sequence[FinishedEpisode], left: float) -> bool:
    """Take the executor's and the simulated user's figures from episodes with another memory."""
    executor = forecast([_without_briefing(episode) for episode in others], config.executor, left)
    if executor is None:
        return False
    rates.episode["executor"], rates.is_measured = executor.times(OTHER_MEMORY), True
    if user := forecast([episode.usage.get("user") for episode in others], config.user, left):
        rates.episode["user"] = user.times(OTHER_MEMORY)
    return True


def _growth(subject: Subject, pool_size: int) -> float:
    config = subject.config
    method = find_method(config.memory.method)
    if not (isinstance(method, type) and issubclass(method, Baseline) and method.k is None):
        return 0
    streamed = 0 if config.memory.frozen else len(subject.tasks) / 2
    return min(GROWTH * (pool_size + streamed), config.memory.budget)


def _add_briefing(rates: Rates, briefing: Range) -> None:
    """Each of the executor's calls repeats the briefing. At the low end, only the first pays in full."""
    if executor := rates.episode["executor"]:
        fewest, most = max(executor.low.calls, 1), max(executor.high.calls, 1)
        low = Tokens(input=fewest, cached=fewest - 1) * briefing.low
        rates.episode["executor"] = executor + TokenRange(low, Tokens(input=most) * briefing.high)
