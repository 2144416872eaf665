"""Runs of the OpenAI Agents SDK."""

import asyncio

import pytest

import jitmem
from jitmem.agent.own.results import read_work
from jitmem.types import Task
from tests.support import harbour
from tests.support.harbour import BOTH, OBAN, TASK, TIDE, WIND
from tests.support.server import completion, prompt_of
from tests.support.tool_model import KEY, Says, calls, in_turn

pytestmark = pytest.mark.slow
STEPS = [(TIDE, "14:05", "Both matter."), (WIND, "force 3", ""), ("At two.", "", "")]


@pytest.fixture
def sdk():
    import agents

    return agents


@pytest.fixture
def run(sdk, server):
    from openai import AsyncOpenAI

    def play(replies, given=TASK, tools=(harbour.tide,), session=None, max_turns=9, **settings):
        server.script = in_turn(*replies)
        tools = [sdk.function_tool(tool) if callable(tool) else tool for tool in tools]
        agent = sdk.Agent("sailor", instructions="Be brief.", tools=tools, **settings)

        async def with_a_client():
            async with AsyncOpenAI() as client:
                config = sdk.RunConfig(model=sdk.OpenAIResponsesModel("m", client), tracing_disabled=True)
                options = {"context": {"key": KEY}, "session": session, "max_turns": max_turns}
                return await sdk.Runner.run(agent, given, run_config=config, **options)

        return asyncio.run(with_a_client())

    return play


def test_each_form_of_a_run_with_parallel_calls_gives_the_same_steps(sdk, run, stored):
    session = sdk.SQLiteSession("one")
    result = run([BOTH, "At two."], tools=harbour.out_of_order(), session=session)
    for form in (result, result.to_input_list(), result.new_items, asyncio.run(session.get_items())):
        assert stored(TASK, form) == STEPS
    items = result.to_input_list()
    items[4], items[5] = items[5], items[4]
    assert items[4]["output"] == "force 3"
    assert stored(TASK, items) == STEPS


def test_a_failed_tool_is_an_error(run, stored):
    result = run([calls(("tide", {"port": "Obn"})), calls(("tide", OBAN)), "At two."])
    failed, retried, _ = stored(TASK, result)
    assert failed[1].startswith("Error: An error occurred")
    assert retried == (TIDE, "14:05", "")


def test_a_hand_off_and_a_structured_answer(sdk, run, stored):
    pilot = sdk.Agent("pilot", tools=[sdk.function_tool(harbour.tide)], output_type=harbour.Sailing)
    result = run([calls(("transfer_to_pilot", {})), calls(("tide", OBAN)), '{"hour": 14}'], handoffs=[pilot])
    assert stored(TASK, result) == [
        ("transfer_to_pilot({})", '{"assistant": "pilot"}', ""),
        (TIDE, "14:05", ""),
        ('{"hour": 14}', "", ""),
    ]


def test_tools_that_openai_runs_are_calls(sdk, run, stored):
    code = {"type": "code_interpreter_call", "id": "ci", "container_id": "c", "status": "completed"}
    code |= {"code": "print(14)", "outputs": [{"type": "logs", "logs": "14"}]}
    listing = {"type": "mcp_list_tools", "id": "ml", "server_label": "sea", "tools": []}
    remote = {"type": "mcp_call", "id": "mc", "server_label": "sea", "name": "swell", "arguments": "{}"}
    remote["error"] = {"type": "http_error", "code": 503, "message": "Down."}
    picture = {"type": "image_generation_call", "id": "ig", "status": "completed", "result": "A" * 9_000_000}
    items = (harbour.SEARCH, code, listing, remote, picture)
    result = run([Says("At two.", items=items)], tools=[sdk.WebSearchTool()])
    assert stored(TASK, result) == [
        ('web_search({"type": "search", "query": "Oban ferry"})', "", ""),
        ("code_interpreter(print(14))", "14", ""),
        ("swell({})", "Error: Down.", ""),
        ("image_generation()", "[image]", ""),
        ("At two.", "", ""),
    ]


def test_images_are_marks(sdk, run, stored):
    def chart():
        return sdk.ToolOutputImage(image_url=harbour.image_url())

    content = [
        {"type": "input_text", "text": TASK},
        {"type": "input_image", "image_url": harbour.image_url()},
    ]
    result = run([calls(("chart", {})), "At two."], [{"role": "user", "content": content}], [chart])
    assert stored(TASK, result)[:2] == [f"{TASK}\n[input_image]", ("chart({})", "[input_image]", "")]


def test_a_result_is_stored_from_its_task_on_and_a_list_whole(run, stored):
    earlier = run([calls(("tide", OBAN)), "At two."])
    result = run(["Ten pounds."], [*earlier.to_input_list(), {"role": "user", "content": "And the fare?"}])
    assert stored("And the fare?", result) == [("Ten pounds.", "", "")]
    whole = [(TIDE, "14:05", ""), ("At two.", "And the fare?", ""), ("Ten pounds.", "", "")]
    assert stored(TASK, result) == whole
    assert stored("And the fare?", result.to_input_list()) == [TASK, *whole]


def test_a_run_that_ran_out_of_turns(sdk, run, stored):
    with pytest.raises(sdk.MaxTurnsExceeded) as raised:
        run([calls(("tide", OBAN))] * 2, max_turns=2)
    assert stored(TASK, raised.value.run_data) == [(TIDE, "14:05", "")] * 2


def test_a_call_that_waits_for_approval_is_there_once(sdk, run, stored):
    result = run([calls(("tide", OBAN))], tools=[sdk.function_tool(harbour.tide, needs_approval=True)])
    assert stored(TASK, result) == [(TIDE, "", "")]
    assert stored(TASK, result.new_items) == [(TIDE, "", "")]


def test_a_streamed_run(sdk, stored):
    from agents.testing import ScriptedModel, assistant_message, function_call

    model = ScriptedModel([[function_call("tide", OBAN, call_id="a")], [assistant_message("At two.")]])
    agent = sdk.Agent("sailor", model=model, tools=[sdk.function_tool(harbour.tide)])

    async def stream():
        result = sdk.Runner.run_streamed(agent, TASK, run_config=sdk.RunConfig(tracing_disabled=True))
        async for _ in result.stream_events():
            pass
        return result

    assert stored(TASK, asyncio.run(stream())) == [(TIDE, "14:05", ""), ("At two.", "", "")]


def test_recall_and_an_agents_result_take_a_run_too(run, stored, server):
    result = run([BOTH, "At two."], tools=harbour.out_of_order())
    played = read_work(Task("own", "", "1", TASK), result)
    assert [(step.action, step.observation, step.reasoning) for step in played.steps] == STEPS

    stored(TASK, [("look", "fog")])
    server.script = lambda body: completion("Wait.")
    with jitmem.Memory("bank.db", curator="vllm:m", base_url=server.url) as memory:
        assert memory.recall(TASK, result).text == "Wait."
    assert "force 3" in prompt_of(server.requests[-1])
