"""The kinds of rows that real tools write beyond those of the samples. These logs are made up too."""

import json

import pytest

from tests.support.logs import chat, gist, load, stored

TASK = "Fix the tides.\nGoal: keep the tests green."


def only_record():
    [record] = stored()
    return record.task, [(step.reasoning, step.action, step.observation) for step in record.steps]


def claude_row(role, content, session="s1", **fields):
    return {"type": role, "sessionId": session, "message": {"role": role, "content": content}, **fields}


def test_claude_code():
    def use(id_):
        return [{"type": "tool_use", "id": id_, "name": "Read", "input": {"file": id_}}]

    reminder = {"type": "text", "text": "<system-reminder>Be brief.</system-reminder>"}
    load(
        [
            *[{"type": "summary", "summary": "Earlier work", "leafUuid": "u0"}] * 30,
            {"type": "queue-operation", "operation": "enqueue", "sessionId": "s1", "content": TASK},
            claude_row("user", "Caveat: these come from local commands.", isMeta=True),
            claude_row("user", "<command-name>/clear</command-name>\n<command-args></command-args>"),
            claude_row("user", "<local-command-stdout></local-command-stdout>"),
            claude_row("user", [reminder, {"type": "text", "text": TASK}]),
            claude_row("assistant", [{"type": "thinking", "thinking": "Hm."}]),
            claude_row("assistant", [{"type": "text", "text": "I will look."}]),
            claude_row("assistant", use("a")),
            claude_row("assistant", use("b")),
            {"type": "system", "sessionId": "s1", "content": "A hook ran."},
            claude_row(
                "user", [{"type": "tool_result", "tool_use_id": "b", "content": "gone", "is_error": True}]
            ),
            claude_row("user", [{"type": "tool_result", "tool_use_id": "a", "content": "x = 1"}]),
            claude_row("user", "What happened so far.", isCompactSummary=True),
            claude_row("assistant", "API Error: 529", isApiErrorMessage=True),
            claude_row("assistant", "Fixed."),
        ]
    )
    assert only_record() == (
        TASK,
        [
            ("Hm.\nI will look.", 'Read({"file": "a"})', "x = 1"),
            ("", 'Read({"file": "b"})', "Error: gone"),
            ("", "Fixed.", ""),
        ],
    )


def test_interleaved_sessions_are_kept_apart_and_a_command_can_be_the_task():
    command = "<command-message>review</command-message>\n<command-name>/review</command-name>\n"
    load(
        [
            claude_row("user", f"{command}<command-args>tide.py</command-args>"),
            claude_row("user", "Count boats", "s2"),
            claude_row("assistant", "Looks right."),
            claude_row("assistant", "12", "s2"),
        ]
    )
    assert list(map(gist, stored())) == [
        ("/review tide.py", [("Looks right.", "")], None),
        ("Count boats", [("12", "")], None),
    ]


def test_a_file_of_only_a_helper_agent_says_so():
    assert "Every row was left out" in load([claude_row("user", "Look around", isSidechain=True)]).output


def test_a_damaged_row_is_reported_with_its_line():
    asked, answered = json.dumps(claude_row("user", "Count boats")), json.dumps(claude_row("assistant", "12"))
    assert "line 2: " in load(f"{asked}\n{answered[:30]}\n{answered}\n").output
    assert only_record() == ("Count boats", [("", "12", "")])


