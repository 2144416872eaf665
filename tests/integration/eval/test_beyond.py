"""Abstaining, the opening, later briefings and rerankers, in evaluation and in the library."""

import asyncio
import json
import re
import shutil
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import pytest

import jitmem
from jitmem.errors import InputError, Outage
from jitmem.types import AgentResult, Observation, Outcome, Profile, Reply, Task, ToolCall, Usage
from tests.support import quiz
from tests.support.doors import Doors, Porter, make_pool
from tests.support.helpers import ROOT, cli, evaluate, results, rows
from tests.support.own_agents import all_bytes, sums
from tests.support.server import completion, prompt_of, role_of

ADVICE = "Look behind the third door on your left"


class Recording:
    """A model that keeps its requests. `answer` is text, or a function from a request's number to a reply."""

    fingerprint = "whatever it answers"

    def __init__(self, answer):
        self.answer, self.requests = answer, []

    async def complete(self, request):
        self.requests.append(request)
        reply = self.answer(len(self.requests)) if callable(self.answer) else Reply(self.answer)
        return replace(reply, usage=Usage(1, 10, 1, 0))

    def prompts(self):
        return ["\n".join(message.content for message in request.messages) for request in self.requests]


class Corridor:
    """One task, in which nothing ever changes."""

    def defaults(self, command):
        memory = {"init": make_pool("pool.db", "test"), "frozen": True, "k": 1}
        return {"env": {"split": "all", "max_steps": 9}, "seeds": [0], "memory": memory}

    def profile(self, split):
        return Profile()

    def tasks(self, split):
        return [Task("doors", "", "1", "leave")]

    @asynccontextmanager
    async def open(self, task, **_):
        yield self

    async def reset(self):
        return Observation("A long corridor.", tools=({"type": "function", "function": {"name": "wait"}},))

    async def step(self, action):
        return Observation("Still here. Score: 0", edited_text="Still here.")

    async def result(self):
        return Outcome(0, False)


WAITING = {
    "steps": Reply("<action>wait</action>"),
    "transcript": Reply("wait"),
    "tools": Reply("", tool_calls=(ToolCall("1", "wait", "{}"),)),
    "code": Reply("```python\nwait()\n```"),
    "answer": Reply("wait"),
}


def numbered(number):
    return Reply(f"advice\nnumber {number}")


def corridor(*settings, curator, executor=None, style="steps", out="out"):
    executor = executor or Recording(lambda _: WAITING[style])
    models = {"curator": curator, "executor": executor}
    return evaluate(
        *settings, f"executor.style={style}", f"out={out}", benchmark=Corridor(), models=models
    ), executor


@pytest.mark.parametrize("style", WAITING)
def test_after_silence_the_executor_gets_exactly_the_no_memory_requests(style):
    curator = Recording("No briefing.")
    result, silent = corridor("memory={abstain: true, rebriefs: 1}", curator=curator, style=style)
    _, alone = corridor("memory.method=none", curator=curator, style=style, out="none")
    assert silent.requests == alone.requests
    assert result.summary["replies"]["abstained"] == {"count": 2, "of": 2, "share": 1}
    assert result.summary["replies"]["empty_briefings"]["count"] == 0
    assert not result.summary["warnings"]


def test_with_abstain_off_those_words_are_a_briefing_like_any_other():
    curator = Recording("No briefing")
    result, _ = corridor(curator=curator)
    assert result.episodes[0]["payload"] == "No briefing"
    assert "No briefing" not in curator.prompts()[0]


def test_results_tell_silence_from_empty_and_refused_replies(settings, server):
    replies = [completion("No briefing"), completion("", "length"), completion("", "content_filter")]
    server.script = lambda body: replies[body["seed"] % 3] if role_of(body) == "curator" else None
    done = cli("eval", *settings, "memory={abstain: true, labels: verifier}", "out=out")
    asked = [body["seed"] % 3 for body in server.of("curator")]
    shares = json.loads(Path("out/summary.json").read_text())["replies"]
    assert shares["abstained"]["count"] == asked.count(0) > 0
    assert shares["refused"]["count"] == asked.count(2) > 0
    assert shares["empty_briefings"]["count"] == asked.count(1) + asked.count(2)
    assert f"The curator abstained: {asked.count(0)} of {len(asked)}" in done.output
    assert "abstained" in cli("compare", "out").output


@pytest.mark.parametrize("is_shown", [True, False])
def test_the_curator_sees_the_opening_only_when_asked(is_shown):
    curator = Recording("go")
    corridor(f"memory.show_opening={is_shown}", curator=curator)
    assert ("A long corridor." in curator.prompts()[0]) == is_shown


def test_an_opening_that_is_the_task_does_not_reveal_a_hidden_task(pool):
    curator = Recording("go")
    with jitmem.Memory(
        shutil.copy(pool, "bank.db"), curator=curator, config=jitmem.load_config("memory.show_task=false")
    ) as memory:
        memory.recall("a secret", opening="a secret", min_score=0)
    assert "a secret" not in curator.prompts()[0]


