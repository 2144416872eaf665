"""Small made-up logs, each in the shape of a real tool's files, import with no flags."""

import json
import random
import shutil
from pathlib import Path

import pytest

from jitmem.library.importing.hints import Hints
from jitmem.library.importing.importer import Findings, Importer
from jitmem.library.redaction import Redactor
from tests.support.helpers import cli
from tests.support.logs import chat, gist, load, stored

SAMPLES = Path(__file__).parents[2] / "support" / "sample_logs"
COUNT, ANSWER = "Count the lines in tide.py", ("It has 40.", "")
TIDES = ("When is high tide in Oban?", [('tides({"port": "Oban"})', "14:05"), ("At 14:05.", "")], None)
ROWS = ('count_rows({"table": "boats"})', "12")


def counting(tool, argument="command", then=(ANSWER,)):
    return [(COUNT, [(f'{tool}({{"{argument}": "wc -l tide.py"}})', "40 tide.py"), *then], None)]


def finding(tool):
    steps = [("go to shelf 1", f"You see a {tool} 1."), (f"take {tool} 1 from shelf 1", "You hold it.")]
    return f"find a {tool}.", steps, None


def asking(question, answer):
    return question, [(f"Finish[{answer}]", f"Marked right\nCorrect answer: {answer}")], None


RIGHT = {
    "atif.json": counting("bash"),
    "claude-code.jsonl": counting("Bash"),
    "codex-rollout.jsonl": counting("shell", "cmd"),
    "function-call-blocks.json": [
        (
            "Which boats are in boats.txt?",
            [('read_file({"path": "boats.txt"})', "Heron"), ("Only Heron.", "")],
            None,
        )
    ],
    "gemini-adk.json": [
        (
            "Find me a red kettle",
            [('search({"keywords": "red kettle"})', "K1 red kettle"), ("K1 suits.", "")],
            None,
        )
    ],
    "gemini-cli.json": counting("shell", then=()),
    "growing-prefixes.json": [
        (
            "Find the harbour master's phone number.",
            [("list_offices({})", "harbour"), ('Finish({"answer": "555-0100"})', "")],
            True,
        )
    ],
    "inspect-log.json": [
        ("How many boats are listed?", [ROWS, ("12", "")], True),
        ("How many boats are moored?", [ROWS, ("40", "")], False),
    ],
    "langfuse-trace.json": [
        (
            "Is the 7:10 ferry running?",
            [('ferry_status({"route": "7:10"})', "on time"), ("Yes, it is on time.", "")],
            None,
        )
    ],
    "map-of-transcripts.json": [finding("saw"), finding("rake"), finding("rope")],
    "observation-key-lost.json": [
        (
            "put a fork in the sink.",
            [("go to tray", "A fork lies on the tray."), ("take fork from tray", "The fork is in hand.")],
            True,
        )
    ],
    "openclaw-pi.jsonl": counting("bash"),
    "opencode.json": counting("bash"),
    "openhands.jsonl": counting("run"),
    "otel-spans.json": [TIDES],
    "parallel-lists.json": [(COUNT, [("ls", "tide.py"), ("wc -l tide.py", "40 tide.py")], True)],
    "react-trailer.txt": [
        asking("Which river runs through Perth?", "Tay"),
        asking("Which loch is the deepest?", "Morar"),
    ],
    "role-prefixed-text.jsonl": [
        ("Please move my ferry to Friday.", [("Which booking?", "B12"), ("It is moved.", "")], None)
    ],
    "swe-agent-traj.traj": [
        ("Tide heights are off by one hour.", [("ls", "tide.py"), ("submit", "diff")], None)
    ],
    "typed-value-parts.jsonl": [TIDES],
}


def load_sample(name, *flags):
    return load((SAMPLES / name).read_bytes(), *flags, name=name)


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.iterdir()))
def test_each_sample_imports_rightly_and_only_once(name):
    assert " 0 unreadable" in load_sample(name).output
    assert list(map(gist, stored())) == RIGHT[name]
    resaved = "\ufeff" + (SAMPLES / name).read_text().replace("\n", "\r\n")
    assert f"{len(RIGHT[name])} were there already." in load(resaved, name=name).output


@pytest.mark.parametrize(
    ("name", "reasoning"),
    [
        ("atif.json", "I will count."),
        ("function-call-blocks.json", "I should open the file."),
        ("gemini-cli.json", "It has 40."),
        ("openhands.jsonl", "I will count."),
        ("swe-agent-traj.traj", "I list files."),
        ("typed-value-parts.jsonl", "I need the table."),
    ],
)
def test_reasoning_is_kept_apart(name, reasoning):
    load_sample(name)
    assert stored()[0].steps[0].reasoning == reasoning


@pytest.mark.parametrize(
    ("name", "foreign"),
    [("react-trailer.txt", "Tay"), ("swe-agent-traj.traj", "worked sample"), ("codex-rollout.jsonl", "cwd")],
)
def test_the_opening_holds_nothing_foreign(name, foreign):
    load_sample(name)
    assert foreign not in stored()[-1].opening


