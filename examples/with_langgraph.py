"""A ticket router in LangGraph. Use it as agent.function=examples/with_langgraph.py:run."""

from contextlib import suppress

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from jitmem.types import AgentResult, Task, Usage

INSTRUCTIONS = "Send the customer's ticket to one team: atlas, birch, cedar or delta."


@tool
def send_ticket(team: str) -> str:
    """Send the ticket to a team."""
    return f"Sent to {team}."


model = ChatOpenAI(model="gpt-5.4").bind_tools([send_ticket])
builder = StateGraph(MessagesState)
builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_node("tools", ToolNode([send_ticket]))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
graph = builder.compile()


def run(task: Task, briefing: str) -> AgentResult:
    opening = {"messages": [("system", f"{INSTRUCTIONS}\n\n{briefing}"), ("user", task.description)]}
    with suppress(GraphRecursionError):  # Going round in circles is a loss. Raising would make it an error.
        for state in graph.stream(opening, {"recursion_limit": 8}, stream_mode="values"):
            messages = state["messages"]
    replies = [message for message in messages if message.type == "ai"]
    chosen = [str(call["args"].get("team")).lower() for reply in replies for call in reply.tool_calls]
    counts = [reply.usage_metadata for reply in replies]
    return AgentResult(
        steps=messages,
        score=chosen == [task.data["team"]],
        usage=Usage(
            calls=len(counts),
            input_tokens=sum(count["input_tokens"] for count in counts),
            output_tokens=sum(count["output_tokens"] for count in counts),
            cached_tokens=sum(count["input_token_details"].get("cache_read", 0) for count in counts),
        ),
    )
