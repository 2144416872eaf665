"""Does the true bill fall in --dry-run's range, and how wide is that range?

Real runs on real benchmarks call a loopback server, which bills by a real tokenizer and keeps a prefix cache.
Its executor and customer replay other people's recorded agents, so episodes and replies have real lengths.
The lengths of thinking and of the other roles' replies are drawn by lot, and are no model's.

    python scripts/check_costs.py TRAJECTORIES --alfworld DIR --webshop DIR --tau2
"""

import argparse
import asyncio
import json
import logging
import os
import random
import re
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path
from statistics import fmean, median

from aiohttp import web
from tokenizers import Tokenizer

import jitmem
from jitmem.costs.amounts import known_dollars
from jitmem.costs.evidence import PastRun, forecast
from jitmem.costs.rates import Estimator
from jitmem.costs.streams import estimate_stream
from jitmem.experiments.scheduler import Job, Scheduler
from jitmem.models.spending import Allowance, Wallet
from jitmem.runs.resources import Resources
from jitmem.runs.setup import PassedObjects

PRICES = {"input": 2, "output": 10, "cached": 0.2}
ROLES = ("executor", "curator", "judge", "writer", "user")
MEDIAN_WORDS = {"curator": 180, "writer": 150, "judge": 50}
MEDIAN_THINKING = 250
CACHE_BLOCK, SHORTEST_CACHED = 128, 1024
PILOT = 10


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Alfworld:
    """KnowAgent's ReAct episodes, won and lost. A recording that ends too soon starts again."""

    def __init__(self, trajectories, data):
        self.settings = ["env.name=alfworld", f"env.data={data}", "env.split=train"]
        self.recordings = {
            row["name"]: row["traj"] for row in lines(trajectories / "alfworld-react-text.jsonl")
        }
        self.turns = {}

    def knows(self, task):
        if task.id not in self.recordings or task.description in self.turns:
            return False
        turns, thought = [], ""
        for line in re.findall(r"^> (.*)", self.recordings[task.id], re.M):
            if line.startswith(("Think", "ActionPath")):
                thought += line + "\n"
            else:
                action = re.sub(r"put (.*) in/on ", r"move \1 to ", line)
                turns.append(f"{thought}<action>{action}</action>")
                thought = ""
        self.turns[task.description] = turns
        return bool(turns)

    def reply(self, role, messages):
        prompt = messages[-1]["content"]
        turns = self.turns[re.search(r"Your task: (.*)", prompt)[1]]
        return {"content": turns[(int(re.search(r"This is step (\d+)", prompt)[1]) - 1) % len(turns)]}


class WebShop(Alfworld):
    """AgentGym's episodes, all of them won."""

    def __init__(self, trajectories, data):
        self.settings = ["env.name=webshop", f"env.data={data}", "env.split=train"]
        rows = lines(trajectories / "webshop-agentgym.jsonl")
        self.recordings = {str(row["goal_index"]): row["steps"] for row in rows}
        self.turns = {}

    def knows(self, task):
        steps = self.recordings.get(task.id, ())
        if steps:
            self.turns[task.description] = [
                f"{step['response'].partition('Action:')[0]}<action>{step['action']}</action>"
                for step in steps
            ]
        return bool(steps)


class Tau2:
    """tau2-bench's own recorded conversations in the airline domain."""

    def __init__(self, trajectories):
        self.settings = ["env.name=tau2", "env.options.domain=airline"]
        results = json.loads((trajectories / "tau2-airline-results.json").read_text())
        reasons = {
            task["id"]: task["user_scenario"]["instructions"]["reason_for_call"] for task in results["tasks"]
        }
        self.talks = {talk["task_id"]: talk["messages"][1:] for talk in results["simulations"]}
        self.reasons = {name: "".join(reasons[name].split()) for name in self.talks}

    def knows(self, task):
        return task.id.partition("/")[2] in self.talks

    def reply(self, role, messages):
        if role == "user":
            scenario = "".join(messages[0]["content"].split())
            # Newer builds of tau2 reword some scenarios.
            name = max(self.talks, key=lambda name: _shared(self.reasons[name], scenario))
        else:
            name = next(
                name
                for name, talk in self.talks.items()
                if talk[0]["content"].strip() == messages[1]["content"].strip()
            )
        turns = [
            turn for turn in self.talks[name] if turn["role"] == ("user" if role == "user" else "assistant")
        ]
        taken = sum(message["role"] == "assistant" for message in messages)
        if taken >= len(turns):
            return {"content": "Goodbye. ###STOP###"}
        calls = [
            {"id": call["id"], "function": {"name": call["name"], "arguments": json.dumps(call["arguments"])}}
            for call in turns[taken].get("tool_calls") or ()
        ]
        return {"content": turns[taken]["content"], "tool_calls": calls}


