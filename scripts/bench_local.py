"""The in-process engine on a CPU, against itself at other concurrencies, Ollama and transformers.

python scripts/bench_local.py

Every engine gets the same prompts, output limits and threads, and for each workload a fresh start and one
call to warm up. For the transcripts our prefix cache is shrunk, so that they overflow it at any --size.
"""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers
from bench_local_peers import Play, continuous_batches, ollama, padded_batches
from bench_local_work import Chat, Workload, expert_transcripts, workloads
from make_gguf import convert

from jitmem.config import ModelSettings
from jitmem.models.counting import counted
from jitmem.models.local import decoding
from jitmem.models.local.products import Products
from jitmem.models.roles import RoleModels, SharedModels
from jitmem.types import Message, Request, Usage

DEFAULT = "jitmem, default settings"
_OTHER_CONCURRENCY = "jitmem, concurrency"
_USUAL_CACHE_BYTES = decoding._CPU_CACHE_BYTES
_WARM_UP = Workload("warm-up", [[(Message("user", "Hello."), Message("assistant", "Hello"))]], 2)

Clock = Callable[[], float]
Contestant = Callable[[], AbstractContextManager[Play]]


@dataclass(frozen=True)
class Result:
    """What one engine took for one workload."""

    seconds: float
    written: int


def cpu_seconds() -> float:
    """Of this process, and of the servers that it has started."""
    servers = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(server.cpu_times()[:2]) for server in servers)


@contextmanager
def ours(name: str, usages: list[Usage] | None = None, **settings: Any) -> Iterator[Play]:
    """Episodes start and call as they do in an evaluation."""
    shared = SharedModels()

    async def play(workload: Workload) -> int:
        role = ModelSettings(model=f"hf:{name}", device="cpu", temperature=workload.temperature, **settings)
        models = RoleModels({"executor": role}, shared_models=shared)

        async def episode(number: int, chats: list[Chat]) -> Usage:
            async with models.limits("executor").episodes:
                with counted(number) as usage:
                    for chat in chats:
                        # An executor says that its prompt will be repeated. A curator's group does not.
                        stable = "" if workload.temperature else chat[0].content
                        request = Request(chat, max_tokens=workload.max_tokens, stable_through=stable)
                        await models["executor"].complete(request)
            return usage["executor"]

        episodes = (episode(number, chats) for number, chats in enumerate(workload.episodes))
        total = sum(await asyncio.gather(*episodes), Usage())
        if usages is not None:
            usages.append(total)
        return total.output_tokens or 0

    try:
        yield play
    finally:
        shared.close()


async def measure(contestant: Contestant, work: list[Workload], config: Any, clock: Clock) -> list[Result]:
    results, token_bytes = [], decoding.bytes_per_token(config, torch.float32)
    for workload in work:
        decoding._CPU_CACHE_BYTES = (workload.cache_tokens or 0) * token_bytes or _USUAL_CACHE_BYTES
        with contestant() as play:
            await play(_WARM_UP)
            start = clock()
            written = await play(workload)
            results.append(Result(clock() - start, written))
    return results


def product_rate(product: Callable[[torch.Tensor], torch.Tensor], clock: Clock) -> float:
    """GFLOP/s of the best of five square products."""
    inputs, best = torch.randn(2048, 2048), float("inf")
    for _ in range(5):
        start = clock()
        product(inputs)
        best = min(best, clock() - start)
    return 2 * 2048**3 / best / 1e9


def layer_weights(config: Any) -> int:
    """The weights that every token of a prompt is multiplied by: not the embeddings, nor the head."""
    with torch.device("meta"):
        layers = transformers.AutoModel.from_config(config).modules()
    return sum(layer.weight.numel() for layer in layers if isinstance(layer, torch.nn.Linear))


