"""The files in rollouts/."""

import gzip
import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

import jitmem
from jitmem.errors import InputError
from jitmem.runs.rollouts import KeptEpisode, KeptRollout, RolloutFile, discard_after, rollout_files
from jitmem.types import Outcome, Step, StopReason, Task, ToolCall, Trajectory, Usage

RUN = Path()
FIRST_FORMAT = (
    '{"format": 1, "phase": "step", "step": 1, "group": 0, "mix": "", "benchmark": "b", "variant": "", '
    '"task_id": "7", "kind": "", "task": "t", "sources": ["s"], "retrieved": ["3"], "cuts": [], '
    '"briefing": "t", "payload_tokens": 4, "score": 1.0, "reward": 0.5, "terms": {"score": 1.0, '
    '"steps": -0.5}, "advantage": 0.25, "error": null, "shared": false, '
    '"episodes": [{"trajectory": {"task": {"benchmark": '
    '"b", "variant": "", "id": "7", "description": "t", "kind": ""}, "opening": "t", "steps": [{"action": '
    '"t", "observation": "t", "reasoning": "t", "tool_calls": [{"id": "1", "name": "f", "arguments": '
    '"t"}]}]}, "outcome": {"score": 1.0, "success": true, "metrics": {"t": 2.0}, "refused": false}, '
    '"stop_reason": "done", "error": null, "usage": {"executor": {"calls": 1, "input_tokens": null, '
    '"output_tokens": 3, "cached_tokens": 0, "truncated": 0, "cache_write_tokens": 0, "malformed": 0, '
    '"refused": 0, "served_by": []}}, "briefing": null}]}\n'
)


def rollout(text="t"):
    task = Task("b", "", "7", text, data={"answer": "the hidden answer"})
    episode = KeptEpisode(
        trajectory=Trajectory(task, text, (Step(text, text, text, (ToolCall("1", "f", text),)),)),
        outcome=Outcome(1.0, True, {text: 2.0}),
        stop_reason=StopReason.DONE,
        usage={"executor": Usage(1, None, 3)},
    )
    return KeptRollout(
        phase="step",
        step=1,
        group=0,
        benchmark="b",
        task_id="7",
        task=text,
        sources=("s",),
        retrieved=("3",),
        briefing=text,
        payload_tokens=4,
        score=1.0,
        reward=0.5,
        terms={"score": 1.0, "steps": -0.5},
        advantage=0.25,
        episodes=(episode,),
    )


@pytest.fixture
def file():
    file = RolloutFile.of(RUN, "step", 1)
    file.write([rollout()])
    return file


def test_a_row_is_written_in_the_first_format_without_the_tasks_data(file):
    expected = json.loads(FIRST_FORMAT) | {"abstained": False, "forced": False, "given_at": 0}
    expected["episodes"][0]["briefings"] = []
    assert json.loads(gzip.decompress(file.path.read_bytes())) == expected


def test_a_row_without_the_fields_of_the_parts_beyond_the_paper_is_read(file):
    file.path.write_bytes(gzip.compress(FIRST_FORMAT.encode()))
    assert list(file.read()) == [rollout()]


def test_any_text_is_read_back():
    rng = random.Random(0)
    awkward = 'a "\\\n\r\t\x00\x85\u2028\ufeff\ud83dé猫🙂'
    rollouts = [rollout("".join(rng.choices(awkward, k=rng.randrange(12)))) for _ in range(100)]
    RolloutFile.of(RUN, "step", 1).write(rollouts)
    assert list(jitmem.read_rollouts(RUN)) == rollouts


def test_files_come_in_the_order_of_training_and_later_ones_can_be_discarded():
    order = [("validation", 0), ("step", 2), ("validation", 2), ("step", 99_999), ("step", 100_000)]
    for phase, step in reversed(order):
        RolloutFile.of(RUN, phase, step).write([replace(rollout(), phase=phase, step=step)])
    strays = [Path("rollouts", name) for name in (".step-00003.jsonl.gz.partial", "step-7-mine.jsonl.gz")]
    for stray in strays:
        stray.write_text("not ours")
    assert [(row.phase, row.step) for row in jitmem.read_rollouts(RUN)] == order
    discard_after(RUN, 2)
    assert [(file.phase, file.step) for file in rollout_files(RUN)] == order[:3]
    assert strays[1].exists()


def test_a_run_without_rollouts_has_none_and_a_missing_folder_is_refused():
    assert list(jitmem.read_rollouts(RUN)) == []
    with pytest.raises(InputError, match="no folder absent"):
        jitmem.read_rollouts("absent")


def test_a_newer_format_is_refused(file):
    file.path.write_bytes(gzip.compress(json.dumps({"format": 2}).encode()))
    with pytest.raises(InputError, match=r"has format 2.*Upgrade jitmem"):
        list(file.read())


@pytest.mark.parametrize(
    "content",
    [
        b"not gzip",
        gzip.compress(FIRST_FORMAT.encode())[:-20],
        *map(gzip.compress, (b"{", b"[]", b"{}", b"\xff", b'{"format": "1"}', b'{"format": 1}')),
    ],
    ids=range(8),
)
def test_a_damaged_file_is_named(file, content):
    file.path.write_bytes(content)
    with pytest.raises(InputError, match=r"step-00001.jsonl.gz is damaged"):
        list(file.read())
