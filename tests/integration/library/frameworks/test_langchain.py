"""Runs of LangChain's agents and LangGraph's graphs."""

import operator
from dataclasses import dataclass
from typing import Annotated

import pytest

from tests.support import harbour
from tests.support.harbour import BOTH, OBAN, TASK, TIDE, WIND
from tests.support.tool_model import KEY, Says, calls, in_turn

pytestmark = pytest.mark.slow
ASKED = {"messages": [("user", TASK)]}
THREAD = {"configurable": {"thread_id": "1"}}
ANSWER = ("At two.", "", "")


@pytest.fixture
def agent(server):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    def build(replies, tools=(harbour.tide,), model=None, **settings):
        server.script = in_turn(*replies)
        model = model or ChatOpenAI(model="m", use_responses_api=True)
        return create_agent(model, tools, system_prompt="Be brief.", checkpointer=InMemorySaver(), **settings)

    return build


def test_each_form_of_a_run_with_parallel_calls_gives_the_same_steps(agent, stored):
    from langchain_core.messages import messages_to_dict

    graph = agent([BOTH, "At two."], harbour.out_of_order())
    output = graph.invoke(ASKED, THREAD, version="v2")
    asked, calling, of_tide, of_wind, answer = messages = output.value["messages"]
    swapped = [asked, calling, of_wind, of_tide, answer]
    for form in (
        output,
        output.value,
        graph.get_state(THREAD),
        messages,
        swapped,
        messages_to_dict(messages),
    ):
        assert stored(TASK, form) == [(f"{TIDE}\n{WIND}", "14:05\nforce 3", "Both matter."), ANSWER]


def test_a_failed_tool_is_an_error_and_an_artifact_is_left_out(agent, stored):
    from langchain_core.tools import ToolException, tool
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="m", use_responses_api=False)

    @tool(response_format="content_and_artifact")
    def tide(port: str):
        """Give the time of high tide."""
        if port != "Oban":
            raise ToolException("No such port.")
        return "14:05", {"key": KEY}

    tide.handle_tool_error = True
    graph = agent([calls(("tide", {"port": "Obn"})), calls(("tide", OBAN)), "At two."], [tide], model)
    *_, state = graph.stream(ASKED, THREAD, stream_mode="values")
    failed = ('tide({"port": "Obn"})', "Error: No such port.", "")
    assert stored(TASK, state) == [failed, (TIDE, "14:05", ""), ANSWER]


def test_a_call_whose_arguments_are_no_json_is_kept(server, stored):
    from langchain_openai import ChatOpenAI

    server.script = in_turn(calls(("tide", "{port")))
    reply = ChatOpenAI(model="m", use_responses_api=False).invoke(TASK)
    assert stored(TASK, [reply]) == [("tide({port)", "", "")]


def test_a_structured_answer(agent, stored):
    from langchain.agents.structured_output import ToolStrategy

    graph = agent([calls(("Sailing", {"hour": 14}))], response_format=ToolStrategy(harbour.Sailing))
    [(action, _, _)] = stored(TASK, graph.invoke(ASKED, THREAD))
    assert action == 'Sailing({"hour": 14})'


def test_a_tool_that_the_provider_runs_is_a_step_before_the_answer(agent, stored):
    state = agent([Says("At two.", items=(harbour.SEARCH,))]).invoke(ASKED, THREAD)
    search, answer = stored(TASK, state)
    assert search[0].startswith("web_search(")
    assert "Oban ferry" in search[0]
    assert answer == ANSWER


def test_a_thread_is_stored_from_the_last_time_that_the_task_was_given(agent, stored):
    graph = agent([calls(("tide", OBAN)), "At two.", "Ten pounds.", "Still at two."])
    for request in (TASK, "And the fare?", TASK):
        state = graph.invoke({"messages": [("user", request)]}, THREAD)
    assert stored(TASK, state) == [("Still at two.", "", "")]
    assert len(stored(TASK, state["messages"])) == 4


def test_images_are_marks(agent, stored):
    image = {"type": "image_url", "image_url": {"url": harbour.image_url()}}

    def chart():
        """Draw the harbour."""
        return [image]

    asked = {"messages": [{"role": "user", "content": [{"type": "text", "text": TASK}, image]}]}
    state = agent([calls(("chart", {})), "At two."], [chart]).invoke(asked, THREAD)
    assert stored(TASK, state) == [f"{TASK}\n[image_url]", ("chart({})", "[image_url]", ""), ANSWER]


@pytest.mark.parametrize("provider", ["anthropic", None])
def test_a_call_that_the_content_repeats_is_there_once(stored, provider):
    """langchain-anthropic leaves Anthropic's blocks in the content, beside `tool_calls`."""
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    blocks = [
        {"type": "thinking", "thinking": "Tides first.", "signature": "OPAQUE"},
        {"type": "tool_use", "id": "a", "name": "tide", "input": OBAN},
    ]
    reply = AIMessage(
        blocks,
        tool_calls=[{"id": "a", "name": "tide", "args": OBAN}],
        response_metadata={"model_provider": provider},
    )
    model = GenericFakeChatModel(messages=iter([reply]))
    graph = StateGraph(MessagesState).add_edge(START, "model").add_edge("model", "tools")
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([harbour.tide]))
    assert stored(TASK, graph.compile().invoke(ASKED)) == [(TIDE, "14:05", "Tides first.")]


def test_a_graph_with_a_state_of_its_own_a_hand_off_and_a_streamed_reply(stored):
    from langchain_core.language_models import GenericFakeChatModel
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command

    model = GenericFakeChatModel(messages=iter(["At two."]))

    @dataclass
    class State:
        messages: Annotated[list, operator.add]
        key: str

    def sailor(state):
        return Command(goto="pilot", update={"messages": [("ai", "Over to the pilot.")]})

    def pilot(state):
        first, *chunks = model.stream(state.messages)
        return {"messages": [sum(chunks, first)]}

    graph = StateGraph(State).add_node(sailor).add_node(pilot).add_edge(START, "sailor").compile()
    output = graph.invoke(ASKED | {"key": KEY}, version="v2")
    assert stored(TASK, output) == [("Over to the pilot.", "", ""), ANSWER]
