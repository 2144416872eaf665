"""A ticket router in the OpenAI Agents SDK. Use it as agent.function=examples/with_openai_agents.py:run."""

from agents import Agent, MaxTurnsExceeded, Runner, function_tool

from jitmem.types import AgentResult, Task, Usage

INSTRUCTIONS = "Send the customer's ticket to one team: atlas, birch, cedar or delta."


async def run(task: Task, briefing: str) -> AgentResult:
    chosen = []

    @function_tool
    def send_ticket(team: str) -> str:
        """Send the ticket to a team."""
        chosen.append(team.lower())
        return f"Sent to {team}."

    router = Agent(
        "router", instructions=f"{INSTRUCTIONS}\n\n{briefing}", tools=[send_ticket], model="gpt-5.4"
    )
    try:
        result = await Runner.run(router, task.description, max_turns=4)
    except MaxTurnsExceeded as error:
        result = error.run_data  # Going round in circles is a loss. Raising would make it an error.
    used = result.context_wrapper.usage
    return AgentResult(
        steps=result,
        score=chosen == [task.data["team"]],
        usage=Usage(
            used.requests, used.input_tokens, used.output_tokens, used.input_tokens_details.cached_tokens
        ),
    )