def _shared(reason, scenario):
    return fmean(reason[start : start + 20] in scenario for start in range(0, len(reason), 20))


@cache
def _encoded(tokenizer, line):
    return tokenizer.encode(line, add_special_tokens=False).ids


class BillingServer:
    """Answers each role, and adds up its own bill, with no code of jitmem's."""

    def __init__(self, tokenizer, agent, prose):
        self.tokenizer, self.agent, self.prose = tokenizer, agent, prose
        self.thinks, self.dollars, self.cache = False, 0.0, set()

    async def answer(self, request):
        body = await request.json()
        role, draws = body["model"], random.Random(await request.read())
        if len(json.dumps(body["messages"])) < 300:
            message = {"content": "OK"}  # A run's check of its models.
        elif role in ("executor", "user"):
            message = self.agent.reply(role, body["messages"])
        elif "response_format" in body:
            schema = body["response_format"]["json_schema"]["schema"]
            words = MEDIAN_WORDS[role] // (1 if role == "judge" else 5)
            message = {"content": json.dumps(self.fill(schema, words, draws))}
        else:
            message = {"content": self.text(MEDIAN_WORDS[role], draws)}
        usage = self.bill(body, message, draws)
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})

    def text(self, words, draws):
        start = draws.randrange(len(self.prose) - 5000)
        return " ".join(self.prose[start : start + round(words * draws.lognormvariate(0, 0.4)) + 1])

    def fill(self, schema, words, draws):
        if "enum" in schema:
            return schema["enum"][0]
        if schema["type"] == "object":
            return {name: self.fill(part, words, draws) for name, part in schema["properties"].items()}
        if schema["type"] == "array":
            return [self.fill(schema["items"], words, draws) for _ in range(draws.randint(1, 3))]
        if schema["type"] == "string":
            return self.text(words, draws)
        return draws.random() < 0.8 if schema["type"] == "boolean" else 1

    def tokens(self, text):
        """Line by line, since most lines come again."""
        return [token for line in text.splitlines(keepends=True) for token in _encoded(self.tokenizer, line)]

    def bill(self, body, message, draws):
        def spelled(turn):
            calls = [call["function"] for call in turn.get("tool_calls") or ()]
            return (turn.get("content") or "") + (json.dumps(calls) if calls else "")

        parts = [json.dumps(body[name]) for name in ("tools", "response_format") if name in body]
        parts += [f"<|im_start|>{turn['role']}\n{spelled(turn)}<|im_end|>" for turn in body["messages"]]
        prompt, cached, prefix = self.tokens("\n".join(parts)), 0, hash(body["model"])
        for end in range(CACHE_BLOCK, len(prompt) + 1, CACHE_BLOCK):
            prefix = hash((prefix, *prompt[end - CACHE_BLOCK : end]))
            if prefix in self.cache and end >= SHORTEST_CACHED:
                cached = end
            self.cache.add(prefix)
        output = len(self.tokens(spelled(message)))
        output += round(MEDIAN_THINKING * draws.lognormvariate(0, 0.8)) if self.thinks else 0
        fresh = len(prompt) - cached
        self.dollars += (
            fresh * PRICES["input"] + cached * PRICES["cached"] + output * PRICES["output"]
        ) / 1e6
        details = {"cached_tokens": cached}
        return {"prompt_tokens": len(prompt), "completion_tokens": output, "prompt_tokens_details": details}


