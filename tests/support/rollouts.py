"""A training run's folder with known rollouts, written without training."""

import json
from pathlib import Path

from jitmem.runs.rollouts import KeptEpisode, KeptRollout, RolloutFile
from jitmem.types import Outcome, Step, StopReason, Task, Trajectory


def rollout(phase, step, group, reward, briefing, task=None, **fields):
    task = task or f"task {group}"
    trajectory = Trajectory(
        Task("quiz", "", str(group), task), "opening", (Step(f"obey {briefing}", "done"),)
    )
    if reward is None:
        episode = KeptEpisode(trajectory=trajectory, outcome=None, stop_reason=StopReason.ERROR)
    else:
        outcome = Outcome(reward, reward >= 1)
        episode = KeptEpisode(trajectory=trajectory, outcome=outcome, stop_reason=StopReason.DONE)
    named = {"phase": phase, "step": step, "group": group, "benchmark": "quiz", "task_id": str(group)}
    figures = {"payload_tokens": 3, "score": reward, "reward": reward, "advantage": None}
    return KeptRollout(task=task, briefing=briefing, episodes=(episode,), **named | figures | fields)


def store_training(out, rollouts, metrics=(), **settings):
    out = Path(out)
    out.mkdir(exist_ok=True)
    (out / "manifest.json").write_text(json.dumps({"format": 1, "command": "train", "settings": settings}))
    (out / "summary.json").write_text(json.dumps({"format": 1, "complete": True}))
    (out / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in metrics))
    for phase, step in {(row.phase, row.step) for row in rollouts}:
        RolloutFile.of(out, phase, step).write(
            row for row in rollouts if (row.phase, row.step) == (phase, step)
        )
    return out
