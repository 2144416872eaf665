"""The work that bench_local.py gives to every engine. Its text is from generated ALFWorld games."""

import random
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import jitmem.envs
from jitmem.envs.alfworld.generate import generate
from jitmem.hooks import Solvable, offers
from jitmem.types import Message

Chat = tuple[Message, ...]

_TURNS = 3
_GAMES = 24


@dataclass(frozen=True)
class Workload:
    """Episodes that may play at once. Each sends its prompts in order, whatever the replies are."""

    name: str
    episodes: list[list[Chat]]
    max_tokens: int
    temperature: float = 0.0
    cache_tokens: int | None = None
    """If set, our prefix cache holds only so many, so that even a small workload overflows it."""


def prompt_text(tokenizer: Any, chat: Chat) -> str:
    messages = [{"role": message.role, "content": message.content} for message in chat]
    return str(tokenizer.apply_chat_template(messages, tokenize=False, continue_final_message=True))


async def expert_transcripts(folder: Path) -> list[list[str]]:
    """For each game, its opening and then each of the expert's steps."""
    generate(folder, train=_GAMES, valid=0)
    benchmark, transcripts = jitmem.envs.load("alfworld", data=folder), []
    for task in benchmark.tasks("train"):
        async with benchmark.open(task) as env:
            lines = [(await env.reset()).text]
            assert offers(env, Solvable)
            for action in await env.solution():
                lines.append(f"> {action}\n{(await env.step(action)).text}")
        transcripts.append(lines)
    return transcripts


def workloads(transcripts: list[list[str]], tokenizer: Any, size: float) -> list[Workload]:
    rng = random.Random(0)
    corpus = tokenizer.encode("\n".join(line for lines in transcripts for line in lines), verbose=False)

    def excerpt(tokens: int) -> str:
        start = rng.randrange(len(corpus) - tokens)
        return str(tokenizer.decode(corpus[start : start + tokens]))

    def chat(instructions: str, begun: str) -> Chat:
        return Message("user", instructions), Message("assistant", f"{begun}\n>")

    episodes = []
    for _ in range(ceil(6 * size)):
        briefing, lines = excerpt(300), rng.choice(transcripts)
        so_far = ["\n".join([briefing, *lines[: turn + 1]]) for turn in range(_TURNS)]
        episodes.append([chat('Write one action after each ">".', text) for text in so_far])
    shared = f"Go on as in this example.\n{excerpt(80)}"
    one_turn = [[chat(shared, excerpt(rng.randint(50, 300)))] for _ in range(ceil(16 * size))]
    prompts = [chat("Go on with this game.", excerpt(250)) for _ in range(ceil(2 * size))]
    return [
        Workload("transcripts", episodes, max_tokens=4, cache_tokens=round(2400 * size)),
        Workload("one turn", one_turn, max_tokens=4),
        Workload(
            "groups", [[prompt] for prompt in prompts for _ in range(8)], max_tokens=24, temperature=1.0
        ),
    ]
