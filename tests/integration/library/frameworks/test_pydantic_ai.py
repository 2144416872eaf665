"""Runs of pydantic-ai."""

import asyncio
import json

import pytest

from tests.support import harbour
from tests.support.harbour import BOTH, OBAN, TASK, TIDE, WIND
from tests.support.tool_model import KEY, Says, calls, in_turn

pytestmark = pytest.mark.slow
ANSWER = ("At two.", "", "")


@pytest.fixture
def run(server):
    from pydantic_ai import Agent

    def play(replies, given=TASK, tools=(harbour.tide,), history=None, validator=None, **settings):
        server.script = in_turn(*replies)
        agent = Agent("openai-responses:m", system_prompt="Be brief.", tools=tools, **settings)
        if validator:
            agent.output_validator(validator)

        async def and_close():
            async with agent:
                return await agent.run(given, message_history=history, deps={"key": KEY})

        return asyncio.run(and_close())

    return play


def test_each_form_of_a_run_with_parallel_calls_gives_the_same_steps(run, stored):
    result = run([BOTH, "At two."], tools=harbour.out_of_order())
    swapped = json.loads(result.all_messages_json())
    swapped[2]["parts"].reverse()
    for form in (result, result.all_messages(), result.new_messages(), swapped):
        assert stored(TASK, form) == [(f"{TIDE}\n{WIND}", "14:05\nforce 3", "Both matter."), ANSWER]


def test_retries_and_failures_are_errors(run, stored):
    from pydantic_ai import ModelRetry
    from pydantic_ai.exceptions import ToolFailed

    def tide(port: str):
        if port == "Mull":
            raise ToolFailed("The gauge is broken.")
        raise ModelRetry("No such port.")

    def with_a_time(answer: str):
        if answer == "Soon.":
            raise ModelRetry("Give a time.")
        return answer

    attempts = [calls(("tide", arguments)) for arguments in ({"port": "Obn"}, {}, {"port": "Mull"})]
    result = run([*attempts, "Soon.", "At two."], tools=[tide], validator=with_a_time, retries=3)
    retried, invalid, failed, vague, answer = stored(TASK, result)
    assert retried == ('tide({"port": "Obn"})', "Error: No such port.", "")
    assert invalid[1].startswith("Error: ")
    assert "Field required" in invalid[1]
    assert failed[1] == "Error: The gauge is broken."
    assert vague == ("Soon.", "Error: Give a time.", "")
    assert answer == ANSWER


def test_structured_results_and_answers_are_json(run, stored):
    from pydantic_ai import ToolReturn

    def sailings():
        return ToolReturn([harbour.Sailing(hour=14), {"text": "late", "hour": 23}], metadata={"key": KEY})

    replies = [calls(("sailings", {})), calls(("final_result", {"hour": 14}))]
    listed, answer = stored(TASK, run(replies, tools=[sailings], output_type=harbour.Sailing))
    assert listed == ("sailings({})", '[{"hour": 14}, {"text": "late", "hour": 23}]', "")
    assert answer[0] == 'final_result({"hour": 14})'


def test_a_tool_that_the_provider_runs_is_a_step_before_the_answer(run, stored):
    search, answer = stored(TASK, run([Says("At two.", items=(harbour.SEARCH,))]))
    assert search[0].startswith("web_search(")
    assert "Oban ferry" in search[0]
    assert answer == ANSWER


def test_images_are_marks(run, stored):
    from pydantic_ai import BinaryContent, ImageUrl

    def chart():
        return ["North is up.", BinaryContent(harbour.LARGE_IMAGE, media_type="image/png")]

    given = [TASK, ImageUrl(f"http://127.0.0.1:9/chart.png?signature={KEY}")]
    assert stored(TASK, run([calls(("chart", {})), "At two."], given, [chart])) == [
        f"{TASK}\n[image-url]",
        ("chart({})", '["North is up.", "[image/png]"]', ""),
        ANSWER,
    ]


def test_a_result_is_stored_from_its_task_on(run, stored):
    earlier = run([calls(("tide", OBAN)), "At two."])
    result = run(["Ten pounds."], "And the fare?", history=earlier.all_messages())
    assert stored("And the fare?", result) == [("Ten pounds.", "", "")]


def test_a_streamed_run_and_one_that_is_stepped_through(stored):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    def fare():
        return "Ten pounds."

    agent = Agent(TestModel(custom_output_text="At two."), tools=[fare])

    async def both():
        async with agent.run_stream(TASK) as streamed:
            await streamed.get_output()
        async with agent.iter(TASK) as stepped:
            async for _ in stepped:
                pass
        return streamed, stepped

    for result in asyncio.run(both()):
        assert stored(TASK, result) == [("fare({})", "Ten pounds.", ""), ANSWER]