def test_codex():
    def message(role, text):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}

    items = [
        message("developer", "<permissions instructions>None."),
        message("user", "# AGENTS.md instructions for /w\n\n<INSTRUCTIONS>\nUse tabs.\n</INSTRUCTIONS>"),
        message("user", f"# Context from my IDE setup:\n\n## Open tabs:\n\n## My request for Codex:\n{TASK}"),
        {
            "type": "reasoning",
            "summary": [{"type": "summary_text", "text": "Hm."}],
            "encrypted_content": "zz",
        },
        message("assistant", "I will patch."),
        {"type": "custom_tool_call", "name": "apply_patch", "call_id": "a", "input": "*** Begin Patch"},
        {"type": "local_shell_call", "call_id": "b", "status": "completed", "action": {"command": ["ls"]}},
        {"type": "custom_tool_call_output", "call_id": "a", "output": "Done"},
        {"type": "function_call_output", "call_id": "b", "output": {"content": "denied", "success": False}},
        {"type": "ghost_snapshot", "ghost_commit": {}},
        message("user", "Delete it all"),
        message("assistant", "Deleting."),
    ]
    rows = [{"type": "response_item", "payload": item} for item in items]
    repeat = {"type": "event_msg", "payload": {"type": "user_message", "message": TASK}}
    rollback = {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}
    headers = [{"type": "session_meta", "payload": {"id": id_}} for id_ in ("fork", "parent")]
    assert " 0 unreadable" in load([*headers, *rows, repeat, rollback]).output
    assert only_record() == (
        TASK,
        [
            ("Hm.\nI will patch.", "apply_patch(*** Begin Patch)", "Done"),
            ("", 'local_shell({"command": ["ls"]})', "Error: denied"),
        ],
    )
    assert stored()[0].opening == ""


def test_gemini_cli_rows_amend_and_rewind():
    call = {"id": "c", "name": "shell", "args": {"command": "ls"}}
    result = [{"functionResponse": {"id": "c", "name": "shell", "response": {"error": "denied"}}}]
    reply = {
        "id": "g1",
        "type": "gemini",
        "content": "",
        "thoughts": [{"subject": "Plan", "description": "Hm."}],
    }
    load(
        [
            {"sessionId": "s1", "projectHash": "p"},
            {"id": "u1", "type": "user", "content": [{"text": TASK}]},
            reply,
            {"$set": {"lastUpdated": "now"}},
            reply | {"toolCalls": [call | {"status": "error", "result": result}]},
            {"id": "u2", "type": "user", "content": result},
            {"id": "u3", "type": "user", "content": "Delete it all"},
            {"id": "g2", "type": "gemini", "content": "Deleting."},
            {"$rewindTo": "u3"},
            {"id": "g3", "type": "gemini", "content": "I cannot."},
        ]
    )
    assert only_record() == (
        TASK,
        [("Hm.", 'shell({"command": "ls"})', "Error: denied"), ("", "I cannot.", "")],
    )


def test_adk_in_camel_case_with_a_streamed_reply():
    def event(author, *parts, **fields):
        return {"author": author, "content": {"parts": list(parts)}, **fields}

    events = [
        event("user", {"text": TASK}),
        {"author": "agent", "actions": {"stateDelta": {"n": 1}}},
        event(
            "agent",
            {"text": "Hm.", "thought": True},
            {"text": None, "functionCall": {"name": "ls", "args": {}}},
        ),
        event("agent", {"functionResponse": {"name": "ls", "response": {"files": 2, "folders": 0}}}),
        event("agent", {"text": "Fix"}, partial=True),
        event("agent", {"text": "Fixed."}),
    ]
    load([{"appName": "a", "events": events}])
    assert only_record() == (TASK, [("Hm.", "ls({})", '{"files": 2, "folders": 0}'), ("", "Fixed.", "")])


def test_pi_keeps_the_branch_that_was_last_written_to():
    def row(id_, parent, role, content, **fields):
        return {
            "type": "message",
            "id": id_,
            "parentId": parent,
            "message": {"role": role, "content": content, **fields},
        }

    load(
        [
            {"type": "session", "version": 3, "id": "s1", "cwd": "/w"},
            row("a", None, "user", TASK),
            row("b", "a", "assistant", "A wrong turn."),
            {"type": "model_change", "id": "c", "parentId": "a"},
            row("d", "c", "assistant", [{"type": "toolCall", "id": "t", "name": "ls", "arguments": {}}]),
            row("e", "d", "toolResult", [{"type": "text", "text": "denied"}], toolCallId="t", isError=True),
        ]
    )
    assert only_record() == (TASK, [("", "ls({})", "Error: denied")])