@pytest.mark.parametrize("style", WAITING)
def test_a_stuck_executor_is_briefed_again_and_its_prompt_keeps_its_start(style):
    curator = Recording(numbered)
    result, executor = corridor("memory.rebriefs=2", curator=curator, style=style)
    [row], prompts = result.episodes, executor.prompts()
    assert [(given["step"], given["text"][-1]) for given in row["briefings"]] == [
        (0, "1"),
        (4, "2"),
        (7, "3"),
    ]
    assert [prompt.count("New notes") for prompt in prompts] == [0, 0, 0, 0, 1, 1, 1, 2, 2]
    for request, before, after in zip(executor.requests, prompts, prompts[1:], strict=False):
        grows = style in ("transcript", "tools", "code")
        stable = before if grows else before[: before.index("number 1")]
        assert after.startswith(stable)
        assert request.stable_through in before
    assert curator.prompts()[1].count("Still here.") == 4
    assert "Score" not in curator.prompts()[1]
    assert "advice" not in json.dumps(row["steps"])
    assert row["usage"]["curator"]["calls"] == 3


def test_a_long_episode_is_cut_to_half_of_the_curators_room():
    curator = Recording("go")
    executor = Recording(f"<action>{'wait ' * 400}</action>")
    result, _ = corridor("memory={rebriefs: 1, budget: 700}", curator=curator, executor=executor)
    later = result.episodes[0]["briefings"][1]
    assert later["cuts"][0].startswith("episode so far: kept")
    assert len(later["sources"]) == 1


@pytest.mark.parametrize(("action", "curator_calls", "overhead"), [("wait", 0, 0), ("linger", 1, 1)])
def test_a_resume_pays_for_a_later_briefing_again_only_if_the_episode_went_another_way(
    action, curator_calls, overhead
):
    def fails_late(number):
        if number > 5:
            raise Outage("down")
        return WAITING["steps"]

    stopped, _ = corridor("memory.rebriefs=1", curator=Recording(numbered), executor=Recording(fails_late))
    assert not stopped.complete
    curator = Recording("fresh")
    result, _ = corridor(
        "memory.rebriefs=1", curator=curator, executor=Recording(f"<action>{action}</action>")
    )
    assert len(curator.requests) == curator_calls
    assert result.summary["usage"]["curator"]["calls"] == 2
    assert json.loads(Path("out/overhead.json").read_text()).get("curator", {}).get("calls", 0) == overhead


def test_a_curators_outage_in_mid_episode_is_an_error_and_no_loss():
    def fails_later(number):
        if number > 1:
            raise Outage("down")
        return Reply("go")

    result, _ = corridor("memory.rebriefs=1", curator=Recording(fails_later))
    assert (result.summary["errored"], result.success_rate) == (1, None)


def test_an_empty_bank_costs_no_later_briefing(settings, server):
    result = evaluate(*settings, "memory.rebriefs=2", "batch_size=100", "seeds=0", "env.limit=4", "out=out")
    assert not server.of("curator")
    assert [row["briefings"] for row in result.episodes] == [[]] * 4


@pytest.mark.slow
def test_with_everything_on_results_do_not_depend_on_concurrency_or_on_a_break(settings, server):
    everything = [*settings, "memory={abstain: true, show_opening: true, rebriefs: 2, retriever: valued}"]
    unbroken = evaluate(*everything, "executor.concurrency=1", "out=unbroken")
    assert unbroken.summary["replies"]["briefed_again"]["count"] > 3
    calls, server.requests[:] = len(server.of("curator")), []
    server.script = lambda body: (
        (500, {}, {}) if role_of(body) == "executor" and len(server.requests) > 200 else None
    )
    assert not evaluate(*everything, "executor.retries=0", "out=broken").complete
    server.script = lambda body: None
    evaluate(*everything, "out=broken")
    assert results("broken") == results("unbroken")
    assert len(server.of("curator")) == calls


def test_running_values_learn_in_a_stream_to_pass_over_memories_that_lost():
    class SameDoorsAgain(Doors):
        def tasks(self, split):
            return [
                replace(task, id=f"{task.id} {visit}")
                for task in super().tasks(split)[:12]
                for visit in range(6)
            ]

        def open(self, task, **options):
            return super().open(replace(task, id=task.id.split()[0]), **options)

    def success(retriever):
        memory = f"memory={{method: rag, retriever: {retriever}, init: pool.db}}"
        passed = {"benchmark": SameDoorsAgain(), "models": {"executor": Porter()}}
        return evaluate(memory, "batch_size=4", f"out={retriever}", **passed).success_rate

    make_pool("pool.db", "test", decoys="wrong")
    assert success("valued") > success("bm25") + 0.15


def asking_agent(task, briefing, ask_again):
    steps = [("add", "hm")]
    for _ in range(3):
        steps.append(("read my notes", f"They say: {ask_again(steps)}"))
    return AgentResult(steps, 1)


