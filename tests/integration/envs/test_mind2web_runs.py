"""Mind2Web through every command, on made-up tasks and the loopback server."""

import asyncio
import json
import re
from contextlib import closing
from pathlib import Path

import pytest

import jitmem
from jitmem.costs.commands import estimate_run
from jitmem.errors import InputError
from jitmem.experiments.estimates import estimate_grid
from jitmem.experiments.grid.plan import plan
from jitmem.experiments.grid.spec import Grid
from jitmem.memory.bank import Bank, Record
from jitmem.memory.methods import _METHODS
from jitmem.types import Trajectory, Verdict
from tests.support import mind2web, tiny
from tests.support.helpers import ROOT, cli, evaluate
from tests.support.mind2web import action, is_question, task
from tests.support.server import completion, prompt_of

ONE_CALL = "env.options.protocol=one_call"
PROTOCOLS = ["env.options.protocol=multiple_choice", ONE_CALL]


@pytest.fixture
def served(server, tmp_path):
    """The tasks of test_task have 1, 3 and 3 steps. The model misses only the operation of one, to type."""
    train = [
        *mind2web.errands("train", 8),
        task("unasked", "Find the lost link", [action("a", "x", rank=None)]),
    ]
    tests = {split: mind2web.errands(split, 3) for split in ("test_task", "test_website", "test_domain")}
    mind2web.write(tmp_path / "data", train=train, **tests)
    server.script = mind2web.click_the_target
    models = [
        f"{role}.{setting}"
        for role in ("executor", "curator")
        for setting in ("model=vllm:m", f"base_url={server.url}")
    ]
    return ["env.name=mind2web", "env.data=data", "seeds=0", *models]


@pytest.fixture
def play(served, server, tmp_path):
    """Plays one task of these actions. With `replies`, the model gives those in turn."""

    def played(actions, *settings, replies=None):
        mind2web.write(tmp_path / "one", test_task=[task("only", "Do the errand", actions)])
        if replies:
            turns = (completion(reply) if isinstance(reply, str) else reply for reply in replies)
            server.script = lambda body: next(turns) if is_question(body) else None
        return evaluate(*served, "env.data=one", "memory.method=none", *settings)

    return played


def questions(server):
    return [body["messages"] for body in server.requests if is_question(body)]


def collect(*settings):
    return jitmem.collect(jitmem.load_config(*settings, "out=pool"))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_results_compare_and_the_report_show_macro_and_micro_averages(served, protocol):
    printed = cli("eval", *served, protocol, "memory.method=none", "seeds=[0,1]", "out=run").output
    expected = {
        "macro element accuracy": 1,
        "macro operation F1": 8 / 9,
        "macro step success": 8 / 9,
        "task success": 2 / 3,
        "micro element accuracy": 1,
        "micro operation F1": 6 / 7,
        "micro step success": 6 / 7,
    }
    [row] = jitmem.compare("run").rows
    assert {name: figures["mean"] for name, figures in row["measures"].items()} == pytest.approx(expected)
    assert row["score"] == pytest.approx(8 / 9)
    assert re.search(r"micro step success\W+85\.7", printed)
    assert "not Mind2Web's official data" in printed
    assert "85.7" in cli("compare", "run").output
    assert cli("report", "run").exit_code == 0
    assert "micro step success" in Path("report.html").read_text()


def test_the_model_sees_the_last_five_true_actions_and_never_its_own(play, server):
    actions = [action(str(number), f"number {number}", elements=5) for number in range(40)]
    result = play(actions, replies=["Answer: B.\nAction: TYPE\nValue: my own words"] * 40)
    history = re.findall(r"target number (\d+) -> CLICK", questions(server)[-1][-1]["content"])
    assert history == ["34", "35", "36", "37", "38"]
    assert "my own words" not in json.dumps(questions(server))
    assert result.episodes[0]["stop_reason"] == "done"