class Check:
    """One benchmark's runs, with the estimate before each and part of the way through."""

    def __init__(self, server, url, count):
        self.server, self.url, self.folder = server, url, Path()
        config = jitmem.load_config(*server.agent.settings)
        self.resources = Resources(config)  # So that the benchmark is loaded once.
        listed = self.resources.benchmark(config).tasks(config.env.split or "base")
        known = list(filter(server.agent.knows, listed))
        self.tasks = random.Random(0).sample(known, min(count, len(known)))

    def job(self, method, out, *more):
        roles = ROLES if "env.name=tau2" in self.server.agent.settings else ROLES[:-1]
        model = {
            "base_url": self.url,
            "prices": PRICES,
            "reasoning_effort": "medium" if self.server.thinks else "none",
        }
        models = {role: model | {"model": f"openai:{role}"} for role in roles}
        settings = [*self.server.agent.settings, "seeds=[0]", f"memory.method={method}", f"out={out}", *more]
        return Job(method, jitmem.load_config(models, *settings), "eval", PassedObjects(tasks=self.tasks))

    async def estimate(self, job):
        began = time.process_time()
        self.resources.wallet = Wallet(Allowance(None, None))
        dollars = known_dollars((await estimate_stream(Estimator(self.resources), job)).charges)
        return dollars, self.server.dollars, time.process_time() - began

    async def play(self, job):
        self.resources.wallet = Wallet(Allowance.of(job.config))
        async with AsyncExitStack() as stack:
            scheduler = Scheduler(self.resources, stack, models_at_once=1)
            (result,) = await scheduler.play(job.name, [[await scheduler.prepare(job)]])
        return result

    async def run(self, method):
        """Yields what each estimate rested on, its range, the true bill from then on, and its CPU seconds."""
        self.server.cache.clear()
        out = self.folder / "together" / method
        estimates = {"no episodes": await self.estimate(self.job(method, self.folder / "alone" / method))}
        if method != "none":
            estimates["another run"] = await self.estimate(self.job(method, out))
        wanted = PILOT + (0 if method == "none" else self.job(method, out).config.batch_size)
        began, budget = self.server.dollars, estimates["no episodes"][0].low / 2
        while (
            done := (await self.play(self.job(method, out, f"budget_usd={budget}"))).summary["scored"]
        ) < wanted:
            budget = (self.server.dollars - began) * min((wanted + 0.5) / max(done, 1), 6)
        if done < len(self.tasks):
            estimates["its own start"] = await self.estimate(self.job(method, out))
        result = await self.play(self.job(method, out))
        assert result.complete, result.summary["errors"]
        for basis, (dollars, before, seconds) in estimates.items():
            yield basis, dollars, self.server.dollars - before, seconds

    def resampled(self, seen, draws=500):
        """Of the run with no memory: whether so many episodes, drawn by lot, foretell the rest."""
        settings = self.job("none", self.folder).config.executor
        used = [episode.usage["executor"] for episode in PastRun(self.folder / "together" / "none").episodes]
        lots = random.Random(seen)
        for _ in range(draws):
            lots.shuffle(used)
            ends = forecast(used[:seen], settings, len(used) - seen)
            low, high = ends.low.dollars(settings), ends.high.dollars(settings)
            yield low <= fmean(episode.dollars(settings) for episode in used[seen:]) <= high, high / low


async def main(arguments):
    agents = {}
    if arguments.alfworld:
        agents["alfworld"] = Alfworld(arguments.trajectories, arguments.alfworld)
    if arguments.webshop:
        agents["webshop"] = WebShop(arguments.trajectories, arguments.webshop)
    if arguments.tau2:
        agents["tau2"] = Tau2(arguments.trajectories)
    recorded = lines(arguments.trajectories / "webshop-agentgym.jsonl")
    prose = " ".join(step["response"] for row in recorded for step in row["steps"]).split()
    server = BillingServer(Tokenizer.from_pretrained(arguments.tokenizer), None, prose)
    app = web.Application(client_max_size=2**24)
    app.router.add_post("/v1/chat/completions", server.answer)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"

    found = defaultdict(list)
    for name, server.agent in agents.items():
        check = Check(server, url, arguments.tasks)
        for server.thinks in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                check.folder, kind = Path(folder), "thinking" if server.thinks else "plain"
                for method in ["none", *arguments.methods[: 1 if server.thinks else None]]:
                    async for basis, dollars, bill, seconds in check.run(method):
                        inside = dollars.low <= bill <= dollars.high
                        found[f"{basis}, {kind}"].append((inside, dollars.high / dollars.low))
                        print(
                            f"{name} {kind} {method}, from {basis}: ${bill:.3f}",
                            "in" if inside else "OUTSIDE",
                            f"${dollars.low:.3f} to ${dollars.high:.3f} ({seconds:.1f} s of CPU)",
                            flush=True,
                        )
                for seen in (5, 10, 20):
                    if seen < len(check.tasks):
                        found[f"{seen} episodes drawn by lot"] += check.resampled(seen)
    await runner.cleanup()
    for basis, results in sorted(found.items()):
        hits, widths = zip(*results, strict=True)
        print(
            f"{basis}: {sum(hits)} of {len(hits)} bills in range. High over low: "
            f"median {median(widths):.1f}, from {min(widths):.1f} to {max(widths):.1f}."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trajectories", type=Path, help="The folder of recorded agents.")
    parser.add_argument("--alfworld", type=Path, help="ALFWorld's data folder.")
    parser.add_argument("--webshop", type=Path, help="WebShop's data folder.")
    parser.add_argument("--tau2", action="store_true")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tasks", type=int, default=40)
    parser.add_argument(
        "--methods",
        nargs="*",
        default=["jitmem", "rag", "reasoningbank", "ace"],
        help="The first is also run with thinking.",
    )
    os.environ["OPENAI_API_KEY"] = "loopback"
    logging.getLogger("jitmem").setLevel(logging.ERROR)
    asyncio.run(main(parser.parse_args()))
