"""Runs of smolagents."""

import pytest

from jitmem.errors import InputError
from tests.support import harbour
from tests.support.harbour import BOTH, OBAN, TASK, TIDE, WIND
from tests.support.tool_model import KEY, calls, in_turn

pytestmark = pytest.mark.slow
FINAL = calls(("final_answer", {"answer": "At two."}))
ANSWER = ('final_answer({"answer": "At two."})', "At two.", "")


@pytest.fixture
def agent(server):
    import smolagents

    def build(replies, tools=(harbour.tide,), writes_code=False, **settings):
        server.script = in_turn(*replies)
        kind = smolagents.CodeAgent if writes_code else smolagents.ToolCallingAgent
        model = smolagents.OpenAIModel("m", api_base=server.url, api_key=KEY)
        return kind(list(map(smolagents.tool, tools)), model, verbosity_level=-1, **settings)

    return build


def forms(sailor, *arguments, **options):
    result = sailor.run(*arguments, return_full_result=True, **options)
    return result, result.steps, sailor.memory, sailor.memory.steps


def test_each_form_of_a_run_with_parallel_calls_gives_the_same_steps(agent, stored):
    """smolagents sorts the calls and their results by id, which here puts the second call first."""
    for form in forms(agent([BOTH, FINAL], harbour.out_of_order()), TASK, additional_args={"key": KEY}):
        assert stored(TASK, form) == [(f"{WIND}\n{TIDE}", "force 3\n14:05", ""), ANSWER]


def test_a_failed_tool_and_a_reply_with_no_call_are_errors(agent, stored):
    for form in forms(agent([calls(("tide", {"port": "Obn"})), "Let me see.", FINAL]), TASK):
        failed, idle, answer = stored(TASK, form)
        assert failed[0] == 'tide({"port": "Obn"})'
        assert failed[1].startswith("Error executing tool 'tide'")
        assert idle[0] == "Let me see."
        assert idle[1].startswith("Error while parsing")
        assert answer == ANSWER


def test_code_is_the_action_and_plans_and_thoughts_are_reasoning(agent, stored):
    replies = [
        "1. Find the tide.",
        "Thought: Tides first.\n<code>\nprint(tide('Oban'))\ntide('Obn')\n</code>",
        "Thought: That will do.\n<code>\nfinal_answer('At two.')\n</code>",
    ]
    for form in forms(agent(replies, writes_code=True, planning_interval=9), TASK):
        (action, observation, reasoning), answer = stored(TASK, form)
        assert action == "python_interpreter(print(tide('Oban'))\ntide('Obn'))"
        assert observation.startswith("Execution logs:\n14:05\nError: ")
        assert "1. Find the tide." in reasoning
        assert reasoning.endswith("\nTides first.")
        assert answer[0] == "python_interpreter(final_answer('At two.'))"
        assert answer[2] == "That will do."


def test_the_thought_of_a_structured_reply(agent, stored):
    reply = '{"thought": "I know.", "code": "final_answer(14)"}'
    sailor = agent([reply], writes_code=True, use_structured_outputs_internally=True)
    sailor.run(TASK)
    [(action, _, reasoning)] = stored(TASK, sailor.memory)
    assert (action, reasoning) == ("python_interpreter(final_answer(14))", "I know.")


def test_a_run_that_ran_out_of_steps_ends_with_its_answer(agent, stored):
    for form in forms(agent([calls(("tide", OBAN)), "At two."], max_steps=1), TASK):
        assert stored(TASK, form) == [(TIDE, "14:05", ""), ("At two.", "", "")]


def test_a_managed_agent_is_a_call(agent, stored):
    pilot = agent([], name="pilot", description="Knows the tides.")
    sailor = agent([calls(("pilot", {"task": "Tide?"})), FINAL, FINAL], managed_agents=[pilot])
    sailor.run(TASK)
    asked, answer = stored(TASK, sailor.memory)
    assert asked[0] == 'pilot({"task": "Tide?"})'
    assert asked[1].endswith("At two.")
    assert answer == ANSWER


def test_images_are_marks(agent, stored):
    from PIL import Image

    for form in forms(agent([FINAL]), TASK, images=[Image.new("L", (3000, 3000))]):
        assert stored(TASK, form) == [f"{TASK}\n[image]", (ANSWER[0], "At two.\n[image]", "")]


def test_a_streamed_run_that_continues_another_is_stored_from_its_task_on(agent, stored):
    sailor = agent([calls(("tide", OBAN)), FINAL, FINAL])
    sailor.run(TASK)
    list(sailor.run("Say that again.", reset=False, stream=True))
    assert stored("Say that again.", sailor.memory) == [ANSWER]


def test_the_answer_the_agent_and_its_prompt_are_refused_with_what_to_pass(agent, stored):
    sailor = agent([FINAL])
    for wrong in (sailor.run(TASK), sailor, sailor.write_memory_to_messages()):
        with pytest.raises(InputError, match=r"agent\.memory"):
            stored(TASK, wrong)