def test_opencode():
    asked = [{"type": "text", "text": "Read a file.", "synthetic": True}, {"type": "text", "text": TASK}]
    failed = {"type": "tool", "tool": "ls", "state": {"status": "error", "input": {}, "error": "denied"}}
    messages = [
        {"info": {"role": "user", "summary": {"diffs": []}}, "parts": asked},
        {
            "info": {"role": "assistant"},
            "parts": [{"type": "step-start"}, {"type": "reasoning", "text": "Hm."}, failed],
        },
        {"info": {"role": "assistant", "summary": True}, "parts": [{"type": "text", "text": "So far."}]},
    ]
    load([{"info": {"id": "s1"}, "messages": messages}])
    assert only_record() == (TASK, [("Hm.", "ls({})", "Error: denied")])


PROMPT = f"Solve this.\n<issue_description>\n{TASK}\n</issue_description>\nRun the tests."


def openhands_action(id_, source, action, **arguments):
    return {"id": id_, "source": source, "action": action, "message": "", "args": arguments}


OPENHANDS = [
    openhands_action(0, "agent", "system", content="You fix code."),
    openhands_action(1, "user", "message", content=PROMPT),
    openhands_action(2, "user", "recall", query=PROMPT),
    {"id": 3, "source": "environment", "observation": "recall", "cause": 2, "content": "Added context"},
    openhands_action(4, "agent", "think", thought="Hm."),
    {"id": 5, "source": "agent", "observation": "think", "cause": 4, "content": "Noted."},
    openhands_action(6, "agent", "run", command="ls", hidden=False, confirmation_state="confirmed"),
    {"id": 7, "source": "agent", "observation": "error", "cause": 6, "content": "denied", "success": True},
]
OPENHANDS_SDK = [
    {"kind": "SystemPromptEvent", "source": "agent", "system_prompt": {"text": "You fix code."}},
    {
        "kind": "MessageEvent",
        "source": "user",
        "llm_message": {"role": "user", "content": [{"text": PROMPT}]},
    },
    {
        "kind": "ActionEvent",
        "source": "agent",
        "thought": [{"type": "text", "text": "Hm."}],
        "action": {"command": "ls"},
        "tool_name": "run",
        "tool_call_id": "c",
        "tool_call": {"arguments": '{"command":"ls"}'},
    },
    {
        "kind": "ObservationEvent",
        "source": "environment",
        "tool_call_id": "c",
        "observation": {"content": [{"type": "text", "text": "denied"}], "is_error": True},
    },
]


@pytest.mark.parametrize("events", [OPENHANDS, OPENHANDS_SDK])
@pytest.mark.parametrize("resolved", [None, False])
def test_openhands_as_a_list_of_events_or_as_an_evaluation(events, resolved):
    log = events if resolved is None else {"history": events, "report": {"resolved": resolved}}
    load(json.dumps(log, indent=1), name="log.json")
    assert only_record() == (TASK, [("Hm.", 'run({"command": "ls"})', "Error: denied")])
    assert stored()[0].success is resolved


def test_a_later_version_of_atif_is_refused():
    assert "reads ATIF-v1" in load([{"schema_version": "ATIF-v2.0", "steps": []}]).output


def inspect_sample(messages, **fields):
    return {"id": 1, "epoch": 1, "input": "Count boats", "target": "12", "messages": messages, **fields}


@pytest.mark.parametrize(
    ("values", "flags", "success", "message"),
    [
        (["P"], [], False, "between 0 and 1"),
        (["P"], ["--min-score", "0.5"], True, "outcome: scores.s0.value"),
        (["N"], [], False, "1 failures"),
        (["C", "I"], [], True, "scores.s1.value disagrees"),
        (["C", "I"], ["--outcome", "scores.s1.value"], False, "1 failures"),
        ([{"right": 0}], ["--assume-success"], None, "is no outcome"),
        ([float("nan")], ["--assume-success"], None, "is no outcome"),
    ],
)
def test_inspect_scores(values, flags, success, message):
    scores = {f"s{number}": {"value": value} for number, value in enumerate(values)}
    assert (
        message in load([inspect_sample(chat("Count boats", "12")["messages"], scores=scores)], *flags).output
    )
    assert stored()[0].success is success


