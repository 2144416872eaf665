"""The engines that bench_local.py compares ours with. Each plays a workload, and counts what it wrote."""

import asyncio
import os
import socket
import subprocess
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import aiohttp
import tenacity
import torch
import transformers
from bench_local_work import Chat, Workload, prompt_text

from jitmem.support.processes import Child, end_all, free_ports

Play = Callable[[Workload], Awaitable[int]]

_CONTEXT = 2048


def _sampling(workload: Workload, tokenizer: Any) -> Any:
    drawing = {"do_sample": True, "temperature": workload.temperature, "top_k": 0}
    return transformers.GenerationConfig(
        max_new_tokens=workload.max_tokens,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.eos_token_id,
        **(drawing if workload.temperature else {}),
    )


def _turns(workload: Workload, tokenizer: Any) -> list[list[list[int]]]:
    """For each turn, the tokens of every episode's prompt."""
    return [
        [tokenizer.encode(prompt_text(tokenizer, chat), add_special_tokens=False) for chat in turn]
        for turn in zip(*workload.episodes, strict=True)
    ]


@contextmanager
def padded_batches(name: str, batch_size: int) -> Iterator[Play]:
    """transformers' `generate`, on prompts sorted by length to save padding. It keeps no prefixes."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")

    async def play(workload: Workload) -> int:
        written = 0
        for prompts in _turns(workload, tokenizer):
            prompts.sort(key=len)
            for start in range(0, len(prompts), batch_size):
                inputs = tokenizer.pad(
                    {"input_ids": prompts[start : start + batch_size]}, return_tensors="pt"
                )
                outputs = model.generate(**inputs, generation_config=_sampling(workload, tokenizer))
                for row in outputs[:, inputs["input_ids"].shape[1] :].tolist():
                    is_ended = tokenizer.eos_token_id in row
                    written += row.index(tokenizer.eos_token_id) + 1 if is_ended else len(row)
        return written

    yield play


@contextmanager
def continuous_batches(name: str, pass_tokens: int) -> Iterator[Play]:
    """transformers' continuous batching, with shared prefixes, in a cache that holds the whole workload."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    async def play(workload: Workload) -> int:
        turns, page, written = _turns(workload, tokenizer), 16, 0
        pages = sum((len(prompt) + workload.max_tokens) // page + 2 for prompt in turns[-1])
        batching = transformers.ContinuousBatchingConfig(
            page_size=page, num_blocks=2 * pages + 64, max_batch_tokens=pass_tokens
        )
        with model.continuous_batching_context_manager(
            _sampling(workload, tokenizer), continuous_batching_config=batching, warmup=False
        ) as manager:
            for prompts in turns:
                for prompt in prompts:
                    manager.add_request(prompt, max_new_tokens=workload.max_tokens)
                for _ in prompts:
                    result = manager.get_result(timeout=3600)
                    if result is None or result.error:
                        raise RuntimeError(f"transformers' continuous batching failed: {result}")
                    written += len(result.generated_tokens)
        return written

    yield play


@tenacity.retry(stop=tenacity.stop_after_delay(120), wait=tenacity.wait_fixed(0.1), reraise=True)
def _wait_until_listening(port: int) -> None:
    socket.create_connection(("127.0.0.1", port)).close()


@contextmanager
def ollama(name: str, gguf: Path, slots: int) -> Iterator[Play]:
    """A server of its own. One episode plays for each slot, so that the slot keeps its transcript."""
    tokenizer, home, [port] = transformers.AutoTokenizer.from_pretrained(name), gguf.parent, free_ports(1)
    environment = {
        "HOME": str(home),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_KEEP_ALIVE": "-1",
        "OLLAMA_NUM_PARALLEL": str(slots),
    }
    fixed = {"num_ctx": _CONTEXT, "num_thread": torch.get_num_threads(), "repeat_penalty": 1.0}

    async def play(workload: Workload) -> int:
        # Its top_k stays at the default, which leaves its sampler less to do than the others have.
        options = fixed | {"num_predict": workload.max_tokens, "temperature": workload.temperature}
        free_slots = asyncio.Semaphore(slots)

        async def episode(session: aiohttp.ClientSession, seed: int, chats: list[Chat]) -> int:
            written = 0
            async with free_slots:
                for chat in chats:
                    body = {
                        "model": "m",
                        "prompt": prompt_text(tokenizer, chat),
                        "raw": True,
                        "stream": False,
                    }
                    body["options"] = options | {"seed": seed}
                    async with session.post(f"http://127.0.0.1:{port}/api/generate", json=body) as response:
                        written += (await response.json())["eval_count"]
            return written

        async with aiohttp.ClientSession(raise_for_status=True, timeout=aiohttp.ClientTimeout()) as session:
            episodes = (episode(session, seed, chats) for seed, chats in enumerate(workload.episodes))
            return sum(await asyncio.gather(*episodes))

    (home / "Modelfile").write_text(f"FROM {gguf}\n")
    server = Child(["ollama", "serve"], environment, home / "ollama.log")
    try:
        _wait_until_listening(port)
        create = ["ollama", "create", "m", "--file", str(home / "Modelfile")]
        subprocess.run(create, env=os.environ | environment, check=True, capture_output=True)
        yield play
    finally:
        end_all([server], 10)