def test_a_trajectory_has_a_step_for_each_recorded_one_and_shows_only_what_the_questions_did(play, server):
    actions = [
        action("a", "first", "TYPE", "Oban", elements=50),
        action("b", "second", rank=60),
        action("c", "third", "TYPE", "SECRET"),
        action("d", "SECRET", rank=None),
    ]
    [row] = play(actions).episodes
    assert [(step["action"], step["observation"]) for step in row["steps"]] == [
        ("[button]  target first -> CLICK", "The person did: [button]  target first -> TYPE: Oban"),
        ("(not asked)", "The person did: [button]  target second -> CLICK"),
        ("[button]  target third -> CLICK", ""),
        ("(not asked)", ""),
    ]
    assert row["metrics"]["element_accuracy"] == 0.5
    assert "SECRET" not in json.dumps([row, server.requests])


@pytest.mark.parametrize("target", [{"rank": None}, {"rank": 50}, {"rank": 0, "elements": 1}])
def test_a_task_with_nothing_to_ask_scores_zero_with_no_call(play, server, target):
    result = play([action("a", "first", **target)])
    assert result.complete
    assert result.score == 0
    assert questions(server) == []


def test_unreadable_replies_count_as_none_of_these_and_are_reported(play):
    actions = [action(str(number), "again", elements=5, rank=0) for number in range(8)]
    result = play(actions, replies=["answer: b"] * 7 + ["Answer: B.\nAction: CLICK"])
    assert result.score == 1 / 8
    assert "7 of the executor's 8 replies were malformed" in result.summary["warnings"][0]


@pytest.mark.parametrize(
    ("replies", "f1"),
    [
        # Seven candidates: a round of five, and then one of the other two with any winner.
        (["Answer: B.\nAction: CLICK", "Answer: B.\nAction: CLICK"], 1),
        (["Answer: B.\nAction: CLICK", "Answer: A."], 0),
        (["Answer: B.\nAction: CLICK", "Answer: F.\nAction: CLICK"], 0),
        (["Answer: A.", "Answer: B.\nAction: CLICK\nValue: now"], 2 / 3),
    ],
)
def test_the_last_round_decides(play, replies, f1):
    [row] = play([action("a", "first", elements=7)], replies=replies).episodes
    assert row["metrics"]["operation_f1"] == pytest.approx(f1)


@pytest.mark.parametrize(
    ("elements", "replies", "f1"),
    [
        # The first round's winner is left over after the second round.
        (10, ["Answer: B.\nAction: CLICK", "Answer: A."], 1),
        # The last candidate is left over, and is never asked about.
        (6, ["Answer: A."], 0),
    ],
)
def test_a_candidate_that_is_left_over_wins_only_if_it_was_chosen(play, elements, replies, f1):
    [row] = play([action("a", "first", elements=elements)], replies=replies).episodes
    assert row["metrics"]["operation_f1"] == f1


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        (completion("", "content_filter"), "refused"),
        (
            (400, {"error": {"message": "This model's maximum context length is 8 tokens."}}, {}),
            "context_overflow",
        ),
    ],
)
def test_the_steps_after_an_early_end_count_as_wrong(play, ending, reason):
    actions = [action(str(number), "again", elements=5, rank=0) for number in range(4)]
    result = play(actions, replies=["Answer: B.\nAction: CLICK", ending])
    assert result.episodes[0]["stop_reason"] == reason
    assert result.summary["measures"]["micro step success"]["mean"] == 1 / 4


def test_the_rounds_follow_the_seed(play, server):
    shown = []
    for number, seed in enumerate([0, 0, 1]):
        play([action("a", "first", elements=50)], f"seeds={seed}", f"out=run-{number}")
        shown.append(questions(server))
        server.requests.clear()
    assert shown[0] == shown[1]
    assert shown[0] != shown[2]