def test_an_inspect_sample_that_ended_in_an_error_is_not_assumed_a_success():
    thinking = {"type": "reasoning", "reasoning": "zz", "redacted": True, "summary": "Hm."}
    messages = [
        {"role": "user", "content": "attachment://f00"},
        {
            "role": "assistant",
            "content": [thinking],
            "tool_calls": [{"id": "c", "function": "ls", "arguments": {}}],
        },
        {
            "role": "tool",
            "content": "",
            "tool_call_id": "c",
            "error": {"type": "timeout", "message": "too slow"},
        },
    ]
    sample = inspect_sample(messages, attachments={"f00": "Count boats"}, error={"message": "crashed"})
    load([sample], "--assume-success")
    assert only_record() == ("Count boats", [("Hm.", "ls({})", "Error: too slow")])
    assert stored()[0].success is None


def observation(second, kind, sent, output, trace="t1", **fields):
    start = f"2026-01-05T09:00:{second:02}Z"
    return {"traceId": trace, "type": kind, "startTime": start, "input": sent, "output": output, **fields}


ASKED = [{"role": "user", "content": "Count boats"}]
DELEGATES = {
    "role": "assistant",
    "tool_calls": [{"id": "c", "function": {"name": "helper", "arguments": "{}"}}],
}
HELPERS_CHAT = chat("Look at the quay", "north", "none", "south", "none")["messages"]
TRACE = [
    observation(0, "SPAN", "Count boats", "12"),
    observation(1, "GENERATION", {"messages": ASKED, "tools": []}, {"choices": [{"message": DELEGATES}]}),
    observation(2, "TOOL", {}, "12", name="helper", endTime="2026-01-05T09:00:05Z"),
    observation(3, "GENERATION", HELPERS_CHAT, "12"),
]


def test_langfuse_observations_are_put_into_traces_without_their_helper_agents():
    other = observation(2, "GENERATION", "Name a port", "Oban", "t2")
    said = load(json.dumps({"data": [*TRACE[::-1], other], "meta": {"page": 1}}), name="log.json").output
    assert list(map(gist, stored())) == [
        ("Count boats", [("helper({})", "12")], None),
        ("Name a port", [("Oban", "")], None),
    ]
    assert "Check (1 episodes): Calls outside" in said


@pytest.mark.parametrize(
    ("name", "flags", "success"),
    [("success", [], True), ("toxicity_score", [], None), ("useful", ["--outcome", "scores.useful"], True)],
)
def test_langfuse_scores(name, flags, success):
    said = load([{"id": "t1", "observations": TRACE, "scores": [{"name": name, "value": 1}]}], *flags).output
    assert f"scores.{name}" in said
    assert stored()[0].success is success


def span(start, attributes, **fields):
    return {"trace_id": "t1", "parent_id": "p", "start_time": start, "attributes": attributes, **fields}


FLATTENED = {
    "gen_ai.prompt.0.role": "user",
    "gen_ai.prompt.0.content": "Count boats",
    "gen_ai.completion.0.tool_calls.0.id": "c",
    "gen_ai.completion.0.tool_calls.0.name": "count",
    "gen_ai.completion.0.tool_calls.0.arguments": "{}",
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.contents.0.message_content.type": "text",
    "llm.input_messages.0.message.contents.0.message_content.text": "Count boats",
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "count",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": "{}",
}


@pytest.mark.parametrize(
    ("model", "tool"),
    [
        (FLATTENED, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "c"}),
        (OPENINFERENCE, {"openinference.span.kind": "TOOL", "tool.name": "count"}),
    ],
)
def test_a_result_that_no_model_was_sent_comes_from_the_span_of_its_tool(model, tool):
    load([span(2, tool, status={"status_code": "ERROR", "description": "fog"}), span(1, model)])
    assert only_record() == ("Count boats", [("", "count({})", "Error: fog")])