async def async_asking_agent(task, briefing, ask_again):
    answers = await asyncio.gather(*(ask_again([("add", str(number))]) for number in range(3)))
    return AgentResult([("add", "hm"), *(("read my notes", f"They say: {text}") for text in answers)], 1)


@pytest.mark.parametrize("agent", [asking_agent, async_asking_agent])
def test_an_own_agent_asks_again_up_to_the_limit_and_no_briefing_enters_the_bank(agent):
    curator = Recording(ADVICE)
    result = evaluate(
        *sums(8), "batch_size=1", "memory.rebriefs=2", "out=out", agent=agent, models={"curator": curator}
    )
    first, second = result.episodes
    assert first["briefings"] == []
    assert [given["text"] for given in second["briefings"]] == [ADVICE] * 3
    assert second["usage"]["curator"]["calls"] == len(curator.requests) == 3
    assert [step["observation"].strip() for step in second["steps"][1:]] == [
        *["They say: [briefing]"] * 2,
        "They say:",
    ]
    assert ADVICE.encode() not in all_bytes("out/memory")


def test_an_own_agent_that_swallows_the_curators_outage_is_not_scored():
    def stubborn(task, briefing, ask_again):
        try:
            ask_again([("add", "hm")])
        except Outage:
            return AgentResult([("add", "alone")], 0)
        return AgentResult([("add", "done")], 1)

    def fails_later(number):
        if number > 1:
            raise Outage("down")
        return Reply("go")

    settings = [*sums(8), "batch_size=1", "memory.rebriefs=1", "out=out"]
    result = evaluate(*settings, agent=stubborn, models={"curator": Recording(fails_later)})
    assert [row["score"] for row in result.episodes] == [1, None]


def test_the_library_retrieves_by_the_steps_so_far_and_redacts_them():
    curator = Recording(lambda number: Reply("No briefing" if number == 1 else "reset it"))
    config = jitmem.load_config("memory.abstain=true")

    def redact(text):
        return text.replace("hunter2", "[password]")

    with jitmem.Memory("bank.db", curator=curator, k=1, redact=redact, config=config) as memory:
        ids = [memory.record("fix the printer", [("print", f"error E{code}")], True).id for code in range(20)]
        assert memory.recall("fix the printer", []).abstained
        briefing = memory.recall(
            "fix the printer", [("log in with hunter2", "error E13")], opening="An office"
        )
    assert (briefing.text, briefing.sources) == ("reset it", (ids[13],))
    assert "An office\n> log in with [password]\nerror E13" in curator.prompts()[1]


@pytest.mark.parametrize(
    ("settings", "agent", "message"),
    [
        (["memory.retriever=learned"], None, "needs a curator that was trained with it"),
        (["memory={method: reasoningbank, retriever: valued}"], None, "none to rerank"),
        (["memory={method: reasoningbank, abstain: true}"], None, "no meaning for reasoningbank"),
        ([f"memory={{method: '{quiz.HERE}:Hint', rebriefs: 1}}"], None, "need a method with recall_during"),
        (["memory.rebriefs=11"], None, "memory.rebriefs"),
        (["memory.rebriefs=1"], quiz.needsBriefing, "cannot ask again"),
        (["memory.show_opening=true"], quiz.needsBriefing, "sees no first observation"),
        (
            ["memory.rebriefs=1", "executor.style=transcript", f"prompts={ROOT}/jitmem/prompts/clicks"],
            None,
            "this transcript.j2 shows none",
        ),
    ],
)
def test_a_part_that_could_do_nothing_is_refused_before_any_call(settings, agent, message):
    model = Recording("unused")
    models = {"curator": model, "executor": model, "writer": model}
    with pytest.raises(InputError, match=message):
        evaluate(*settings, "out=out", benchmark=quiz.Quiz(), models=models, agent=agent)
    assert not model.requests


@pytest.mark.slow
def test_calibrate_and_a_dry_run_count_the_later_briefings(settings, server, pool):
    server.script = lambda body: completion("one two") if role_of(body) == "curator" else None
    again = [*settings, f"memory.init={pool}", "memory.rebriefs=1"]
    small = "calibrate={k: 1, words: 5, margin: 30, selection_tasks: 8, fresh_tasks: 8}"
    assert cli("calibrate", *again, small, "out=out").exit_code == 0
    played = [row for path in Path("out/curated-k1").glob("*/episodes.jsonl") for row in rows(path)]
    assert any(len(row["briefings"]) == 2 for row in played)
    assert any("seems stuck" in prompt_of(body) for body in server.of("curator"))

    def most_dollars(rebriefs):
        priced = [f"memory.rebriefs={rebriefs}", "curator.prices={input: 1000, output: 0}"]
        output = cli("eval", *again, *priced, "--dry-run").output
        return float(re.search(r"what is left .* to \$([\d,.]*\d)", output)[1].replace(",", ""))

    assert most_dollars(2) > 3 * most_dollars(0)