def test_a_folder_of_all_the_samples_leaves_none_out():
    shutil.copytree(SAMPLES, "logs")
    cli("bank", "import", "logs", "--bank", "bank.db")
    assert len(stored()) == sum(map(len, RIGHT.values()))


NAMELESS = {"role": "assistant", "tool_calls": [{"function": {"arguments": "{}"}}]}


@pytest.mark.parametrize(
    ("entry", "doubt"),
    [
        (chat('[{"content": "pay", "role": "us', "pay()", "paid"), "The task looks like raw JSON"),
        (chat("{'question': 'pay'}", "pay()", "paid"), "The task looks like raw JSON"),
        ({"messages": [*chat("pay it", "look", "a bill")["messages"], NAMELESS]}, "A call has no name"),
        ({"task": "pay it", "steps": [{"action": "pay", "seen": "paid"}]}, "No step has an observation"),
        (
            {"task": "pay it", "steps": [{"action": "pay", "prev_observation": "x"}]},
            "No step has an observation",
        ),
    ],
)
def test_a_sign_of_misreading_gets_a_check_line(entry, doubt):
    assert f"Check (1 episodes): {doubt}" in load([entry]).output


def test_a_sound_episode_gets_no_check_line():
    assert "Check" not in load([chat("[urgent] pay {it}", "pay()", "paid")]).output


def test_actions_before_the_task_are_not_dropped_silently():
    assert (
        "before the task was left out"
        in load([chat("", "open the till", "It is empty now.", "close it")]).output
    )


def test_with_one_more_observation_than_actions_the_first_is_the_opening():
    load([{"task": "pay it", "actions": ["pay"], "observations": ["a bill", "paid"]}])
    assert gist(stored()[0]) == ("pay it", [("pay", "paid")], None)
    assert stored()[0].opening == "a bill"


@pytest.mark.parametrize(
    ("name", "word", "respelt"),
    [
        ("inspect-log.json", "assistant", "Assistant."),
        ("inspect-log.json", "user", "\uff55\uff53\uff45\uff52"),
        ("langfuse-trace.json", "GENERATION", " generation"),
    ],
)
def test_a_role_or_a_type_may_be_spelt_another_way(name, word, respelt):
    load((SAMPLES / name).read_text().replace(f'"{word}"', f'"{respelt}"'), name=name)
    assert list(map(gist, stored())) == RIGHT[name]


def changed(name, old, new):
    text = (SAMPLES / name).read_text()
    assert old in text
    return load(text.replace(old, new, 1), name=name)


def test_a_no_break_space_after_an_arrow_loses_no_action():
    changed("map-of-transcripts.json", "> go to", ">\xa0go to")
    assert list(map(gist, stored())) == RIGHT["map-of-transcripts.json"]


def test_a_chat_is_continued_by_one_that_repeats_it_with_other_bookkeeping():
    changed("growing-prefixes.json", '"role": "user"', '"cache_control": {}, "role": "User"')
    assert list(map(gist, stored())) == RIGHT["growing-prefixes.json"]


def test_an_unknown_role_in_a_named_format_gets_a_check_line():
    done = changed("atif.json", '"source": "agent"', '"source": "pilot"')
    assert "Messages from the role 'pilot' were taken for observations." in done.stdout


SAWS = [f"Your task is to: find saw {number}.\n> look\nA saw." for number in range(2)]
CHATS = [chat(f"refund order {number}", "refund()", "done") for number in range(2)]


@pytest.mark.parametrize(
    "log",
    [
        {"version": "1.0", "demo_0": None, "demo_1": SAWS[0], "demo_2": SAWS[1]},
        {"info": {"model": "m"}, "ada": {"messages": []}, "bo": CHATS[0], "cy": CHATS[1]},
        {"run": {"episodes": [CHATS[0], {"error": "crashed"}, CHATS[1]]}},
    ],
)
def test_an_episode_with_no_steps_among_others_of_one_record_is_reported(log):
    done = load([log], "--assume-success")
    assert "2 episodes, 2 successes, 0 failures, 0 with no outcome, 1 unreadable" in done.stdout
    assert done.exit_code == 3


def spoiled(value, rng):
    """The value with a few of its parts taken out, or replaced by those of another type."""
    if rng.random() < 0.04:
        return rng.choice([None, "", "x", 7, 10**400, True, [], {}, [None], [[]], {"type": []}])
    if isinstance(value, dict):
        return {key: spoiled(member, rng) for key, member in value.items() if rng.random() > 0.03}
    return [spoiled(item, rng) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", [name for name in RIGHT if not name.endswith(".txt")])
def test_a_spoiled_sample_is_read_or_refused(name):
    text, rng, path = (SAMPLES / name).read_text(), random.Random(0), Path("log.jsonl")
    rows = list(map(json.loads, text.splitlines() if name.endswith(".jsonl") else [text]))
    importer = Importer(Hints(), Redactor(None), None, False, {}, lambda *problem: None)
    for _ in range(15):
        path.write_text("".join(json.dumps(spoiled(row, rng)) + "\n" for row in rows))
        for record in importer.records(path, Findings()):
            assert record.trajectory.task.description.strip()
            assert any(step.action for step in record.trajectory.steps)