async def print_reading(name: str, config: Any, work: list[Workload], clock: Clock) -> None:
    """With one token of output, a call does nothing but read."""
    usages: list[Usage] = []
    reading = [replace(workload, max_tokens=1) for workload in work]
    results = await measure(partial(ours, name, usages), reading, config, clock)
    square = torch.nn.Linear(2048, 2048, bias=False).requires_grad_(False)
    plain = product_rate(square.weight.matmul, clock)
    with Products(square).in_use():
        onednn = product_rate(square, clock)
    print(
        f"\n| reading | prompt tokens | uncached | uncached a second | GFLOP/s "
        f"| of `torch.matmul` ({plain:.0f}) | of the engine's own product ({onednn:.0f}) |"
    )
    print("|---" * 7 + "|")
    # Every other usage is a warm-up's.
    for workload, result, usage in zip(work, results, usages[1::2], strict=True):
        uncached = (usage.input_tokens or 0) - (usage.cached_tokens or 0)
        rate = 2 * layer_weights(config) * uncached / result.seconds / 1e9
        print(
            f"| {workload.name} | {usage.input_tokens:,} | {uncached:,} | {uncached / result.seconds:,.0f} "
            f"| {rate:.0f} | {rate / plain:.0%} | {rate / onednn:.0%} |"
        )


def contestants(args: argparse.Namespace, folder: Path) -> dict[str, Contestant]:
    name = args.model
    chosen: dict[str, Contestant] = {DEFAULT: partial(ours, name)}
    for concurrency in args.concurrency:
        chosen[f"{_OTHER_CONCURRENCY} {concurrency}"] = partial(ours, name, concurrency=concurrency)
    if "bfloat16" in args.peers:
        chosen["jitmem, bfloat16"] = partial(ours, name, dtype="bfloat16")
    if "ollama" in args.peers:
        convert(name, folder / "model.gguf")
        for slots in (1, 8):
            chosen[f"Ollama, 8-bit, {slots} at once"] = partial(ollama, name, folder / "model.gguf", slots)
    if "continuous" in args.peers:
        chosen["transformers, continuous batching"] = partial(continuous_batches, name, args.pass_tokens)
    if "generate" in args.peers:
        chosen["transformers, `generate`"] = partial(padded_batches, name, args.batch_size)
    return chosen


async def main(args: argparse.Namespace, folder: Path) -> None:
    clock = cpu_seconds if args.clock == "cpu" else time.perf_counter
    config = transformers.AutoConfig.from_pretrained(args.model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    work = workloads(await expert_transcripts(folder / "games"), tokenizer, args.size)

    print(f"{args.model}; threads: {args.threads}; size: {args.size}.")
    print(f"Each cell: {args.clock} seconds, their ratio to the first row's, and the tokens written.\n")
    print(f"| engine | {' | '.join(workload.name for workload in work)} |\n" + "|---" * (len(work) + 1) + "|")
    results: dict[str, list[Result]] = {}
    for label, contestant in contestants(args, folder).items():
        results[label] = await measure(contestant, work, config, clock)
        cells = [
            f"{result.seconds:.1f} s, {result.seconds / default.seconds:.2f}x, {result.written}"
            for result, default in zip(results[label], results[DEFAULT], strict=True)
        ]
        print(f"| {label} | {' | '.join(cells)} |", flush=True)

    own = [row for label, row in results.items() if label.startswith((DEFAULT, _OTHER_CONCURRENCY))]
    gaps = [
        f"{workload.name} {column[0].seconds / min(result.seconds for result in column) - 1:.0%}"
        for workload, column in zip(work, zip(*own, strict=True), strict=True)
    ]
    print(f"\nThe default's time over that of the best concurrency: {', '.join(gaps)}.")
    await print_reading(args.model, config, [each for each in work if not each.temperature], clock)


if __name__ == "__main__":
    peers = ["bfloat16", "ollama", "continuous", "generate"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--size", type=float, default=1, help="multiplies the episodes, and so the time")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu, on a busy machine")
    parser.add_argument("--concurrency", type=int, nargs="*", default=[1, 4, 16])
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--pass-tokens", type=int, default=128, help="for transformers' continuous batching")
    parser.add_argument("--batch-size", type=int, default=8, help="for transformers' generate")
    arguments = parser.parse_args()
    if min(arguments.size, arguments.threads, *arguments.concurrency) <= 0:
        parser.error("--size, --threads and --concurrency must be above 0.")
    if "ollama" in arguments.peers and not shutil.which("ollama"):
        sys.exit("ollama is not on PATH. Install it, or leave it out: --peers bfloat16 continuous generate")
    torch.set_num_threads(arguments.threads)
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(arguments, Path(scratch)))
