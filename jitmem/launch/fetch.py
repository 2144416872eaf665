"""`jitmem fetch`: all that a recipe downloads, for nodes with no internet."""

from collections.abc import Iterator
from pathlib import Path

from jitmem.config import Config
from jitmem.errors import InputError
from jitmem.hooks import Downloads, MayLackDownload, MayNeedFullData, offers
from jitmem.models.local.weights import Weights, download
from jitmem.runs.resolve import load_benchmark
from jitmem.runs.setup import ROLES
from jitmem.train.mix import all_configs


def _models(config: Config) -> Iterator[str]:
    for role in ROLES:
        settings = getattr(config, role)
        if settings.provider == "hf":
            weights = Weights.find(settings.name)
            while weights.base:
                weights = weights.base
            yield weights.source
        elif settings.provider == "vllm" and not settings.base_url:  # Ours to serve.
            yield settings.name
    if config.memory.first_retriever == "dense":
        yield config.memory.embedder


def _data(config: Config) -> str:
    def count() -> int:
        """This also builds any index, which would otherwise be done on the GPUs' time."""
        return len(load_benchmark(config).tasks(config.env.split or ""))

    env, benchmark = config.env, load_benchmark(config)
    full = offers(benchmark, MayNeedFullData) and benchmark.needs_full_data
    if offers(benchmark, MayLackDownload) and benchmark.lacks_download and offers(benchmark, Downloads):
        benchmark.download(env.data, full=full)
    try:
        tasks = count()
    except InputError:
        if not offers(benchmark, Downloads):
            raise
        benchmark.download(env.data, full=full)
        tasks = count()
    return f"{env.name}: {tasks} tasks in {env.data or 'its package'}"


def fetch(config: Config) -> Iterator[str]:
    """A line for each thing, once it is there."""
    configs = all_configs(config).values()
    yield from dict.fromkeys(map(_data, configs))
    for name in dict.fromkeys(name for part in configs for name in _models(part)):
        yield f"{name}: {name if Path(name).is_dir() else download(name)}"
