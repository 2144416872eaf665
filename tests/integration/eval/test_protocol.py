"""The protocol: what memory sees and when, and what a run reports."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev

import pytest

from tests.support.helpers import cli, evaluate, rows
from tests.support.server import Server, completion, role_of


@dataclass
class FinishedRun:
    out: Path
    printed: str
    server: Server

    @cached_property
    def episodes(self):
        return rows(self.out / "episodes.jsonl")

    def read(self, name):
        return json.loads((self.out / name).read_text())

    def success_rates(self):
        return [fmean(row["success"] for row in self.episodes if row["seed"] == seed) for seed in (0, 1)]


@pytest.fixture(scope="module")
def finished_runs():
    return []


@pytest.fixture
def streamed(finished_runs, request, tmp_path):
    """One run of `jitmem eval`, which the first test that asks for it makes, and the others only read."""
    if not finished_runs:
        settings, server = request.getfixturevalue("settings"), request.getfixturevalue("server")
        done = cli("eval", *settings, "executor.prices={input: 2, output: 10}")
        assert done.exit_code == 0, done.output
        finished_runs.append(FinishedRun(tmp_path / "runs/eval", done.stdout, server))
    return finished_runs[0]


def test_a_batch_sees_only_what_the_judge_admitted_from_earlier_batches(streamed):
    for row in streamed.episodes:
        admitted = {
            other["task_id"]
            for other in streamed.episodes
            if other["seed"] == row["seed"] and other["position"] // 4 < row["position"] // 4
            if other["verdict"]["success"]
        }
        assert set(row["retrieved"]) <= admitted
        assert len(row["retrieved"]) == min(3, len(admitted))
        assert row["payload"].startswith("briefing") == bool(admitted)


def test_each_seed_plays_every_task_once_in_an_order_of_its_own(streamed):
    first, second = ([row["task_id"] for row in streamed.episodes if row["seed"] == seed] for seed in (0, 1))
    assert first != second
    assert sorted(first) == sorted(set(second))


def test_the_curator_is_called_once_for_each_task_that_retrieved_something(streamed):
    assert len(streamed.server.of("curator")) == sum(bool(row["retrieved"]) for row in streamed.episodes) > 0


def test_no_briefing_enters_the_bank(streamed):
    assert b"briefing " in (streamed.out / "episodes.jsonl").read_bytes()
    assert b"briefing " not in (streamed.out / "memory/seed-0/bank.db").read_bytes()


@pytest.mark.parametrize("role", ["executor", "curator", "judge"])
@pytest.mark.parametrize("reasoning", ["musing", "Spoken plan"])
def test_the_executors_reasoning_reaches_no_prompt(streamed, role, reasoning):
    assert not any(reasoning in prompt for prompt in streamed.server.prompts(role))


def test_the_executor_sees_no_raw_trajectory(streamed):
    assert not any("\n> " in prompt for prompt in streamed.server.prompts("executor"))


def test_the_summarys_figures_follow_from_the_rows(streamed):
    summary, rates = streamed.read("summary.json"), streamed.success_rates()
    assert 0 < summary["success_rate"] == pytest.approx(fmean(rates))
    assert summary["success_rate_std"] == stdev(rates)
    assert (summary["planned"], summary["scored"], summary["errored"]) == (24, 24, 0)
    assert summary["complete"] is True


@pytest.mark.parametrize("role", ["executor", "curator", "judge"])
def test_a_roles_usage_follows_from_its_requests(streamed, role):
    used = streamed.read("summary.json")["usage"][role]
    assert used["calls"] == len(streamed.server.of(role))
    assert used["input_tokens"] == sum(len(prompt) // 4 for prompt in streamed.server.prompts(role))


def test_dollars_follow_from_the_prices(streamed):
    used = streamed.read("summary.json")["usage"]["executor"]
    assert used["dollars"] == pytest.approx((2 * used["input_tokens"] + 10 * used["output_tokens"]) / 1e6)


def test_unknown_usage_is_not_zero(streamed):
    usage = streamed.read("summary.json")["usage"]
    assert usage["executor"]["cached_tokens"] is None
    assert usage["curator"]["dollars"] is None


def test_the_checks_before_a_run_are_its_overhead(streamed):
    calls = sum(used["calls"] for used in streamed.read("overhead.json").values())
    assert calls == len(streamed.server.of("check")) == 2


def test_the_manifest_records_the_parameters_that_were_sent(streamed):
    sent = streamed.read("manifest.json")["parameters_sent"]
    assert sent["executor"]["chat_template_kwargs"]["enable_thinking"] is True
    assert sent["curator"]["chat_template_kwargs"]["enable_thinking"] is False


def test_the_command_prints_the_score_the_judges_agreement_and_the_notes(streamed):
    assert f"{100 * fmean(streamed.success_rates()):.1f} ± " in streamed.printed
    assert "agreed with the verifier" in streamed.printed
    assert "generated games" in streamed.printed


def test_the_judge_and_not_the_verifier_gates_the_bank(settings, server):
    server.script = lambda body: completion("no idea") if role_of(body) == "judge" else None
    result = evaluate(*settings, "out=judged")
    assert result.success_rate > 0
    assert not server.of("curator")
    assert result.summary["judge"]["unparsed"] == 24
    assert "admitted none" in result.summary["warnings"][0]
    assert all(body["response_format"]["type"] == "json_schema" for body in server.of("judge"))
    assert len(server.of("judge")) == 24


def test_with_the_verifiers_labels_the_bank_fills_and_no_judge_is_called(settings, server):
    episodes = evaluate(*settings, "memory.labels=verifier").episodes
    assert any(row["retrieved"] for row in episodes)
    assert not server.of("judge")


def test_with_no_memory_only_the_executor_is_called(settings, server):
    assert evaluate(*settings, "memory.method=none").summary["usage"].keys() == {"executor"}
    assert not server.of("curator")


def test_rag_pastes_trajectories_and_calls_no_curator(settings, server, pool):
    [row] = evaluate(*settings, "memory.method=rag", f"memory.init={pool}", "env.limit=1", "seeds=0").episodes
    assert row["payload"].count("Task: ") == 3
    assert row["payload"] in server.prompts("executor")[-1]
    assert not server.of("curator")


def test_overlap_with_the_starting_bank_is_reported_and_own_trajectories_are_not_retrieved(settings, pool):
    result = evaluate(*settings, f"memory.init={pool}", "env.split=train", "env.limit=6", "seeds=0")
    assert result.summary["starting_bank_overlap"] == 6
    assert "not a held-out test" in result.summary["warnings"][0]
    assert any("expert demonstrations" in note for note in result.summary["notes"])
    assert all(row["retrieved"] and row["task_id"] not in row["retrieved"] for row in result.episodes)
