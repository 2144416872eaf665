"""A tool's result is stored beside its own call, by import and by `Memory.record` alike."""

import pytest

import jitmem
from tests.support.logs import load, stored

TASK = "compare the tides"
PORTS = ("Oban", "Wick", "Ayr")


@pytest.fixture(params=["import", "record"])
def steps_from(request):
    def read(*messages):
        messages = [{"role": "user", "content": TASK}, *messages]
        if request.param == "import":
            load([{"messages": messages}])
        else:
            with jitmem.Memory("bank.db") as memory:
                memory.record(TASK, messages, True)
        return [(step.action, step.observation) for step in stored()[-1].steps]

    return read


def asks(*ports):
    calls = [{"id": port, "function": {"name": "tides", "arguments": port}} for port in ports]
    return {"role": "assistant", "tool_calls": calls}


def openai(order):
    return [
        asks(*PORTS),
        *({"role": "tool", "tool_call_id": port, "content": f"at {port}"} for port in order),
    ]


def anthropic(order):
    calls = [{"type": "tool_use", "id": port, "name": "tides", "input": port} for port in PORTS]
    results = [{"type": "tool_result", "tool_use_id": port, "content": f"at {port}"} for port in order]
    return [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]


def gemini(order):
    calls = [{"functionCall": {"id": port, "name": "tides", "args": port}} for port in PORTS]
    results = [{"functionResponse": {"id": port, "response": {"result": f"at {port}"}}} for port in order]
    return [{"role": "model", "parts": calls}, {"role": "user", "parts": results}]


@pytest.mark.parametrize("form", [openai, anthropic, gemini])
def test_results_take_the_order_of_their_calls(steps_from, form):
    for order in (PORTS[::-1], ("Wick", "Ayr", "Oban")):
        assert steps_from(*form(order)) == [
            ("tides(Oban)\ntides(Wick)\ntides(Ayr)", "at Oban\nat Wick\nat Ayr")
        ]


def test_calls_that_are_messages_each_get_their_own_result(steps_from):
    calls = [
        {"type": "function_call", "id": f"fc-{port}", "call_id": port, "name": "tides", "arguments": port}
        for port in PORTS
    ]
    results = [
        {"type": "function_call_output", "call_id": port, "output": f"at {port}"} for port in PORTS[::-1]
    ]
    assert steps_from(*calls, *results) == [(f"tides({port})", f"at {port}") for port in PORTS]


def test_an_id_that_is_used_again_means_the_latest_call(steps_from):
    first, second = ({"role": "tool", "tool_call_id": "Oban", "content": text} for text in ("low", "high"))
    assert steps_from(asks("Oban"), first, asks("Oban"), second) == [
        ("tides(Oban)", "low"),
        ("tides(Oban)", "high"),
    ]


def test_a_result_with_an_unknown_id_is_kept(steps_from):
    assert steps_from(asks("Oban"), {"role": "tool", "tool_call_id": "x", "content": "low"}) == [
        ("tides(Oban)", "low")
    ]


@pytest.mark.parametrize(
    ("result", "observation"),
    [
        ({"content": [{"type": "tool_result", "content": "shut", "is_error": True}]}, "Error: shut"),
        ({"content": [{"type": "tool_result", "content": "shut", "is_error": False}]}, "shut"),
        ({"content": [{"functionResponse": {"response": {"error": "shut"}}}]}, "Error: shut"),
        ({"content": "shut", "isError": True}, "Error: shut"),
        ({"content": "shut", "is_error": "False"}, "shut"),
        ({"content": "shut", "status": "error", "tool_call_id": "Oban"}, "Error: shut"),
        ({"content": "Error: shut", "error": True}, "Error: shut"),
        ({"content": "", "is_error": True}, "Error: the call failed."),
    ],
)
def test_an_error_shows_in_the_observation(steps_from, result, observation):
    assert steps_from(asks("Oban"), {"role": "tool", **result}) == [("tides(Oban)", observation)]


def test_a_tool_whose_name_begins_like_that_of_a_worked_example_is_kept():
    messages = [
        {"type": "function_call", "name": "example_sentence", "arguments": "{}", "call_id": "a"},
        {"role": "tool", "name": "example_sentence", "tool_call_id": "a", "content": "The tide turned."},
    ]
    [step] = jitmem.Memory("bank.db").record("Use the word tide", messages, True).steps
    assert (step.action, step.observation) == ("example_sentence({})", "The tide turned.")
