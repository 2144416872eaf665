"""What the runs of one command share: servers' limits, weights, benchmarks, pools and a budget."""

from pathlib import Path

from jitmem.config import Config, ModelSettings
from jitmem.hooks import Closeable, offers
from jitmem.models.limits import Limits
from jitmem.models.roles import SharedModels
from jitmem.models.spending import Allowance, Wallet
from jitmem.runs.pool import Pool
from jitmem.runs.resolve import checked, load_benchmark
from jitmem.support.processes import world_size
from jitmem.types import Benchmark, Command, Profile


def close(thing: object) -> None:
    """Close a benchmark or a method, if it has anything to close."""
    if offers(thing, Closeable):
        thing.close()


class Resources:
    """Loads each benchmark and pool once, and holds the models and the budget, for a command's runs."""

    def __init__(self, config: Config, command: Command = "eval") -> None:
        self.shared_models = SharedModels(processes=world_size() if command == "train" else 1)
        self.wallet = Wallet(Allowance.of(checked(config)))
        self._benchmarks: dict[str, Benchmark] = {}
        self._pools: dict[tuple[object, ...], Pool] = {}
        self._agent_limits: dict[tuple[str | None, str | None], Limits] = {}

    def agent_limits(self, config: Config) -> Limits:
        """One limit for each agent, however many runs it plays in."""
        agent = config.agent
        key = agent.function, agent.command
        return self._agent_limits.setdefault(key, Limits([ModelSettings(concurrency=agent.concurrency)]))

    def benchmark(self, config: Config) -> Benchmark:
        key = config.env.model_dump_json(include={"name", "data", "engine", "options"})
        if key not in self._benchmarks:
            self._benchmarks[key] = load_benchmark(config)
        return self._benchmarks[key]

    def pool(self, path: Path, benchmark: str, profile: Profile, successes: int | None) -> Pool:
        key = (path, benchmark, profile.dialect, successes)
        if key not in self._pools:
            self._pools[key] = Pool.read(path, benchmark, profile, successes)
        return self._pools[key]

    def close(self) -> None:
        self.shared_models.close()
        for benchmark in self._benchmarks.values():
            close(benchmark)
