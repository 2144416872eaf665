"""An import keeps whose each episode is, and when it took place."""

import json
from datetime import UTC, datetime

import pytest

from tests.support.helpers import ROOT, cli
from tests.support.logs import chat, load, stored

NINE = datetime(2026, 1, 5, 9, tzinfo=UTC)
STAMP = "2026-01-05T09:00:00Z"


def episode(**fields):
    return chat("refund", "refund()", "done", success=True, **fields)


def origins():
    return [(record.metadata.get("user"), record.created_at) for record in stored()]


@pytest.mark.parametrize(
    ("fields", "user"),
    [
        ({"user_id": 7}, 7),
        ({"userId": 7.0}, 7),
        ({"userId": "7.0"}, "7"),
        ({"User ID": " ada "}, "ada"),
        ({"user": "ada"}, "ada"),
        ({"user": {"id": "ada", "plan": "gold"}}, "ada"),
        ({"user.id": "ada"}, "ada"),
        ({"metadata": json.dumps({"user_id": "ada"})}, "ada"),
        ({"user": "Please refund my order"}, None),
        ({"user": "refund"}, None),
        ({"user": "退款", "assistant": "好"}, None),
        ({"user": {"id": "msg_1", "content": "hello"}}, None),
        ({"user_id": None}, None),
    ],
)
def test_the_user_is_found_in_the_usual_fields(fields, user):
    assert load([episode(**fields)]).exit_code == 0
    assert origins() == [(user, None)]


@pytest.mark.parametrize(
    "written",
    [
        STAMP,
        "2026-01-05T10:00:00+01:00",
        "2026/01/05 09:00:00 UTC",
        1767603600,
        "1767603600000",
        1767603600 * 10**9,
    ],
)
def test_the_time_is_read_however_it_is_written(written):
    assert "  time: created_at\n" in load([episode(createdAt=written)]).stdout
    assert origins() == [(None, NINE)]


@pytest.mark.parametrize(
    ("fields", "flags", "said"),
    [
        ({"timestamp": "2026-01-05 09:00"}, (), "taken for UTC"),
        ({"timestamp": "05/01/2026"}, (), "No time could be read from timestamp"),
        ({"user": "Ada Byron"}, (), "pass --user user"),
        ({}, ("--user", "owner"), "no user in owner"),
        ({}, ("--time", "when"), "No time could be read from when"),
    ],
)
def test_a_guess_is_told(fields, flags, said):
    assert said in load([episode(**fields)], *flags).stdout


def test_a_duration_is_no_time():
    assert "time" not in load([episode(time=12.5)]).stdout


def test_flags_name_the_fields_and_correct_an_import():
    log = [episode(user_id="agent", timestamp=10**9, ticket={"owners": ["Ada Byron"], "opened": STAMP})]
    flags = ("--user", "ticket.owners.0", "--time", "ticket.opened")
    load(log)
    assert load(log, *flags).exit_code == 3
    assert "  user: ticket.owners.0\n" in load(log, *flags, "--replace").stdout
    assert origins() == [("Ada Byron", NINE)]


def test_in_a_table_the_user_is_not_the_agent():
    table = f"chat_id,role,text,user_id,timestamp\n1,user,refund,ada,\n1,agent,refund(),bot-1,{STAMP}\n"
    assert "several users" in load(table, "--assume-success", name="log.csv").stdout
    assert origins() == [("ada", NINE)]


def test_episodes_take_the_user_of_the_entry_around_them():
    load([{"user_id": user, "chats": [chat(user, "a()"), chat(user, "b()")]} for user in ("ada", "bob")])
    assert [user for user, _ in origins()] == ["ada", "ada", "bob", "bob"]


def sample(name):
    return (ROOT / "tests/support/sample_logs" / name).read_text()


def test_langfuse_and_spans_name_their_users():
    load([json.loads(sample("langfuse-trace.json")) | {"userId": "ada", "timestamp": STAMP}])
    attributes = {
        "openinference.span.kind": "LLM",
        "user.id": "bob",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "refund",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "done",
    }
    load(
        [{"spans": [{"traceId": "1", "startTimeUnixNano": "1767603600000000000", "attributes": attributes}]}]
    )
    assert origins() == [("ada", NINE), ("bob", NINE)]


@pytest.mark.parametrize("name", ["claude-code.jsonl", "codex-rollout.jsonl", "openclaw-pi.jsonl"])
def test_a_session_has_the_time_of_its_rows(name):
    load([json.loads(line) | {"timestamp": STAMP} for line in sample(name).splitlines()])
    assert origins() == [(None, NINE)]


def test_importing_again_adds_the_user_and_the_time_and_an_older_export_keeps_them():
    log, redaction = [episode(user_id="ada@example.org", timestamp=STAMP)], ("--redact-pattern", r"\S+@\S+")
    load(log, "--user", "none", "--time", "none", *redaction)  # What the first release stored.
    older_export = cli("bank", "export", "--bank", "bank.db").stdout
    again = load(log, *redaction)
    assert again.exit_code == 0
    assert "1 were there already, and now have their user or time." in again.stdout
    assert load(older_export, "--replace").stdout.endswith("1 were there already.\n")
    assert origins() == [("[redacted]", NINE)]
    assert (
        cli("bank", "delete", "--bank", "bank.db", "--where", "user=ada@example.org").output == "Deleted 1.\n"
    )