@pytest.mark.parametrize(
    ("reply", "marks"),
    [
        ("I will search. `TYPE [12] [Oban - Tiree]`", (1, 1, 1)),
        ("`TYPE [12] [Oban Tiree]`", (1, 1, 0)),
        ("`TYPE [13] [Oban - Tiree]`", (0, 1, 0)),
        ("`SELECT [12] [Oban]`", (1, 0.4, 0)),
        ("TYPE [12] [Oban - Tiree]", (0, 0, 0)),
    ],
)
def test_one_call_marks_a_reply_as_the_original_does(play, reply, marks):
    [row] = play([action("a", "route", "TYPE", "Oban - Tiree")], ONE_CALL, replies=[reply]).episodes
    metrics = row["metrics"]
    assert (metrics["element_accuracy"], metrics["operation_f1"], metrics["step_success"]) == marks


def test_one_call_shows_earlier_steps_as_turns_with_the_true_action(play, server):
    play([action("a", "lost", rank=None), action("b", "far", rank=7), action("c", "near")], ONE_CALL)
    [(_, *turns)] = questions(server)
    pages, actions = [turn["content"] for turn in turns[::2]], [turn["content"] for turn in turns[1::2]]
    assert [re.findall(r"id=(\d+)", page) for page in pages] == [
        ["10", "11", "99"],
        ["10", "11", "17"],
        ["10", "11", "12", "13", "14"],
    ]
    assert actions == [
        "Action: `CLICK [99]` ([button]  target lost -> CLICK)",
        "Action: `CLICK [17]` ([button]  target far -> CLICK)",
    ]


@pytest.mark.parametrize("method", sorted(set(_METHODS) - {"none"}))
def test_each_method_briefs_from_a_pool_and_refuses_to_learn_a_test_split(served, server, method):
    collect(*served)
    server.requests.clear()
    with pytest.raises(InputError, match=r"memory\.frozen=true"):
        evaluate(*served, f"memory.method={method}", "memory.frozen=false")
    assert server.requests == []

    result = evaluate(*served, f"memory.method={method}", "memory.init=pool", "out=run")
    assert result.complete
    briefing = max((row["payload"].strip() for row in result.episodes), key=len)
    assert briefing
    assert any(briefing in messages[-1]["content"] for messages in questions(server))
    stored = b"".join(path.read_bytes() for path in Path("run/memory").rglob("*") if path.is_file())
    assert b"of test_task" not in stored


@pytest.mark.parametrize("split", ["test_task", "Test_Website"])
def test_a_test_split_is_not_collected(served, server, split):
    with pytest.raises(InputError, match=r"Set env\.split=train"):
        collect(*served, f"env.split={split}")
    assert server.requests == []


def test_a_test_run_is_not_imported(served):
    evaluate(*served, "memory.method=none", "out=run")
    done = cli("bank", "import", "run/episodes.jsonl", "--bank", "bank.db")
    assert done.exit_code == 2
    assert "shows its answers" in done.output


def test_a_bank_that_holds_a_test_task_is_no_starting_bank(served):
    [tested, *_] = jitmem.envs.load("mind2web", data="data").tasks("test_domain")
    with closing(Bank(Path("bank.db"))) as bank:
        bank.add("mine", [Record(Trajectory(tested, "", ()), Verdict(True, "user"), {})])
    with pytest.raises(InputError, match="test tasks with their answers"):
        evaluate(*served, "memory.init=bank.db")


def test_the_training_split_can_be_streamed(served, server):
    result = evaluate(*served, "env.split=train", "memory.frozen=false", "batch_size=3")
    assert result.summary["judge"]["admitted"] == 9
    assert result.summary["judge"]["wrongly_admitted"] == 1
    assert any(row["retrieved"] for row in result.episodes)


def test_demonstrations_are_whole_and_labelled_wherever_they_are_used(served):
    assert collect(*served, "executor.model=scripted:expert").success_rate == 1
    result = evaluate(*served, "memory.method=rag", "memory.init=pool")
    assert any("starting bank: These are human demonstrations" in note for note in result.summary["notes"])
    assert "-> TYPE: ferry" in "".join(row["payload"] for row in result.episodes)


@pytest.mark.parametrize(("protocol", "calls"), [(PROTOCOLS[0], (10, 13)), (ONE_CALL, (1, 1))])
def test_a_dry_runs_range_holds_the_real_run(served, server, protocol, calls):
    mind2web.write(Path("wide"), test_task=[task("one", "Do it", [action("a", "first", elements=50)])])
    settings = [
        *served,
        protocol,
        "env.data=wide",
        "memory.method=none",
        "executor.prices={input: 1, output: 1}",
    ]
    [cost] = asyncio.run(estimate_run(jitmem.load_config(*settings), "eval"))
    assert server.requests == []
    [charge] = cost.charges
    assert (charge.tokens.low.calls, charge.tokens.high.calls) == calls
    assert calls[0] <= evaluate(*settings).summary["usage"]["executor"]["calls"] <= calls[1]


def test_a_grids_bound_on_calls_counts_each_round(served):
    grid = Grid([{"grid": {"variants": {"none": {"memory.method": "none"}}}}, *served])
    [estimate] = asyncio.run(estimate_grid(grid, plan(grid, ())))
    assert estimate.calls["executor"] == 7 * 13


def test_the_shipped_grid_runs(served, server):
    only = [f"--only=qwen3-8b,{variant}" for variant in ("jitmem-all", "rag-human")]
    settings = [setting for setting in served if not setting.startswith(("env.name", "executor.model"))]
    done = cli("grid", ROOT / "eval/mind2web.yaml", *settings, *only)
    assert done.exit_code == 0, done.output
    assert len(list(Path("runs/mind2web").rglob("pools/**/bank.db"))) == 2
    assert "human demonstrations" in done.output


def test_a_grid_that_would_learn_a_test_split_is_refused_before_its_pool_is_paid_for(served, server):
    grid = {
        "pools": {"own": {"env.split": "train"}},
        "variants": {"live": {"pool": "own", "memory.frozen": False}},
    }
    Path("grid.yaml").write_text(json.dumps({"grid": grid}))
    assert "may enter no bank" in " ".join(cli("grid", "grid.yaml", *served).output.split())
    assert questions(server) == []


def test_a_preview_shows_the_first_question_even_if_a_later_step_has_it(served):
    actions = [action("a", "lost", rank=None), action("b", "second")]
    mind2web.write(Path("late"), test_task=[task("one", "Do it", actions)])
    assert "A. None of these" in cli("preview", *served, "env.data=late", "memory.method=none").output


def test_calibration_stays_on_the_training_split(served, server):
    small = ["calibrate.k=1", "calibrate.words=40", "env.options.top_k=5"]
    done = cli("calibrate", ROOT / "envs/mind2web-task.yaml", *served, *small)
    assert done.exit_code == 0, done.output
    assert "of test_task" not in "".join(map(prompt_of, server.requests))


@pytest.mark.slow
def test_a_curator_trains_on_the_share_of_right_steps_and_never_on_a_test_split(served, tmp_path):
    collect(*served)
    curator = tiny.make_model(tmp_path / "tiny", mind2web.THINGS)
    settings = [
        ROOT / "train/mind2web.yaml",
        *(setting for setting in served if not setting.startswith(("curator", "seeds"))),
        *(f"curator.{setting}" for setting in (f"model=hf:{curator}", "max_tokens=3", "device=cpu")),
        *(f"train.{setting}" for setting in ("bank=pool", "steps=1", "warmup_steps=0", "group_size=2")),
        "train.tasks_per_step=8",
    ]
    with pytest.raises(InputError, match="not to be trained on"):
        jitmem.train_curator(jitmem.load_config(*settings, "env.split=test_task", "out=refused"))
    assert jitmem.train_curator(jitmem.load_config(*settings, "out=trained")).complete
    rewards = {row.reward for row in jitmem.read_rollouts("trained") if row.phase == "step"}
    assert rewards & {1 / 2, 2 / 3, 3 / 4}
